import { anywhere } from "../../../model/application.ts";
import type { Notice, Offer } from "../../../model/mesos.ts";
import { rangesOverlap, rangesWithout } from "../../../model/ranges.ts";
import {
  addTo,
  amountOf,
  atLeastZero,
  firstShortage,
  fits,
  namesIn,
  noResources,
  type Resources,
  scaled,
  sumOf,
} from "../../../model/resources.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { UserShare } from "../../scheduling/ledger/user-share.ts";
import { admissionRefusal } from "../../scheduling/limits.ts";
import { shareOrder } from "../../scheduling/pending/order.ts";
import { attributeRefusal, selectorFor } from "../../scheduling/placement/selector.ts";
import type { Timers } from "../../timers.ts";
import { freeDiskMiB } from "./disk.ts";
import { leastOf, leastOffer, leftToOffer } from "./offer-limits.ts";
import type { FrameworkSession, OpenOffer } from "./session.ts";

const turnMs = 1000;
/** Work was killed for this capacity, so a slow framework gets longer to answer. */
const claimedTurnMs = 10_000;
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

  get sessions(): ReadonlySet<FrameworkSession> {
    return this.#sessions;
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

  get hasSessions(): boolean {
    return this.#sessions.size > 0;
  }

  /** Offers all that is free on the node in one piece, past any filter, and keeps it from everybody else for a turn. */
  offerClaimed(session: FrameworkSession, node: Node): OpenOffer | undefined {
    for (const open of session.offersOn.get(node) ?? []) this.#rescind(session, open);
    this.#rescindUsed(node);
    const spare = session.app.userShare.headroomIn(this.#spareOn(session, node));
    if (!node.takesWork || admissionRefusal(session.app.instances) || !fits(leastOffer, spare)) return undefined;
    const open = this.#open(session, node, spare, claimedTurnMs);
    this.#reserve(session, open);
    return open;
  }

  /** Brings the offers up to date with all that has changed. */
  review(): void {
    const { touched } = this.#ledger.nodeSets;
    const sessions = this.#sessions.size > 0 ? this.#inFairOrder() : [];
    for (const session of sessions) this.#rescindOverLimit(session);
    for (const node of sessions.length > 0 ? [...touched] : []) {
      this.#rescindUsed(node);
      for (const session of sessions) this.#offer(session, node);
    }
    for (const session of sessions) this.#offerClipped(session);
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

  #left(session: FrameworkSession, name: string): number {
    return leftToOffer(session, name, this.#sessions);
  }

  /** Looks again at the nodes where a limit kept a resource back, but only when that limit has eased. */
  #offerClipped(session: FrameworkSession): void {
    for (const [name, clipped] of [...session.clipped]) {
      const { nodes } = clipped;
      // A node that is still clipped goes to the end of the set, and must not come round again.
      let tries = this.#left(session, name) > clipped.left ? nodes.size : 0;
      for (const node of nodes) {
        if (tries-- === 0 || this.#left(session, name) < leastOf(name)) break;
        nodes.delete(node);
        this.#offer(session, node);
      }
      clipped.left = this.#left(session, name);
      if (nodes.size === 0) session.clipped.delete(name);
    }
  }

  /** The offers that keep their part of the node from being offered to this framework. */
  #spokenFor(session: FrameworkSession, node: Node): OpenOffer[] {
    return [...this.#sessions].flatMap(
      (each) => each.offersOn.get(node)?.filter((open) => each === session || open.turn) ?? [],
    );
  }

  #spareOn(session: FrameworkSession, node: Node): Resources {
    const unreserved = this.#spokenFor(session, node).filter((open) => !open.reserved);
    const spare = atLeastZero(addTo(scaled(node.available), sizeOf(unreserved), -1));
    delete spare.counts.ports;
    return spare;
  }

  /** Offers whatever of the node's capacity this framework has not been shown, and no other has its turn on. */
  #offer(session: FrameworkSession, node: Node): void {
    const { settings, nodes } = this.#ledger;
    if (session.subscription.suppressed || !node.takesWork || nodes.get(node.record.id) !== node) return;
    if (attributeRefusal(unreserved, node, settings.reservedAttributes)) return;
    const own = sizeOf(session.offersOn.get(node) ?? []);
    const filter = session.filters.get(node);
    const isWorthIt = (more: Resources): boolean =>
      namesIn(more).some((name) => amountOf(more, name) >= leastOf(name)) &&
      fits(leastOffer, sumOf([own, more])) &&
      !(filter && fits(more, filter.spare));
    const spare = this.#spareOn(session, node);
    if (!isWorthIt(spare)) return;

    const part = (name: string): number => Math.min(amountOf(spare, name), this.#left(session, name));
    const counts = Object.keys(spare.counts).flatMap((name) => (part(name) > 0 ? [[name, part(name)] as const] : []));
    const allowed = { milliCpu: part("cpus"), memoryMiB: part("mem"), counts: Object.fromEntries(counts) };
    if (isWorthIt(allowed)) this.#open(session, node, allowed, this.#getsTurn(session, node) ? turnMs : 0);
    // Without CPUs or memory there is no offer, however the other limits ease.
    const lacking = firstShortage(leastOffer, sumOf([own, allowed]));
    for (const name of lacking ? [lacking] : namesIn(spare)) {
      if (amountOf(allowed, name) === amountOf(spare, name)) continue;
      const clipped = getOrAdd(session.clipped, name, () => ({ nodes: new Set(), left: Number.POSITIVE_INFINITY }));
      clipped.nodes.add(node);
      clipped.left = Math.min(clipped.left, this.#left(session, name));
    }
  }

  #open(session: FrameworkSession, node: Node, resources: Resources, turnForMs: number): OpenOffer {
    const takenPorts = [...node.portsInUse, ...this.#spokenFor(session, node).flatMap(({ offer }) => offer.portRanges)];
    const { id, name, host, port, attributes } = node.record;
    const offer: Offer = {
      id: `${this.#openedAt}-O${++this.#made}`,
      node: { id, name, host, port },
      attributes: { ...attributes, [this.#ledger.settings.rackAttribute]: node.rack },
      resources,
      portRanges: rangesWithout(node.record.portRanges, takenPorts),
      diskMiB: Math.max(0, freeDiskMiB(node) - diskOf(session.offersOn.get(node) ?? [])),
    };
    const { now } = this.#timers;
    const open: OpenOffer = { offer, node, madeAt: now, turn: undefined, reserved: undefined };
    if (turnForMs > 0) {
      addTo(session.inTurn, resources);
      open.turn = this.#timers.at(now + turnForMs, () => {
        session.missedTurn(open, this.#timers.now);
        this.#endTurn(session, open);
      });
    }
    session.offers.set(offer.id, open);
    session.offersOn.set(node, [...(session.offersOn.get(node) ?? []), open]);
    addTo(session.offered, resources);
    getOrAdd(this.#unsent, session, () => new Set()).add(offer);
    return open;
  }

  #reserve(session: FrameworkSession, open: OpenOffer): void {
    open.reserved = { resources: open.offer.resources, userShare: session.app.userShare };
    addTo(session.offered, open.offer.resources, -1);
    addTo(session.inTurn, open.offer.resources, -1);
    this.#ledger.reserveOnNode(open.reserved, open.node, 1);
    this.#ledger.reserveInQueue(open.reserved, 1);
  }

  #endTurn(session: FrameworkSession, open: OpenOffer): void {
    const { reserved, node } = open;
    if (open.turn && !reserved) addTo(session.inTurn, open.offer.resources, -1);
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

  /** Takes back the newest offers, when other work has used the headroom or the last application slot. */
  #rescindOverLimit(session: FrameworkSession): void {
    const { app, offered, offers } = session;
    const isClosed = admissionRefusal(app.instances) !== undefined;
    const isOver = (): boolean => isClosed || !fits(offered, app.userShare.headroomIn(offered));
    if (offers.size === 0 || !isOver()) return;
    for (const open of [...offers.values()].reverse())
      if (isClosed || (!open.reserved && isOver())) this.#rescind(session, open);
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
