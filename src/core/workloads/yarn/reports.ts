import { firstShortage, formatAmount, sumOf } from "../../../model/resources.ts";
import type { Explanation, WaitReason } from "../../../model/views.ts";
import { awaitsUnmanagedAm, registeredAm } from "../../../model/yarn-attempts.ts";
import { plural } from "../../../util/wording.ts";
import type { App } from "../../apps/app.ts";
import { neverWithinMaximum } from "../../explain/limits.ts";
import type { Survey } from "../../explain/survey.ts";
import { figure, lacksNodes, type Verdict } from "../../explain/verdict.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import { Ask } from "./ask.ts";

/** What users are told of a YARN application, where that differs from any other. */

export function describeYarnApp(app: App, waiting: number, explanation: Explanation | undefined): string | undefined {
  const { record, containers, traits } = app;
  const { lead } = record;
  if (registeredAm(record)) {
    const has = `its master has ${plural(containers.size - (lead ? 1 : 0), "container")}`;
    return explanation ? `${has}, and waits for ${waiting} more: ${explanation.message}` : has;
  }
  if (explanation) return undefined;
  if (traits.expectsWorkers || record.am)
    return `its master is starting on node ${lead?.node.name}, and has not registered yet`;
  return `the command is running on node ${lead?.node.name}; it has not registered as a master, and need not`;
}

export function explainYarnDemand(ledger: Ledger, demand: Demand, survey: Survey, given: Verdict): Verdict | undefined {
  if (awaitsUnmanagedAm(demand.record)) {
    const message = "its unmanaged master has not registered; start that, or kill the application";
    return { reason: "unmanagedMaster", message, waitingHelps: false };
  }
  return demand instanceof Ask && !lacksNodes(given) ? noCapacityBesideAm(ledger, demand, survey) : undefined;
}

const reasonsOfSize: readonly WaitReason[] = [
  "tooLarge",
  "nodesFull",
  "heldForOthers",
  "queueMaximum",
  "maxPerUser",
  "masterShare",
];

/** Without it, the size in the message would be one that nobody has asked for. */
export function noteRaisedMemory(demand: Demand, { reason }: Explanation): string | undefined {
  const raised = demand instanceof Ask ? demand.wanted.raised : demand.record.raised;
  if (raised?.toMiB !== demand.resources.memoryMiB || !reasonsOfSize.includes(reason)) return undefined;
  const [from, to] = [raised.fromMiB, raised.toMiB].map((amount) => formatAmount("mem", amount));
  return `minimumAllocation in creel.yaml has raised a request for ${from} to ${to}`;
}

/** An AM stays for as long as it waits, so its asks can never have its capacity. */
function noCapacityBesideAm(ledger: Ledger, demand: Demand, survey: Survey): Verdict | undefined {
  const am = ledger.containers.get(demand.record.lead?.containerId ?? "");
  if (!am) return undefined;
  const both = sumOf([demand.resources, am.resources]);
  const needs = (name: string): string =>
    `needs ${figure(demand.resources, name)} beside its master's ${figure(am.resources, name)}`;
  const limited = neverWithinMaximum(demand, both, needs);
  if (limited) return limited;
  const node = ledger.nodeOf(am);
  const unfit = survey.refusedBy("require", "reserved", "tooSmall");
  const name = firstShortage(both, node.record.capacity);
  if (name === undefined || unfit.length < survey.nodes.length - 1 || unfit.includes(node)) return undefined;
  const problem = `${needs(name)}, and the one node that is large enough for it has ${figure(node.record.capacity, name)}`;
  return { reason: "tooLarge", message: `${problem}; ask for less, or add a node`, waitingHelps: false };
}
