import { createHash, randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { type Caller, checkedUserName, ordinaryUser, type Role } from "../../model/caller.ts";
import { proxyRefusal, withRights } from "../../model/caller-rights.ts";
import { Rejection } from "../../model/errors.ts";
import { parseAppId } from "../../model/ids.ts";
import type { Database } from "../../storage/state/tables.ts";
import { loadTokens, recordToken, removeToken, type TokenRecord } from "../../storage/state/tokens.ts";
import { writeDurably } from "../../system/data-folder.ts";
import { unlessMissing } from "../../system/errors.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { Audit } from "../observe/audit.ts";
import type { TokenInfo, TokenService } from "../services.ts";
import type { ContainerTokens } from "./container-tokens.ts";

const hashOf = (token: string): string => createHash("sha256").update(token).digest("hex");

/** Timers do not follow the date when it is set, so a far expiry is looked at again this often. */
const longestWaitMs = 1000;

const hasExpired = ({ expiresAt }: TokenInfo): boolean => expiresAt !== undefined && expiresAt <= Date.now();

function expiryOf(token: TokenInfo | undefined): Rejection | undefined {
  if (token?.expiresAt === undefined || !hasExpired(token)) return undefined;
  const date = new Date(token.expiresAt).toISOString();
  const rescue = token.role === "admin" ? ". If no admin is left, the server's next start writes admin.token anew" : "";
  return new Rejection("unauthenticated", `the token expired at ${date}; ask an admin for a new one${rescue}`);
}

/** A token is 256 random bits, so a plain hash of it is safe to store and to look up by. */
export class Tokens
  extends EventEmitter<{ ended: [id: string, how: "been revoked" | "expired"] }>
  implements TokenService
{
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #db: Database;
  #byHash = new Map<string, TokenRecord>();
  #byId = new Map<string, TokenRecord>();
  #expired = new Set<string>();
  #expiryTimer: NodeJS.Timeout | undefined;
  readonly #revoked = new Set<string>();
  readonly #unlisted = new Map<string, Caller>();
  readonly #containerTokens: ContainerTokens | undefined;
  /** The live applications whose containers have called. Such a caller's `tokenId` is its application's id. */
  readonly #byApp = new Map<string, Caller>();

  constructor(commitLoop: CommitLoop, db: Database, audit: Audit, containerTokens?: ContainerTokens) {
    super();
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#db = db;
    this.#containerTokens = containerTokens;
    commitLoop.beforeServing(() => this.reload());
    commitLoop.on("reset", () => this.#byApp.clear());
    commitLoop.on("committed", ({ events }) => {
      for (const { kind, appId } of events)
        if (kind === "appFinished" && this.#byApp.delete(appId)) this.emit("ended", appId, "expired");
    });
  }

  /** Only while this server commits nothing. Another one may have made and revoked tokens. */
  async reload(db = this.#db): Promise<void> {
    const stored = await loadTokens(db);
    const earlier = this.#byHash;
    this.#byHash = new Map(stored.map((record) => [record.secretHash, record]));
    this.#byId = new Map(stored.map((record) => [record.id, record]));
    for (const record of earlier.values()) if (!this.#byHash.has(record.secretHash)) this.#forget(record);
    this.#watchExpiries();
  }

  /** It throws for a token that has expired, as `callerWith` does. */
  identify(token: string): Caller | undefined {
    const appId = this.#containerTokens?.appOf(token);
    if (appId) return this.callerWith(appId);
    const hash = hashOf(token);
    return this.#holderOf(this.#byHash.get(hash)) ?? this.#unlisted.get(hash);
  }

  /** For a credential that was derived from the token with this id. */
  callerWith(tokenId: string): Caller | undefined {
    return parseAppId(tokenId) ? this.#callerOfApp(tokenId) : this.#holderOf(this.#byId.get(tokenId));
  }

  refusalOf(caller: Caller): Rejection | undefined {
    const { tokenId } = caller;
    if (tokenId === undefined) return undefined;
    const isRevoked = parseAppId(tokenId)
      ? this.#commitLoop.isServing && !this.#callerOfApp(tokenId)
      : this.#revoked.has(tokenId);
    if (isRevoked) return new Rejection("unauthenticated", "the token has been revoked");
    return expiryOf(this.#byId.get(tokenId)) ?? proxyRefusal(caller, this.#commitLoop.settings);
  }

  refresh(caller: Caller): Caller {
    const refusal = this.refusalOf(caller);
    if (refusal) throw refusal;
    return withRights(caller, this.#commitLoop.settings);
  }

  list(): TokenInfo[] {
    return [...this.#byHash.values()].map(({ secretHash: _, ...info }) => info);
  }

  create(user: string, role: Role, by?: Caller, lifetimeMs?: number): Promise<TokenInfo & { token: string }> {
    const created = this.#create(user, role, lifetimeMs);
    return this.#audit.record(by, "token.create", { owner: user, role }, created, ({ id, expiresAt }) => ({
      id,
      expires: expiresAt && new Date(expiresAt).toISOString(),
    }));
  }

  async #create(user: string, role: Role, lifetimeMs: number | undefined): Promise<TokenInfo & { token: string }> {
    const id = randomBytes(6).toString("hex");
    const token = `creel_${id}_${randomBytes(32).toString("base64url")}`;
    const createdAt = Date.now();
    const expiry = lifetimeMs !== undefined && { expiresAt: createdAt + lifetimeMs };
    const info = { id, user: checkedUserName(user), role, createdAt, ...expiry };
    const record = { ...info, secretHash: hashOf(token) };
    await this.#commitLoop.write(recordToken(record));
    this.#byHash.set(record.secretHash, record);
    this.#byId.set(id, record);
    if (expiry) this.#watchExpiries();
    return { ...info, token };
  }

  /** For the agent that `creel up` starts. It is never stored, and ends with this process. */
  createForLocalAgent(): string {
    const token = randomBytes(32).toString("base64url");
    this.#unlisted.set(hashOf(token), { user: "local-agent", role: "agent" });
    return token;
  }

  /** Only an id that was found is logged: a mistaken one may be a whole token. */
  revoke(id: string, by?: Caller): Promise<void> {
    return this.#audit.record(by, "token.revoke", {}, this.#revoke(id), () => ({ id }));
  }

  async #revoke(id: string): Promise<void> {
    const record = this.#byId.get(id);
    if (!record) throw new Rejection("notFound", "there is no token with that id; `creel token ls` lists them");
    await this.#commitLoop.write(removeToken(id));
    this.#forget(record);
  }

  /** Writes an admin's token to the file when no admin has a valid one, so that whoever runs the server is never locked out. */
  async ensureAdmin(path: string): Promise<void> {
    const hasAdmin = this.list().some((token) => token.role === "admin" && !hasExpired(token));
    const text = unlessMissing(() => readFileSync(path, "utf8"));
    if (hasAdmin && text !== undefined) return;
    if (text && !/^creel_[0-9a-f]+_[\w-]+\s*$/.test(text))
      throw new Rejection("conflict", `Creel did not write ${path}, and will not replace it; move the file away`);
    writeDurably(path, `${(await this.create("admin", "admin")).token}\n`);
  }

  #holderOf(record: TokenRecord | undefined): Caller | undefined {
    this.#requireCurrent(record);
    const expiry = expiryOf(record);
    if (expiry) throw expiry;
    return record && { user: record.user, role: record.role, tokenId: record.id };
  }

  /** Requests are refused by the date alone. This ends the connections that are open, once for each token. */
  #watchExpiries(): void {
    clearTimeout(this.#expiryTimer);
    const [earlier, expired] = [this.#expired, new Set<string>()];
    let next = Number.POSITIVE_INFINITY;
    for (const record of this.#byId.values()) {
      if (hasExpired(record)) expired.add(record.id);
      else next = Math.min(next, record.expiresAt ?? next);
    }
    this.#expired = expired;
    for (const id of expired) if (!earlier.has(id)) this.emit("ended", id, "expired");
    if (Number.isFinite(next))
      this.#expiryTimer = setTimeout(() => this.#watchExpiries(), Math.min(next - Date.now(), longestWaitMs)).unref();
  }

  #callerOfApp(appId: string): Caller | undefined {
    this.#requireCurrent(undefined);
    if (!this.#byApp.has(appId)) {
      const user = this.#commitLoop.report(({ ledger }) => ledger.apps.get(appId)?.record.user);
      if (user !== undefined) this.#byApp.set(appId, { ...ordinaryUser(user), tokenId: appId });
    }
    const caller = this.#byApp.get(appId);
    return caller && { ...caller };
  }

  /** A server that is not serving may have old tokens, or none: a wrong "no" would stop an agent or a client for good. */
  #requireCurrent(found: TokenRecord | undefined): void {
    const { refusal } = this.#commitLoop;
    // The little that a standby serves can go by its last look.
    if (refusal && !(found && refusal.code === "standby")) throw refusal;
  }

  #forget({ id, secretHash }: TokenRecord): void {
    this.#byHash.delete(secretHash);
    this.#byId.delete(id);
    this.#revoked.add(id);
    this.emit("ended", id, "been revoked");
  }
}
