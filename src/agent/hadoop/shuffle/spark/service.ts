import type { Socket } from "node:net";
import type { Logger } from "pino";
import {
  defaultShufflePort,
  settingsOfExecutor,
  withExecutorSettings,
} from "../../../../hadoop/yarn/spark-executor.ts";
import type { LaunchOrder } from "../../../../model/container.ts";
import { isPassing } from "../../../../model/errors.ts";
import { getOrAdd } from "../../../../util/collections/maps.ts";
import { messageOf } from "../../../../util/errors.ts";
import { KeyedMutex } from "../../../../util/keyed-mutex.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import { Connection, type Shared } from "./connection.ts";
import { DriverPorts, type NodeEndpoint } from "./driver-ports.ts";
import { Executors } from "./executors.ts";
import { defaultLimits, Quota } from "./limits.ts";

export interface SparkNode extends NodeEndpoint {
  /** Whether the client may use an application that has no secret. Throws what `isPassing` if that cannot be told now. */
  trusts(socket: Socket): Promise<boolean>;
}

const warnEveryMs = 10_000;

/** Spark's external shuffle service, which serves an executor's blocks, also after that executor has ended. */
export class SparkShuffle {
  readonly #node: SparkNode;
  readonly #log: Logger;
  readonly #shared: Shared;
  readonly #driverPorts: DriverPorts;
  readonly #connections: Quota;
  /** The oldest is first. */
  readonly #strangers = new Set<Socket>();
  readonly #byApp = new Map<string, Set<Socket>>();
  #warnedAt = Number.NEGATIVE_INFINITY;

  constructor(apps: ShuffleApps, node: SparkNode, log: Logger, limits = defaultLimits) {
    this.#node = node;
    this.#log = log;
    const userOf = (appId: string): string => apps.userOf(appId);
    const executors = new Executors(apps, limits.executors);
    this.#shared = {
      apps,
      executors,
      limits,
      requestBytes: new Quota("open requests", limits.requestBytes, userOf),
      turns: new KeyedMutex(),
      sending: 0,
    };
    this.#connections = new Quota("connections", limits.connections, userOf);
    this.#driverPorts = new DriverPorts(apps, node, (socket) => void this.serve(socket), log);
    apps.on("forgotten", (appId) => {
      executors.forget(appId);
      this.#driverPorts.forget(appId);
      for (const socket of this.#byApp.get(appId) ?? []) socket.destroy();
      this.#byApp.delete(appId);
    });
  }

  /** For an application that an earlier agent has left. */
  async resume(appId: string): Promise<void> {
    await this.#driverPorts.reopen(appId);
  }

  /** Returns the order with what an executor has to know of this node. Its application must have been admitted. */
  async prepare(order: LaunchOrder): Promise<LaunchOrder> {
    const settings = settingsOfExecutor(order.launch);
    if (!settings) return order;
    await this.#driverPorts.open(order.appId, Number(settings.get("spark.shuffle.service.port") ?? defaultShufflePort));
    const launch = withExecutorSettings(order.launch, {
      // An executor prefers its own value of a port to the driver's, and names it with each map's output.
      "spark.shuffle.service.port": this.#node.port,
      // Spark would ask this agent for the folders of every executor with this host name, though another agent may have them.
      // It would also ask only once, and so recompute a stage if the agent were restarting.
      "spark.shuffle.readHostLocalDisk": false,
    });
    return { ...order, launch };
  }

  async serve(socket: Socket): Promise<void> {
    const { limits } = this.#shared;
    const drop = (): void => void socket.destroy();
    socket.on("error", () => {}).setTimeout(limits.idleMs, drop);
    const loginTimer = setTimeout(drop, limits.loginMs);
    const endLogin = (): void => {
      clearTimeout(loginTimer);
      this.#strangers.delete(socket);
    };
    this.#addStranger(socket);
    let known: { appId: string; release(): void } | undefined;
    let isTrusted: Promise<boolean> | undefined;
    const peer = {
      isTrusted: () => (isTrusted ??= this.#node.trusts(socket)),
      identified: (appId: string): void => {
        known = { appId, release: this.#connections.take(appId, 1) };
        getOrAdd(this.#byApp, appId, () => new Set<Socket>()).add(socket);
        endLogin();
      },
    };
    try {
      await new Connection(socket, this.#shared, peer).serve();
    } catch (error) {
      // Spark is told of none of these, and sees only the connection close.
      if (isPassing(error) || (known && !socket.destroyed)) this.#warn(known?.appId ?? "a client", error);
    } finally {
      drop();
      endLogin();
      known?.release();
      if (known) this.#byApp.get(known.appId)?.delete(socket);
    }
  }

  #addStranger(socket: Socket): void {
    const [oldest] = this.#strangers.add(socket);
    if (!oldest || this.#strangers.size <= this.#shared.limits.strangers) return;
    this.#strangers.delete(oldest);
    oldest.destroy();
  }

  #warn(client: string, error: unknown): void {
    if (performance.now() - this.#warnedAt < warnEveryMs) return;
    this.#warnedAt = performance.now();
    this.#log.warn(`Spark's shuffle service has closed a connection of ${client}: ${messageOf(error)}`);
  }
}
