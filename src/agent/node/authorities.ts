import { chmodSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Logger } from "pino";
import { extraPems } from "../../hadoop/security/trust-store.ts";
import { unlessMissing } from "../../system/errors.ts";
import { messageOf } from "../../util/errors.ts";

/**
 * The variable by which `creel` in a job trusts the server as the agent does. It names a copy with the certificates alone,
 * because the agent's own file may be hidden from jobs, or hold a key too.
 */
export function shareAuthorities(agentFolder: string, log: Logger): Record<string, string> {
  const certificates = extraPems();
  if (certificates.length === 0) return {};
  const path = join(agentFolder, "etc", "authorities.pem");
  const text = certificates.map((pem) => `${pem}\n`).join("");
  try {
    // An earlier agent's container may be mounting it just now.
    if (unlessMissing(() => readFileSync(path, "utf8")) === text) return { NODE_EXTRA_CA_CERTS: path };
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.new`, text);
    chmodSync(`${path}.new`, 0o644);
    renameSync(`${path}.new`, path);
  } catch (error) {
    log.warn(`jobs may lack the authorities in NODE_EXTRA_CA_CERTS: ${messageOf(error)}`);
  }
  return { NODE_EXTRA_CA_CERTS: path };
}
