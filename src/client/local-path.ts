/** As opposed to a checksum or a URL, which the cluster fetches itself. */
export function isLocalPath(source: string): boolean {
  return source !== "" && !/^(sha256:|output:|file:|[a-z][a-z0-9+.-]+:\/)/i.test(source);
}
