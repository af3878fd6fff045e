import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { Logger } from "pino";
import { invalid } from "../../model/errors.ts";
import { acceptFloods, backlog } from "../../system/accepting/accept-queue.ts";
import { listenFailure } from "../../system/errors.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { messageOf } from "../../util/errors.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { AccountService } from "../services.ts";
import { socketOptions } from "./dial.ts";
import type { Directory } from "./directory.ts";
import { Forwarder } from "./forwarder.ts";
import { Quota } from "./quota.ts";
import { cut } from "./relay.ts";

const retryEveryMs = 1000;
const warnEveryMs = 10_000;

const cannotReach = (address: string): string =>
  `its last client got no answer, because the server could not connect to ${address}; the program has to listen on $NM_HOST, and the server has to reach the node by its agent's --advertise name`;

interface Port {
  readonly number: number;
  readonly forwarder: Forwarder;
  /** Set while it is open, or being opened. The promise gives the error, if there is one. */
  listener?: { server: Server; opened: Promise<unknown> };
  /** Why the last try to open it has failed. */
  problem?: string;
  /** By deploys that are not yet stored. */
  holds: number;
  connections: number;
  warnedAt: number;
}

/** Keeps the port of each service with `expose` open, for as long as the directory lists it. */
export class ExposedPorts {
  readonly #commitLoop: CommitLoop;
  readonly #directory: Directory;
  readonly #accounts: Pick<AccountService, "admit">;
  readonly #host: string;
  readonly #log: Logger;
  readonly #ports = new Map<number, Port>();
  readonly #clients = new Set<Socket>();
  readonly #quota = new Quota();
  readonly #retrier = setInterval(() => this.#retry(), retryEveryMs);
  /** The applications whose owners have been told of a problem. */
  #told = new Set<string>();
  #isStopped = false;

  constructor(
    commitLoop: CommitLoop,
    directory: Directory,
    accounts: Pick<AccountService, "admit">,
    host: string,
    log: Logger,
  ) {
    this.#commitLoop = commitLoop;
    this.#directory = directory;
    this.#accounts = accounts;
    this.#host = host;
    this.#log = log;
  }

  /** After the server has opened its own ports, so that no service takes one of those. */
  start(): void {
    const follow = (number: number): void => this.#reconcile(this.#port(number));
    this.#directory.on("portChanged", follow).ports.forEach(follow);
  }

  get readings() {
    return [...this.#ports.values()].map(({ number, forwarder, listener, connections }) => ({
      port: number,
      isListening: listener?.server.listening ?? false,
      instances: this.#directory.atPort(number)?.rotation.size ?? 0,
      connections,
      forwarder,
    }));
  }

  /**
   * Opens the port or refuses, and keeps it open during a change that gives it to a job. The caller has checked that the job may
   * have it. A job that has it already is not held up, since its traffic may come by a load balancer.
   */
  async holding<T>(number: number | undefined, change: () => Promise<T>): Promise<T> {
    if (number === undefined || this.#directory.atPort(number)) return change();
    const port = this.#port(number);
    port.holds++;
    try {
      const error = await this.#open(port);
      const [first, last] = this.#commitLoop.settings.exposePorts;
      if (error) throw invalid(`expose: ${this.#explain(error, number, `choose another from ${first} to ${last}`)}`);
      return await change();
    } finally {
      port.holds--;
      this.#reconcile(port);
    }
  }

  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#retrier);
    for (const port of this.#ports.values()) this.#reconcile(port);
    for (const client of this.#clients) cut(client);
  }

  #port(number: number): Port {
    const make = () => ({ number, forwarder: new Forwarder(), holds: 0, connections: 0, warnedAt: -Infinity });
    return getOrAdd(this.#ports, number, make);
  }

  /** Connections outlast their port, so that the requests in them are answered. */
  #reconcile(port: Port): void {
    if (this.#isStopped || (port.holds === 0 && !this.#directory.atPort(port.number))) {
      port.listener?.server.close();
      this.#ports.delete(port.number);
    } else if (port.problem === undefined) {
      void this.#open(port);
    }
  }

  #open(port: Port): Promise<unknown> {
    if (port.listener) return port.listener.opened;
    const server = createServer({ ...socketOptions, pauseOnConnect: true }, (client) => this.#accept(port, client));
    acceptFloods(server, { socket: socketOptions, onRefused: () => port.forwarder.outcomes.limit++ });
    const opened = once(server.listen({ host: this.#host, port: port.number, backlog }), "listening").then(
      () => {
        server.on("error", (error) => this.#warn(port, `could not accept a connection: ${messageOf(error)}`));
        if (port.problem) this.#log.info(`exposed port ${port.number} is open now`);
        port.problem = undefined;
      },
      (error) => {
        const problem = this.#explain(error, port.number, "the server tries again every second");
        if (problem !== port.problem && port.holds === 0) this.#log.warn(`expose: ${problem}`);
        Object.assign(port, { listener: undefined, problem });
        return error;
      },
    );
    port.listener = { server, opened };
    return opened;
  }

  #explain(error: unknown, number: number, fix: string): string {
    const known = listenFailure(error, this.#host, number, fix);
    return known === error ? `port ${number} cannot be opened (${messageOf(error)}); ${fix}` : messageOf(known);
  }

  #retry(): void {
    const problems = new Map<string, string>();
    for (const port of this.#ports.values()) {
      const appId = this.#directory.atPort(port.number)?.service.appId;
      if (port.problem && appId) problems.set(appId, `its exposed port is closed: ${port.problem}`);
      else if (port.forwarder.unreachable && appId) problems.set(appId, cannotReach(port.forwarder.unreachable));
      if (port.problem) void this.#open(port);
    }
    const appIds = [...this.#told, ...problems.keys()];
    if (appIds.length === 0 || !this.#commitLoop.isServing) return;
    this.#told = new Set(problems.keys());
    // A problem is not stored, so it is repeated for a core that has been loaded since.
    this.#commitLoop
      .run((cluster) => {
        for (const appId of appIds) cluster.setWarning(appId, problems.get(appId));
      })
      .catch(() => {});
  }

  #accept(port: Port, client: Socket): void {
    const { forwarder } = port;
    // An error is always followed by a close.
    client.on("error", () => {});
    const entry = this.#directory.atPort(port.number);
    const giveBack = entry && this.#quota.take(entry.service);
    if (!entry || !giveBack) {
      forwarder.refuse(client, entry ? "limit" : "noInstance");
      if (entry) this.#warn(port, `refused a connection, since ${entry.service.name} has as many as it may`);
      return;
    }
    port.connections++;
    this.#clients.add(client);
    client.once("close", () => {
      port.connections--;
      this.#clients.delete(client);
      giveBack();
    });
    void this.#accounts.admit(client).then(
      () => forwarder.forward(client, entry.rotation),
      (refusal) => {
        forwarder.refuse(client, "forbidden");
        this.#warn(port, `refused a connection: ${messageOf(refusal)}`);
      },
    );
  }

  #warn(port: Port, message: string): void {
    if (performance.now() - port.warnedAt < warnEveryMs) return;
    port.warnedAt = performance.now();
    this.#log.warn(`exposed port ${port.number} ${message}`);
  }
}
