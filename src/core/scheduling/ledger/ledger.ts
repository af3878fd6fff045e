import { type ContainerRecord, isLeaving, isReady, isWorker } from "../../../model/container.ts";
import { poolAttribute } from "../../../model/pods.ts";
import type { RecentUseRecord } from "../../../model/recent-use.ts";
import { addTo, amountOf, noResources, type Resources, scaled } from "../../../model/resources.ts";
import type { Settings } from "../../../model/settings.ts";
import { UserCounts } from "../../../model/shared-limits.ts";
import { bump, getOrAdd } from "../../../util/collections/maps.ts";
import { present } from "../../../util/errors.ts";
import type { App } from "../../apps/app.ts";
import type { Journal } from "../../journal.ts";
import type { Timers } from "../../timers.ts";
import type { LedgerEntry } from "../demand.ts";
import { NodeSets } from "../placement/node-sets.ts";
import type { Consumer } from "./consumer.ts";
import type { Node } from "./node.ts";
import { QueueTree } from "./queue-tree.ts";
import type { Queue } from "./queues.ts";
import { UserShares } from "./user-shares.ts";

/** Who holds what, where. All arithmetic on capacity goes through here, so that the totals always agree. */
export class Ledger {
  readonly nodes = new Map<string, Node>();
  readonly apps = new Map<string, App>();
  readonly containers = new Map<string, ContainerRecord>();
  /** The capacity of all nodes that are not lost. */
  readonly total = noResources();
  readonly #cpuSizes = new Map<number, number>();
  readonly #memorySizes = new Map<number, number>();
  readonly #countSizes = new Map<string, Map<number, number>>();
  readonly #nodesInPool = new Map<string, number>();
  readonly liveApps = new UserCounts();
  readonly shares: UserShares;
  /** Rises whenever `total` changes. */
  totalVersion = 0;
  settings: Settings;
  queues: QueueTree;
  nodeSets: NodeSets;

  constructor(
    settings: Settings,
    recentUse: readonly RecentUseRecord[],
    context: { timers: Timers; journal: Journal },
  ) {
    this.shares = new UserShares(recentUse, context);
    this.settings = settings;
    this.queues = new QueueTree(settings);
    this.nodeSets = new NodeSets(settings.reservedAttributes);
    this.#resizeQueues();
  }

