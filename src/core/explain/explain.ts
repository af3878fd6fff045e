import { formatChoices } from "../../model/attributes.ts";
import { amountOf, fits, formatAmount, formatResources, type Resources, timesFitting } from "../../model/resources.ts";
import { type Explanation, filterNames } from "../../model/views.ts";
import { plural } from "../../util/wording.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import type { Node } from "../scheduling/ledger/node.ts";
import { placeOnPaper } from "../scheduling/placement/placement.ts";
import { entitlement } from "../scheduling/preemption/victims.ts";
import { planReservation } from "../scheduling/reservations/plan.ts";
import { overLimit } from "./limits.ts";
import { type RefusedNodes, Survey } from "./survey.ts";
import { figure, type Verdict } from "./verdict.ts";

/** A workload controller's own verdict, where it knows better. */
type Amendment = (survey: Survey, given: Verdict) => Verdict | undefined;

/**
 * Why the application's next instance is not placed. No message names another application: workflow tools kill every
 * id that they find in a log.
 */
export function explain(ledger: Ledger, demand: Demand, now: number, amend: Amendment): Explanation {
  const survey = new Survey(ledger, demand, now);
  const given =
    notAskingYet(demand, now) ??
    noSuchNode(demand, survey) ??
    overLimit(demand) ??
    (demand.batchSize > 1 ? gangDoesNotFit(ledger, demand, survey) : undefined) ??
    noNodeNow(demand, survey);
  const verdict = amend(survey, given) ?? given;
  const filters = survey.refused
    .map(({ filter, detail, nodes }) => ({ filter, detail, nodes: nodes.length }))
    .sort((a, b) => filterNames.indexOf(a.filter) - filterNames.indexOf(b.filter));
  const avoided = verdict.reason === "nodesAvoided" ? "" : demand.avoidance?.describe();
  if (avoided) verdict.message += ` (${avoided})`;
  return { ...verdict, nodes: survey.nodes.length, filters };
}

function notAskingYet(demand: Demand, now: number): Verdict | undefined {
  if (demand.waitingInstances === 0 || demand.isPending) return undefined;
  const paused = demand.pending?.paused ?? [];
  const resumesAt = paused[0]?.notBefore ?? now;
  const soon = `the next start is in ${Math.ceil((resumesAt - now) / 1000)} s`;
  const backOff = (message: string): Verdict => ({ reason: "backOff", message, waitingHelps: true });
  if (demand.placement.gang && demand.containers.size > 0)
    return backOff("the gang starts again once all of its last attempt has stopped");
  if (paused.every((instance) => instance.falseStarts))
    return backOff(`its nodes could not start it, so ${soon}; \`creel status\` says why`);
  return backOff(
    `${demand.traits.isLongRunning ? "its command keeps ending" : "an attempt failed"}, so ${soon}; look at its logs`,
  );
}

function noSuchNode(demand: Demand, survey: Survey): Verdict | undefined {
  const never = (reason: Verdict["reason"], message: string): Verdict => ({ reason, message, waitingHelps: false });
  const total = survey.nodes.length;
  if (total === 0) return never("noNodes", "no node is registered; start one with `creel agent`");
  if (survey.refusedBy("require", "reserved", "image", "tooSmall").length < total) return undefined;
  const { terms } = demand.owner.traits;
  const [reserved] = survey.groups("reserved");
  const small = survey.groups("tooSmall");
  if (small.length > 0) {
    const problem = shortage(
      demand,
      small,
      (node) => node.record.capacity,
      "the most on",
      reserved ? "unreserved " : "",
    );
    return never("tooLarge", `${problem}; ask for less, or add a larger node`);
  }
  const [unable, ...others] = survey.groups("image");
  if (unable) {
    const [first, ...more] = unable.nodes;
    const rest = more.length + others.flatMap(({ nodes }) => nodes).length;
    const why = `node ${first?.record.name} ${unable.detail}${rest > 0 ? `, and ${plural(rest, "other")} cannot either` : ""}`;
    return never("noMatchingNode", `no node${having(demand)} can run its image: ${why}; change the job or an agent`);
  }
  if (reserved) {
    const fix = `name that ${terms.allow}, or add a node`;
    return never("noMatchingNode", `every node${having(demand)} is reserved, as for ${reserved.detail}; ${fix}`);
  }
  return never(
    "noMatchingNode",
    `no node has ${formatChoices(demand.placement.require)}; change ${terms.require}, or add such a node`,
  );
}

function gangDoesNotFit(ledger: Ledger, demand: Demand, survey: Survey): Verdict | undefined {
  const size = demand.batchSize;
  const nodeSet = ledger.nodeSets.get(demand.selector);
  if (nodeSet.members.size === 0) return undefined;
  const mayPreempt = entitlement(demand) > 0;
  const freeOn = (node: Node): Resources => (mayPreempt ? node.record.capacity : node.capacityBesideServices);
  const hasCapacity = (node: Node): boolean => demand.footprint.on(node) < timesFitting(demand.resources, freeOn(node));
  const ever = planReservation(ledger, demand, size, (node) => (hasCapacity(node) ? { cost: 0 } : undefined)).length;
  const needs = `needs room for all ${size} instances at once, each with ${formatResources(demand.resources)}`;
  if (ever < size) {
    const problem = `${needs}, but its placement allows only ${ever} on ${theNodes(demand, nodeSet.members.size)}, even with no batch work there`;
    return { reason: "gang", message: `${problem}; ask for less, or add nodes`, waitingHelps: false };
  }
  if (survey.accepting.length === 0 && survey.refusedBy("busy", "held").length === 0) return undefined;
  const fitting = placeOnPaper(ledger, demand, size, (nodes) => nodes.length);
  if (fitting === size) return undefined;
  return {
    reason: "gang",
    message: `${needs}, and there is room for ${fitting}; wait for work to end, or add nodes`,
    waitingHelps: true,
  };
}

