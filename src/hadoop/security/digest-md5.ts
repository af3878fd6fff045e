import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { Rejection } from "../../model/errors.ts";

/** Hadoop's and Spark's alike. */
export const realm = "default";

const md5 = (...parts: (Buffer | string)[]): Buffer =>
  parts.reduce((hash, part) => hash.update(part), createHash("md5")).digest();

/** What a client has sent to prove that it knows a password. */
export interface DigestAnswer {
  username: string;
  /** The protection that it wants for all that follows. */
  qop: string;
  /** Throws if it has named none. */
  cipher(): string;
  /** The server's own proof and the key that both now have, if the client's proof was made with this password. */
  check(password: string): { proof: Buffer; sessionKey: Buffer } | undefined;
}

/** The server's side of one SASL DIGEST-MD5 exchange (RFC 2831). */
export class DigestMd5 {
  readonly #nonce = randomBytes(24).toString("base64");

  /** `protection` has the directives that offer it, such as `qop="auth"`. */
  challenge(protection: string): Buffer {
    return Buffer.from(`realm="${realm}",nonce="${this.#nonce}",${protection},charset=utf-8,algorithm=md5-sess`);
  }

  read(text: Uint8Array): DigestAnswer {
    const directives = parseDirectives(Buffer.from(text).toString("latin1"));
    const get = (name: string): string => {
      const value = directives.get(name);
      if (value === undefined) throw new Rejection("invalid", `the SASL answer has no ${name}`);
      return value;
    };
    const [username, cnonce, nc, uri] = [get("username"), get("cnonce"), get("nc"), get("digest-uri")];
    const response = Buffer.from(get("response").toLowerCase(), "latin1");
    if (get("nonce") !== this.#nonce) throw new Rejection("unauthenticated", "the SASL answer is to another challenge");
    const qop = directives.get("qop") ?? "auth";
    return {
      username,
      qop,
      cipher: () => get("cipher"),
      check: (password) => {
        const secret = md5(`${username}:${directives.get("realm") ?? ""}:${password}`);
        const sessionKey = md5(secret, `:${this.#nonce}:${cnonce}`);
        const proof = (method: string): string => {
          const request = md5(`${method}:${uri}`, qop === "auth" ? "" : `:${"0".repeat(32)}`).toString("hex");
          return md5(`${sessionKey.toString("hex")}:${this.#nonce}:${nc}:${cnonce}:${qop}:${request}`).toString("hex");
        };
        const expected = Buffer.from(proof("AUTHENTICATE"));
        const isRight = response.length === expected.length && timingSafeEqual(response, expected);
        return isRight ? { proof: Buffer.from(`rspauth=${proof("")}`), sessionKey } : undefined;
      },
    };
  }
}

/** `name=value` or `name="value"`, joined by commas. */
function parseDirectives(text: string): Map<string, string> {
  const directives = new Map<string, string>();
  const directive = /\s*([\w-]+)=(?:"((?:[^"\\]|\\.)*)"|([^,"\s]*))\s*(?:,|$)/sy;
  while (directive.lastIndex < text.length) {
    const [, name = "", quoted, plain = ""] = directive.exec(text) ?? [];
    if (name === "" || directives.has(name)) throw new Rejection("invalid", "the SASL answer is malformed");
    directives.set(name, quoted?.replace(/\\(.)/gs, "$1") ?? plain);
  }
  return directives;
}
