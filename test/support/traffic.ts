import { once } from "node:events";
import http from "node:http";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import type { Sandbox } from "./sandbox.js";

const program = `
  const { VERSION, START_MS, IS_BROKEN, PORT0 } = process.env;
  let isStopping = false;
  const server = require("node:http").createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://service");
    if (pathname === "/metrics") return response.setHeader("content-type", "text/plain; version=0.0.4").end("shop_version " + VERSION + "\\n");
    const { length } = await require("node:stream/consumers").buffer(request);
    const answer = { version: VERSION, port: Number(PORT0), pid: process.pid, length, cameAfterSigterm: request.socket.isLate };
    response.statusCode = IS_BROKEN ? 500 : 200;
    setTimeout(() => response.end(JSON.stringify(answer)), Number(searchParams.get("ms")));
  });
  server.on("connection", (socket) => { socket.isLate = isStopping; });
  process.on("SIGTERM", () => { isStopping = true; });
  setTimeout(() => server.listen(Number(PORT0), "127.0.0.1"), Number(START_MS ?? 0));`;

/** A web service that answers with its version and port, after `?ms=`. `onSigterm` is more of its program. */
export function webService(more = {}, onSigterm = 'process.on("SIGTERM", () => setTimeout(process.exit, 300))') {
  return {
    type: "service",
    command: [process.execPath, "-e", program + onSigterm],
    resources: { cpus: 0.5, mem: 256, ports: 1 },
    health: { tcp: true, every: "200ms", failures: 1000 },
    update: { drain: "0s" },
    env: { VERSION: "1" },
    ...more,
  };
}

/** Settings with which a test may expose any port that the kernel has given it. */
export const anyPort = (box: Sandbox) => ["--config", box.write("creel.yaml", "exposePorts: 1024-65535")];

/** For `--resources`. Test files run side by side, and every agent hands out the same ports by default. */
export function ownPorts() {
  const first = 10_000 + 20 * Math.floor(Math.random() * 1000);
  return `ports:[${first}-${first + 19}]`;
}

export function agentWithOwnPorts(box: Sandbox, name = "ash", flags: string[] = [], options = {}) {
  const account = box.token ? ["--run-as", userInfo().username] : [];
  return box.startAgent(name, [...account, "--resources", `cpus:4;mem:4096;${ownPorts()}`, ...flags], options);
}

/** Waits for the end of the job's latest deploy or restart, and gives how it ended. */
export async function rolledOut(box: Sandbox, name: string, timeout = 60_000) {
  const read = async () => (await box.api("GET", `/jobs/${name}`)).app.rollout;
  await expect.poll(async () => (await read()).finishedAt, { timeout, interval: 200 }).not.toBeNull();
  return (await read()).state;
}

export async function deployed(box: Sandbox, name: string, job: object, token?: string) {
  const { appId } = (await box.api("PUT", `/jobs/${name}`, job, token)).job;
  expect(await rolledOut(box, name)).toBe("succeeded");
  return appId;
}

/** Without an `agent`, it has a connection of its own. It is a POST, which nothing on the way may repeat. */
export async function ask(port: number, { host = "127.0.0.1", ms = 0, agent = false, body = "order" } = {}) {
  const request = http.request({
    host: "127.0.0.1",
    port,
    method: "POST",
    path: `/?ms=${ms}`,
    headers: { host },
    agent,
  });
  const [response] = await once(request.on("error", () => {}).end(body), "response");
  const answer = await text(response);
  if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${answer}`);
  return JSON.parse(answer);
}

/** Stands for another program on that port, until the returned function is called. */
export async function occupy(port: number) {
  const other = createServer((socket) => socket.destroy());
  await once(other.listen(port, "127.0.0.1"), "listening");
  onTestFinished(() => void other.close());
  return () => once(other.close(), "close");
}
