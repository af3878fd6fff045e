import type { Offer, Subscription } from "../../../model/mesos.ts";
import { noResources, type ResourceName, type Resources } from "../../../model/resources.ts";
import type { App } from "../../apps/app.ts";
import type { LedgerEntry } from "../../scheduling/demand.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { Timer } from "../../timers.ts";
import type { Appetite } from "./appetite.ts";

const firstPauseMs = 10_000;
const longestPauseMs = 120_000;

/** An offer that has been neither answered nor taken back. */
export interface OpenOffer {
  readonly offer: Offer;
  readonly node: Node;
  readonly madeAt: number;
  /** While it runs, the framework has the first refusal of this capacity. */
  turn: Timer | undefined;
  /** Set while the capacity is reserved in the ledger, because other work would take it during the turn. */
  reserved: LedgerEntry | undefined;
}

export interface Filter {
  /** No offer that fits in this is made until the timer runs. */
  spare: Resources;
  expiry: Timer;
}

/** A connected framework, as the scheduler sees it. */
export class FrameworkSession {
  readonly app: App;
  readonly subscription: Subscription;
  readonly appetite: Appetite;
  readonly offers = new Map<string, OpenOffer>();
  /** The oldest first. */
  readonly offersOn = new Map<Node, OpenOffer[]>();
  /** The sum of the offers whose capacity is not reserved. */
  readonly offered = noResources();
  /** The part of `offered` whose turn still runs. */
  readonly inTurn = noResources();
  readonly filters = new Map<Node, Filter>();
  /** When it last had a turn on each node and launched nothing. */
  readonly declinedAt = new WeakMap<Node, number>();
  /** For each resource, the nodes on which a limit has kept some from it, and how much the limit has since left. */
  readonly clipped = new Map<ResourceName, { nodes: Set<Node>; left: number }>();
  lastOfferEndedAt = 0;
  /** Zero unless it has let its last turn pass. */
  #pauseMs = 0;
  #missedAt = 0;

  constructor(app: App, subscription: Subscription, appetite: Appetite) {
    this.appetite = appetite;
    this.app = app;
    this.subscription = subscription;
  }

  /**
   * One that sits on its offers gets another turn only after a spell with none, or it would never see a full cluster's
   * capacity.
   */
  getsTurns(now: number): boolean {
    return this.#pauseMs === 0 || (this.offers.size === 0 && now >= this.lastOfferEndedAt + this.#pauseMs);
  }

  missedTurn({ madeAt }: OpenOffer, now: number): void {
    // Turns that ran side by side count as one.
    if (madeAt < this.#missedAt) return;
    this.#missedAt = now;
    this.#pauseMs = Math.min(longestPauseMs, this.#pauseMs * 2 || firstPauseMs);
  }

  answeredWell(): void {
    this.#pauseMs = 0;
  }
}
