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

export function extraCertificates(): Buffer[] {
  const found: Buffer[] = [];
  try {
    const text = readFileSync(process.env.NODE_EXTRA_CA_CERTS ?? "", "latin1");
    for (const [pem] of text.matchAll(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g))
      found.push(new X509Certificate(pem).raw);
  } catch {
    // Node too trusts those before the fault, and has warned of it at its start.
  }
  return found;
}
