import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { withLimits } from "../support/limits.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { agentWithOwnPorts, anyPort, deployed, webService } from "../support/traffic.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

/** More than Node's own backlog of 511. */
const size = 700;
const requestOf = (line: string, body = "") =>
  `${line} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: ${body.length}\r\n\r\n${body}`;
const times = (count: number, request: string): string[] => Array(count).fill(request);
const statusOf = (reply: string): string => /^HTTP\/1.1 (\d+)/.exec(reply)?.[1] ?? reply;
const portsOf = (box) => JSON.parse(readFileSync(box.path("data/server/ports.json"), "utf8"));

/** A connection for each request, all of which are waiting when the daemon next gets the CPU. A reset is a reply too. */
async function flood(daemon, port: number, requests: string[]): Promise<string[]> {
  const replies = [];
  daemon.child.kill("SIGSTOP");
  try {
    for (const request of requests) {
      const socket = connect(port, "127.0.0.1").setEncoding("latin1");
      await once(socket, "connect", { signal: AbortSignal.timeout(20_000) });
      await new Promise((resolve) => socket.write(request, resolve));
      replies.push(
        socket.toArray().then(
          (chunks) => chunks.join(""),
          ({ code }) => code,
        ),
      );
    }
  } finally {
    daemon.child.kill("SIGCONT");
  }
  return Promise.all(replies);
}

test("a burst that fits the queue is served whole, on the HTTP port, the proxy's, a node's and a service's", async () => {
  const box = newSandbox();
  const server = await box.startServer(anyPort(box));
  const agent = await agentWithOwnPorts(box);
  const expose = await freePort();
  await deployed(box, "shop", webService({ expose }));
  const { port: nodePort } = JSON.parse(readFileSync(box.path("ash/agent/node.json"), "utf8"));
  for (const [daemon, port, line, status] of [
    [server, Number(new URL(box.url).port), "GET /version", "200"],
    [server, portsOf(box).proxyPort, "GET /nothing", "404"],
    [agent, nodePort, "GET /nothing", "404"],
    [server, expose, "GET /", "200"],
  ]) {
    const replies = await flood(daemon, port, times(size, requestOf(line)));
    // A request that has waited for 5 s on a busy machine is refused.
    expect(new Set(replies.map(statusOf).filter((each) => !["429", "503"].includes(each))), line).toEqual(
      new Set([status]),
    );
  }
});

test("past the queue each request is refused as its client expects, and health checks are still served", async () => {
  const box = newSandbox();
  const few = withLimits(box, { waitingConnections: 50 });
  const server = await box.startServer([], few);
  const agent = await box.startAgent("ash", [], few);
  const refusal = /^HTTP\/1.1 (429|503) .*retry-after: 1\r.*"code":"unavailable".*RetriableException/s;

  const body = "x".repeat(20_000);
  const replies = await flood(server, Number(new URL(box.url).port), [
    ...times(size / 2, requestOf("POST /creel/v1/app-ids", body)),
    requestOf("GET /healthz"),
    requestOf("POST /api/v1/scheduler"),
    ...times(size / 2, requestOf("POST /creel/v1/app-ids", body)),
  ]);
  expect(replies.splice(size / 2, 2).map(statusOf)).toEqual(["200", "503"]);
  expect(new Set(replies.map(statusOf))).toEqual(new Set(["200", "429"]));
  const refused = replies.filter((reply) => statusOf(reply) === "429");
  expect(refused.filter((reply) => refusal.test(reply)).length).toBeGreaterThan(size / 2);
  expect((await box.request("GET", "/metrics")).text).toContain(`creel_requests_refused_total ${refused.length + 1}\n`);
  // Nothing of a refused request was done.
  expect(Number((await box.api("POST", "/app-ids")).id.split("_")[2])).toBe(size - refused.length + 1);

  const { proxyPort, rpcPorts } = portsOf(box);
  const { port: nodePort } = JSON.parse(readFileSync(box.path("ash/agent/node.json"), "utf8"));
  for (const [daemon, port, status] of [
    [server, proxyPort, "429"],
    [agent, nodePort, "503"],
  ]) {
    const statuses = (await flood(daemon, port, times(size, requestOf("GET /nothing")))).map(statusOf);
    expect(new Set(statuses)).toEqual(new Set(["404", status]));
  }
  // The RPC port has its own answer to HTTP. A connection that it cannot take is closed, and not reset.
  expect(await flood(server, rpcPorts[0], times(size, requestOf("GET /")))).not.toContain("ECONNRESET");
  await new YarnRpc(rpcPorts[0]).newId();
  expect((await box.run({ command: "true" })).state).toBe("succeeded");
});

test("repeats of a refused request are refused unread while its line is crowded, and others are served", async () => {
  const box = newSandbox();
  const server = await box.startServer([], withLimits(box, { waitingRequestsOfFlow: 200 }));
  const port = Number(new URL(box.url).port);
  // The API is loaded at its first request.
  await box.api("GET", "/apps");
  const ana = requestOf("GET /creel/v1/apps");
  const bo = ana.replace("Host:", "Creel-User: bo\r\nHost:");
  const replies = await flood(server, port, [...times(size, ana), bo, requestOf("POST /creel/v1/app-ids")]);
  expect(replies.splice(size).map(statusOf)).toEqual(["200", "200"]);
  expect(new Set(replies.map(statusOf))).toEqual(new Set(["200", "429"]));
  expect(replies.filter((reply) => reply.includes("more new connections")).length).toBeGreaterThan(0);
  expect((await flood(server, port, [ana])).map(statusOf)).toEqual(["200"]);
});

test("a refusal reaches a client that is still sending its body, on a connection that closes afterwards", async () => {
  const box = newSandbox();
  await box.startServer([], withLimits(box, { waitingRequests: 0 }));
  for (const port of [Number(new URL(box.url).port), portsOf(box).proxyPort]) {
    // As most clients do, this one reads only when it has written everything.
    const socket = connect(port, "127.0.0.1").setEncoding("latin1").pause();
    const request = requestOf("PUT /creel/v1/apps/1", "x".repeat(16_000_000));
    const failure = await new Promise((resolve) => socket.on("error", resolve).write(request, resolve));
    expect(failure?.code).toBeUndefined();
    expect(statusOf((await socket.toArray()).join(""))).toBe("429");
  }
});
