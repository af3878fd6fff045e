import { createHash, type KeyObject, randomBytes, type X509Certificate } from "node:crypto";
import { der, objectId, sequence } from "../../util/self-signed.ts";

/** Java's key stores, in version 2 of JKS, which every Java reads. */

/** Java insists on one. It guards nothing: a store with a key relies on its file's mode. */
export const storePassword = "changeit";

/** A user's TLS key and certificate. It lies in each YARN container's working folder, and in the folder of `creel env`. */
export const userKeyStore = {
  name: "creel-user.jks",
  /** Holds its path, which differs between a client and a container. */
  variable: "CREEL_KEY_STORE",
  /** By this `creel env` knows a store that it may replace. */
  alias: "creel-user",
};

const entryKinds = { privateKey: 1, trustedCertificate: 2 };
const passwordBytes = Buffer.from(storePassword, "utf16le").swap16();
const keyProtectorId = objectId("2b060104012a02110101");

export function formatTrustStore(aliasPrefix: string, certificates: Buffer[]): Buffer {
  return store(certificates.map((raw, index) => entry("trustedCertificate", aliasPrefix + index, certificate(raw))));
}

/** Java trusts the certificate of a key's entry, so this also serves as a trust store with that one certificate. */
export function formatKeyStore(alias: string, key: KeyObject, { raw }: X509Certificate): Buffer {
  const sealed = protect(key.export({ type: "pkcs8", format: "der" }));
  return store([entry("privateKey", alias, uint32(sealed.length), sealed, uint32(1), certificate(raw))]);
}

/** JKS masks a key with a chain of hashes of the password and a salt. */
function protect(key: Buffer): Buffer {
  const salt = randomBytes(20);
  const masked = Buffer.from(key);
  for (let [mask, start]: [Buffer, number] = [salt, 0]; start < key.length; start += mask.length) {
    mask = hashWithPassword(mask);
    for (const [index, byte] of key.subarray(start, start + mask.length).entries())
      masked[start + index] = byte ^ mask.readUInt8(index);
  }
  return sequence(sequence(keyProtectorId, der(0x05)), der(0x04, salt, masked, hashWithPassword(key)));
}

function store(entries: Buffer[]): Buffer {
  const [magic, version] = [0xfeedfeed, 2];
  const body = Buffer.concat([uint32(magic), uint32(version), uint32(entries.length), ...entries]);
  return Buffer.concat([body, hashWithPassword(Buffer.from("Mighty Aphrodite"), body)]);
}

function entry(kind: keyof typeof entryKinds, alias: string, ...content: Buffer[]): Buffer {
  const noDate = Buffer.alloc(8);
  return Buffer.concat([uint32(entryKinds[kind]), javaText(alias), noDate, ...content]);
}

const certificate = (raw: Buffer): Buffer => Buffer.concat([javaText("X.509"), uint32(raw.length), raw]);

const hashWithPassword = (...parts: Buffer[]): Buffer =>
  createHash("sha1")
    .update(Buffer.concat([passwordBytes, ...parts]))
    .digest();

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

const javaText = (ascii: string): Buffer => Buffer.concat([uint32(ascii.length).subarray(2), Buffer.from(ascii)]);
