import { parseAttributesFlag, parseResourcesFlag } from "../../../src/config/cluster/node-flags.ts";
import { idleHealth } from "../../support/idle-health.js";
import { meterOf } from "./usage-audit.ts";

/** Keeps the real agent's side of the link, with imaginary processes. Messages wait in boxes until they are delivered. */
export class SimulatedAgent {
  containers = new Map();
  appFolders = new Set();
  inbox = [];
  outbox = [];
  session = 0;
  connected = false;
  welcomed = false;
  reachable = true;
  health = idleHealth;
  boots = 0;
  port = 1;
  /** While it is set no launch succeeds. `isFound` says whether the agent's own test finds it, and `afterMs` how soon a launch fails. */
  fault = undefined;
  /** Used by other programs. */
  busyPorts = [];
  images = undefined;

  constructor(id, name, resources, attributes) {
    Object.assign(this, { id, name, resources, attributes });
  }

  get description() {
    const { milliCpu, memoryMiB, counts, portRanges = [] } = parseResourcesFlag(this.resources);
    const ports = portRanges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    return {
      id: this.id,
      name: this.name,
      host: this.name,
      port: this.port,
      capacity: { milliCpu, memoryMiB, counts: { ...counts, ...(ports > 0 && { ports }) } },
      portRanges,
      attributes: this.attributes ? parseAttributesFlag(this.attributes) : {},
      bootId: `boot-${this.boots}`,
      version: "0",
      isolation: "polling",
      separation: "uid+sandbox",
      images: this.images,
    };
  }

  get running() {
    return [...this.containers.values()].filter((container) => !container.report.end);
  }

  get reports() {
    return [...this.containers.values()].map((container) => structuredClone(container.report));
  }

  hangUp() {
    Object.assign(this, { connected: false, welcomed: false, inbox: [], outbox: [] });
  }

  /** `start` says what the command does: when it ends, with what code, how long it takes to stop, and when it passes its check. */
  receive(effect, now, start) {
    const container = this.containers.get(effect.containerId ?? effect.order?.id);
    if (effect.kind === "launch" && !container && this.#cannotStart(effect.order)) {
      const report = { id: effect.order.id, startedAt: null, end: null };
      const end = { cause: "nodeFault", code: null, message: "it is broken", endsAt: now + (this.fault?.afterMs ?? 0) };
      this.containers.set(report.id, { order: effect.order, report, ...end });
      this.#send({ health: this.health });
    } else if (effect.kind === "launch" && !container) {
      const report = { id: effect.order.id, startedAt: now, end: null };
      this.containers.set(report.id, { order: effect.order, report, cause: "exited", ...start(effect.order) });
      if (effect.order.launch.command.kind === "yarn") this.appFolders.add(effect.order.appId);
      this.#send(report);
    } else if (effect.kind === "forgetApp") {
      this.appFolders.delete(effect.appId);
    } else if (effect.kind === "stop" && container && !container.report.end && container.cause === "exited") {
      if (now + container.stopMs < container.endsAt)
        Object.assign(container, { cause: "stopped", code: 143, endsAt: now + container.stopMs });
    } else if (effect.kind === "forget" && container?.report.end) {
      this.containers.delete(effect.containerId);
    }
  }

  endDue(now) {
    for (const container of this.running) {
      if (container.readyAt <= now && container.readyAt < container.endsAt) {
        Object.assign(container, { readyAt: undefined, report: { ...container.report, check: { isReady: true } } });
        this.#send(container.report);
      }
      if (container.endsAt > now) continue;
      container.report.end = {
        cause: container.cause,
        code: container.code,
        message: container.message ?? "",
        peakMemoryMiB: null,
        at: now,
        ...(container.report.startedAt !== null && { meter: meterOf(container, now) }),
      };
      this.#send(container.report);
    }
  }

  mend() {
    Object.assign(this, { fault: undefined, busyPorts: [], health: idleHealth });
    this.#send({ health: this.health });
  }

  #cannotStart({ ports }) {
    const isPortBusy = ports.some((port) => this.busyPorts.includes(port));
    if (isPortBusy) this.health = { ...this.health, takenPorts: this.busyPorts };
    if (this.fault?.isFound) this.health = { ...this.health, problem: "it cannot start containers" };
    return isPortBusy || this.fault !== undefined;
  }

  #send(report) {
    if (this.connected) this.outbox.push(structuredClone(report));
  }
}
