import { DigestMd5, realm } from "../../../hadoop/security/digest-md5.ts";
import { Rejection } from "../../../model/errors.ts";
import { cipherName } from "./privacy.ts";

export const serverId = realm;

export const notEncrypted = (): Rejection =>
  new Rejection(
    "forbidden",
    'this cluster has TLS, so its RPC needs a token and hadoop.rpc.protection=privacy; `eval "$(creel env)"` sets both',
  );

/** What a client has sent to prove that it knows a token's password. */
export interface Answer {
  identifier: Buffer;
  /** Whether all that follows is to be encrypted. */
  isPrivate: boolean;
  /** The server's own proof and the key that both now have, if the client's proof was made with this password. */
  check(password: Uint8Array): { proof: Buffer; sessionKey: Buffer } | undefined;
}

/** The server's side of one SASL exchange, as Hadoop's RPC has it. */
export class Digest {
  readonly #exchange = new DigestMd5();
  readonly #requiresPrivacy: boolean;

  constructor(requiresPrivacy = false) {
    this.#requiresPrivacy = requiresPrivacy;
  }

  /**
   * A client that is offered no protection that it wants gives up with words that name no setting. So where privacy is
   * required the weaker two are offered as well, and then refused.
   */
  get challenge(): Buffer {
    const protection = `qop="auth-conf,${this.#requiresPrivacy ? "auth-int," : ""}auth",cipher="${cipherName}"`;
    return this.#exchange.challenge(protection);
  }

  read(text: Uint8Array): Answer {
    const { username, qop, cipher, check } = this.#exchange.read(text);
    const isPrivate = qop === "auth-conf";
    if (!isPrivate && this.#requiresPrivacy) throw notEncrypted();
    if (!isPrivate && qop !== "auth")
      throw new Rejection("invalid", "set hadoop.rpc.protection to authentication or privacy; no other is supported");
    if (isPrivate && cipher() !== cipherName)
      throw new Rejection("invalid", `the only cipher that is supported is ${cipherName}`);
    return {
      identifier: Buffer.from(username, "base64"),
      isPrivate,
      check: (password) => check(Buffer.from(password).toString("base64")),
    };
  }
}
