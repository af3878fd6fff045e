import type { Resources } from "../../../model/resources.ts";
import type { Allocation, ContainerUpdates, NodeNotice, ResourceLocation } from "../../../model/yarn.ts";
import type { StoredMap, StoredMaps, StoredValue } from "../../stored-maps.ts";

/** A run of allocations: the first, and the ids of any others. */
type AllocationRun = Allocation & { laterIds?: string[] };

/** With the places whose count it has lowered, and the size that was asked for if it has more. */
export type UntoldRun = AllocationRun & { served: ResourceLocation[]; asked?: Resources };

export const lengthOf = ({ laterIds = [] }: AllocationRun): number => 1 + laterIds.length;

type Answer = Omit<ContainerUpdates, "granted"> & { granted: AllocationRun[]; call: number };

type Completion = ContainerUpdates["ended"][number];

/**
 * What an AM has still to be told, and what it was told last. It is all stored, so that an AM notices nothing of a new
 * server.
 */
export class Outbox {
  /** By the id of each run's first container. */
  readonly #runs: StoredMap<UntoldRun>;
  /** By the id of every container. It is made only when one ends while some are untold, which is rare. */
  #runOf: Map<string, UntoldRun> | undefined;
  /** By container id. */
  readonly completions: StoredMap<Completion>;
  /** Only the latest for each node's address. */
  readonly nodeNotices: StoredMap<NodeNotice>;
  /** The last answer that followed a change. A call that repeats its number is told the same again. */
  readonly #answered: StoredValue<Answer>;
  /** The latest call that changed nothing, and so was not stored. */
  lastIdleCall = -1;

  constructor(stored: StoredMaps) {
    this.#runs = stored.open("allocations");
    this.completions = stored.open("completions");
    this.nodeNotices = stored.open("nodeNotices");
    this.#answered = stored.openValue("answered");
  }

  get untoldRuns(): UntoldRun[] {
    return this.#runs.values();
  }

  get lastCall(): number {
    return this.#lastAnswer.call;
  }

  get answered(): ContainerUpdates {
    const { granted, ended, changedNodes } = this.#lastAnswer;
    return { granted: allocationsIn(granted), ended, changedNodes };
  }

  get #lastAnswer(): Answer {
    return this.#answered.get() ?? { granted: [], ended: [], call: -1 };
  }

  /** The first call after an answer with updates has to be stored too, since it shows that the answer has arrived. */
  get isEmpty(): boolean {
    const { granted, ended, changedNodes = [] } = this.#lastAnswer;
    const untold = this.#runs.size + this.completions.size + this.nodeNotices.size;
    return untold + granted.length + ended.length + changedNodes.length === 0;
  }

  addRun(run: UntoldRun): void {
    this.#runs.set(run.id, run);
    if (this.#runOf) this.#index(run);
  }

  /** Takes a container out of its run, if the AM has yet to hear of it, and returns that run. */
  withdraw(id: string): UntoldRun | undefined {
    if (this.#runs.size === 0) return undefined;
    if (!this.#runOf) for (const run of this.#runs.values()) this.#index(run);
    const run = this.#runOf?.get(id);
    if (!run) return undefined;
    this.#runOf?.delete(id);
    if (id === run.id) this.#runs.delete(id);
    const [first, ...laterIds] = [run.id, ...(run.laterIds ?? [])].filter((each) => each !== id);
    if (first !== undefined) this.#runs.set(first, Object.assign(run, { id: first, laterIds }));
    return run;
  }

  answer(call: number): ContainerUpdates {
    const answer = {
      granted: this.#runs.values(),
      ended: this.completions.values(),
      call,
      ...(this.nodeNotices.size > 0 && { changedNodes: this.nodeNotices.values() }),
    };
    this.nodeNotices.clear();
    this.#clearRuns();
    this.completions.clear();
    this.#answered.set(answer);
    return this.answered;
  }

  /**
   * An AM that inherits containers is told of their ends, even those in an answer that the last AM may never have had.
   */
  endAttempt(keepsContainers: boolean): void {
    if (keepsContainers)
      for (const completion of this.#lastAnswer.ended) this.completions.set(completion.id, completion);
    else this.completions.clear();
    this.#clearRuns();
    this.#answered.set(undefined);
    this.lastIdleCall = -1;
  }

  #index(run: UntoldRun): void {
    this.#runOf ??= new Map();
    for (const id of [run.id, ...(run.laterIds ?? [])]) this.#runOf.set(id, run);
  }

  #clearRuns(): void {
    this.#runs.clear();
    this.#runOf = undefined;
  }
}

function allocationsIn(runs: readonly AllocationRun[]): Allocation[] {
  const allocations: Allocation[] = [];
  for (const { id: first, laterIds = [], node, resources, placedAt, priority, requestId } of runs)
    for (const id of [first, ...laterIds]) allocations.push({ id, node, resources, placedAt, priority, requestId });
  return allocations;
}
