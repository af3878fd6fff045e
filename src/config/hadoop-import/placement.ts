import { type QueueChoice, queueChoices } from "../../model/settings.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { askForMembers, type Members, type Person } from "./members.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { describeSetting, type ImportReport, type Setting } from "./setting.ts";
import { canNameUser } from "./user-lists.ts";

/**
 * YARN's rules have templates and fall-backs, and Creel's are plain. So YARN's are not translated but run: for everyone,
 * for a member of each group that they name, and for each user who is known. The answers become Creel's rules.
 */

/** `asNamed` leaves work in the leaf that it names. */
export type Outcome = ImportedQueue | "refused" | "asNamed";

export interface PlacementRule {
  /** A user, `@group` or `*`. */
  users: string;
  /** Undefined leaves it to the next rule. */
  place(person: Person, choice: QueueChoice): Outcome | undefined;
}

export interface PlacementPolicy {
  setting: Pick<Setting, "key" | "place">;
  rules: PlacementRule[];
  /** What the names of queues are made of. */
  uses: { user?: boolean; groups?: boolean };
}

export interface Placement {
  /** `*`, one `@group`, or users. */
  users: string[];
  outcome: Outcome;
  /** The index of the rule that decided. */
  rank: number;
  /** Within one rank, users come first, then each group, and then everyone. */
  tier: number;
}

export interface Placements {
  setting: PlacementPolicy["setting"];
  /** In order. The first that matches counts. */
  byChoice: Record<QueueChoice, Placement[]>;
  /** Users who are supposed only because a queue has their name. */
  supposed: Set<string>;
}

export const byRank = (a: Omit<Placement, "outcome">, b: Omit<Placement, "outcome">): number =>
  a.rank - b.rank || a.tier - b.tier;

/** The entries of a list that would have this person. */
export const entriesFor = ({ user, groups }: Person): string[] => [
  "*",
  ...(user === undefined ? [] : [user]),
  ...groups.map((group) => `@${group}`),
];

/** A dot would begin another part of a queue's path. */
export const asQueueName = (name: string | undefined): string | undefined => name?.replaceAll(".", "_dot_");

/** What YARN and Creel both do when no rule matches. */
export function withoutRule(root: ImportedQueue, choice: QueueChoice): Outcome {
  if (choice !== "unnamed") return choice === "named" ? "asNamed" : "refused";
  const [only, ...others] = root.leaves.filter(({ shortName }) => shortName === "default");
  const queue = root.childNamed("default") ?? (others.length === 0 ? only : undefined);
  return queue?.children.length === 0 ? queue : "refused";
}

export function runPolicy(
  { setting, rules, uses }: PlacementPolicy,
  root: ImportedQueue,
  members: Members,
  report: ImportReport,
): Placements {
  if (uses.groups && !members.hasFile)
    report.warn(
      `${describeSetting(setting)}: it goes by each user's groups, so the jobs of users whose groups are not known will fail or go to another queue; ${askForMembers}`,
    );
  const ranksByEntry = new Map<string, number[]>();
  for (const [rank, { users }] of rules.entries()) getOrAdd(ranksByEntry, users, () => []).push(rank);
  const groups = [...ranksByEntry.keys()].filter((entry) => entry.startsWith("@"));
  const named = new Set([...ranksByEntry.keys()].filter(canNameUser));
  const queueNames = uses.user ? root.leaves.filter(({ standsIn }) => !standsIn).map(({ shortName }) => shortName) : [];
  const known = new Set([...named, ...members.people.keys()]);
  const supposed = new Set(
    queueNames.map((name) => name.replaceAll("_dot_", ".")).filter((user) => canNameUser(user) && !known.has(user)),
  );

  const placementsFor = (choice: QueueChoice): Placement[] => {
    const otherwise = { outcome: withoutRule(root, choice), rank: rules.length };
    const decide = (person: Person): Pick<Placement, "outcome" | "rank"> => {
      const ranks = entriesFor(person).flatMap((entry) => ranksByEntry.get(entry) ?? []);
      for (const rank of ranks.sort((a, b) => a - b)) {
        const outcome = rules[rank]?.place(person, choice);
        if (outcome) return { outcome, rank };
      }
      return otherwise;
    };
    const everyone: Placement = { ...decide({ groups: [] }), users: ["*"], tier: groups.length + 1 };
    const shared = new Map([["*", everyone]]);
    for (const [index, entry] of groups.entries()) {
      const { outcome, rank } = decide({ groups: [entry.slice(1)] });
      if (outcome !== everyone.outcome || rank !== everyone.rank)
        shared.set(entry, { users: [entry], outcome, rank: Math.min(rank, everyone.rank), tier: index + 1 });
    }
    const exceptions = new Map<string, Placement>();
    for (const user of [...known, ...supposed]) {
      const person = members.people.get(user) ?? { user, groups: [] };
      const { outcome, rank } = decide(person);
      const [usual = everyone] = entriesFor(person)
        .flatMap((entry) => shared.get(entry) ?? [])
        .sort(byRank);
      // A rule that names a user stays, since it comes before any group that the user may yet join.
      if (outcome === usual.outcome && !(named.has(user) && rank < usual.rank)) continue;
      const first = Math.min(rank, usual.rank);
      const key = `${first} ${typeof outcome === "string" ? outcome : outcome.name}`;
      getOrAdd(exceptions, key, () => ({ users: [], outcome, rank: first, tier: 0 })).users.push(user);
    }
    return [...exceptions.values(), ...shared.values()].sort(byRank);
  };
  const byChoice = Object.fromEntries(queueChoices.map((choice) => [choice, placementsFor(choice)]));
  return { setting, byChoice: byChoice as Placements["byChoice"], supposed };
}
