import { authorize } from "../../../model/authorize.ts";
import { ordinaryUser } from "../../../model/caller.ts";
import { Rejection } from "../../../model/errors.ts";
import { type Groups, groupsOf, isListed } from "../../../model/groups.ts";
import { addTo, noResources, type Resources, scaled } from "../../../model/resources.ts";
import {
  defaultQueue,
  parentPath,
  plainQueue,
  type QueueRule,
  type QueueSettings,
  type Quota,
  type Quotas,
  type Settings,
  unnamedQueue,
} from "../../../model/settings.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import { present } from "../../../util/errors.ts";

/** Queues bound only these; other resources count toward shares alone. */
const bounded = [
  ["cpus", "milliCpu"],
  ["mem", "memoryMiB"],
] as const;
export type Bounded = (typeof bounded)[number][0];

/** One user's part of a leaf queue. */
export interface UserShare {
  readonly user: string;
  readonly queue: Queue;
  readonly used: Resources;
  apps: number;
}

export class Queue {
  readonly settings: QueueSettings;
  /** From the top level down to this queue. The root is in no lineage, since it has no limits. */
  readonly lineage: readonly Queue[];
  /** The nearest queue, from this one up, whose guarantee is stated. */
  readonly promised: Queue | undefined;
  readonly children: Queue[] = [];
  readonly userShares = new Map<string, UserShare>();
  readonly used = noResources();
  readonly lasting = noResources();
  readonly reserved = noResources();
  readonly coordinatorsUsed = noResources();
  /** The part of `coordinatorsUsed` that belongs to coordinators which are sure to ask for more containers. */
  readonly expectingUsed = noResources();
  guaranteed = noResources();
  max = noResources();
  coordinatorLimit = noResources();

  constructor(settings: QueueSettings, parent?: Queue) {
    this.settings = settings;
    this.lineage = parent ? [...parent.lineage, this] : [];
    this.promised = (settings.guaranteed.cpus ?? settings.guaranteed.mem) ? this : parent?.promised;
    parent?.children.push(this);
  }

  get path(): string {
    return this.settings.path;
  }

  get hasGuarantee(): boolean {
    return this.guaranteed.milliCpu > 0 || this.guaranteed.memoryMiB > 0;
  }

  get mayPreempt(): boolean {
    return this.lineage.some((queue) => queue.settings.preempt);
  }

  /** Below 1 while this use is under the guarantee in every guaranteed resource. */
  guaranteeRatio(use: Resources = this.used): number {
    if (!this.hasGuarantee) return Number.POSITIVE_INFINITY;
    const { milliCpu, memoryMiB } = this.guaranteed;
    return Math.max(milliCpu && use.milliCpu / milliCpu, memoryMiB && use.memoryMiB / memoryMiB);
  }

  /** The resource in which these amounts together would pass this queue's own maximum. */
  overMax(...amounts: Resources[]): Bounded | undefined {
    for (const [name, key] of bounded) {
      if (this.settings.max[name] && amounts.reduce((sum, amount) => sum + amount[key], 0) > this.max[key]) return name;
    }
    return undefined;
  }

  /** The queue, this one or one above it, whose maximum would be passed if so much moved here. */
  overflowedBy(amount: Resources, from: Queue): Queue | undefined {
    return this.lineage.find((queue) => !from.lineage.includes(queue) && queue.overMax(queue.used, amount));
  }

  /**
   * One coordinator is always admitted, or a small share would shut the queue. With no share stated, those that will
   * ask for containers leave half of it for them. `promised` is for coordinators that are taken to have started.
   */
  admitsCoordinator(resources: Resources, expectsWorkers: boolean, promised?: Resources): boolean {
    const isStated = this.settings.amSharePercent !== null;
    const own = isStated ? this.coordinatorsUsed : this.expectingUsed;
    const used = promised ? addTo(scaled(own), promised) : own;
    if ((!isStated && !expectsWorkers) || used.memoryMiB === 0) return true;
    return bounded.every(
      ([, key]) => used[key] + resources[key] <= (isStated ? this.coordinatorLimit[key] : this.max[key] / 2),
    );
  }

  /** What it may still take, whether or not any node has that free. */
  get headroom(): Resources {
    const free = { milliCpu: Number.POSITIVE_INFINITY, memoryMiB: Number.POSITIVE_INFINITY, counts: {} };
    for (const { settings, max, used, reserved } of this.lineage) {
      for (const [name, key] of bounded)
        if (settings.max[name]) free[key] = Math.max(0, Math.min(free[key], max[key] - used[key] - reserved[key]));
    }
    return free;
  }

  openShare(user: string): UserShare {
    const userShare = getOrAdd(this.userShares, user, () => ({ user, queue: this, used: noResources(), apps: 0 }));
    userShare.apps++;
    return userShare;
  }

  closeShare(userShare: UserShare): void {
    if (--userShare.apps === 0) this.userShares.delete(userShare.user);
  }
}

