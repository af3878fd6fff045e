import type { Resources } from "../../../model/resources.ts";
import type { Allocation, ContainerUpdates, NodeNotice, ResourceLocation } from "../../../model/yarn.ts";
import type { StoredMap, StoredMaps, StoredValue } from "../../stored-maps.ts";

/** With the places whose count it has lowered, and the size that was asked for if it has more. */
export type UntoldAllocation = Allocation & { served: ResourceLocation[]; asked?: Resources };

type Completion = ContainerUpdates["ended"][number];

/**
 * What an AM has still to be told, and what it was told last. It is all stored, so that an AM notices nothing of a new
 * server.
 */
export class Outbox {
  /** Both by container id. */
  readonly allocations: StoredMap<UntoldAllocation>;
  readonly completions: StoredMap<Completion>;
  /** Only the latest for each node's address. */
  readonly nodeNotices: StoredMap<NodeNotice>;
  /** The last answer that followed a change. A call that repeats its number is told the same again. */
  readonly #answered: StoredValue<ContainerUpdates & { call: number }>;
  /** The latest call that changed nothing, and so was not stored. */
  lastIdleCall = -1;

  constructor(stored: StoredMaps) {
    this.allocations = stored.open("allocations");
    this.completions = stored.open("completions");
    this.nodeNotices = stored.open("nodeNotices");
    this.#answered = stored.openValue("answered");
  }

  get answered(): ContainerUpdates & { call: number } {
    return this.#answered.get() ?? { granted: [], ended: [], call: -1 };
  }

  /** The first call after an answer with updates has to be stored too, since it shows that the answer has arrived. */
  get isEmpty(): boolean {
    const { granted, ended, changedNodes = [] } = this.answered;
    const untold = this.allocations.size + this.completions.size + this.nodeNotices.size;
    return untold + granted.length + ended.length + changedNodes.length === 0;
  }

  answer(call: number): ContainerUpdates {
    const answer = {
      granted: this.allocations.values(),
      ended: this.completions.values(),
      call,
      ...(this.nodeNotices.size > 0 && { changedNodes: this.nodeNotices.values() }),
    };
    this.nodeNotices.clear();
    this.allocations.clear();
    this.completions.clear();
    this.#answered.set(answer);
    return answer;
  }

  /**
   * An AM that inherits containers is told of their ends, even those in an answer that the last AM may never have had.
   */
  endAttempt(keepsContainers: boolean): void {
    if (keepsContainers) for (const completion of this.answered.ended) this.completions.set(completion.id, completion);
    else this.completions.clear();
    this.allocations.clear();
    this.#answered.set(undefined);
    this.lastIdleCall = -1;
  }
}
