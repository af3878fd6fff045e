import { setTimeout as sleep } from "node:timers/promises";
import type { Connections } from "./exchange.ts";

const lookEveryMs = 2000;

/**
 * A leader that has frozen or vanished closes no connection, and its silence looks like that of a long poll or a quiet
 * log. So while a call is slow its server is asked whether it still serves, and it is given up once another does instead.
 */
export class LeaderWatch {
  readonly #connections: Connections;
  readonly #addresses: () => readonly URL[];
  readonly #moveTo: (leader: URL) => void;
  #isWatching = false;

  constructor(connections: Connections, addresses: () => readonly URL[], moveTo: (leader: URL) => void) {
    this.#connections = connections;
    this.#addresses = addresses;
    this.#moveTo = moveTo;
  }

  /** It stops by itself when no call is left. */
  async start(): Promise<void> {
    if (this.#isWatching || this.#addresses().length < 2) return;
    this.#isWatching = true;
    do {
      await sleep(lookEveryMs, undefined, { ref: false });
      await Promise.all([...this.#connections.busyOrigins(lookEveryMs / 2)].map((origin) => this.#check(origin)));
    } while (this.#connections.busyOrigins(0).size > 0);
    this.#isWatching = false;
  }

  async #check(origin: string): Promise<void> {
    const serving = (addresses: URL[]): Promise<URL | undefined> =>
      Promise.any(addresses.map((address) => this.#requireServing(address))).catch(() => undefined);
    if (await serving(this.#addresses().filter((address) => address.origin === origin))) return;
    const leader = await serving(this.#addresses().filter((address) => address.origin !== origin));
    if (!leader) return;
    this.#moveTo(leader);
    this.#connections.abandon(origin, new Error(`${leader.origin} has taken over`));
  }

  async #requireServing(address: URL): Promise<URL> {
    const response = await this.#connections.open({
      url: new URL("readyz", address),
      method: "GET",
      headers: {},
      body: undefined,
      timeoutMs: lookEveryMs,
      signal: undefined,
      fresh: true,
      isBackground: true,
    });
    response.on("error", () => {}).resume();
    if (response.statusCode !== 200) throw new Error("not serving");
    return address;
  }
}