export class QueueTree {
  readonly root = new Queue(plainQueue(""));
  readonly #byPath = new Map([["", this.root]]);
  readonly #groups: Groups;
  readonly #rules: readonly QueueRule[];

  constructor({ queues, groups, queueRules }: Pick<Settings, "queues" | "groups" | "queueRules">) {
    this.#groups = groups;
    this.#rules = queueRules;
    for (const settings of queues) {
      const parent = present(this.#byPath.get(parentPath(settings.path)), `the parent of queue ${settings.path}`);
      this.#byPath.set(settings.path, new Queue(settings, parent));
    }
  }

  get leaves(): Queue[] {
    return [...this.#byPath.values()].filter((queue) => queue.children.length === 0);
  }

  atPath(path: string): Queue | undefined {
    return this.#byPath.get(path);
  }

  /** By path, with or without `root.`, or by a leaf's own name when only one leaf has it. */
  find(name: string): Queue {
    const [first, ...others] = this.#named(name);
    if (first && others.length === 0) return first;
    const problem = first ? `several queues are named "${name}"` : `there is no queue "${name}"`;
    throw new Rejection(
      "unknownQueue",
      `${problem}; use one of ${listPaths(first ? [first, ...others] : this.leaves)}`,
    );
  }

  /** The leaf that takes new work, which `queueRules` may choose in place of the one that the work names. */
  route(name: string, user: string): Queue {
    const isLeaf = (queue: Queue): boolean => queue.children.length === 0;
    const choice = name === unnamedQueue ? "unnamed" : this.#named(name).some(isLeaf) ? "named" : "unknown";
    const member = { user, groups: groupsOf(this.#groups, user) };
    const rule = this.#rules.find(({ users, when }) => when.includes(choice) && isListed(member, users));
    return this.admit(rule?.queue ?? (name || defaultQueue), user);
  }

  /** The named leaf, if it takes this user's work. */
  admit(name: string, user: string): Queue {
    const queue = this.find(name);
    if (queue.children.length > 0) {
      const below = this.leaves.filter((leaf) => queue === this.root || leaf.lineage.includes(queue));
      throw new Rejection("unknownQueue", `queue "${name}" only holds other queues; use one of ${listPaths(below)}`);
    }
    const principal = { ...ordinaryUser(user), groups: groupsOf(this.#groups, user) };
    const closed = queue.lineage.find(({ settings }) => !authorize(principal, "queue.submit", settings));
    if (closed) {
      throw new Rejection(
        "forbidden",
        `user ${user} is not on the submit list of queue ${closed.path}; ask an admin, or use another queue`,
      );
    }
    return queue;
  }

  /** Turns percents into amounts, for a cluster of this size. Limits are of the `ceiling` that it can grow to. */
  resize(total: Resources, ceiling = total): void {
    this.root.max = scaled(total);
    this.root.coordinatorLimit = scaled(total);
    for (const child of this.root.children) resize(child, total, ceiling);
    this.root.guaranteed = scaled(total);
  }

  #named(name: string): Queue[] {
    const exact = this.atPath(name.replace(/^root(\.|$)/, ""));
    return exact ? [exact] : this.leaves.filter((leaf) => leaf.path.endsWith(`.${name}`));
  }
}

function resize(queue: Queue, guaranteeBase: Resources, parentMax: Resources): void {
  const { guaranteed, max, amSharePercent } = queue.settings;
  queue.max = resolve(max, parentMax);
  queue.max.milliCpu = Math.min(queue.max.milliCpu, parentMax.milliCpu);
  queue.max.memoryMiB = Math.min(queue.max.memoryMiB, parentMax.memoryMiB);
  const masterShare = { percent: amSharePercent ?? 100 };
  queue.coordinatorLimit = resolve({ cpus: masterShare, mem: masterShare }, queue.max);
  const base = resolve(guaranteed, guaranteeBase);
  // Where a parent promises nothing itself, it promises what its children do.
  queue.guaranteed = noResources();
  for (const child of queue.children) {
    resize(child, base, queue.max);
    addTo(queue.guaranteed, child.guaranteed);
  }
  for (const [name, key] of bounded) if (guaranteed[name]) queue.guaranteed[key] = base[key];
}

function resolve(quotas: Quotas, base: Resources): Resources {
  const amount = (quota: Quota | undefined, whole: number): number =>
    !quota ? whole : "amount" in quota ? quota.amount : Math.floor((whole * quota.percent) / 100 + 1e-6);
  return { milliCpu: amount(quotas.cpus, base.milliCpu), memoryMiB: amount(quotas.mem, base.memoryMiB), counts: {} };
}

function listPaths(queues: readonly Queue[]): string {
  const paths = queues.map((queue) => queue.path);
  return paths.length > 10 ? `${paths.slice(0, 10).join(", ")} and ${paths.length - 10} more` : paths.join(", ");
}
