import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { join } from "node:path";
import type { Logger } from "pino";
import { type AcceptOptions, acceptFloods, backlog } from "../../system/accepting/accept-queue.ts";
import { tooManyRequests } from "../../system/accepting/http-refusal.ts";
import { writeDurably } from "../../system/data-folder.ts";
import { listenFailure } from "../../system/errors.ts";
import { codeOf } from "../../util/errors.ts";
import type { AdmissionControl } from "./admission-control.ts";

const usual = { proxyPort: 8089, rpcPorts: [8032, 8030, 8045] };

const socketOptions = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

export type Ports = typeof usual;

export interface SidePortOptions extends Partial<Ports> {
  /** The HTTP port, as it was asked for. */
  port: number;
  tls?: unknown;
  log: Logger;
}

/**
 * The proxy's port and those for RPC. Running applications hold their numbers, so one that the operator has left open is
 * kept across restarts. It is the usual one if that is free: several servers can share a machine without naming them.
 */
export class SidePorts {
  readonly #options: SidePortOptions;
  readonly #admissionControl: AdmissionControl;
  readonly #file: string;
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Socket>();

  constructor(folder: string, options: SidePortOptions, admissionControl: AdmissionControl) {
    this.#admissionControl = admissionControl;
    this.#options = options;
    this.#file = join(folder, "ports.json");
  }

  async open(host: string, onProxy: (socket: Socket) => void, onRpc: (socket: Socket) => void): Promise<Ports> {
    const { proxyPort, rpcPorts, tls } = this.#options;
    const last = this.#lastPorts();
    const ports: Ports = {
      proxyPort: await this.#listen(
        host,
        "--proxy-port",
        proxyPort,
        last.proxyPort,
        usual.proxyPort,
        onProxy,
        tls ? undefined : () => tooManyRequests,
      ),
      rpcPorts: [],
    };
    for (const [index, usualPort] of (rpcPorts ?? usual.rpcPorts).entries())
      ports.rpcPorts.push(
        await this.#listen(host, "--rpc-ports", rpcPorts?.[index], last.rpcPorts?.[index], usualPort, onRpc),
      );
    try {
      if (JSON.stringify(ports) !== JSON.stringify(last)) writeDurably(this.#file, JSON.stringify(ports));
    } catch {
      // A server with a full disk must still start, so that space can be freed.
    }
    return ports;
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #listen(
    host: string,
    flag: string,
    wish: number | undefined,
    last: number | undefined,
    usualPort: number,
    accept: (socket: Socket) => void,
    refusalFor?: AcceptOptions["refusalFor"],
  ): Promise<number> {
    const { port: httpPort, log } = this.#options;
    const choices = wish ? [wish] : [last ?? (wish === 0 || httpPort === 0 ? 0 : usualPort), 0];
    for (const port of choices) {
      const server = createServer(socketOptions, (socket) => {
        this.#admissionControl.noteConnection();
        this.#sockets.add(socket.on("close", () => this.#sockets.delete(socket)));
        accept(socket);
      });
      acceptFloods(server, { socket: socketOptions, refusalFor, onRefused: () => this.#admissionControl.noteShed() });
      try {
        await once(server.listen({ port, host, backlog }), "listening");
        this.#servers.push(server.on("error", (error) => log.warn({ err: error }, "could not accept a connection")));
        return (server.address() as AddressInfo).port;
      } catch (error) {
        if (wish || port === 0 || codeOf(error) !== "EADDRINUSE")
          throw listenFailure(error, host, port, `choose another with ${flag}`);
        log.warn(`port ${port} is taken, so a free one stands in for it from now on; choose one with ${flag}`);
      }
    }
    throw new Error("there is no port left to try");
  }

  #lastPorts(): Partial<Ports> {
    try {
      return { ...JSON.parse(readFileSync(this.#file, "utf8")) };
    } catch {
      return {};
    }
  }
}
