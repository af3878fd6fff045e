import { type Groups, groupIn, groupsOf, isListed } from "../../model/groups.ts";
import { plainQueue, type QueueChoice, type QueueRule, queueChoices } from "../../model/settings.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { problemsWithRules } from "../cluster/queue-rules.ts";
import { byRank, type Outcome, type Placement, type Placements, withoutRule } from "./placement.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { abbreviateList, describeSetting, type ImportReport } from "./setting.ts";

interface Site {
  root: ImportedQueue;
  groups: Groups;
  /** Users whose work YARN never ran, in any queue. */
  banned: readonly string[];
}

const isShared = ({ users: [first = ""] }: Placement): boolean => first === "*" || groupIn(first) !== undefined;

/**
 * The fewest rules that give YARN's answers. Creel's rules cannot refuse, so work that YARN refused, and that would get in
 * somewhere without a rule, is sent to a closed queue, which this adds.
 */
export function toQueueRules(placements: Placements, site: Site, report: ImportReport): QueueRule[] {
  let closed: ImportedQueue | undefined;
  const rules = new Map<string, QueueRule & Pick<Placement, "rank" | "tier">>();
  const needed = queueChoices.map((choice) => {
    const possible = withoutImpossible(placements, choice, site, report);
    return {
      choice,
      list: withoutIdle(possible, choice, site, (message) =>
        report.warn(`${describeSetting(placements.setting)}: ${message}`),
      ),
    };
  });
  for (const { choice, list } of needed)
    for (const { users, outcome, rank, tier } of list) {
      if (typeof outcome === "string") closed ??= addClosedQueue(site.root);
      const queue = (typeof outcome === "string" ? (closed as ImportedQueue) : outcome).settings.path;
      const key = JSON.stringify([rank, tier, queue, users]);
      getOrAdd(rules, key, () => ({ users, queue, when: [], rank, tier })).when.push(choice);
    }
  const refused = [...rules.values()].flatMap(({ users, queue }) => (queue === closed?.settings.path ? users : []));
  if (closed)
    report.warn(
      `YARN's rules, ACLs or limits refused some jobs of ${abbreviateList(new Set(refused.map((entry) => (entry === "*" ? "all users" : entry))))}, so queueRules send those to the closed queue ${closed.settings.path}`,
    );
  return [...rules.values()].sort(byRank).map(({ users, queue, when }) => ({ users, queue, when }));
}

function addClosedQueue(root: ImportedQueue): ImportedQueue {
  const queue = root.addOwnChild("refused");
  queue.settings.maxRunningApps = 0;
  queue.comment = "Closed. Rules send here the work that YARN refused.";
  return queue;
}

/** Drops what earlier rules shadow. A rule whose users may not submit to its queue becomes a refusal, as it was in YARN. */
function withoutImpossible(
  { byChoice, supposed, setting }: Placements,
  choice: QueueChoice,
  { root, groups, banned }: Site,
  report: ImportReport,
): Placement[] {
  const ban: Placement[] = banned.length > 0 ? [{ users: [...banned], outcome: "refused", rank: -1, tier: 0 }] : [];
  const list = [...ban, ...byChoice[choice]].map((placement) => ({ ...placement }));
  const queues = root.descendants.map(({ settings }) => settings);
  const rules = list.map(({ users, outcome }) => ({
    users,
    queue: typeof outcome === "string" ? anywhere.path : outcome.settings.path,
    when: [choice],
  }));
  for (const { index, key } of problemsWithRules(rules, [...queues, anywhere], groups)) {
    const placement = list[index] as Placement;
    if (key === "queue") placement.outcome = "refused";
    else {
      if (isShared(placement))
        report.leaveOut(
          setting,
          `its rule for ${abbreviateList(placement.users)}, since earlier ones take all that work`,
        );
      placement.users = [];
    }
  }
  // Most queues have no user of their name, who would only fill the file with refusals.
  const listed = new Set([...banned, ...queues.flatMap(({ submit }) => submit ?? [])]);
  for (const placement of list.filter(({ outcome }) => outcome === "refused"))
    placement.users = placement.users.filter((user) => !supposed.has(user) || listed.has(user));
  return list.filter(({ users }) => users.length > 0);
}

/** An open leaf, under a name that no real one can have. */
const anywhere = plainQueue("*");

/** Drops the rules that change nothing, from the last one up. */
function withoutIdle(
  list: readonly Placement[],
  choice: QueueChoice,
  { root, groups }: Site,
  warn: (message: string) => void,
): Placement[] {
  const unruled = withoutRule(root, choice);
  const otherwise = typeof unruled !== "string" && unruled.settings.submit?.length === 0 ? "refused" : unruled;
  const [kept, later]: [Placement[], Placement[]] = [[], []];
  const laterOutcome = (user: string): Outcome => {
    const who = { user, groups: groupsOf(groups, user) };
    const outcome = later.findLast(({ users }) => isListed(who, users))?.outcome ?? otherwise;
    return typeof outcome === "string" || isListed(who, outcome.settings.submit ?? ["*"]) ? outcome : "refused";
  };
  for (const placement of list.toReversed()) {
    const { outcome } = placement;
    if (later.length === 0 && outcome === otherwise) continue;
    const mayBeIdle = typeof outcome === "string" && !isShared(placement);
    const users = placement.users.filter((user) => !mayBeIdle || laterOutcome(user) !== outcome);
    if (users.length === 0) continue;
    if (outcome === "asNamed") {
      warn(
        `${abbreviateList(users)} could choose a queue, but Creel cannot exempt anyone from a later rule; their jobs follow that rule, and fail if its queue refuses them`,
      );
      continue;
    }
    kept.push({ ...placement, users });
    if (isShared(placement)) later.push(placement);
  }
  return kept.reverse();
}
