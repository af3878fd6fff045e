import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { connect, type LookupFunction, type Socket } from "node:net";
import { getOrAdd } from "../../util/collections/maps.ts";

/** TCP's probes find a peer whose machine has gone, and leave an idle connection alone. */
export const socketOptions = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 };

const addressesKeptMs = 5000;
const lookups = new Map<string, Promise<LookupAddress[]>>();

/** A look-up for each connection would fill the thread pool, which the server needs for its files. */
const sharedLookup: LookupFunction = (host, _options, answer) => {
  const forgetSoon = () => setTimeout(() => lookups.delete(host), addressesKeptMs).unref();
  getOrAdd(lookups, host, () => lookup(host, { all: true }).finally(forgetSoon)).then(
    (addresses) => answer(null, addresses),
    (error) => answer(error, []),
  );
};

/** Gives nothing if the connect fails, or takes longer than that. */
export function dial(host: string, port: number, timeoutMs: number): Promise<Socket | undefined> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, ...socketOptions, autoSelectFamily: true, lookup: sharedLookup });
    const timer = setTimeout(() => socket.destroy(), timeoutMs);
    const settle = (result?: Socket): void => {
      clearTimeout(timer);
      resolve(result);
    };
    // An error is always followed by a close.
    socket.on("error", () => {});
    socket.once("close", () => settle()).once("connect", () => settle(socket));
  });
}
