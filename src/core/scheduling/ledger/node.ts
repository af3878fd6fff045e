import { ownValue } from "../../../model/attributes.ts";
import type { ContainerRecord } from "../../../model/container.ts";
import type { NodeHealth, NodeRecord, NodeState } from "../../../model/node.ts";
import { addTo, amountOf, fits, noResources, type Range, type Resources, scaled } from "../../../model/resources.ts";
import type { Settings } from "../../../model/settings.ts";

/** One machine's page of the ledger. */
export class Node {
  readonly record: NodeRecord;
  readonly containers = new Set<ContainerRecord>();
  /** Containers that were given up but still run there, and so still take capacity. */
  readonly strays = new Set<string>();
  /** The live applications that have a folder here, which outlasts their containers. */
  readonly appFolders = new Set<string>();
  /** The live applications that may still need what its shuffle services serve. */
  readonly shuffleApps = new Set<string>();
  /** Containers that have ended, and whose logs are still only here. */
  readonly unshipped = new Set<string>();
  readonly used = noResources();
  /** The part of `used` that belongs to services, and so will not come free by itself. */
  readonly lasting = noResources();
  readonly reserved = noResources();
  /** Ports of its ranges that other programs use. */
  foreignPorts: readonly number[] = [];
  /** What is free, less `reserved`. Negative while a reservation waits for work to end. */
  available = noResources();
  /** The images that it has pulled, by `formatImageName`. */
  images: ReadonlySet<string> = new Set();
  rack = "";
  connected = false;
  health: NodeHealth | null = null;
  /** Why its machine is about to go. */
  notice: string | undefined;
  lastHeardAt = 0;
  /** Until this server has heard it, `lastHeardAt` is the server's start. */
  hasBeenHeard = false;
  /** It is silent past nodeTimeout, and is kept because most nodes are silent. */
  isLossPaused = false;
  /** When its agent last reported the end of a container. */
  lastEndAt = 0;
  #rackAttribute = "";
  #lastPort = 0;

  constructor(record: NodeRecord, settings: Settings) {
    this.record = record;
    this.derive(settings);
  }

  /** Call after the record or the settings changed. */
  derive({ rackAttribute, defaultRack }: Settings): void {
    this.#rackAttribute = rackAttribute;
    this.rack = ownValue(this.record.attributes, rackAttribute) ?? defaultRack;
    this.available = addTo(this.free, this.reserved, -1);
  }

  get free(): Resources {
    const free = addTo(scaled(this.record.capacity), this.used, -1);
    if (this.foreignPorts.length === 0) return free;
    return addTo(free, { milliCpu: 0, memoryMiB: 0, counts: { ports: this.foreignPorts.length } }, -1);
  }

  /** Whether the request would fit if nothing were reserved. */
  hasFree(resources: Resources): boolean {
    return resources.milliCpu <= this.record.capacity.milliCpu - this.used.milliCpu && fits(resources, this.free);
  }

  /** What would be free once all its batch work had ended. */
  get capacityBesideServices(): Resources {
    return addTo(scaled(this.record.capacity), this.lasting, -1);
  }

  get attributeNames(): string[] {
    return [...new Set(["node", "rack", this.#rackAttribute, ...Object.keys(this.record.attributes)])];
  }

  /** In lower case: all the names by which a demand's locality may know it. */
  get hostNames(): string[] {
    const { host, port, name } = this.record;
    return [host, `${host}:${port}`, name].map((text) => text.toLowerCase());
  }

  attribute(name: string): string | undefined {
    if (name === "rack" || name === this.#rackAttribute) return this.rack;
    return name === "node" ? this.record.name : ownValue(this.record.attributes, name);
  }

  /** Expected to take work, now or after a short absence. Only such nodes count when a job is spread. */
  get inService(): boolean {
    return !this.record.lost && this.record.mode === "active";
  }

  /** Why it is unhealthy. */
  get problem(): string | null {
    const { length } = this.foreignPorts;
    const hasNoPort = length > 0 && length >= amountOf(this.record.capacity, "ports");
    return this.health?.problem ?? (hasNoPort ? "other programs use all of its ports" : null);
  }

  get takesWork(): boolean {
    return this.inService && this.connected && !this.problem && this.strays.size === 0;
  }

  get state(): NodeState {
    const { lost, mode } = this.record;
    if (lost) return "lost";
    if (!this.connected) return "disconnected";
    if (mode === "draining" && this.containers.size + this.shuffleApps.size === 0) return "drained";
    return mode === "active" && this.problem ? "unhealthy" : mode;
  }

  get portsInUse(): Range[] {
    return [...this.#taken("ports"), ...this.foreignPorts].map((port) => [port, port]);
  }

  foreignAmong(takenPorts: readonly number[]): number[] {
    if (takenPorts.length === 0) return [];
    const own = this.#taken("ports");
    const isOffered = (port: number) => this.record.portRanges.some(([first, last]) => first <= port && port <= last);
    return [...new Set(takenPorts)].filter((port) => !own.has(port) && isOffered(port));
  }

  /** The caller has checked that the ask fits, so there are enough of each. A framework chooses its own ports. */
  pickDevices(resources: Resources, ports?: number[]): { ports: number[]; gpus: number[] } {
    return {
      ports: ports ?? this.#pickPorts(amountOf(resources, "ports")),
      gpus: this.#pickGpus(amountOf(resources, "gpus")),
    };
  }

  #pickGpus(count: number): number[] {
    if (count === 0) return [];
    const taken = this.#taken("gpus");
    const indexes = Array.from({ length: amountOf(this.record.capacity, "gpus") }, (_, index) => index);
    return indexes.filter((index) => !taken.has(index)).slice(0, count);
  }

  /** Goes round the ranges, so that a port is not reused while its last owner's connections linger. */
  #pickPorts(count: number): number[] {
    if (count === 0) return [];
    const taken = new Set([...this.#taken("ports"), ...this.foreignPorts]);
    const picked: number[] = [];
    for (const from of [this.#lastPort + 1, 0]) {
      for (const [first, last] of this.record.portRanges) {
        for (let port = Math.max(first, from); port <= last && picked.length < count; port++) {
          if (taken.has(port)) continue;
          taken.add(port);
          picked.push(port);
        }
      }
    }
    this.#lastPort = picked.at(-1) ?? 0;
    return picked;
  }

  #taken(kind: "ports" | "gpus"): Set<number> {
    return new Set([...this.containers].flatMap((container) => container[kind]));
  }
}
