import { lookup } from "node:dns/promises";
import { hostname } from "node:os";
import { type Endpoints, originOf } from "../../hadoop/files/site-files.ts";
import { isLoopback } from "../../system/hosts.ts";
import { ownAddresses } from "../../system/own-addresses.ts";
import type { Servers } from "../leadership/servers.ts";
import type { AddressService } from "../services.ts";

const refreshEveryMs = 10_000;

const isWildcard = (host: string): boolean => host === "0.0.0.0" || host === "::";

/** The names and ports by which others reach this server, and the others of its cluster. */
export class Addresses implements AddressService {
  /** Filled in as each is opened, before any request is served. */
  readonly ports: Pick<Endpoints, "httpPort" | "proxyPort" | "rpcPorts"> = { httpPort: 0, proxyPort: 0, rpcPorts: [] };
  readonly #secure: boolean;
  /** Unless it listens on every address, and was given no name. */
  readonly #fixedHost: string | undefined;
  readonly #servers: Servers;
  readonly #refresher = setInterval(() => void this.refresh(), refreshEveryMs);
  #others: Endpoints[] = [];
  readonly #resolved = new Map<string, string[]>();

  constructor(host: string, advertise: string | undefined, secure: boolean, servers: Servers) {
    this.#servers = servers;
    this.#secure = secure;
    this.#fixedHost = advertise ?? (isWildcard(host) ? undefined : host);
    this.#resolve(this.own().host);
  }

  async refresh(): Promise<void> {
    const own = this.own();
    const listed = await this.#servers.list().catch(() => undefined);
    const all = listed?.flatMap(({ addresses }) => addresses.hadoop ?? []) ?? this.#others;
    this.#others = all.filter(({ host, httpPort }) => host !== own.host || httpPort !== own.httpPort);
    for (const { host } of this.#others) this.#resolve(host);
  }

  stop(): void {
    clearInterval(this.#refresher);
  }

  own(dialled?: string): Endpoints {
    return this.#at(this.#fixedHost ?? (dialled === undefined || isLoopback(dialled) ? hostname() : dialled));
  }

  servers(dialled?: string): [Endpoints, ...Endpoints[]] {
    return [this.own(dialled), ...this.#others];
  }

  /** The same as HTTP addresses, and up to date: a pod is told them only once. */
  async urls(): Promise<string[]> {
    await this.refresh();
    return this.servers().map((each) => originOf(each, each.httpPort));
  }

  /** For the containers of an agent. What it has dialled is known to work from there. */
  serversFor(dialled: string): [Endpoints, ...Endpoints[]] {
    return [this.#at(this.#fixedHost ?? dialled), ...this.#others];
  }

  /** All that a container may have resolved that server's name to. */
  spellings({ host }: Endpoints): string[] {
    const own = ownAddresses().filter((address) => !address.includes(":"));
    // Debian gives a machine's own name this address.
    return [...new Set([host, ...(this.#resolved.get(host) ?? []), ...own, "127.0.1.1"])];
  }

  #at(host: string): Endpoints {
    return { host, secure: this.#secure, ...this.ports };
  }

  /** Not awaited: a slow resolver must hold up nothing. */
  #resolve(host: string): void {
    void lookup(host, { all: true }).then(
      (found) =>
        this.#resolved.set(
          host,
          found.map(({ address }) => address),
        ),
      () => {},
    );
  }
}