  /** The most of each resource on any node that is not lost, or that a pool could add. */
  get largestNode(): Resources | undefined {
    const pods = this.settings.pools.filter(({ max }) => max > 0).map(({ size }) => size);
    if (this.#cpuSizes.size + pods.length === 0) return undefined;
    const most = (name: string, sizes?: Map<number, number>): number =>
      Math.max(0, ...(sizes?.keys() ?? []), ...pods.map((size) => amountOf(size, name)));
    const names = new Set([...this.#countSizes.keys(), ...pods.flatMap(({ counts }) => Object.keys(counts))]);
    const counts = [...names].map((name) => [name, most(name, this.#countSizes.get(name))] as const);
    return {
      milliCpu: most("cpus", this.#cpuSizes),
      memoryMiB: most("mem", this.#memorySizes),
      counts: Object.fromEntries(counts.filter(([, count]) => count > 0)),
    };
  }

  get nodesNotLost(): number {
    return [...this.#cpuSizes.values()].reduce((sum, count) => sum + count, 0);
  }

  /** Capacity on nodes that are not lost, which no container has. */
  get free(): Resources {
    return this.queues.root.children.reduce((free, queue) => addTo(free, queue.used, -1), scaled(this.total));
  }

  addApp(app: App): void {
    this.apps.set(app.record.id, app);
    this.liveApps.add(app.record.user, 1);
    if (app.record.progress.containersMade > 0) countRunning(app, 1);
  }

  removeApp(app: App): void {
    if (app.holdsSlot) countRunning(app, -1);
    this.shares.close(app.userShare);
    this.apps.delete(app.record.id);
    this.liveApps.add(app.record.user, -1);
  }

  nodeOf(container: ContainerRecord): Node {
    return present(this.nodes.get(container.node.id), `the node of ${container.id}`);
  }

  appOf(container: ContainerRecord): App {
    return present(this.apps.get(container.appId), `the application of ${container.id}`);
  }

  addNode(node: Node): void {
    node.derive(this.settings);
    this.nodes.set(node.record.id, node);
    this.nodeSets.add(node);
    this.#countCapacity(node, 1);
  }

  /** To change a node's record, remove the node, make the change and add it again. Its containers stay with it. */
  removeNode(node: Node): void {
    this.nodes.delete(node.record.id);
    this.nodeSets.remove(node);
    this.#countCapacity(node, -1);
  }

  /**
   * Takes the capacity of one instance, or with -1 gives it back. A trial placement is a charge without a container.
   */
  charge(entry: LedgerEntry, node: Node, change: 1 | -1): void {
    addTo(node.used, entry.resources, change);
    addTo(node.available, entry.resources, -change);
    if (entry.traits?.isLongRunning) addTo(node.lasting, entry.resources, change);
    entry.footprint?.count(node, change);
    this.#chargeQueue(entry, change);
    this.nodeSets.refresh(node);
  }

  /** Leaves out the ports that the agent has found taken. Returns whether they have changed. */
  excludeTakenPorts(node: Node): boolean {
    const foreign = node.foreignAmong(node.health?.takenPorts ?? []);
    if (foreign.join() === node.foreignPorts.join()) return false;
    node.foreignPorts = foreign;
    node.derive(this.settings);
    this.nodeSets.refresh(node);
    return true;
  }

  /** Sets the capacity of so many instances aside, whether or not it is free yet. */
  reserveOnNode({ resources }: LedgerEntry, node: Node, instances: number): void {
    addTo(node.reserved, resources, instances);
    addTo(node.available, resources, -instances);
    this.nodeSets.refresh(node);
  }

  reserveInQueue({ resources, userShare }: LedgerEntry, instances: number, under = userShare.consumers): void {
    for (const consumer of under) addTo(consumer.reserved, resources, instances);
  }

  reserveSlots(under: readonly Consumer[], change: 1 | -1): void {
    for (const consumer of under) consumer.reservedSlots += change;
  }

  addContainer(container: ContainerRecord): void {
    const [app, node] = [this.appOf(container), this.nodeOf(container)];
    const entry = entryOf(app, container);
    this.containers.set(container.id, container);
    node.containers.add(container);
    app.count(container, 1);
    if (!app.holdsSlot) countRunning(app, 1);
    this.charge(entry, node, 1);
    this.shares.noteUse(app.userShare);
    if (isLeaving(container)) entry.footprint?.countStaying(node, -1);
  }

  /** Adds the rest of a run, with one charge. `first` is in the ledger already. */
  addRestOfRun(first: ContainerRecord, rest: readonly ContainerRecord[]): void {
    const [app, node] = [this.appOf(first), this.nodeOf(first)];
    for (const container of rest) {
      this.containers.set(container.id, container);
      node.containers.add(container);
      app.count(container, 1);
    }
    this.charge({ resources: scaled(first.resources, rest.length), userShare: app.userShare }, node, 1);
    this.shares.noteUse(app.userShare);
  }

  removeContainer(container: ContainerRecord): void {
    const [app, node] = [this.appOf(container), this.nodeOf(container)];
    const entry = entryOf(app, container);
    if (isLeaving(container)) entry.footprint?.countStaying(node, 1);
    this.charge(entry, node, -1);
    this.shares.noteUse(app.userShare);
    app.count(container, -1);
    this.containers.delete(container.id);
    node.containers.delete(container);
    if (container.ports.length > 0) this.excludeTakenPorts(node);
  }

  /** Lets `inspect` see the ledger as it would be if these containers had ended. */
  without<T>(containers: readonly ContainerRecord[], inspect: () => T): T {
    const count = (container: ContainerRecord, change: 1 | -1): void => {
      const [entry, node] = [entryOf(this.appOf(container), container), this.nodeOf(container)];
      if (isLeaving(container) && change === -1) entry.footprint?.countStaying(node, 1);
      this.charge(entry, node, change);
      if (isLeaving(container) && change === 1) entry.footprint?.countStaying(node, -1);
    };
    for (const container of containers) count(container, -1);
    try {
      return inspect();
    } finally {
      for (const container of containers) count(container, 1);
    }
  }

  amendContainer(
    container: ContainerRecord,
    change: Partial<Pick<ContainerRecord, "superseded" | "stopCause" | "retiring" | "readyAt">>,
  ): void {
    const wasLeaving = isLeaving(container);
    Object.assign(container, change);
    if (isReady(container)) this.appOf(container).ready.add(container);
    else this.appOf(container).ready.delete(container);
    const staying = Number(wasLeaving) - Number(isLeaving(container));
    if (staying !== 0 && !isWorker(container))
      this.appOf(container).instances.footprint.countStaying(this.nodeOf(container), staying);
  }

  moveApp(app: App, queue: Queue): void {
    this.#leaveQueue(app);
    this.#enterQueue(app, queue);
  }

  /** Nothing may be reserved, and every live application's queue must be a leaf of the new tree. */
  reconfigure(settings: Settings): void {
    const { version } = this.nodeSets;
    this.settings = settings;
    this.queues = new QueueTree(settings);
    this.#resizeQueues();
    this.nodeSets = new NodeSets(settings.reservedAttributes);
    this.nodeSets.version = version + 1;
    for (const node of this.nodes.values()) {
      node.derive(settings);
      this.nodeSets.add(node);
    }
    // A user's recent use belongs to one share at a time, so all leave before any enters.
    for (const app of this.apps.values()) this.#leaveQueue(app);
    for (const app of this.apps.values())
      this.#enterQueue(app, present(this.queues.atPath(app.record.queue), "a queue"));
  }

  #leaveQueue(app: App): void {
    this.#chargeApp(app, -1);
    this.shares.close(app.userShare);
  }

  #enterQueue(app: App, queue: Queue): void {
    app.userShare = this.shares.open(queue, app.record.user);
    app.record.queue = queue.path;
    this.#chargeApp(app, 1);
  }

  #chargeApp(app: App, change: 1 | -1): void {
    if (app.record.progress.containersMade > 0) countRunning(app, change);
    for (const container of app.containers) this.#chargeQueue(entryOf(app, container), change);
    if (app.containers.size > 0) this.shares.noteUse(app.userShare);
  }

  #chargeQueue({ resources, userShare, traits }: LedgerEntry, change: 1 | -1): void {
    for (const consumer of userShare.consumers) {
      addTo(consumer.used, resources, change);
      if (traits?.isLongRunning) addTo(consumer.lasting, resources, change);
      if (traits?.isCoordinator) addTo(consumer.coordinatorsUsed, resources, change);
      if (traits?.expectsWorkers) addTo(consumer.expectingUsed, resources, change);
    }
  }

  #countCapacity(node: Node, change: 1 | -1): void {
    if (node.record.lost) return;
    bump(this.#cpuSizes, node.record.capacity.milliCpu, change);
    bump(this.#memorySizes, node.record.capacity.memoryMiB, change);
    for (const [name, count] of Object.entries(node.record.capacity.counts))
      bump(
        getOrAdd(this.#countSizes, name, () => new Map()),
        count,
        change,
      );
    addTo(this.total, node.record.capacity, change);
    this.totalVersion++;
    const pool = node.attribute(poolAttribute);
    if (pool !== undefined) bump(this.#nodesInPool, pool, change);
    this.#resizeQueues();
  }

  /** Were a limit a share of the present size, it would hold back the very work that makes the pools grow. */
  #resizeQueues(): void {
    const ceiling = scaled(this.total);
    for (const { name, size, max } of this.settings.pools)
      addTo(ceiling, size, Math.max(0, max - (this.#nodesInPool.get(name) ?? 0)));
    this.queues.resize(this.total, ceiling);
  }
}

function countRunning(app: App, change: 1 | -1): void {
  app.holdsSlot = change === 1;
  for (const consumer of app.userShare.consumers) {
    consumer.runningApps += change;
    if (app.traits.isLongRunning) consumer.lastingApps += change;
  }
}

/** The size is the container's own, which need not be that of the application's current spec. */
function entryOf({ userShare, traits, instances }: App, container: ContainerRecord): LedgerEntry {
  const { resources } = container;
  return isWorker(container)
    ? { resources, userShare }
    : { resources, userShare, traits, footprint: instances.footprint };
}
