import { type ContainerRecord, isWorker } from "../../../model/container.ts";
import { addTo, fits, noResources, type Resources } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import { awaitsPod } from "../../autoscale/scale-up-status.ts";
import type { Context } from "../../context.ts";
import type { Consumer } from "../../scheduling/ledger/consumer.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { Queue } from "../../scheduling/ledger/queues.ts";
import { seniority } from "../../scheduling/pending/order.ts";
import { demandKey } from "../../scheduling/pending/scheduling-classes.ts";
import type { Review } from "../../scheduling/scheduler.ts";
import type { Ask } from "./ask.ts";

const reservationMs = 60_000;

interface Way {
  node: Node;
  victims: ContainerRecord[];
}

/**
 * AMs that have no container but their own can stand in each other's way, so that no work which ends would let any
 * of a queue's get one. The latest then make way for the earliest, which costs them no attempt.
 */
export function breakAmDeadlock(
  { ledger, timers: { now }, fleet }: Context,
  { backlog, reservations, preempt }: Review,
  all: readonly Ask[],
): void {
  const asks = all.filter((ask) => backlog.isShortOfCapacity(ask) && !hasWorker(ask)).sort(seniority);
  const ams = [...new Set(asks.flatMap((ask) => [...ask.containers]))].filter((am) => !am.stopCause);
  const queues = new Map<Queue, Ask[]>();
  for (const ask of asks) getOrAdd(queues, ask.queue, () => []).push(ask);
  for (const rivals of queues.values()) {
    const due = rivals.filter((ask) => ask.wantingSince + ledger.settings.preemptAfterMs <= now);
    if (due.length === 0 || firstOfEachKind(rivals).some((ask) => findWay(ledger, ask, ams, []))) continue;
    if (firstOfEachKind(rivals).some((ask) => awaitsPod(ledger, fleet, ask, now))) continue;
    for (const ask of firstOfEachKind(due)) {
      const later = ams.filter((am) => ledger.appOf(am) !== ask.app && seniority(ledger.appOf(am).instances, ask) > 0);
      const way = findWay(ledger, ask, ams, later.toReversed());
      if (!way) continue;
      reservations.release(ask);
      reservations.add(ask, "preempting", [way.node], now + reservationMs);
      for (const victim of way.victims) preempt(victim);
      return;
    }
  }
}

const hasWorker = ({ containers }: Ask): boolean => containers.size > 1 || [...containers].some(isWorker);

/** Where the first finds no way, none like it does: a later one has no more AMs to move. */
function firstOfEachKind(asks: readonly Ask[]): Ask[] {
  const firsts = new Map<string, Ask>();
  for (const ask of asks) getOrAdd(firsts, demandKey(ask), () => ask);
  return [...firsts.values()];
}

/**
 * Where the ask would fit once all batch work had ended, with the fewest of `movable` gone too, taken in their order.
 */
function findWay(ledger: Ledger, ask: Ask, ams: ContainerRecord[], movable: ContainerRecord[]): Way | undefined {
  const onNode = new Map<Node, Resources>();
  const held = new Map<Consumer, Resources>();
  const count = (am: ContainerRecord, sign: 1 | -1): void => {
    addTo(getOrAdd(onNode, ledger.nodeOf(am), noResources), am.resources, sign);
    for (const consumer of ledger.appOf(am).userShare.consumers)
      addTo(getOrAdd(held, consumer, noResources), am.resources, sign);
  };
  const fitsOn = (node: Node): boolean =>
    fits(ask.resources, addTo(node.capacityBesideServices, onNode.get(node) ?? noResources(), -1));
  const atMaximum = (): Consumer | undefined =>
    ask.userShare.consumers.find((each) => each.overMax(ask.resources, each.lasting, held.get(each) ?? noResources()));
  for (const am of ams) count(am, 1);
  for (const am of movable) count(am, -1);
  if (atMaximum()) return undefined;
  const movableOn = new Map<Node, ContainerRecord[]>();
  for (const am of movable) {
    count(am, 1);
    getOrAdd(movableOn, ledger.nodeOf(am), () => []).push(am);
  }

  let best: Way | undefined;
  for (const node of ledger.nodeSets.get(ask.selector).members.keys()) {
    if (!node.takesWork || ask.locality.refusal(node, ledger.settings.defaultRack)) continue;
    const victims = new Set<ContainerRecord>();
    const take = (am: ContainerRecord): void => {
      victims.add(am);
      count(am, -1);
    };
    for (const am of movableOn.get(node) ?? []) if (!fitsOn(node)) take(am);
    const hadCapacity = victims.size === 0;
    if (fitsOn(node)) {
      for (const am of movable) {
        const full = atMaximum();
        if (!full) break;
        if (!victims.has(am) && ledger.appOf(am).userShare.consumers.includes(full)) take(am);
      }
      if (!atMaximum() && victims.size < (best?.victims.length ?? Number.POSITIVE_INFINITY))
        best = { node, victims: [...victims] };
      // The limit would need the same victims on any other node.
      if (best && (hadCapacity || best.victims.length === 1)) return best;
    }
    for (const victim of victims) count(victim, 1);
  }
  return best;
}
