import { amountOf, type Resources } from "../../../model/resources.ts";
import { Consumer } from "./consumer.ts";
import type { Queue } from "./queues.ts";

/** One user's part of a queue. Work is charged to that of its leaf, and of each queue above with limits for users. */
export class UserShare extends Consumer {
  readonly user: string;
  readonly queue: Queue;
  /** All that this share's work is charged to: the queues from the top down, and then the user's parts of them. */
  readonly consumers: readonly Consumer[];
  /** Those of them that limit what YARN's AMs may hold. */
  readonly coordinatorBounds: readonly Consumer[];
  readonly limitsApps: boolean;
  /** The user's parts of the queues above. */
  readonly above: readonly UserShare[];
  /** In a leaf: the fraction of the queue's maximum that the user has held of late. */
  recentUse = 0;
  liveApps = 0;

  constructor(queue: Queue, user: string, above: readonly UserShare[]) {
    super(queue.userLimits);
    this.user = user;
    this.queue = queue;
    this.above = above;
    this.consumers = [...queue.lineage, ...above, this];
    this.coordinatorBounds = [queue, ...[...above, this].filter(({ limits }) => limits.hasQuotas)];
    this.limitsApps = this.consumers.some(({ limits }) => limits.maxRunningApps !== null);
  }

  get path(): string {
    return this.queue.path;
  }

  /** The user's part of this queue, or of one above, in which they run as many applications as they may. */
  get atOwnAppLimit(): UserShare | undefined {
    return this.appSlots <= 0 ? this : this.above.find(({ appSlots }) => appSlots <= 0);
  }

  /** The part of `free` that the limits let the user take, beside what is `promised` already. */
  headroomIn(free: Resources, ...promised: Resources[]): Resources {
    const allowed = (name: string): number => {
      const left = this.consumers.map((each) => each.left(name, each.used, each.reserved, ...promised));
      return Math.max(0, Math.min(amountOf(free, name), ...left));
    };
    const counts = Object.keys(free.counts).map((name) => [name, allowed(name)] as const);
    return {
      milliCpu: allowed("cpus"),
      memoryMiB: allowed("mem"),
      counts: Object.fromEntries(counts.filter(([, count]) => count > 0)),
    };
  }
}
