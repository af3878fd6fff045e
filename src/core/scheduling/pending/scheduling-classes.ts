import { Heap } from "../../../util/collections/heap.ts";
import type { Demand } from "../demand.ts";
import type { UserShare } from "../ledger/user-share.ts";
import { compareRanks } from "./rank.ts";

/** Waiting demands of one user and queue that want the same thing: when the first can't be placed, none can. */
export class SchedulingClass {
  readonly key: string;
  readonly userShare: UserShare;
  /** Such a class has only one demand. */
  readonly hasOwnRules: boolean;
  readonly admission: Demand["admission"];
  readonly demands = new Heap<Demand>(compareRanks);

  constructor(key: string, { userShare, hasOwnRules, admission }: Demand) {
    this.key = key;
    this.hasOwnRules = hasOwnRules;
    this.admission = admission;
    this.userShare = userShare;
  }

  /** A scheduling class is dropped when it empties. */
  get head(): Demand {
    return this.demands.peek() as Demand;
  }
}

/** Equal for demands that fit, and fail to fit, in the same places. */
export function demandKey(demand: Demand): string {
  if (demand.hasOwnRules) return `${demand.record.id} ${demand.ownSerial}`;
  const { isCoordinator, expectsWorkers } = demand.traits;
  const { queue, userShare, admission, resources, selector } = demand;
  const user = queue.lineage.some(({ limitsUsers }) => limitsUsers) && userShare.user;
  return JSON.stringify([queue.path, user, admission, isCoordinator, expectsWorkers, resources]) + selector.key;
}
