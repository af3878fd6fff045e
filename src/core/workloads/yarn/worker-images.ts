import type { ContainerRecord, Exit } from "../../../model/container.ts";
import { type ImageSpec, imageNeedsOf, imageRefusal } from "../../../model/image.ts";
import { amountOf } from "../../../model/resources.ts";
import type { App } from "../../apps/app.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import type { StoredValue } from "../../stored-maps.ts";
import type { Asks } from "./asks.ts";

const mostFailedRounds = 3;

/**
 * An AM names a worker's image only after the worker has been placed, and answers a failed launch by asking again. This keeps
 * that from going on for ever. Where a method returns a text, the application has to fail with it.
 */
export class WorkerImages {
  readonly #ledger: Ledger;
  readonly #app: App;
  readonly #asks: Asks;
  readonly #hasRun: StoredValue<true>;
  #failedRounds = 0;
  /** The last container that had been made when the latest round failed. Those up to it may fail by the same pull. */
  #lastOfRound = 0;

  constructor(ledger: Ledger, app: App, asks: Asks) {
    this.#ledger = ledger;
    this.#app = app;
    this.#asks = asks;
    this.#hasRun = app.stored.openValue("imageHasRun");
  }

  /** On a node that cannot run the image, the worker will fail with the node's reason. Later ones then go to other nodes. */
  launching(worker: ContainerRecord, image: ImageSpec): string | undefined {
    const needs = imageNeedsOf(image, amountOf(worker.resources, "gpus"));
    const refusal = imageRefusal(needs, this.#ledger.nodeOf(worker).record.images);
    if (!refusal) return undefined;
    const isPossible = [...this.#ledger.nodes.values()].some(({ record }) => !imageRefusal(needs, record.images));
    if (!isPossible) return `no node can run the image ${image.name}: node ${worker.node.name} ${refusal}`;
    this.#asks.keepToNodesFor(image);
    return undefined;
  }

  /** Once any worker has run in an image, a failure may well pass, and what to do about it is left to the AM. */
  ended(worker: ContainerRecord, exit: Exit): string | undefined {
    if (!worker.image || this.#hasRun.get()) return undefined;
    const hasRun = ({ allocation, image, startedAt, exit }: ContainerRecord): unknown =>
      allocation && image && startedAt !== null && exit?.cause !== "launchFailed";
    const startsRound = exit.cause === "launchFailed" && worker.index > this.#lastOfRound;
    if (hasRun(worker) || (startsRound && [...this.#app.containers].some(hasRun))) return void this.#hasRun.set(true);
    if (!startsRound) return undefined;
    this.#lastOfRound = this.#app.record.progress.containersMade;
    return ++this.#failedRounds < mostFailedRounds ? undefined : `on node ${worker.node.name}, ${exit.message}`;
  }
}
