import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { rootCertificates } from "node:tls";
import { formatTrustStore } from "./key-store.ts";

/** Each certificate's alias begins with it, so `creel env` knows a store that it may replace. */
export const trustStoreMark = "creel-authority-";

/**
 * The authorities that this process trusts, as a Java key store, if NODE_EXTRA_CA_CERTS adds any. Node's own are among
 * them, because Hadoop uses the store in place of Java's.
 */
export function ownTrustStore(): Buffer | undefined {
  const extra = extraCertificates();
  if (extra.length === 0) return undefined;
  const usual = rootCertificates.map((pem) => Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ""), "base64"));
  return formatTrustStore(trustStoreMark, [...extra, ...usual]);
}

/** The certificates in NODE_EXTRA_CA_CERTS as text. Parsing a system's whole list would add 50 ms to an agent's start. */
export function extraPems(): string[] {
  try {
    const text = readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? "", "latin1");
    return text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  } catch {
    // Node has warned of it at its start.
    return [];
  }
}

function extraCertificates(): Buffer[] {
  const found: Buffer[] = [];
  try {
    for (const pem of extraPems()) found.push(new X509Certificate(pem).raw);
  } catch {
    // Node too trusts those before the fault, and has warned of it at its start.
  }
  return found;
}
