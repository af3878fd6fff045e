import { z } from "zod";
import { ownValue } from "../../model/attributes.ts";
import { type Groups, groupIn, groupsOf, isListed } from "../../model/groups.ts";
import { lineageOf, parentPath, type QueueRule, type QueueSettings, queueChoices } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { type Locate, refusal } from "../reader/check.ts";
import { label, section } from "../reader/fields.ts";
import { type ReadUsers, usersSchema } from "./groups.ts";

const mostRules = 10_000;
const choices = `must be a list with any of ${queueChoices.join(", ")}`;

export const queueRulesSchema = z
  .array(
    section(
      {
        users: usersSchema().optional(),
        queue: label(),
        when: z
          .array(z.enum(queueChoices, { error: `must be one of ${queueChoices.join(", ")}` }), { error: choices })
          .min(1, choices)
          .optional(),
      },
      `{ users: ["@data"], queue: analytics }`,
    ),
    { error: `must be a list, such as [{ users: ["@data"], queue: analytics }]` },
  )
  .max(mostRules, `has more than ${mostRules} rules; put users in groups`);

export interface RuleProblem {
  index: number;
  key: "users" | "queue";
  message: string;
}

/** Finds the rules that can never place any work. A group with no members yet is taken to be about to get some. */
export function* problemsWithRules(
  rules: readonly QueueRule[],
  queues: readonly QueueSettings[],
  groups: Groups,
): Generator<RuleProblem> {
  const byPath = new Map(queues.map((queue) => [queue.path, queue]));
  const parents = new Set(queues.map(({ path }) => parentPath(path)));
  /** An empty group stands for its future members, as `*` does for the users that no list names. */
  const whoIsIn = (list: readonly string[]): string[] =>
    list.flatMap((entry) => {
      const members = ownValue(groups, groupIn(entry) ?? "");
      return members?.length ? members : entry;
    });
  const taken = { unnamed: new Set<string>(), unknown: new Set<string>(), named: new Set<string>() };
  for (const [index, { users, queue, when }] of rules.entries()) {
    const problem = (key: RuleProblem["key"], message: string): RuleProblem => ({ index, key, message });
    const left = whoIsIn(users).filter((user) => when.some((each) => !taken[each].has(user) && !taken[each].has("*")));
    const lists = lineageOf(queue).flatMap((path) => [byPath.get(path)?.submit ?? ["*"]]);
    const maySubmit = (user: string): boolean =>
      user === "*" || groupIn(user) !== undefined
        ? lists.every((list) => list.length > 0)
        : lists.every(
            (list) => isListed({ user, groups: groupsOf(groups, user) }, list) || hasEmptyGroup(list, groups),
          );
    if (!byPath.has(queue)) yield problem("queue", `there is no queue ${quote(queue)}; give the whole path of a leaf`);
    else if (parents.has(queue)) yield problem("queue", `${queue} only holds other queues; name one of those`);
    else if (users.length === 0) yield problem("users", "is empty, so the rule can never match; remove the rule");
    else if (left.length === 0)
      yield problem("users", "can never match, since the rules above it take all its work; move it up, or remove it");
    else if (!left.some(maySubmit))
      yield problem("queue", `none of the rule's users may submit to ${queue}; add them to its submit list`);
    for (const each of when) for (const user of left) taken[each].add(user);
  }
}

function hasEmptyGroup(list: readonly string[], groups: Groups): boolean {
  return list.some((entry) => ownValue(groups, groupIn(entry) ?? "")?.length === 0);
}

export function toQueueRules(
  written: z.input<typeof queueRulesSchema>,
  { queues, groups }: { queues: readonly QueueSettings[]; groups: Groups },
  readUsers: ReadUsers,
  locate: Locate,
): QueueRule[] {
  const rules = written.map(
    ({ users = ["*"], queue, when = ["unnamed", "unknown"] }, index): QueueRule => ({
      users: readUsers(users, ["queueRules", index, "users"]),
      queue: queue.replace(/^root\./, ""),
      when: [...new Set(when)],
    }),
  );
  const [problem] = problemsWithRules(rules, queues, groups);
  if (!problem) return rules;
  const { index, key, message } = problem;
  throw refusal({ path: ["queueRules", index, ...(written[index]?.[key] ? [key] : [])], message }, locate);
}
