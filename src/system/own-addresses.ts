import { networkInterfaces } from "node:os";

/** Of every network interface of this machine. They can change, so they are read each time. */
export function ownAddresses(): string[] {
  return Object.values(networkInterfaces()).flatMap((addresses = []) => addresses.map(({ address }) => address));
}
