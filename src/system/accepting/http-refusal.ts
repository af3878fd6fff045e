import type { RefusalFor } from "./accept-queue.ts";

const message = "there are more new connections than can be taken; try again in a moment";
/** For Creel's own clients, and for Hadoop's. */
const body = JSON.stringify({
  error: { code: "unavailable", message },
  RemoteException: {
    exception: "RetriableException",
    javaClassName: "org.apache.hadoop.ipc.RetriableException",
    message,
  },
});

const replyOf = (status: string): string =>
  `HTTP/1.1 ${status}\r\nretry-after: 1\r\nconnection: close\r\ncontent-type: application/json\r\n` +
  `x-content-type-options: nosniff\r\ncontent-length: ${body.length}\r\n\r\n${body}`;

export const tooManyRequests = replyOf("429 Too Many Requests");
/** Mesos' clients know only this as a reason to try again. */
export const unavailable = replyOf("503 Service Unavailable");

/** For the server's HTTP port. Losing agents or health checks would turn an overload into an outage. */
export const refusalOfServer: RefusalFor = (first) => {
  if (/^\w+ \/(agent\/|(healthz|readyz|version) )/.test(first)) return null;
  return first.startsWith("POST /api/v1/scheduler") ? unavailable : tooManyRequests;
};

/** What Node's HTTP server gives the sockets that it accepts. */
export const httpSocket = { allowHalfOpen: true, noDelay: true };
