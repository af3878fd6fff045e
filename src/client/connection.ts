import { CreelError } from "./errors.ts";

export interface ConnectionOptions {
  /**
   * The server's address, with any path prefix, or one address for each server of a highly available cluster.
   * No other origin is contacted, even on a redirect, except the leader that a standby of Creel's names.
   */
  url: string | readonly string[];
  /** Sent as a Bearer token. */
  token?: string;
  /** Sent with every request, without waiting for a challenge. */
  basicAuth?: { username: string; password: string };
  /** PEM certificates to trust in place of the usual authorities. */
  ca?: string | Uint8Array;
  /** How long a server may stay silent before the next address is tried. The default is 30 seconds. */
  timeoutMs?: number;
}

export interface CallOptions {
  /** Aborting rejects the call with the signal's reason. It does not undo what the server has already done. */
  signal?: AbortSignal;
}

export const connectionKeys = ["url", "token", "basicAuth", "ca", "timeoutMs"] as const;

/** Each address comes back with a trailing slash, so that relative paths keep its prefix. */
export function parseAddresses(url: ConnectionOptions["url"]): URL[] {
  const addresses = [url ?? []].flat().map(parseAddress);
  if (addresses.length === 0) throw new CreelError("invalid", "url needs an address, such as http://127.0.0.1:8088");
  return addresses;
}

function parseAddress(text: string): URL {
  const address = URL.canParse(text) ? new URL(text) : undefined;
  if (address?.username || address?.password) {
    throw new CreelError("invalid", "url must not hold a user name or password; give them as basicAuth");
  }
  if (!address || !/^https?:$/.test(address.protocol) || address.search || address.hash) {
    const shown = JSON.stringify(String(text).replace(/^.*@|[?#].*$/gs, "…")); // Either part could be a secret.
    throw new CreelError("invalid", `url ${shown} is not of the form http://HOST:PORT or https://HOST:PORT/PREFIX`);
  }
  if (!address.pathname.endsWith("/")) address.pathname += "/";
  return address;
}

export function authorizationOf({ token, basicAuth }: ConnectionOptions): string | undefined {
  if (token !== undefined && basicAuth) throw new CreelError("invalid", "give token or basicAuth, not both");
  if (basicAuth) {
    const { username, password } = basicAuth;
    if (typeof username !== "string" || typeof password !== "string" || username.includes(":")) {
      throw new CreelError("invalid", "basicAuth needs a username without a colon, and a password");
    }
    return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
  }
  if (token === undefined) return undefined;
  if (!/^[!-~]+$/.test(token)) {
    throw new CreelError("invalid", "token must be printable ASCII with no spaces or line breaks");
  }
  return `Bearer ${token}`;
}

const longestTimerMs = 2 ** 31 - 1; // Node turns a longer one into 1 ms.

export function checkedDuration(name: string, ms: number): number {
  if (typeof ms === "number" && ms > 0) return Math.min(ms, longestTimerMs);
  throw new CreelError("invalid", `${name} must be a number of milliseconds above 0`);
}
