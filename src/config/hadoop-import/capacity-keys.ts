import type { Configuration } from "./configuration.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import type { Setting } from "./setting.ts";

export const capacityPrefix = "yarn.scheduler.capacity.";

/** Where the queues that are made on demand get their settings, in order of precedence. */
const templates = ["auto-queue-creation-v2.leaf-template", "auto-queue-creation-v2.template", "leaf-queue-template"];

export const keyOf = (queue: ImportedQueue, suffix: string): string => `${capacityPrefix}${queue.name}.${suffix}`;

/** The key that has this setting of the queue. For a stand-in, that is in one of its parent's templates. */
export function settingKey(conf: Configuration, queue: ImportedQueue, suffix: string): string {
  const parent = queue.lineage.at(-2);
  const keys = queue.standsIn && parent ? templates.map((template) => keyOf(parent, `${template}.${suffix}`)) : [];
  return keys.find((key) => conf.peek(key)) ?? keyOf(queue, suffix);
}

export const takeOf = (conf: Configuration, queue: ImportedQueue, suffix: string): Setting | undefined =>
  conf.take(settingKey(conf, queue, suffix));
