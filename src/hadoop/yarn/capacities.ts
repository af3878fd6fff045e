import { dominantShare, lesserOf, noResources, type Resources } from "../../model/resources.ts";
import type { QueueView } from "../../model/views.ts";

/** A queue and what follows from its place in the tree. Capacities are fractions of the cluster. */
export interface QueueCapacities {
  queue: QueueView;
  parent: QueueCapacities | undefined;
  capacity: number;
  maximum: number;
  cluster: { total: Resources; largestNode: Resources; preempts: boolean };
}

export function rootCapacities(root: QueueView, largestNode: Resources | undefined): QueueCapacities {
  const cluster = { total: root.max, largestNode: largestNode ?? noResources(), preempts: anyPreempts(root) };
  return { queue: root, parent: undefined, capacity: 1, maximum: 1, cluster };
}

/** A queue's capacity is its guarantee. Those without one divide by weight what the guarantees leave. */
export function childrenOf(parent: QueueCapacities): QueueCapacities[] {
  const { queue, cluster } = parent;
  const fraction = (resources: Resources): number => dominantShare({ ...resources, counts: {} }, cluster.total);
  const isGuaranteed = (child: QueueView): boolean =>
    "cpus" in child.settings.guaranteed || "mem" in child.settings.guaranteed;
  let [left, weights] = [parent.capacity, 0];
  for (const child of queue.children) {
    if (isGuaranteed(child)) left -= fraction(child.guaranteed);
    else weights += child.settings.weight;
  }
  return queue.children.map((child) => {
    const { max, guaranteed, settings } = child;
    const { milliCpu, memoryMiB } = cluster.total;
    const maximum = milliCpu > 0 && memoryMiB > 0 ? Math.min(1, max.milliCpu / milliCpu, max.memoryMiB / memoryMiB) : 1;
    const byWeight = isGuaranteed(child) ? 0 : (Math.max(0, left) * settings.weight) / weights;
    return {
      queue: child,
      parent,
      cluster,
      maximum,
      capacity: Math.min(maximum, Math.max(byWeight, fraction(guaranteed))),
    };
  });
}

/** What one user may hold in the queue, which a queue above may limit further. */
export function userLimitOf({ queue, parent }: QueueCapacities): Resources {
  return parent?.parent ? lesserOf(queue.maxPerUser, userLimitOf(parent)) : queue.maxPerUser;
}

/** How many applications may run in the queue at once, as a Java int. */
export function parallelAppsOf({ queue, parent }: QueueCapacities): number {
  return Math.min(queue.settings.maxRunningApps ?? 2 ** 31 - 1, parent ? parallelAppsOf(parent) : 2 ** 31 - 1);
}

const anyPreempts = (queue: QueueView): boolean => queue.settings.preempt || queue.children.some(anyPreempts);
