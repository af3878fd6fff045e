import { DigestMd5 } from "../../../../hadoop/security/digest-md5.ts";
import { invalid, Rejection } from "../../../../model/errors.ts";
import { quote } from "../../../../util/wording.ts";
import type { Login } from "./calls.ts";
import { type Ciphers, exchangeKeys } from "./key-exchange.ts";

/** An application's secret is empty if it runs without `spark.authenticate`, and missing if it has not asked for the service. */
export type SecretOf = (appId: string) => Buffer | undefined;

/** Spark gives SASL its secret in Netty's base64, which has lines of 76 characters. */
const saslPassword = (secret: Buffer): string => secret.toString("base64").replace(/.{76}(?=.)/g, "$&\n");

/** It does not tell a stranger which applications are here. */
const wrongSecret = (appId: string): Rejection =>
  new Rejection("unauthenticated", `${quote(appId)} has had no executor on this node, or has another secret`);

/** The one application for which a connection speaks. */
export class Access {
  readonly #secretOf: SecretOf;
  readonly #isTrusted: () => Promise<boolean>;
  #sasl: DigestMd5 | undefined;
  #appId: string | undefined;

  /** A client that `isTrusted` needs no secret for an application that has none. */
  constructor(secretOf: SecretOf, isTrusted: () => Promise<boolean>) {
    this.#secretOf = secretOf;
    this.#isTrusted = isTrusted;
  }

  /** Nothing, while the client is a stranger. */
  get appId(): string | undefined {
    return this.#appId;
  }

  /** The ciphers are for all that comes after the answer. */
  logIn(login: Login): { answer: Buffer; ciphers?: Ciphers } {
    if (this.#appId !== undefined) throw invalid("a connection authenticates once, before its first call");
    if (login.kind === "sasl" && login.token.length === 0) {
      this.#sasl = new DigestMd5();
      return { answer: this.#sasl.challenge('qop="auth"') };
    }
    const secret = this.#secretOf(login.appId);
    if (!secret?.length) throw wrongSecret(login.appId);
    const outcome = login.kind === "sasl" ? this.#finishSasl(login.token, secret) : exchangeKeys(login, secret);
    if (!outcome) throw wrongSecret(login.appId);
    this.#appId = login.appId;
    return outcome;
  }

  /** Throws unless the client may make a call about this application. */
  async require(appId: string): Promise<void> {
    if (this.#appId === undefined && (!(await this.#isTrusted()) || this.#secretOf(appId)?.length))
      throw new Rejection("unauthenticated", "a client must authenticate first; set spark.authenticate=true");
    if (this.#appId !== undefined && this.#appId !== appId)
      throw new Rejection("forbidden", `a client of ${this.#appId} may not use the blocks of ${quote(appId)}`);
    if (!this.#secretOf(appId))
      throw new Rejection("notFound", `${quote(appId)} has ended, or has had no executor on this node`);
    this.#appId = appId;
  }

  #finishSasl(token: Buffer, secret: Buffer): { answer: Buffer } | undefined {
    const sasl = this.#sasl;
    this.#sasl = undefined;
    if (!sasl) throw invalid("a SASL answer must follow a challenge");
    const { qop, check } = sasl.read(token);
    if (qop !== "auth") throw invalid("SASL's encryption is not supported; use spark.network.crypto.enabled");
    const proven = check(saslPassword(secret));
    return proven && { answer: proven.proof };
  }
}
