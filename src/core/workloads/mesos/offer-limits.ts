import { amountOf, type ResourceName, type Resources } from "../../../model/resources.ts";
import { nameOf, overLimit } from "../../explain/limits.ts";
import { figure, type Verdict } from "../../explain/verdict.ts";
import { admissionRefusal } from "../../scheduling/limits.ts";
import type { FrameworkSession } from "./session.ts";

/** What the limits of a framework's queue and user leave for its offers. */

/** Mesos makes no smaller offer either. */
export const leastOffer: Resources = { milliCpu: 10, memoryMiB: 32, counts: {} };

export const leastOf = (name: ResourceName): number => amountOf(leastOffer, name) || 1;

/**
 * How much more of a resource the framework may be offered. As on a node, another framework's offers count only during
 * its turn, so that one which sits on its offers keeps nothing from the others.
 */
export function leftToOffer(session: FrameworkSession, name: ResourceName, all: Iterable<FrameworkSession>): number {
  const { app, offered } = session;
  if (admissionRefusal(app.instances)) return 0;
  let left = Number.POSITIVE_INFINITY;
  for (const consumer of app.userShare.consumers) {
    if (!consumer.limits.hasQuotas) continue;
    const rivals = [...all].filter((each) => each !== session && each.app.userShare.consumers.includes(consumer));
    const held = [consumer.used, consumer.reserved, offered, ...rivals.map(({ inTurn }) => inTurn)];
    left = Math.min(left, consumer.left(name, ...held));
  }
  return Math.max(0, left);
}

/** The limit, if any, that keeps the framework from being offered enough for another task. */
export function limitOnOffers({ app, appetite, subscription }: FrameworkSession): Verdict | undefined {
  if (subscription.suppressed) return undefined;
  const closed = admissionRefusal(app.instances) && overLimit(app.instances);
  if (closed) return { ...closed, message: `it gets no offers: ${closed.message}` };
  const size = appetite.taskSize ?? leastOffer;
  for (const at of app.userShare.consumers.toReversed()) {
    const name = at.overMax(size, at.used);
    if (!name) continue;
    const [reason, key] =
      at.user === undefined ? (["queueMaximum", "its max"] as const) : (["maxPerUser", "maxPerUser"] as const);
    const effect = appetite.taskSize
      ? `it is offered too little for a task with ${figure(size, name)}`
      : "it gets no offers";
    const cause = `${nameOf(at)} may use ${figure(at.max, name)}, and ${at.user === undefined ? "uses" : "its user has"} ${figure(at.used, name)}`;
    const waitingHelps = !at.overMax(size, at.lasting);
    const fix = `${waitingHelps ? "wait for work to end, or " : ""}raise ${key}`;
    return { reason, message: `${effect}: ${cause}; ${fix}`, waitingHelps };
  }
  return undefined;
}
