import { anywhere } from "../../../model/application.ts";
import type { Notice, Offer } from "../../../model/mesos.ts";
import { rangesOverlap, rangesWithout } from "../../../model/ranges.ts";
import { addTo, atLeastZero, fits, noResources, type Resources, scaled, sumOf } from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { UserShare } from "../../scheduling/ledger/user-share.ts";
import { admissionRefusal } from "../../scheduling/limits.ts";
import { shareOrder } from "../../scheduling/pending/order.ts";
import { attributeRefusal, selectorFor } from "../../scheduling/placement/selector.ts";
import type { Timers } from "../../timers.ts";
import { freeDiskMiB } from "./disk.ts";
import type { FrameworkSession, OpenOffer } from "./session.ts";

const turnMs = 1000;
/** Mesos makes no smaller offer either. */
const least = { milliCpu: 10, memoryMiB: 32, counts: {} };
const unreserved = selectorFor(anywhere, noResources());

interface Listener {
  notify(notice: Notice): void;
  capacityReturned(node: Node, userShare: UserShare): void;
}

/**
 * Shows free capacity to frameworks. An offer takes nothing: whoever uses the capacity first has it, and the other
 * offers of it are taken back. But waiting work is placed in the instant that capacity comes free, so a framework would
 * never see any on a full cluster. The one with the lowest share therefore gets a short turn, in which work with a
 * higher share leaves that capacity alone.
 */
export class OfferBook {
  readonly #ledger: Ledger;
  readonly #timers: Timers;
  readonly #listener: Listener;
  readonly #sessions = new Set<FrameworkSession>();
  readonly #unsent = new Map<FrameworkSession, Set<Offer>>();
  /** So that an earlier server's offer is never taken for one of these. */
  readonly #openedAt: number;
  #made = 0;

  constructor(ledger: Ledger, timers: Timers, listener: Listener) {
    this.#ledger = ledger;
    this.#timers = timers;
    this.#listener = listener;
    this.#openedAt = timers.now;
  }

  join(session: FrameworkSession): void {
    this.#sessions.add(session);
    this.#touchAll();
  }

  leave(session: FrameworkSession): void {
    for (const open of [...session.offers.values()]) this.#close(session, open);
    this.#clearFilters(session);
    this.#sessions.delete(session);
    this.#unsent.delete(session);
  }

  revive(session: FrameworkSession): void {
    session.subscription.suppressed = false;
    this.#clearFilters(session);
    this.#touchAll();
  }

