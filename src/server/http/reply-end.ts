import type { Socket } from "node:net";
import type { FastifyReply } from "fastify";

const waitingOn = new WeakMap<Socket, Set<() => void>>();

/** Calls back once, when the reply has been sent or its client has gone. */
export function onReplyEnd({ raw, request }: FastifyReply, listener: () => void): void {
  if (raw.socket) return void raw.once("close", listener);
  // A pipelined request's reply hears nothing of the connection until those before it are sent.
  const waiting = waitingOn.get(request.socket) ?? watch(request.socket);
  const end = (): void => void (waiting.delete(end) && listener());
  waiting.add(end);
  raw.once("close", end);
}

function watch(socket: Socket): Set<() => void> {
  const waiting = new Set<() => void>();
  waitingOn.set(socket, waiting);
  socket.once("close", () => {
    for (const end of waiting) end();
  });
  return waiting;
}
