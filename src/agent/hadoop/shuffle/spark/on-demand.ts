import type { Socket } from "node:net";
import type { Logger } from "pino";
import type { LaunchOrder } from "../../../../model/container.ts";
import { Overloaded } from "../../../../model/errors.ts";
import { accountId, isSelfOrRoot, SocketOwners } from "../../../../system/socket-owner/index.ts";
import { requireAdmitted, type ServerAccess, ServerRefusal } from "../../../link/server-access.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import type { SparkShuffle } from "./service.ts";

export interface SparkHost {
  /** The one address on which the node listens, if it does not on all. */
  host: string | undefined;
  /** The node's own, which is known once that is open. */
  port(): number;
  server: ServerAccess;
  /** That of --run-as, in a cluster without tokens. */
  jobUid: number | undefined;
}

/** Loads Spark's shuffle service when an application first needs it: the agent forks, and so has to stay small. */
export class SparkShuffleOnDemand {
  readonly #apps: ShuffleApps;
  readonly #host: SparkHost;
  readonly #log: Logger;
  readonly #owners = new SocketOwners();
  #service: Promise<SparkShuffle> | undefined;

  constructor(apps: ShuffleApps, host: SparkHost, log: Logger) {
    this.#apps = apps;
    this.#host = host;
    this.#log = log;
  }

  async resume(): Promise<void> {
    for (const appId of this.#apps.using("spark_shuffle")) await (await this.#load()).resume(appId);
  }

  async prepare(order: LaunchOrder): Promise<LaunchOrder> {
    return order.launch.serviceData?.spark_shuffle === undefined ? order : (await this.#load()).prepare(order);
  }

  async serve(socket: Socket): Promise<void> {
    await (await this.#load()).serve(socket);
  }

  #load(): Promise<SparkShuffle> {
    const node = { host: this.#host.host, port: this.#host.port(), trusts: (socket: Socket) => this.#trusts(socket) };
    this.#service ??= import("./service.ts").then(({ SparkShuffle }) => new SparkShuffle(this.#apps, node, this.#log));
    return this.#service;
  }

  /** Without tokens the cluster is one person's, and the kernel says whose a connection is. */
  async #trusts(socket: Socket): Promise<boolean> {
    const { server, jobUid } = this.#host;
    if (server.isShared) return false;
    const uid = await this.#owners.ownerOf(socket);
    if (uid === undefined) return false;
    // For these the server is not asked, so that a shuffle goes on while it is away.
    if (isSelfOrRoot(uid) || uid === jobUid) return true;
    try {
      await requireAdmitted(server, accountId(uid));
      return true;
    } catch (error) {
      if (error instanceof ServerRefusal && error.status === 403) return false;
      throw new Overloaded("the server, which knows the cluster's accounts, cannot be reached");
    }
  }
}
