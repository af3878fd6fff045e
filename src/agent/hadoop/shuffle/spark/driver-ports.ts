import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import type { Logger } from "pino";
import { acceptFloods, backlog } from "../../../../system/accepting/accept-queue.ts";
import { unlessMissing } from "../../../../system/errors.ts";
import { messageOf } from "../../../../util/errors.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";

/** Where the node's own port listens. Without a host, that is on every address. */
export interface NodeEndpoint {
  host: string | undefined;
  port: number;
}

/**
 * An executor tells the driver the port for its shuffle blocks, but not that for its cached RDD blocks. For those the driver takes
 * its own `spark.shuffle.service.port` to hold on every node. So the service listens there too, until the application ends.
 */
export class DriverPorts {
  readonly #apps: Pick<ShuffleApps, "stateFolder">;
  readonly #node: NodeEndpoint;
  readonly #serve: (socket: Socket) => void;
  readonly #log: Logger;
  readonly #byApp = new Map<string, number>();
  readonly #listeners = new Map<number, Server>();

  constructor(
    apps: Pick<ShuffleApps, "stateFolder">,
    node: NodeEndpoint,
    serve: (socket: Socket) => void,
    log: Logger,
  ) {
    this.#apps = apps;
    this.#node = node;
    this.#serve = serve;
    this.#log = log;
  }

  /** Each launch tries again for a port that was taken. */
  async open(appId: string, port: number): Promise<void> {
    const isNew = this.#byApp.get(appId) !== port;
    if (isNew) writeFileSync(this.#pathOf(appId), String(port));
    await this.#listen(appId, port, isNew);
  }

  /** After a restart of the agent. */
  async reopen(appId: string): Promise<void> {
    await this.#listen(appId, Number(unlessMissing(() => readFileSync(this.#pathOf(appId), "utf8"))), true);
  }

  forget(appId: string): void {
    this.#byApp.delete(appId);
    this.#closeUnused();
  }

  async #listen(appId: string, port: number, warns: boolean): Promise<void> {
    this.#byApp.set(appId, port);
    this.#closeUnused();
    // The agent may be root, and a job gets no port through it that it could not open itself.
    const isOrdinary = Number.isInteger(port) && port >= 1024 && port <= 65_535;
    if (!isOrdinary || port === this.#node.port || this.#listeners.has(port)) return;
    const listener = createServer({ noDelay: true }, this.#serve).on("error", () => {});
    acceptFloods(listener, { socket: { noDelay: true } });
    this.#listeners.set(port, listener);
    try {
      listener.listen({ port, host: this.#node.host, backlog });
      // A launch that names another port may close it first, and it then never listens.
      await Promise.race([once(listener, "listening"), once(listener, "close")]);
    } catch (error) {
      this.#listeners.delete(port);
      if (warns)
        this.#log.warn(
          `${appId} has spark.shuffle.service.port=${port}, which this agent cannot open (${messageOf(error)}); its shuffles ` +
            "work, but with spark.shuffle.service.fetch.rdd.enabled it must recompute what its removed executors had cached here",
        );
    }
  }

  #closeUnused(): void {
    const used = new Set(this.#byApp.values());
    for (const [port, listener] of this.#listeners) {
      if (used.has(port)) continue;
      listener.close();
      this.#listeners.delete(port);
    }
  }

  #pathOf(appId: string): string {
    return join(this.#apps.stateFolder(appId), "spark-driver-port");
  }
}
