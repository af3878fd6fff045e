import { type ContainerRecord, isReady } from "../../../model/container.ts";
import type { App } from "../../apps/app.ts";
import type { InstanceDemand } from "../../apps/instance-demand.ts";
import { followNodes } from "../../apps/per-node.ts";
import type { Context } from "../../context.ts";
import { limitRefusal } from "../../scheduling/limits.ts";
import { NextInstance } from "../../scheduling/placement/placement.ts";
import type { StoredMap } from "../../stored-maps.ts";
import type { Instances } from "./instances.ts";

/** The replacement of one instance. It is over when the new container is ready, and the old ones have ended. */
interface Step {
  index: number;
  /** In cluster time. */
  since: number;
}

/** The instances that a rollout is replacing now. They are stored, so that a new server takes no more at once than the last. */
export class Steps {
  readonly #context: Context;
  readonly #app: App;
  readonly #instances: Instances;
  readonly #steps: StoredMap<Step>;

  constructor(context: Context, app: App, instances: Instances) {
    this.#context = context;
    this.#app = app;
    this.#instances = instances;
    this.#steps = app.stored.open("steps");
  }

  get size(): number {
    return this.#steps.size;
  }

  get all(): Step[] {
    return this.#steps.values();
  }

  has(index: number): boolean {
    return this.#steps.get(index) !== undefined;
  }

  /**
   * Sets out to give the index a container that `isCurrent`. One that an earlier rollout was about to replace will do, as long as
   * it has not been told to stop: that makes a rollback quick.
   */
  begin(index: number, demand: InstanceDemand, isCurrent: (container: ContainerRecord) => boolean): void {
    const { ledger, timers } = this.#context;
    const instances = this.#instances;
    const [staying, pending] = [instances.staying(index), instances.pendingAt(index)];
    this.#steps.set(index, { index, since: timers.now });
    if ((!staying && !pending) || (staying && isCurrent(staying))) return;
    const keeper = instances
      .at(index)
      .find((each) => isCurrent(each) && !each.stopCause && ledger.nodeOf(each).record.mode !== "draining");
    if (staying) instances.supersede(staying);
    const nodeId = this.#app.record.perNode ? (pending?.nodeId ?? staying?.node.id) : undefined;
    if (keeper) instances.reinstate(keeper);
    else instances.want({ index, attempt: pending?.attempt ?? 1, failures: 0, notBefore: 0, nodeId }, demand);
    for (const old of instances.outgoing(index)) if (!isReady(old)) instances.retire(old, "redeployed");
    // The node's attributes may have changed since the old container was placed.
    const node = ledger.nodes.get(nodeId ?? "");
    if (node) followNodes(ledger, this.#app, [node]);
  }

  restartClock(index: number): void {
    if (this.has(index)) this.#steps.set(index, { index, since: this.#context.timers.now });
  }

  /** Returns whether it has ended now. */
  endIfOver(index: number): boolean {
    if (!this.has(index) || this.#instances.pendingAt(index)) return false;
    const staying = this.#instances.staying(index);
    if (staying && !(isReady(staying) && this.#instances.at(index).length === 1)) return false;
    for (const old of this.#instances.outgoing(index)) this.#instances.retire(old, "scaledDown");
    this.#steps.delete(index);
    return true;
  }

  /** The replacement stays wanted. */
  giveUp(index: number): void {
    this.#steps.delete(index);
  }

  clear(): void {
    this.#steps.clear();
  }

  /** Retires the index's old container ahead of its replacement, if that is what lets the replacement be placed. */
  makeWay(index: number): boolean {
    const { ledger } = this.#context;
    const instances = this.#instances;
    const outgoing = instances.outgoing(index);
    if (outgoing.length === 0) return false;
    const demand = instances.demandAt(index);
    const [first] = outgoing.map((old) => ledger.nodeOf(old));
    const fits = ledger.without(outgoing, () => {
      if (limitRefusal(demand, 1)) return false;
      return this.#app.record.perNode
        ? first?.takesWork && first.hasFree(demand.resources)
        : new NextInstance(ledger, demand).choose();
    });
    if (fits) for (const old of outgoing) instances.retire(old, "redeployed");
    return Boolean(fits);
  }
}
