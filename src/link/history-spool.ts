import { createHmac } from "node:crypto";

/**
 * A MapReduce AM writes its history in one request that lasts as long as the job, and cannot begin it again. So the server
 * redirects that request to the AM's own node, with this before its path. The agent's `incarnation`, which only the two know, is the key.
 */
export function spoolPrefix(containerId: string, incarnation: string): string {
  return `/history/${containerId}/${createHmac("sha256", incarnation).update(containerId).digest("base64url")}`;
}

/** Finds the prefix and its container at the start of a request. */
export const spoolRequest = /^PUT (\/history\/(\w+)\/[\w-]+)\//;
