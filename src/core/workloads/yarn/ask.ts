import { anywhere, type PendingInstance } from "../../../model/application.ts";
import type { ImageSpec } from "../../../model/image.ts";
import { withRaise } from "../../../model/minimum-allocation.ts";
import { amountOf } from "../../../model/resources.ts";
import type { AppView } from "../../../model/views.ts";
import type { AskRecord } from "../../../model/yarn.ts";
import type { App } from "../../apps/app.ts";
import { Demand } from "../../scheduling/demand.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import { workerTraits } from "../traits.ts";
import { AskLocality } from "./locality.ts";

/** An ask's containers are all alike, and have no past. */
const anyInstance: PendingInstance = Object.freeze({ index: 0, attempt: 1, failures: 0, notBefore: 0 });

/** What an AM wants of one size and priority, as a demand. */
export class Ask extends Demand {
  readonly app: App;
  readonly wanted: AskRecord;
  override readonly locality: AskLocality;
  override readonly ownPriority: number;
  override readonly ownSerial: number;

  constructor(app: App, wanted: AskRecord, blacklist: ReadonlySet<string>, image: ImageSpec | undefined) {
    super(
      app,
      withRaise(wanted.resources, wanted.raised),
      { ...anywhere, require: wanted.require },
      workerTraits,
      image,
    );
    this.app = app;
    this.wanted = wanted;
    this.locality = new AskLocality(wanted, blacklist);
    this.ownPriority = wanted.priority;
    this.ownSerial = wanted.serial;
  }

  get waitingInstances(): number {
    return this.record.outcome ? 0 : this.wanted.count;
  }

  nextInstance(): PendingInstance | undefined {
    return this.wanted.count > 0 ? anyInstance : undefined;
  }

  override longestRunOn(node: Node, defaultRack: string): number {
    const { resources, wanted } = this;
    if (amountOf(resources, "ports") + amountOf(resources, "gpus") > 0) return 1;
    // Once a place has had all that it wants, another may be preferred.
    const served = this.locality.served(node, defaultRack);
    return Math.min(wanted.count, ...served.map((place) => wanted.places[place] ?? 1));
  }

  override view(): AppView["asks"][number] {
    const { priority, requestId, strict } = this.wanted;
    return { ...super.view(), priority, requestId, strict };
  }
}
