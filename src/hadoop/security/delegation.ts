import { hostAndPort } from "../../system/hosts.ts";
import { type Endpoints, storeNameService, storeScheme } from "../files/site-files.ts";
import type { HadoopToken } from "./token.ts";

export type BareToken = Pick<HadoopToken, "identifier" | "password">;

/** What lets its holder act as one user: over RPC, and in the file store. */
export interface Delegation {
  rpc: BareToken;
  store: BareToken;
}

export const rpcDelegationKind = "RM_DELEGATION_TOKEN";
export const rpcTokenAlias = "creel-rpc";

/**
 * A client picks a token by the address that it dials, as it has resolved it. So `spellings` gives every name and address
 * of a server. RPC takes them as one list; WebHDFS needs a token for each. The result is by alias.
 */
export function delegationTokens(
  { rpc, store }: Delegation,
  servers: readonly [Endpoints, ...Endpoints[]],
  spellings: (server: Endpoints) => readonly string[],
): Map<string, HadoopToken> {
  // Java writes an IPv6 address without brackets here.
  const services = (server: Endpoints, port: number): string[] =>
    spellings(server).flatMap((host) => [`${host}:${port}`, hostAndPort(host, port)]);
  const scheme = storeScheme(servers[0]);
  const rpcServices = new Set(servers.flatMap((server) => server.rpcPorts.flatMap((port) => services(server, port))));
  const storeServices = [
    `ha-${scheme}:${storeNameService}`,
    ...servers.flatMap((server) => services(server, server.httpPort)),
  ];
  const kind = `${scheme.toUpperCase()} delegation`;
  return new Map([
    [rpcTokenAlias, { ...rpc, kind: rpcDelegationKind, service: [...rpcServices].join() }],
    ...storeServices.map((service) => [`creel-store ${service}`, { ...store, kind, service }] as const),
  ]);
}
