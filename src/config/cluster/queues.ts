import { z } from "zod";
import { limits } from "../../model/limits.ts";
import { lineageOf, parentPath, plainQueue, type QueueSettings, quotaValue } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { type Locate, refusal } from "../reader/check.ts";
import { duration, flag, mapOf, rule, section, wholeNumber } from "../reader/fields.ts";
import { parseDurationMs, parsePercent } from "../reader/units.ts";
import { type ReadUsers, usersSchema } from "./groups.ts";
import { problemsWithQuotas } from "./queue-quotas.ts";
import { percentSchema, quotasSchema, toQuotas } from "./quota-fields.ts";

function withoutRoot(spelling: string): string {
  return spelling.replace(/^root\./, "");
}

function problemWithQueuePath(spelling: string): string | undefined {
  if (spelling === "root") return "root is the whole cluster and takes no settings; put them on the queues below it";
  const parts = withoutRoot(spelling).split(".");
  const bad = parts.find((part) => !/^[\w-]+$/.test(part));
  if (bad !== undefined)
    return `${quote(bad)} cannot be part of a queue's path; use letters, digits, _ and - between dots`;
  if (parts[0] === "root") return "a queue directly below root cannot be named root; choose another name";
  if (parts.length > limits.nesting || spelling.length > limits.nameLength) {
    return `a queue's path may have at most ${limits.nesting} parts and ${limits.nameLength} characters`;
  }
  return undefined;
}

const weightError = "must be a number above 0, up to 1000000";
const queueSchema = section(
  {
    weight: z.number({ error: weightError }).positive(weightError).max(1e6, weightError).optional(),
    guaranteed: quotasSchema.optional(),
    max: quotasSchema.optional(),
    maxPerUser: quotasSchema.optional(),
    maxRunningApps: wholeNumber(0, 2 ** 31 - 1).optional(),
    maxRunningAppsPerUser: wholeNumber(1, 2 ** 31 - 1).optional(),
    maxPriority: wholeNumber(0, 2 ** 31 - 1).optional(),
    maxTimeout: duration(1000, "1s").optional(),
    preempt: flag().optional(),
    admins: usersSchema().optional(),
    submit: usersSchema().optional(),
    masterShare: percentSchema.optional(),
  },
  "{ weight: 2 }",
);

export const queuesSchema = mapOf(
  problemWithQueuePath,
  queueSchema,
  "{ default: { weight: 1 } }",
  /^[\w-]+(\.[\w-]+)*$/,
).check(
  rule(
    (queues) => Object.keys(queues).length === 0 && "lists no queue; list one, or remove the key to have only default",
  ),
);

function toQueue(path: string, written: z.input<typeof queueSchema>, readUsers: ReadUsers): QueueSettings {
  const submit = readUsers(written.submit ?? ["*"], ["submit"]);
  return {
    path,
    weight: written.weight ?? 1,
    guaranteed: toQuotas(written.guaranteed),
    max: toQuotas(written.max),
    maxPerUser: toQuotas(written.maxPerUser),
    maxRunningApps: written.maxRunningApps ?? null,
    maxRunningAppsPerUser: written.maxRunningAppsPerUser ?? null,
    maxPriority: written.maxPriority ?? null,
    maxTimeoutMs: written.maxTimeout === undefined ? null : parseDurationMs(written.maxTimeout),
    preempt: written.preempt ?? false,
    submit: submit.includes("*") ? null : submit,
    admins: readUsers(written.admins ?? [], ["admins"]),
    amSharePercent: written.masterShare === undefined ? null : parsePercent(written.masterShare),
  };
}

function hasGuarantee(queue: QueueSettings | undefined): boolean {
  return Object.values(queue?.guaranteed ?? {}).some((quota) => quota && quotaValue(quota) > 0);
}

export function toQueueTree(
  written: z.input<typeof queuesSchema>,
  readUsers: ReadUsers,
  locate: Locate,
): QueueSettings[] {
  const spellings = new Map<string, string>();
  const queues = new Map<string, QueueSettings>();
  const parents = new Set<string>();
  const refuse = (queue: string, key: string, message: string) =>
    refusal({ path: ["queues", spellings.get(queue) ?? queue, key], message }, locate);

  for (const [spelling, body] of Object.entries(written)) {
    const path = withoutRoot(spelling);
    const earlier = spellings.get(path);
    if (earlier !== undefined) {
      const message = `is the same queue as ${quote(earlier)}; keep one of the two`;
      throw refusal({ path: ["queues", spelling], message }, locate);
    }
    spellings.set(path, spelling);
    for (const ancestor of lineageOf(parentPath(path))) {
      parents.add(ancestor);
      if (!queues.has(ancestor)) queues.set(ancestor, plainQueue(ancestor));
    }
    // A parent that is listed after its child keeps the earlier place in the map.
    queues.set(
      path,
      toQueue(path, body, (list, at) => readUsers(list, ["queues", spelling, ...at])),
    );
  }

  for (const { path, preempt, amSharePercent } of queues.values()) {
    if (amSharePercent !== null && parents.has(path)) {
      throw refuse(
        path,
        "masterShare",
        `${path} has queues below it and runs nothing itself; set masterShare on those`,
      );
    }
    if (preempt && !lineageOf(path).some((holder) => hasGuarantee(queues.get(holder)))) {
      throw refuse(
        path,
        "preempt",
        `neither ${path} nor a queue above it has a guarantee to take back; add guaranteed`,
      );
    }
  }
  const tree = [...queues.values()];
  const [problem] = problemsWithQuotas(tree);
  if (problem) throw refuse(problem.queue, problem.key, problem.message);
  return tree;
}
