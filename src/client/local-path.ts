/** As opposed to a checksum or a URL, which the cluster fetches itself. */
export function isLocalPath(source: string): boolean {
  return source !== "" && !/^(sha256:|file:|[a-z][a-z0-9+.-]+:\/)/i.test(source);
}
