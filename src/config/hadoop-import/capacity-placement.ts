import type { QueueChoice } from "../../model/settings.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { quote } from "../../util/wording.ts";
import type { Configuration } from "./configuration.ts";
import { type MappingRule, readMappingRules } from "./mapping-rules.ts";
import type { Person } from "./members.ts";
import { asQueueName, entriesFor, type Outcome, type PlacementPolicy, type PlacementRule } from "./placement.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { describeSetting, type ImportReport, listOf } from "./setting.ts";
import { canNameGroup, canNameUser } from "./user-lists.ts";

const mappingsKey = "yarn.scheduler.capacity.queue-mappings";
const lost = "so the jobs that it placed will go to another queue, or fail";

/** Finds queues as the CapacityScheduler does. A part that is undefined is a name that no queue has. */
class QueueFinder {
  readonly #byShortName = new Map<string | undefined, ImportedQueue[]>();

  constructor(root: ImportedQueue) {
    for (const queue of [root, ...root.descendants.filter(({ standsIn }) => !standsIn)])
      getOrAdd(this.#byShortName, queue.shortName, () => []).push(queue);
  }

  /** A path begins at any queue whose name no other has. Returns the last queue on it that exists. */
  follow([first, ...rest]: readonly (string | undefined)[]): { queue?: ImportedQueue; missing: number } {
    const [start, twin] = this.#byShortName.get(first) ?? [];
    return start && (!twin || first === "root") ? start.follow(rest) : { missing: rest.length + 1 };
  }

  leafAt(parts: readonly (string | undefined)[], mayCreate: boolean): ImportedQueue | undefined {
    const { queue, missing } = this.follow(parts);
    if (missing === 0) return queue?.children.length === 0 ? queue : undefined;
    return mayCreate && queue && missing <= queue.levelsOnDemand ? queue.standIn : undefined;
  }
}

export function readCapacityPlacement(
  conf: Configuration,
  root: ImportedQueue,
  folder: string,
  report: ImportReport,
): PlacementPolicy {
  warnOfOtherRules(conf, report);
  const overrides = conf.isOn(`${mappingsKey}-override.enable`);
  const written = readMappingRules(conf, folder);
  const finder = new QueueFinder(root);
  const defaults: { users: string; path: string; rank: number }[] = [];

  const resolve = (
    path: string,
    create: boolean,
    person: Person,
    choice: QueueChoice,
    rank: number,
  ): Outcome | undefined => {
    if (path === "%specified") return choice === "named" ? "asNamed" : undefined;
    const defaultPath = (): string =>
      defaults.findLast((each) => each.rank < rank && entriesFor(person).includes(each.users))?.path ?? "root.default";
    const parts: (string | undefined)[] = [];
    for (const part of path.split(".").flatMap((each) => (each === "%default" ? defaultPath().split(".") : each))) {
      const value = partFor(part, parts, person, choice, finder);
      if (value === "") return undefined;
      parts.push(value);
    }
    return finder.leafAt(parts, create);
  };

  const rules = written.flatMap((rule, rank): PlacementRule[] => {
    const { setting, action, path, create, fallback } = rule;
    const users = usersOf(rule, report);
    if (users === undefined) return [];
    if (action === "setDefault") defaults.push({ users, path, rank });
    if (/%application|.%specified|%specified./.test(path))
      report.warn(`${describeSetting(setting)}: Creel cannot make a queue's name from ${quote(path)}, ${lost}`);
    else if (action === "place" && !path.includes("%") && !finder.leafAt(path.split("."), create))
      report.warn(
        `${describeSetting(setting)}: ${quote(path)} is not one leaf queue, so Hadoop would not start with it`,
      );
    const place: PlacementRule["place"] = (person, choice) => {
      if (action === "setDefault" || (choice !== "unnamed" && !overrides)) return undefined;
      if (action === "reject") return "refused";
      const outcome = resolve(path, create, person, choice, rank);
      if (outcome || fallback === "skip") return outcome;
      return (fallback === "placeDefault" && resolve("%default", false, person, choice, rank)) || "refused";
    };
    return [{ users, place }];
  });
  const uses = (variable: RegExp): boolean => written.some(({ path }) => variable.test(path));
  return {
    setting: written[0]?.setting ?? { place: "capacity-scheduler.xml", key: mappingsKey },
    rules,
    uses: { user: uses(/%user/), groups: uses(/%(primary|secondary)_group/) },
  };
}

/** Empty where the variable has no value, which makes the whole path invalid. */
function partFor(
  part: string,
  above: readonly (string | undefined)[],
  { user, primaryGroup, groups }: Person,
  choice: QueueChoice,
  finder: QueueFinder,
): string | undefined {
  switch (part) {
    case "%user":
      return asQueueName(user);
    case "%primary_group":
      return asQueueName(primaryGroup);
    case "%secondary_group": {
      // Of one who only stands for a group's members, it is not known whether that group is the primary one.
      const others = user === undefined ? [] : groups.filter((group) => group !== primaryGroup).map(asQueueName);
      return others.find((name) => finder.follow([...above, name]).missing === 0) ?? "";
    }
    case "%specified":
      return choice === "unnamed" ? "" : undefined;
    default:
      return part.startsWith("%") ? undefined : part;
  }
}

function usersOf({ setting, type, matches }: MappingRule, report: ImportReport): string | undefined {
  if (
    matches === undefined ||
    matches === { user: "%user", group: "%primary_group", application: "%application" }[type]
  )
    return "*";
  if (!matches.includes("%") && type === "user" && canNameUser(matches)) return matches;
  if (!matches.includes("%") && type === "group" && canNameGroup(matches)) return `@${matches}`;
  report.warn(
    `${describeSetting(setting)}: Creel has no rule for the ${type} ${quote(matches)}, ${lost}, and those that it refused may get in`,
  );
  return undefined;
}

function warnOfOtherRules(conf: Configuration, report: ImportReport): void {
  const classes = conf.take("yarn.scheduler.queue-placement-rules");
  if (classes && listOf(classes).some((name) => name !== "user-group" && name !== "app-name"))
    report.warn(
      `${describeSetting(classes)}: Creel runs no class of yours, ${lost}, and those that it refused may get in`,
    );
  const byName = conf.take("yarn.scheduler.queue-placement-rules.app-name");
  if (byName) report.warn(`${describeSetting(byName)}: Creel's rules do not look at an application's name, ${lost}`);
}
