import type { Addresses } from "../../storage/state/lease.ts";

export type { Addresses };

export interface ServerView {
  addresses: Addresses;
  /** A server that is `away` has stopped, or has not reached the database lately. */
  role: "leader" | "standby" | "away";
}

/** This server's place among those of its cluster. */
export interface Servers {
  /** A leader may still be loading its state, and then refuses with `unavailable`. */
  readonly isLeader: boolean;
  /** For a standby: the leader's HTTP address, while that leader shows life. */
  readonly leaderUrl: string | undefined;
  /** This one too, in the order of their HTTP addresses. One that is away stays for a day. */
  list(): Promise<ServerView[]>;
  /** Adds to the addresses that `list` shows for this server. */
  advertise(addresses: Partial<Addresses>): void;
}

/** How a server comes to lead. */
export interface Leadership extends Servers {
  /** Before any port is open. */
  prepare(): Promise<void>;
  /** Once the ports are open and advertised. A server that can lead at once is serving when this resolves. */
  start(): Promise<void>;
  /** After the last commit. */
  stop(): Promise<void>;
}