function noNodeNow(demand: Demand, survey: Survey): Verdict {
  const { placement } = demand;
  if (survey.accepting.length > 0) {
    return { reason: "nodesFull", message: "room has just come free; it starts within a second", waitingHelps: true };
  }
  const held = survey.refusedBy("held").length;
  if (held > 0) {
    const problem = `the room that it needs is free on ${plural(held, "node")}, but is kept for work that has waited longer or has a guarantee`;
    return { reason: "heldForOthers", message: `${problem}; wait for that to start`, waitingHelps: true };
  }
  const unavailable = survey.groups("unavailable");
  const busy = survey.groups("busy");
  if (busy.length > 0) {
    const rule = survey.groups("spread", "minimums", "maxPerNode")[0];
    const narrowed = survey.groups("locality", "blacklist").length > 0 ? ` ${demand.locality?.describe().allowed}` : "";
    const which = rule ? ` that placement.${rule.filter} allows` : narrowed;
    const problem = shortage(
      demand,
      busy,
      (node) => node.free,
      "the most free on",
      unavailable.length > 0 ? "available " : "",
      which,
    );
    const waitingHelps =
      entitlement(demand) > 0 ||
      survey.groups("avoided").length > 0 ||
      survey.refusedBy("unavailable").some((node) => node.inService) ||
      survey.refusedBy("busy").some((node) => fits(demand.resources, node.capacityBesideServices)) ||
      (rule !== undefined && !demand.traits.isLongRunning && demand.containers.size > 0);
    const fix = waitingHelps
      ? "wait for work to end, or add a node"
      : "services hold the rest, so scale one down or add a node";
    const reason = rule?.filter === "spread" || rule?.filter === "minimums" ? rule.filter : "nodesFull";
    return { reason, message: `${problem}; ${fix}`, waitingHelps };
  }
  const mayReturn = unavailable.some((group) => group.nodes.some((node) => node.inService));
  const waitingHelps = mayReturn || (!demand.traits.isLongRunning && demand.containers.size > 0);
  const absent = unavailable.map(({ detail, nodes }) => `${detail}: ${nodes.length}`).join(", ");
  const aside = absent ? ` (others take no work, ${absent})` : "";
  if (demand.avoidance && survey.groups("avoided").length > 0) {
    const problem = `no other node can take it, and ${demand.avoidance.describe()}`;
    return { reason: "nodesAvoided", message: `${problem}; look at its logs`, waitingHelps: true };
  }
  if (survey.groups("spread").length > 0) {
    const problem = `the strict spread by ${placement.spread?.by} needs a node where it has the fewest instances, and none there can take one${aside}`;
    return { reason: "spread", message: `${problem}; add a node there, or drop strict`, waitingHelps };
  }
  const capped = survey.refusedBy("maxPerNode").length;
  if (capped > 0) {
    const problem = `maxPerNode is ${placement.maxPerNode}, and it has that many on ${theNodes(demand, capped)} that it can use${aside}`;
    return { reason: "maxPerNode", message: `${problem}; add a node, or raise maxPerNode`, waitingHelps };
  }
  const [owed] = survey.groups("minimums");
  if (owed) {
    const problem = `its other instances are owed to ${owed.detail}, and no such node can take one${aside}`;
    return { reason: "minimums", message: `${problem}; add one, or lower placement.minimums`, waitingHelps };
  }
  if (demand.locality && survey.groups("locality", "blacklist").length > 0 && unavailable.length === 0)
    return { reason: "locality", message: demand.locality.describe().noneLeft, waitingHelps: false };
  const fix = mayReturn ? "see `creel nodes`" : "use `creel nodes activate`, or add a node";
  return {
    reason: "nodesUnavailable",
    message: `no node that it could use takes work (${absent}); ${fix}`,
    waitingHelps: mayReturn,
  };
}

/** Names one resource when that alone rules out every node, and the whole ask otherwise. */
function shortage(
  demand: Demand,
  groups: RefusedNodes[],
  freeOn: (node: Node) => Resources,
  lead: string,
  kind: string,
  which = "",
): string {
  const nodes = groups.flatMap((group) => group.nodes);
  const where = `${nodes.length === 1 ? "" : "any of "}${theNodes(demand, nodes.length, kind)}${which}`;
  const short = ["mem", "cpus", ...Object.keys(demand.resources.counts)]
    .map((name) => ({ name, most: nodes.reduce((most, node) => Math.max(most, amountOf(freeOn(node), name)), 0) }))
    .filter(({ name, most }) => most < amountOf(demand.resources, name));
  if (short.length === 0) return `needs ${formatResources(demand.resources)} together, which cannot be had on ${where}`;
  const needs = short.map(({ name }) => figure(demand.resources, name)).join(" and ");
  return `needs ${needs}; ${lead} ${where} is ${short.map(({ name, most }) => formatAmount(name, most)).join(" and ")}`;
}

function theNodes(demand: Demand, count: number, kind = ""): string {
  return `the ${count === 1 ? `one ${kind}node` : `${count} ${kind}nodes`}${having(demand)}`;
}

function having(demand: Demand): string {
  const required = formatChoices(demand.placement.require);
  return required && ` with ${required}`;
}
