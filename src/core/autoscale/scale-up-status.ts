import type { Fleet } from "../../model/pods.ts";
import { formatResources } from "../../model/resources.ts";
import type { Explanation } from "../../model/views.ts";
import { plural } from "../../util/wording.ts";
import { overLimit } from "../explain/limits.ts";
import { lacksNodes, type Verdict } from "../explain/verdict.ts";
import type { Demand } from "../scheduling/demand.ts";
import type { Ledger } from "../scheduling/ledger/ledger.ts";
import { Forecast } from "./forecast.ts";
import type { Supply } from "./supply.ts";

/** Adds what the pools can do for the demand to an explanation that has looked only at the nodes. */
export function withScaleUpStatus(
  given: Explanation,
  ledger: Ledger,
  fleet: Fleet,
  demand: Demand,
  now: number,
): Explanation {
  if (ledger.settings.pools.length === 0 || demand.record.perNode || !demand.isPending) return given;
  return { ...given, ...scaleUpStatus(given, new Forecast(ledger, fleet, now), demand) };
}

/** Whether a pod that would take the demand is on its way or about to be made, with no sign that it will not come. */
export function awaitsPod(ledger: Ledger, fleet: Fleet, demand: Demand, now: number): boolean {
  if (ledger.settings.pools.length === 0) return false;
  return [...new Forecast(ledger, fleet, now).book(demand).keys()].some(
    ({ supply, node }) => supply && !node && !supply.isStalled,
  );
}

function scaleUpStatus(given: Verdict, forecast: Forecast, demand: Demand): Verdict | undefined {
  const suitable = forecast.suppliesFor(demand);
  if (suitable.length === 0) return lacksNodes(given) ? noPoolSuits(given, forecast, demand) : undefined;
  if (forecast.wanted(demand) === 0) return overLimit(demand);

  const booked = [...forecast.book(demand).keys()];
  const growing = suitable.filter((supply) => booked.some((target) => target.supply === supply && !target.node));
  if (growing.length > 0) return growingPools(growing);
  if (booked.length > 0) return undefined;
  const limit = suitable.map(({ pool }) => `pool ${pool.name} may have ${plural(pool.max, "pod")}`).join(", ");
  // A pod that is being replaced makes way by itself.
  const makesWay = suitable.some(({ pool, pods }) =>
    pods.some((pod) => pod.revision !== pool.revision || forecast.nodeNamed.get(pod.name)?.record.mode === "draining"),
  );
  if (!lacksNodes(given)) {
    const message = `${given.message} (${limit}, and no more)`;
    return { reason: given.reason, message, waitingHelps: given.waitingHelps || makesWay };
  }
  const needs = `needs room for ${plural(demand.batchSize, "instance")} with ${formatResources(demand.resources)}`;
  const reason = demand.batchSize > 1 ? "gang" : given.reason;
  return { reason, message: `${needs}, but ${limit}; raise max`, waitingHelps: makesWay };
}

function growingPools(supplies: Supply[]): Verdict {
  const problem = supplies.map(problemOf).find(Boolean);
  const parts = supplies.map(({ pool, used }) => {
    const pods = [...used].filter(({ node }) => !node).length;
    return `${plural(pods, "new pod")} of pool ${pool.name}`;
  });
  const lead = `it waits for ${parts.join(" and ")}`;
  if (problem) return { reason: "poolStalled", message: `${lead}, but ${problem}`, waitingHelps: true };
  return { reason: "poolGrowing", message: `${lead}, which Kubernetes is starting`, waitingHelps: true };
}

function problemOf({ problem, used }: Supply): string | undefined {
  const stuck = [...used].flatMap(({ pod, node }) => (!node && pod?.problem ? pod : []));
  const others = stuck.length > 1 ? ` (as one of ${stuck.length})` : "";
  return stuck[0] ? `pod ${stuck[0].name}${others} ${stuck[0].problem}` : problem;
}

function noPoolSuits(given: Verdict, forecast: Forecast, demand: Demand): Verdict {
  const small = forecast.supplies.filter((supply) => supply.matches(demand));
  const sizes = small.map(({ pool, free }) => `a pod of pool ${pool.name} has room for ${formatResources(free)}`);
  const problem = small.length > 0 ? sizes.slice(0, 3).join("; ") : "no pool's pods would match its placement";
  if (given.reason !== "noNodes") return { ...given, message: `${given.message} (${problem})` };
  if (small.length === 0) {
    const message = `there is no node, and ${problem}; change that, or a pool's attributes`;
    return { reason: "noMatchingNode", message, waitingHelps: false };
  }
  const message = `needs ${formatResources(demand.resources)}, but ${problem}; ask for less, or raise a pool's size`;
  return { reason: "tooLarge", message, waitingHelps: false };
}
