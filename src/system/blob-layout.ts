/** What a cluster keeps in its folder or prefix. Agents know it too, so as never to hand a job one of these objects. */
export const labelName = "creel-cluster.json";
export const draftsName = "drafts";
/** The S3 metadata that every blob and draft has. */
export const sealName = "creel-sha256";

const ownKey = new RegExp(`^((?:.*/)?)(?:([0-9a-f]{2})/(\\2[0-9a-f]{62})|${draftsName}/[0-9a-f-]{36})$`, "s");

/** Nothing, unless the key has the form of a blob's or a draft's. A draft has no checksum. */
export function parseBlobKey(key: string): { prefix: string; sha256: string | undefined } | undefined {
  const [, prefix, , sha256] = ownKey.exec(key) ?? [];
  return prefix === undefined ? undefined : { prefix, sha256 };
}
