import type { KeyObject } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { BareToken, Delegation } from "../../hadoop/security/delegation.ts";
import type { HadoopToken } from "../../hadoop/security/token.ts";
import type { TokenKind } from "../../hadoop/security/token-kinds.ts";
import type { Caller, RequiredRole, Role } from "../../model/caller.ts";
import type { Rejection } from "../../model/errors.ts";
import type { SecretInfo } from "../../model/secrets.ts";
import type { AttemptRef } from "../../model/yarn.ts";

export interface TokenInfo {
  id: string;
  user: string;
  role: Role;
  createdAt: number;
  expiresAt?: number;
}

/** Creel's own tokens. `by` is for the audit line, and is missing when the server acts by itself. */
export interface TokenService {
  list(): TokenInfo[];
  create(user: string, role: Role, by?: Caller, lifetimeMs?: number): Promise<TokenInfo & { token: string }>;
  revoke(id: string, by?: Caller): Promise<void>;
  /** For a request that lasts, and so may outlive its token: why it must end, if it must. */
  refusalOf(caller: Caller): Rejection | undefined;
  /** Throws that refusal, or gives the caller with the groups and queues that it has now. */
  refresh(caller: Caller): Caller;
}

/** The caller's own secrets. Nobody can read a value, and not even an admin can name another user's. */
export interface SecretService {
  list(caller: Caller): SecretInfo[];
  set(caller: Caller, name: string, value: Buffer): Promise<SecretInfo>;
  remove(caller: Caller, name: string): Promise<void>;
}

export interface HadoopTokenService {
  sign(kind: TokenKind, identifier: Uint8Array, service?: string): HadoopToken;
  isSigned(kind: TokenKind, token: BareToken): boolean;
  forAm(ref: AttemptRef): HadoopToken;
  /** Nothing, for a caller without a Creel token. */
  forCaller(caller: Caller): Delegation | undefined;
  /** The protocol has checked the identifier's signature. */
  rpcCaller(identifier: Uint8Array): Caller;
}

export interface UserCertificate {
  pem: { key: string | Buffer; cert: string };
  publicKey: KeyObject;
  /** The same key and certificate for Java, in base64. */
  keyStore: string;
}

export interface UserCertificateService {
  of(user: string): UserCertificate;
}

export interface AccountService {
  /** Without tokens, refuses a connection from an account of this machine that the cluster is not for. */
  admit(socket: Socket): Promise<void>;
}

export interface AuthenticationService {
  /** Says who a request is from, and refuses a caller who lacks the role. */
  authenticate(request: IncomingMessage, requiredRole: RequiredRole): Caller;
}
