import { Carousel } from "../../../util/collections/carousel.ts";
import type { Consumer } from "../ledger/consumer.ts";
import type { Backlog } from "../pending/backlog.ts";
import type { BlockingReason } from "../pending/blocking-reason.ts";
import type { SchedulingClass } from "../pending/scheduling-classes.ts";
import type { NodeSet } from "../placement/node-set.ts";

const reviewed = { whole: 1000, users: 16, classesOfEach: 8, stretch: 200 };

type Parked = [SchedulingClass, { reason: BlockingReason }];

/** The blocked classes in which one review looks for starving work. It costs no more as the backlog or the number of users grows. */
export class BacklogSample {
  readonly #backlog: Backlog;
  readonly #all: Carousel<Parked>;

  constructor(backlog: Backlog) {
    this.#backlog = backlog;
    this.#all = new Carousel(backlog.parked);
  }

  /** All of a short backlog. Of a long one, the front of the blocked queues at these places and a moving stretch of the rest. */
  take(places: Iterable<NodeSet | Consumer>): Iterable<Parked> {
    const { parked } = this.#backlog;
    if (parked.size <= reviewed.whole) return parked;
    const chosen = new Map<Parked[0], Parked[1]>();
    for (const place of places) {
      // A class that is blocked for another reason gets no reservation, however short the backlog is.
      for (const kind of ["capacity", "maximum"] as const) {
        for (const blocked of this.#backlog.blockedAt(kind, place))
          for (const group of blocked.front(reviewed.users, reviewed.classesOfEach)) chosen.set(group, blocked);
      }
    }
    for (const entry of this.#all.next(reviewed.stretch)) chosen.set(...entry);
    return chosen;
  }
}
