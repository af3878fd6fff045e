import { createPublicKey, type KeyObject, sign, X509Certificate } from "node:crypto";

/** One value of ASN.1's DER, of less than 64 KiB. */
export function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), content]);
}

export const sequence = (...parts: Uint8Array[]): Buffer => der(0x30, ...parts);
export const objectId = (hex: string): Buffer => der(0x06, Buffer.from(hex, "hex"));

const ecdsaWithSha256 = sequence(objectId("2a8648ce3d040302"));
const commonNameId = objectId("550403");
/** X.509's way to say that a certificate does not expire. */
const never = "99991231235959Z";

/** A certificate for an elliptic-curve key. Node can read certificates but not issue them. */
export function selfSignedCertificate(
  key: KeyObject,
  commonName: string,
  { validTo = never, extensions = [] as Uint8Array[] } = {},
): X509Certificate {
  const name = sequence(der(0x31, sequence(commonNameId, der(0x0c, Buffer.from(commonName)))));
  const claims = sequence(
    // Version 3, or else 1. Java takes one of version 1 as the issuer of another certificate for the same key and name.
    ...(extensions.length > 0 ? [der(0xa0, der(0x02, Buffer.of(2)))] : []),
    der(0x02, Buffer.of(1)), // Serial number.
    ecdsaWithSha256,
    name,
    sequence(der(0x17, Buffer.from("200101000000Z")), der(0x18, Buffer.from(validTo))),
    name,
    createPublicKey(key).export({ type: "spki", format: "der" }),
    ...(extensions.length > 0 ? [der(0xa3, sequence(...extensions))] : []),
  );
  return new X509Certificate(sequence(claims, ecdsaWithSha256, der(0x03, Buffer.of(0), sign("sha256", claims, key))));
}
