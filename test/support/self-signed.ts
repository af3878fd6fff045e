import { generateKeyPairSync, randomUUID } from "node:crypto";
import { der, objectId, selfSignedCertificate, sequence } from "../../src/util/self-signed.ts";

/** A new key and a certificate for one IPv4 address and one name, in PEM. */
export function selfSigned(address = "127.0.0.1", name = "localhost", validTo?: string) {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "prime256v1" });
  const hosts = sequence(der(0x82, Buffer.from(name)), der(0x87, Buffer.from(address.split(".").map(Number))));
  const subjectAltName = sequence(objectId("551d11"), der(0x04, hosts));
  return {
    cert: selfSignedCertificate(privateKey, randomUUID(), { validTo, extensions: [subjectAltName] }).toString(),
    key: privateKey.export({ type: "pkcs8", format: "pem" }),
  };
}