  /** Call before queues, or a framework's place in them, change. */
  rescindAll(): void {
    for (const session of this.#sessions) for (const open of [...session.offers.values()]) this.#rescind(session, open);
    this.#touchAll();
  }

  /** Call before the node's record changes. */
  rescindOn(node: Node): void {
    for (const session of this.#sessions)
      for (const open of session.offersOn.get(node) ?? []) this.#rescind(session, open);
  }

  announceLoss({ record }: Node): void {
    for (const { subscription } of this.#sessions)
      this.#listener.notify({ session: subscription.session, kind: "nodeLost", nodeId: record.id });
  }

  /** Ends the offers that a framework has answered, and returns those that still stood. */
  answer(session: FrameworkSession, ids: readonly string[]): OpenOffer[] {
    for (const node of new Set(ids.flatMap((id) => session.offers.get(id)?.node ?? []))) this.#rescindUsed(node);
    const standing = [...new Set(ids)].flatMap((id) => session.offers.get(id) ?? []);
    if (standing.some(({ madeAt }) => this.#timers.now < madeAt + turnMs)) session.answeredWell();
    for (const open of standing) this.#close(session, open);
    return standing;
  }

  /** Keeps capacity that the framework did not use from it for a while. */
  refuse(session: FrameworkSession, node: Node, spare: Resources, forMs: number, launchedAny: boolean): void {
    const { now } = this.#timers;
    if (launchedAny) session.answeredWell();
    else session.declinedAt.set(node, now);
    this.#timers.cancel(session.filters.get(node)?.expiry);
    // With no pause at all, offer and refusal would chase each other at full speed.
    const expiry = this.#timers.at(now + (launchedAny ? forMs : Math.max(forMs, turnMs)), () => {
      session.filters.delete(node);
      this.#ledger.nodeSets.touched.add(node);
    });
    session.filters.set(node, { spare, expiry });
  }

  /** Asked before work of this user is placed. When it is true, the ledger has changed and the search starts again. */
  goesFirstOn(node: Node, rival: UserShare): boolean {
    if (this.#sessions.size === 0) return false;
    this.#rescindUsed(node);
    for (const session of this.#inFairOrder()) {
      if (shareOrder(session.app.userShare, rival, this.#ledger.total) >= 0) return false;
      if (this.#getsTurn(session, node)) this.#offer(session, node);
      const exposed = session.offersOn.get(node)?.filter((open) => open.turn && !open.reserved) ?? [];
      for (const open of exposed) this.#reserve(session, open);
      if (exposed.length > 0) return true;
    }
    return false;
  }

  /** Brings the offers up to date with all that has changed. */
  review(): void {
    const { touched } = this.#ledger.nodeSets;
    const sessions = this.#sessions.size > 0 ? this.#inFairOrder() : [];
    for (const node of sessions.length > 0 ? [...touched] : []) {
      this.#rescindUsed(node);
      for (const session of sessions) this.#offer(session, node);
    }
    for (const session of sessions) {
      for (const node of [...session.clipped.values()]) {
        if (!fits(least, this.#allowed(session, least))) break;
        session.clipped.delete(node);
        this.#offer(session, node);
      }
    }
    touched.clear();
    for (const [{ subscription }, offers] of this.#unsent)
      if (offers.size > 0)
        this.#listener.notify({ session: subscription.session, kind: "offers", offers: [...offers] });
    this.#unsent.clear();
  }

  #inFairOrder(): FrameworkSession[] {
    const { total } = this.#ledger;
    return [...this.#sessions].sort(
      (a, b) => shareOrder(a.app.userShare, b.app.userShare, total) || a.app.containers.size - b.app.containers.size,
    );
  }

  #getsTurn(session: FrameworkSession, node: Node): boolean {
    const { now } = this.#timers;
    return session.getsTurns(now) && now >= (session.declinedAt.get(node) ?? 0) + turnMs;
  }

  /** The part of this capacity that the limits let the framework be offered. */
  #allowed({ app, offered }: FrameworkSession, free: Resources): Resources {
    return admissionRefusal(app.instances) ? noResources() : app.userShare.headroomIn(free, offered);
  }

  /** Offers whatever of the node's capacity this framework has not been shown, and no other has its turn on. */
  #offer(session: FrameworkSession, node: Node): void {
    const { settings, nodes } = this.#ledger;
    if (session.subscription.suppressed || !node.takesWork || nodes.get(node.record.id) !== node) return;
    if (attributeRefusal(unreserved, node, settings.reservedAttributes)) return;
    const own = session.offersOn.get(node) ?? [];
    const spokenFor = [...this.#sessions].flatMap((each) =>
      each === session ? own : (each.offersOn.get(node)?.filter((open) => open.turn) ?? []),
    );
    const spare = atLeastZero(addTo(scaled(node.available), sizeOf(spokenFor.filter((open) => !open.reserved)), -1));
    delete spare.counts.ports;
    const isWorthIt = (): boolean =>
      (spare.milliCpu >= least.milliCpu || spare.memoryMiB >= least.memoryMiB) &&
      fits(least, addTo(sizeOf(own), spare));
    const filter = session.filters.get(node);
    if (!isWorthIt() || (filter && fits(spare, filter.spare))) return;

    const allowed = this.#allowed(session, spare);
    if (!fits(spare, allowed)) session.clipped.add(node);
    Object.assign(spare, allowed);
    if (!isWorthIt() || (filter && fits(spare, filter.spare))) return;
    const takenPorts = [...node.portsInUse, ...spokenFor.flatMap(({ offer }) => offer.portRanges)];
    const diskMiB = Math.max(0, freeDiskMiB(node) - diskOf(own));
    this.#open(session, node, spare, rangesWithout(node.record.portRanges, takenPorts), diskMiB);
  }

  #open(
    session: FrameworkSession,
    node: Node,
    resources: Resources,
    portRanges: Offer["portRanges"],
    diskMiB: number,
  ): void {
    const { id, name, host, port, attributes } = node.record;
    const offer: Offer = {
      id: `${this.#openedAt}-O${++this.#made}`,
      node: { id, name, host, port },
      attributes: { ...attributes, [this.#ledger.settings.rackAttribute]: node.rack },
      resources,
      portRanges,
      diskMiB,
    };
    const { now } = this.#timers;
    const open: OpenOffer = { offer, node, madeAt: now, turn: undefined, reserved: undefined };
    if (this.#getsTurn(session, node)) {
      open.turn = this.#timers.at(now + turnMs, () => {
        session.missedTurn(open, this.#timers.now);
        this.#endTurn(session, open);
      });
    }
    session.offers.set(offer.id, open);
    session.offersOn.set(node, [...(session.offersOn.get(node) ?? []), open]);
    addTo(session.offered, resources);
    getOrAdd(this.#unsent, session, () => new Set()).add(offer);
  }

  #reserve(session: FrameworkSession, open: OpenOffer): void {
    open.reserved = { resources: open.offer.resources, userShare: session.app.userShare };
    addTo(session.offered, open.offer.resources, -1);
    this.#ledger.reserveOnNode(open.reserved, open.node, 1);
    this.#ledger.reserveInQueue(open.reserved, 1);
  }

  #endTurn(session: FrameworkSession, open: OpenOffer): void {
    const { reserved, node } = open;
    this.#timers.cancel(open.turn);
    open.turn = open.reserved = undefined;
    this.#ledger.nodeSets.touched.add(node);
    if (!reserved) return;
    addTo(session.offered, reserved.resources);
    this.#ledger.reserveOnNode(reserved, node, -1);
    this.#ledger.reserveInQueue(reserved, -1);
    this.#listener.capacityReturned(node, reserved.userShare);
  }

  #close(session: FrameworkSession, open: OpenOffer): void {
    this.#endTurn(session, open);
    addTo(session.offered, open.offer.resources, -1);
    session.offers.delete(open.offer.id);
    if (!this.#unsent.get(session)?.has(open.offer)) session.lastOfferEndedAt = this.#timers.now;
    const others = session.offersOn.get(open.node)?.filter((each) => each !== open) ?? [];
    if (others.length > 0) session.offersOn.set(open.node, others);
    else session.offersOn.delete(open.node);
  }

  #rescind(session: FrameworkSession, open: OpenOffer): void {
    this.#close(session, open);
    if (this.#unsent.get(session)?.delete(open.offer)) return;
    this.#listener.notify({ session: session.subscription.session, kind: "rescind", offerId: open.offer.id });
  }

  /** Takes back the offers whose capacity or ports are no longer free, and keeps the oldest that it can. */
  #rescindUsed(node: Node): void {
    for (const session of this.#sessions) {
      const offers = session.offersOn.get(node);
      if (!offers) continue;
      const [spare, { portsInUse }] = [atLeastZero(node.available), node];
      for (const open of offers) {
        const { resources, portRanges } = open.offer;
        const stands =
          node.takesWork && (open.reserved || fits(resources, spare)) && !rangesOverlap(portRanges, portsInUse);
        if (!stands) this.#rescind(session, open);
        else if (!open.reserved) addTo(spare, resources, -1);
      }
    }
  }

  #clearFilters(session: FrameworkSession): void {
    for (const { expiry } of session.filters.values()) this.#timers.cancel(expiry);
    session.filters.clear();
  }

  #touchAll(): void {
    for (const node of this.#ledger.nodes.values()) this.#ledger.nodeSets.touched.add(node);
  }
}

export function diskOf(offers: readonly OpenOffer[]): number {
  return offers.reduce((sum, { offer }) => sum + offer.diskMiB, 0);
}

export function sizeOf(offers: readonly OpenOffer[]): Resources {
  return sumOf(offers.map(({ offer }) => offer.resources));
}
