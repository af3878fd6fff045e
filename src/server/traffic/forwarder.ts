import type { Socket } from "node:net";
import { limits } from "../../model/limits.ts";
import { hostAndPort } from "../../system/hosts.ts";
import { dial } from "./dial.ts";
import { cut, Pacer, relay } from "./relay.ts";
import type { Rotation } from "./rotation.ts";

export type Outcome = "forwarded" | "noInstance" | "limit" | "forbidden";

/** Joins one port's clients to instances, and counts what it does. */
export class Forwarder {
  readonly outcomes: Record<Outcome, number> = { forwarded: 0, noInstance: 0, limit: 0, forbidden: 0 };
  readonly bytes = { in: 0, out: 0 };
  connectFailures = 0;
  /** An instance that did not answer, if the last client reached none. */
  unreachable: string | undefined;
  readonly #pacer = new Pacer();
  readonly #times: { connectMs: number; waitMs: number };

  constructor(times = { connectMs: limits.exposedConnectMs as number, waitMs: limits.exposedWaitMs as number }) {
    this.#times = times;
  }

  /** The client has to be paused. Nothing is read from it until an instance has answered, so trying another is always safe. */
  async forward(client: Socket, rotation: Rotation): Promise<void> {
    const { connectMs, waitMs } = this.#times;
    const deadline = performance.now() + waitMs;
    let silent: string | undefined;
    while (!client.destroyed && performance.now() < deadline) {
      const lease = await rotation.take(deadline - performance.now());
      if (!lease) break;
      const instance = await dial(lease.instance.host, lease.instance.ports[0], connectMs);
      if (!instance) {
        this.connectFailures++;
        silent = hostAndPort(lease.instance.host, lease.instance.ports[0] ?? 0);
        lease.failed();
        continue;
      }
      this.unreachable = silent = undefined;
      instance.once("close", lease.release);
      if (lease.connected(() => cut(instance)) && !client.destroyed) {
        this.outcomes.forwarded++;
        relay(client, instance, this.#pacer, this.bytes);
        return;
      }
      instance.destroy();
    }
    this.unreachable = silent;
    this.refuse(client, "noInstance");
  }

  refuse(client: Socket, why: Exclude<Outcome, "forwarded">): void {
    this.outcomes[why]++;
    cut(client);
  }
}
