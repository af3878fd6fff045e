import { lookup } from "node:dns/promises";
import { networkInterfaces } from "node:os";
import { isLoopback } from "../../system/hosts.ts";

const lookUpEveryMs = 60_000;
const loopback = ["127.0.0.1", "::1"];

/** Where a container of this node may listen. A probe never waits for a name server, and never leaves the machine. */
export class OwnAddresses {
  readonly #advertised: string;
  #known = loopback;
  #lookedUpAt = Number.NEGATIVE_INFINITY;

  constructor(advertised: string) {
    this.#advertised = advertised;
  }

  /** The advertised one comes first, since traffic goes there. */
  get all(): readonly string[] {
    if (performance.now() - this.#lookedUpAt > lookUpEveryMs) void this.lookUp();
    return this.#known;
  }

  /** Behind NAT, the advertised address is another machine's. */
  async lookUp(): Promise<void> {
    this.#lookedUpAt = performance.now();
    try {
      const found = (await lookup(this.#advertised, { all: true })).map(({ address }) => address);
      const own = Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address));
      this.#known = [...new Set([...found.filter((each) => isLoopback(each) || own.includes(each)), ...loopback])];
    } catch {
      // What was found last is the best guess.
    }
  }
}
