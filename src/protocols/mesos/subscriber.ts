import type { Endpoints } from "../../hadoop/files/site-files.ts";
import type { Notice, Offer, TaskRefusal } from "../../model/mesos.ts";
import type { FrameworkListener } from "../../server/services.ts";
import { type EventStream, heartbeatSeconds } from "./event-stream.ts";
import { showAddress, showOffer } from "./offers.ts";
import { Event_Type } from "./scheduler_pb.ts";
import { apiVersion } from "./state.ts";
import { type Status, showReconciled, showRefusal, showUpdate } from "./statuses.ts";
import type { FrameworkProfile } from "./subscription.ts";
import type { Event } from "./wire.ts";

/** Frameworks compare an ERROR with these texts, to learn whether their stored id is still good. */
export const removed = "Framework has been removed";
const failedOver = "Framework failed over";

/** mesos-go reads no record above 4 MiB. */
const offersPerEvent = 500;

/** Some frameworks dial `ipv4` and not `host`, to read the master's state. */
type Server = Endpoints & { clusterId: string; ipv4: string | undefined };

/** One connection of a framework. It turns the core's notices into events. */
export class Subscriber implements FrameworkListener {
  readonly profile: FrameworkProfile;
  readonly #stream: EventStream;
  readonly #server: Server;
  frameworkId = "";

  constructor(profile: FrameworkProfile, stream: EventStream, server: Server) {
    this.profile = profile;
    this.#stream = stream;
    this.#server = server;
  }

  hear(notice: Notice): void {
    const stream = this.#stream;
    switch (notice.kind) {
      case "subscribed":
        this.frameworkId = this.profile.chosenId ?? notice.appId;
        stream.send([this.#subscribed()]);
        break;
      case "offers":
        stream.send(this.#offers(notice.offers), notice.offers.length);
        break;
      case "rescind":
        stream.send([{ type: Event_Type.RESCIND, rescind: { offerId: { value: notice.offerId } } }]);
        break;
      case "update":
        this.#sendStatuses([notice.update], showUpdate);
        break;
      case "reconciled":
        this.#sendStatuses(notice.tasks, showReconciled);
        break;
      case "nodeLost":
        stream.send([{ type: Event_Type.FAILURE, failure: { agentId: { value: notice.nodeId } } }]);
        break;
      case "dismissed":
        // Only its own TEARDOWN leaves no message, and that is no error.
        stream.end(notice.cause === "replaced" ? failedOver : notice.message === "" ? undefined : removed);
    }
  }

  hangUp(reason?: string): void {
    if (reason === undefined) this.#stream.cut();
    else this.#stream.end(reason);
  }

  refuse(tasks: readonly TaskRefusal[]): void {
    if (tasks.length > 0) this.#sendStatuses(tasks, showRefusal);
  }

  #sendStatuses<T>(items: readonly T[], show: (item: T, profile: FrameworkProfile) => Status): void {
    const { profile } = this;
    function* events(): Generator<Event> {
      for (const item of items) yield { type: Event_Type.UPDATE, update: { status: show(item, profile) } };
    }
    this.#stream.send(events(), Math.max(1, items.length));
  }

  *#offers(all: readonly Offer[]): Generator<Event> {
    for (let first = 0; first < all.length; first += offersPerEvent) {
      const offers = all
        .slice(first, first + offersPerEvent)
        .map((each) => showOffer(each, this.frameworkId, this.profile));
      yield { type: Event_Type.OFFERS, offers: { offers } };
    }
  }

  #subscribed(): Event {
    const { clusterId, host, httpPort, ipv4 } = this.#server;
    const masterInfo = {
      id: clusterId,
      ip: ipv4 ? Buffer.from(ipv4.split(".").map(Number)).readUInt32LE() : 0,
      port: httpPort,
      hostname: host,
      version: apiVersion,
      address: showAddress(host, httpPort),
    };
    return {
      type: Event_Type.SUBSCRIBED,
      subscribed: { frameworkId: { value: this.frameworkId }, heartbeatIntervalSeconds: heartbeatSeconds, masterInfo },
    };
  }
}
