import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import WebSocket from "ws";
import { Channel } from "../dist/link/channel.js";
import { linkPath, linkVersion } from "../dist/link/protocol.js";
import { idleHealth } from "../test/support/idle-health.js";

// Agents that speak the real link, each on a socket of its own, and start no process. A simulated container reads what to
// do from its job's `env`:
//   PRETEND_RUN_MS    how long it runs. Without it, until it is stopped
//   PRETEND_FILES_MS  how long its files take before that
//   PRETEND_EXIT      its exit code
// It has no logs, and passes any health check at once.

const joiningAtOnce = 100;
const health = { ...idleHealth, isLeaving: false, takenPorts: [] };

/** The rest is not kept, since one process stands for thousands of nodes. */
const pretendVariables = (env) =>
  Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith("PRETEND_")));

/** It dials again when it loses the server, and then reports what it has, as a real one does. */
class SimulatedAgent {
  #url;
  #headers;
  #node;
  #socket;
  #channel;
  /** By digest: the `PRETEND_` variables of each spec that this connection has brought. */
  #specs = new Map();
  #redial;
  #stopped = false;
  #leader = { clusterId: null, epoch: 0 };
  #incarnation = randomUUID();
  /** By id: `{ report, timer, peakMemoryMiB }`. */
  #containers = new Map();

  constructor(url, token, { name, cpus = 16, mem = 65_536, counts = {}, attributes = {} }, port) {
    this.#url = url + linkPath;
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
    this.#node = {
      id: randomUUID(),
      name,
      // Nothing listens there.
      host: "simulated.invalid",
      port,
      capacity: { milliCpu: cpus * 1000, memoryMiB: mem, counts: { ...counts, ports: 1000 } },
      diskMiB: 0,
      portRanges: [[31_000, 31_999]],
      attributes,
      bootId: "simulated",
      version: "simulated",
      isolation: "polling",
      separation: "none",
    };
    this.joined = new Promise((resolve, reject) => this.#dial({ resolve, reject }));
  }

  stop() {
    this.#stopped = true;
    clearTimeout(this.#redial);
    for (const { timer } of this.#containers.values()) clearTimeout(timer);
    this.#socket.terminate();
  }

  #dial(joining) {
    this.#socket = new WebSocket(this.#url, { headers: this.#headers, perMessageDeflate: false });
    this.#channel = new Channel(this.#socket);
    this.#specs.clear();
    this.#socket.on("open", () => {
      const containers = [...this.#containers.values()].map(({ report }) => report);
      const self = { incarnation: this.#incarnation, node: this.#node, health, containers, apps: [] };
      this.#send({ kind: "hello", linkVersion, ...this.#leader, ...self });
      for (const report of containers) if (report.end) this.#report(report);
    });
    this.#socket.on("message", (frame, isBinary) => {
      for (const text of this.#channel.receive(frame, isBinary)) this.#receive(JSON.parse(text), joining);
    });
    // Once it has joined, this changes nothing.
    this.#socket.on("error", joining.reject);
    this.#socket.on("close", () => {
      if (!this.#stopped) this.#redial = setTimeout(() => this.#dial(joining), 500 + Math.random() * 1500);
    });
  }

  #receive(message, joining) {
    const container = this.#containers.get(message.containerId);
    if (message.kind === "ping") this.#send({ kind: "heartbeat", health });
    else if (message.kind === "spec") this.#specs.set(message.digest, pretendVariables(message.spec.env));
    else if (message.kind === "forgetSpecs") for (const digest of message.digests) this.#specs.delete(digest);
    else if (message.kind === "launch") this.#launch(message.order, this.#specs.get(message.digest));
    else if (message.kind === "stop" && container) this.#end(container, "stopped", 143);
    else if (message.kind === "forget") this.#containers.delete(message.containerId);
    else if (message.kind === "readLog") {
      const found = container ? { files: [], base64: "", ended: container.report.end !== null } : null;
      const waitMs = found?.ended === false ? (message.file?.waitMs ?? 0) : 0;
      setTimeout(() => this.#send({ kind: "log", request: message.request, found }), waitMs).unref();
    } else if (message.kind === "welcome") {
      this.#leader = { clusterId: message.clusterId, epoch: message.epoch };
      joining.resolve();
    } else if (message.kind === "refused" && !message.retry) {
      this.stop();
      joining.reject(new Error(`${this.#node.name} was refused: ${message.message}`));
    }
  }

  #launch({ id, resources, health }, env) {
    if (this.#containers.has(id)) return;
    const container = { report: { id, startedAt: null, end: null }, peakMemoryMiB: resources.memoryMiB >> 1 };
    this.#containers.set(id, container);
    const filesMs = Number(env.PRETEND_FILES_MS ?? 0);
    container.timer = setTimeout(() => {
      this.#report(Object.assign(container.report, { startedAt: Date.now(), filesMs }));
      if (health) this.#report(Object.assign(container.report, { check: { isReady: true } }));
      if (env.PRETEND_RUN_MS === undefined) return;
      const exit = () => this.#end(container, "exited", Number(env.PRETEND_EXIT ?? 0));
      container.timer = setTimeout(exit, Number(env.PRETEND_RUN_MS));
    }, filesMs);
  }

  #end({ report, timer, peakMemoryMiB }, cause, code) {
    clearTimeout(timer);
    report.end ??= { cause, code, message: "", peakMemoryMiB, at: Date.now() };
    this.#report(report);
  }

  #report(report) {
    this.#send({ kind: "container", report, logs: report.end ? [] : undefined });
  }

  #send(message) {
    this.#channel.sendUrgent(message);
  }
}

/** Each of `nodes` is `{ name, cpus, mem, counts, attributes }`, of which only the name is needed. */
export async function startSimulatedAgents({ url, token, nodes }) {
  const agents = [];
  const stop = () => {
    for (const agent of agents) agent.stop();
  };
  try {
    for (const node of nodes) {
      agents.push(new SimulatedAgent(url, token, node, 1 + (agents.length % 65_535)));
      if (agents.length % joiningAtOnce === 0 || agents.length === nodes.length)
        await Promise.all(agents.slice(-joiningAtOnce).map((agent) => agent.joined));
    }
  } catch (error) {
    stop();
    throw error;
  }
  return { stop };
}

/** The same in a process of their own, so that they do not hold up whatever is timing the server. It ends with this one. */
export async function forkSimulatedAgents(options) {
  const child = fork(fileURLToPath(import.meta.url), { execArgv: [] });
  const exited = once(child, "exit");
  child.send(options);
  const hasJoined = await Promise.race([once(child, "message").then(() => true), exited.then(() => false)]);
  if (!hasJoined) throw new Error("the simulated agents could not join");
  return {
    async stop() {
      child.kill();
      await exited;
    },
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  process.on("disconnect", () => process.exit());
  const [options] = await once(process, "message");
  await startSimulatedAgents(options);
  process.send("joined");
}
