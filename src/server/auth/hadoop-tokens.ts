import { timingSafeEqual } from "node:crypto";
import type { Endpoints } from "../../hadoop/files/site-files.ts";
import {
  type Credentials,
  formatCredentials,
  noCredentials,
  parseCredentials,
} from "../../hadoop/security/credentials.ts";
import { type BareToken, type Delegation, delegationTokens } from "../../hadoop/security/delegation.ts";
import { type HadoopToken, parseTokenText } from "../../hadoop/security/token.ts";
import { type TokenKind, tokenKinds } from "../../hadoop/security/token-kinds.ts";
import { encodeAmClaim } from "../../hadoop/wire/am-claim.ts";
import { encode } from "../../hadoop/wire/encoder.ts";
import { decode } from "../../hadoop/wire/messages.ts";
import { DelegationClaimSchema } from "../../hadoop/wire/proto/tokens_pb.ts";
import { sized, WritableReader } from "../../hadoop/wire/writable.ts";
import type { Caller } from "../../model/caller.ts";
import { actingFor, withRights } from "../../model/caller-rights.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import { isYarnLaunch, type LaunchSpec } from "../../model/launch.ts";
import type { AttemptRef } from "../../model/yarn.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { hmacWithPrefix } from "../../util/hmac.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { Addresses } from "../net/addresses.ts";
import type { HadoopTokenService } from "../services.ts";
import type { Tokens } from "./tokens.ts";

const never = 2n ** 63n - 1n;

/**
 * Hadoop's tokens, none of which is stored: a password is a signature of the identifier. SASL does not say which kind it
 * carries, so each kind is signed differently. A delegation token lasts as long as the Creel token or the application
 * that it names as its renewer. One with a real user also needs `proxyUsers` to allow it, at every use.
 */
export class HadoopTokens implements HadoopTokenService {
  readonly #secret: string;
  readonly #signers = new Map<TokenKind, (identifier: Uint8Array) => Buffer>();
  readonly #commitLoop: CommitLoop;
  /** Not given when the server needs no tokens. AMs have theirs even then. */
  readonly #tokens: Tokens | undefined;
  readonly #addresses: Addresses;

  constructor(secret: string, commitLoop: CommitLoop, tokens: Tokens | undefined, addresses: Addresses) {
    this.#secret = secret;
    this.#commitLoop = commitLoop;
    this.#tokens = tokens;
    this.#addresses = addresses;
  }

  sign(kind: TokenKind, identifier: Uint8Array, service = ""): HadoopToken {
    const password = getOrAdd(this.#signers, kind, () => hmacWithPrefix(this.#secret, `${kind}\0`))(identifier);
    return { identifier, password, kind: tokenKinds[kind], service };
  }

  isSigned(kind: TokenKind, { identifier, password }: BareToken): boolean {
    const expected = this.sign(kind, identifier).password;
    return password.length === expected.length && timingSafeEqual(password, expected);
  }

  forAm(ref: AttemptRef): HadoopToken {
    return this.sign("master", encodeAmClaim(ref));
  }

  forCaller({ user, tokenId, realUser }: Caller): Delegation | undefined {
    return tokenId === undefined ? undefined : this.#delegate(user, tokenId, realUser);
  }

  rpcCaller(identifier: Uint8Array): Caller {
    const { owner, renewer, realUser } = decode(DelegationClaimSchema, identifier, "the token");
    return this.#callerOf(owner, renewer, realUser);
  }

  /** For WebHDFS's `delegation=`. */
  storeCaller(text: string): Caller {
    const token = parseTokenText(text);
    if (!token || !this.isSigned("store", token))
      throw new Rejection(
        "unauthenticated",
        "the delegation token is not one for this file store; run `creel env` again",
      );
    const reader = new WritableReader(token.identifier.subarray(1), "the token");
    return this.#callerOf(reader.text(), reader.text(), reader.text());
  }

  /** A container's credentials file, in base64. Its user's own tokens give way to ones that end with the application. */
  fileFor(
    { appId, attempt, user, launch, isAm }: LaunchOrder,
    servers: [Endpoints, ...Endpoints[]],
  ): string | undefined {
    if (!this.#tokens && !isYarnLaunch(launch)) return undefined;
    const { tokens, secrets } = submittedWith(launch);
    const own = this.#tokens && this.#delegate(user, appId);
    for (const [alias, token] of tokens) {
      const kind = (["rpc", "store"] as const).find((each) => this.isSigned(each, token));
      // Its service stays, since only the client knows how it spells the server.
      if (kind && own) tokens.set(alias, { ...token, identifier: own[kind].identifier, password: own[kind].password });
      // A client that runs in a container passes its own AM's token on.
      else if (isAm && token.kind === tokenKinds.master) tokens.delete(alias);
    }
    const spelt = own ? delegationTokens(own, servers, (server) => this.#addresses.spellings(server)) : [];
    for (const [alias, token] of spelt) if (!tokens.has(alias)) tokens.set(alias, token);
    if (isAm) tokens.set("creel-master", this.forAm({ appId, attempt }));
    return formatCredentials({ tokens, secrets }).toString("base64");
  }

  /** In Hadoop's own layouts, which clients take apart for their logs. */
  #delegate(owner: string, renewer: string, realUser?: string): Delegation {
    const names = [owner, renewer, realUser ?? ""].map((name) => sized(name));
    const storeIdentifier = Buffer.concat([Buffer.of(0), ...names, Buffer.alloc(4)]);
    return {
      rpc: this.sign("rpc", encode(DelegationClaimSchema, { owner, renewer, realUser, maxDate: never })),
      store: this.sign("store", storeIdentifier),
    };
  }

  #callerOf(user: string, renewer: string, realUser: string): Caller {
    const { settings } = this.#commitLoop;
    if (!this.#tokens) return withRights({ user, role: "anyone" }, settings);
    const holder = this.#tokens.callerWith(renewer);
    if (holder) return realUser === "" ? withRights(holder, settings) : actingFor(holder, user, settings);
    if (renewer.startsWith("application_"))
      throw new Rejection("unauthenticated", "the token has expired with the application that it was made for");
    throw new Rejection("unauthenticated", "the token has been revoked; run `creel env` with a new one");
  }
}

function submittedWith({ credentialsFile, credentials }: LaunchSpec): Credentials {
  const all = credentialsFile ? parseCredentials(Buffer.from(credentialsFile, "base64")) : noCredentials();
  for (const [alias, text] of Object.entries(credentials?.tokens ?? {})) {
    // The submission was warned of one that is not a token.
    const token = parseTokenText(text);
    if (token) all.tokens.set(alias, token);
  }
  for (const [alias, text] of Object.entries(credentials?.secrets ?? {}))
    all.secrets.set(alias, Buffer.from(text, "base64"));
  return all;
}
