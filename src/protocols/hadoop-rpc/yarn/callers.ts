import type { Endpoints } from "../../../hadoop/files/site-files.ts";
import { tokenKinds } from "../../../hadoop/security/token-kinds.ts";
import { attemptOf } from "../../../hadoop/wire/ids.ts";
import { decode } from "../../../hadoop/wire/messages.ts";
import { AmClaimSchema, NodeClaimSchema } from "../../../hadoop/wire/proto/tokens_pb.ts";
import { anonymousUser, type Caller, checkedUserName } from "../../../model/caller.ts";
import { actingFor, requireDelegatedTo, withRights } from "../../../model/caller-rights.ts";
import { Rejection } from "../../../model/errors.ts";
import type { AttemptRef } from "../../../model/yarn.ts";
import { hostAndPort } from "../../../system/hosts.ts";
import type { Services } from "../services.ts";
import type { Peer } from "../transport/dispatcher.ts";

/** The kinds that can open a connection. Every port serves every protocol, so the kind is checked at each call. */
export const connectionTokenKinds = ["rpc", "master", "node"] as const;

export interface PresentedToken {
  kind: (typeof connectionTokenKinds)[number];
  identifier: Buffer;
}

export interface Client {
  caller: Caller;
  /** As this client should dial it. */
  server: Endpoints;
}

/** An AM that has dialled one of its nodes. */
export interface NodeCaller extends AttemptRef {
  nodeId: string;
}

export function clientOf(peer: Peer<PresentedToken>, services: Services): Client {
  const caller = peer.token || services.info.auth === "token" ? holderOf(peer, services) : claimantOf(peer, services);
  const server = services.addresses.own(peer.dialled);
  return { caller: { ...caller, via: "hadoop-rpc", address: peer.address }, server };
}

function holderOf(peer: Peer<PresentedToken>, { hadoopTokens }: Services): Caller {
  const advice =
    peer.realUser === undefined
      ? 'run `eval "$(creel env)"` with a Creel token, and dial the address that it writes'
      : 'Hadoop gives a proxied user none of the real user\'s tokens, so run `eval "$(creel env --as NAME)"` in place of naming a proxy user';
  const caller = hadoopTokens.rpcCaller(identifierOf(peer, "rpc", advice));
  if (peer.realUser !== undefined) requireDelegatedTo(caller, peer.claimedUser ?? anonymousUser);
  return caller;
}

function claimantOf({ claimedUser = anonymousUser, realUser }: Peer<PresentedToken>, { cluster }: Services): Caller {
  const sender: Caller = { user: checkedUserName(realUser ?? claimedUser), role: "anyone" };
  const { settings } = cluster;
  return realUser === undefined ? withRights(sender, settings) : actingFor(sender, claimedUser, settings);
}

export function amOf(peer: Peer<PresentedToken>): AttemptRef {
  const identifier = identifierOf(
    peer,
    "master",
    "an AM finds it in its credentials file, or in its application's report",
  );
  return attemptOf(decode(AmClaimSchema, identifier, "the token").attempt);
}

export function nodeCallerOf(peer: Peer<PresentedToken>): NodeCaller {
  const identifier = identifierOf(peer, "node", "an AM gets it with its containers");
  const { attempt, node } = decode(NodeClaimSchema, identifier, "the token");
  return { ...attemptOf(attempt), nodeId: hostAndPort(node?.host ?? "", node?.port ?? 0) };
}

function identifierOf({ token }: Peer<PresentedToken>, kind: PresentedToken["kind"], advice: string): Buffer {
  if (token?.kind === kind) return token.identifier;
  const sent = token ? `one of kind ${tokenKinds[token.kind]}` : "none";
  throw new Rejection(
    "forbidden",
    `this call needs a token of kind ${tokenKinds[kind]}, and the client sent ${sent}; ${advice}`,
  );
}
