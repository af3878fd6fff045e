import { EventEmitter } from "node:events";
import type { ListedService, ReadyInstance } from "../../model/discovery.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { DiscoveryService } from "../services.ts";
import { type Changes, changesIn, everythingIn } from "./changes.ts";
import { Rotation } from "./rotation.ts";

export interface Entry {
  readonly service: ListedService;
  readonly rotation: Rotation;
}

/**
 * The named services and their ready instances, as of the last commit. It stands outside the core, so traffic goes on while the
 * state is read again after a failed commit.
 */
export class Directory extends EventEmitter<{ portChanged: [number] }> implements DiscoveryService {
  readonly #commitLoop: CommitLoop;
  readonly #byName = new Map<string, Entry>();
  readonly #byPort = new Map<number, Entry>();

  /** It has to be made before the state is first loaded. */
  constructor(commitLoop: CommitLoop) {
    super();
    this.#commitLoop = commitLoop;
    let storing: Changes | undefined;
    commitLoop.on("storing", (cluster, journal) => {
      storing = changesIn(cluster, journal);
    });
    // First of all listeners, so that an instance has left the rotation before its stop order is sent.
    commitLoop.prependListener("committed", () => storing && this.#apply(storing));
    commitLoop.on("loaded", (cluster) => this.#replace(everythingIn(cluster)));
    commitLoop.on("deposed", () => this.#replace({ services: new Map(), instances: [] }));
  }

  get ports(): number[] {
    return [...this.#byPort.keys()];
  }

  atPort(port: number): Entry | undefined {
    return this.#byPort.get(port);
  }

  list(): { service: ListedService; instances: ReadyInstance[] }[] {
    const { refusal } = this.#commitLoop;
    if (refusal) throw refusal;
    const listed = [...this.#byName.values()].filter(({ service }) => service.hasPort);
    return listed.map(({ service, rotation }) => ({ service, instances: rotation.instances }));
  }

  #replace({ services, instances }: Changes): void {
    const ready = new Set(instances.map((each) => each.ready?.containerId));
    for (const [name, { rotation }] of this.#byName) {
      if (!services.has(name)) services.set(name, undefined);
      for (const { containerId } of rotation.instances) if (!ready.has(containerId)) rotation.remove(containerId);
    }
    this.#apply({ services, instances });
  }

  #apply({ services, instances }: Changes): void {
    // One commit can pass a port from one job to another, so all are given up before any is taken.
    const ports = [...services.keys()].flatMap((name) => this.#byName.get(name)?.service.expose ?? []);
    for (const port of ports) this.#byPort.delete(port);
    for (const [name, service] of services) {
      this.#put(name, service);
      ports.push(...(service?.expose ?? []));
    }
    for (const { name, appId, containerId, ready, isLost } of instances) {
      const entry = this.#byName.get(name);
      if (entry?.service.appId !== appId) continue;
      if (ready) entry.rotation.add(ready);
      else entry.rotation.remove(containerId, isLost);
    }
    for (const port of new Set(ports)) this.emit("portChanged", port);
  }

  #put(name: string, service: ListedService | undefined): void {
    const earlier = this.#byName.get(name);
    const kept = earlier?.service.appId === service?.appId ? earlier?.rotation : undefined;
    if (!kept) earlier?.rotation.close();
    if (!service) {
      this.#byName.delete(name);
      return;
    }
    const entry = { service, rotation: kept ?? new Rotation() };
    if (service.appId === null) entry.rotation.close();
    this.#byName.set(name, entry);
    for (const port of service.expose) this.#byPort.set(port, entry);
  }
}
