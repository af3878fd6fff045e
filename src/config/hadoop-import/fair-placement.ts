import { invalid } from "../../model/errors.ts";
import type { QueueChoice } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import type { Configuration } from "./configuration.ts";
import type { Person } from "./members.ts";
import { asQueueName, type Outcome, type PlacementPolicy } from "./placement.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { abbreviateList, type ImportReport } from "./setting.ts";
import type { Element } from "./xml.ts";

const ruleNames = [
  "specified",
  "user",
  "primaryGroup",
  "secondaryGroupExistingQueue",
  "nestedUserQueue",
  "default",
  "reject",
] as const;

interface Rule {
  name: (typeof ruleNames)[number];
  create: boolean;
  /** The path of a `default` rule's queue, below root. */
  queue: string[];
  /** Gives the queue below which this rule looks. */
  parent?: Rule;
}

/** Below root. A part that is undefined is a name that no queue has. */
type Path = readonly (string | undefined)[];

const rulesIn = ({ children }: Element): Element[] => children.filter(({ name }) => name.toLowerCase() === "rule");

function parseRule(element: Element, report: ImportReport): Rule {
  const { attributes, place } = element;
  const written = attributes.get("name") ?? "";
  const name = ruleNames.find((each) => each === written);
  if (!name) throw invalid(`${place}: ${quote(written)} is not a placement rule; use one of ${ruleNames.join(", ")}`);
  const inner = rulesIn(element).at(-1);
  const parent = inner && parseRule(inner, report);
  if (name === "nestedUserQueue" && !parent) throw invalid(`${place}: nestedUserQueue needs a rule inside it`);
  if (parent?.name === "specified")
    report.warn(
      `${place}: Creel cannot look below the queue that a job names, so a job that names a parent queue will go to another, or fail`,
    );
  return {
    name,
    create: (attributes.get("create") || "true").toLowerCase() === "true",
    queue: (attributes.get("queue") || "default")
      .replace(/^root(\.|$)/, "")
      .split(".")
      .filter(Boolean),
    parent,
  };
}

/** What two keys of yarn-site.xml come to, where the allocation file has no policy. */
function impliedRules(conf: Configuration): Rule[] {
  const create = conf.isOn("yarn.scheduler.fair.allow-undeclared-pools", true);
  const byUser = conf.isOn("yarn.scheduler.fair.user-as-default-queue", true);
  const rule = (name: Rule["name"], create: boolean): Rule => ({ name, create, queue: ["default"] });
  return [
    rule("specified", create),
    ...(byUser ? [rule("user", create)] : []),
    ...(byUser && create ? [] : [rule("default", true)]),
  ];
}

/** Undefined leaves it to the next rule. */
function pathBy(rule: Rule, root: ImportedQueue, person: Person, choice: QueueChoice): Path | undefined {
  const above = rule.parent ? pathBy(rule.parent, root, person, choice) : [];
  const exists = (path: Path): boolean => root.follow(path).missing === 0;
  if (!above || (exists(above) && !root.follow(above).queue.isParent)) return undefined;
  const ifAllowed = (path: Path): Path | undefined => (rule.create || exists(path) ? path : undefined);
  switch (rule.name) {
    case "specified":
      return choice === "unknown" ? ifAllowed([undefined]) : undefined;
    case "default":
      return ifAllowed(rule.queue);
    case "primaryGroup":
      return ifAllowed([...above, asQueueName(person.primaryGroup)]);
    case "secondaryGroupExistingQueue":
      return person.groups.map((group) => [...above, asQueueName(group)]).find(exists);
    default:
      return ifAllowed([...above, asQueueName(person.user)]);
  }
}

function outcomeOf(rule: Rule, root: ImportedQueue, person: Person, choice: QueueChoice): Outcome | undefined {
  if (rule.name === "reject") return "refused";
  if (rule.name === "specified" && choice === "named") return "asNamed";
  const path = pathBy(rule, root, person, choice);
  if (!path) return undefined;
  const { queue, missing } = root.follow(path);
  if (missing === 0) return queue.isParent ? "refused" : queue;
  return queue.isParent
    ? queue.addStandIn(queue === root && !root.childNamed("default") ? "default" : "others")
    : "refused";
}

export function readFairPlacement(
  policy: Element | undefined,
  conf: Configuration,
  root: ImportedQueue,
  report: ImportReport,
): PlacementPolicy {
  const rules = policy ? rulesIn(policy).map((element) => parseRule(element, report)) : impliedRules(conf);
  const place = policy?.place ?? "yarn-site.xml";
  // Where a rule names its queue outright, the queue that YARN would make can be declared.
  for (const { name, create, queue, parent } of rules) {
    const declared =
      name === "default" && create ? queue : parent?.name === "default" && parent.create ? parent.queue : [];
    const { queue: last, missing } = root.follow(declared);
    if (missing === 0 || !last.isParent) continue;
    const made = declared.slice(-missing).reduce((above, part) => above.child(part, place), last);
    if (name !== "default") made.isDeclaredParent = true;
  }
  const parents = root.children.filter(({ isParent }) => isParent).map(({ name }) => name);
  if (parents.length > 0 && rules.some(({ name, create }) => name === "specified" && create))
    report.warn(
      `a job that names a new queue below ${abbreviateList(parents)} is placed like one that names a new queue below root, and will fail if root's ACLs refuse it`,
    );
  const uses = (pattern: RegExp): boolean =>
    rules.some(({ name, parent }) => pattern.test(name) || pattern.test(parent?.name ?? ""));
  return {
    setting: { place, key: policy ? "<queuePlacementPolicy>" : "the FairScheduler's default placement" },
    rules: [...rules, ...(rules.length > 0 ? [{ name: "reject", create: false, queue: [] } as Rule] : [])].map(
      (rule) => ({
        users: "*",
        place: (person, choice) => outcomeOf(rule, root, person, choice),
      }),
    ),
    uses: { user: uses(/user/i), groups: uses(/Group/) },
  };
}
