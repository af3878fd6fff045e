import { createECDH, createHash, createHmac, createPrivateKey, createSecretKey, type KeyObject } from "node:crypto";
import { formatKeyStore, userKeyStore } from "../../hadoop/security/key-store.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { selfSignedCertificate } from "../../util/self-signed.ts";
import type { UserCertificate, UserCertificateService } from "../services.ts";

/**
 * Each user's TLS key, which their Spark and Flink ask of whoever dials their ports. It is derived from the signing key, so
 * nothing is stored and every server has the same. Two servers' certificates differ in their signatures, and peers go by the key.
 */
export class UserCertificates implements UserCertificateService {
  readonly #signingKey: KeyObject;
  readonly #byUser = new Map<string, UserCertificate>();

  constructor(signingKey: string) {
    this.#signingKey = createSecretKey(signingKey, "utf8");
  }

  of(user: string): UserCertificate {
    return getOrAdd(this.#byUser, user, () => this.#issue(user));
  }

  #issue(user: string): UserCertificate {
    // The prefix keeps it apart from the tokens that the same key signs.
    const scalar = createHmac("sha256", this.#signingKey).update(`creel-tls\0${user}`).digest();
    // It has to be below the curve's order.
    scalar.writeUInt8(scalar.readUInt8() & 0x7f);
    const curve = createECDH("prime256v1");
    curve.setPrivateKey(scalar);
    const point = curve.getPublicKey();
    const [d, x, y] = [scalar, point.subarray(1, 33), point.subarray(33)].map((part) => part.toString("base64url"));
    const key = createPrivateKey({ format: "jwk", key: { kty: "EC", crv: "P-256", d, x, y } });
    // A user's name may be too long for a certificate.
    const name = `Creel user ${createHash("sha256").update(point).digest("hex").slice(0, 16)}`;
    const certificate = selfSignedCertificate(key, name);
    return {
      pem: { key: key.export({ type: "pkcs8", format: "pem" }), cert: certificate.toString() },
      publicKey: certificate.publicKey,
      keyStore: formatKeyStore(userKeyStore.alias, key, certificate).toString("base64"),
    };
  }
}
