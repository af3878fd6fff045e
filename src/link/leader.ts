/**
 * On a standby's answer: the leader's address, or "none", which a new leader says too until it serves. It tells that answer
 * from a proxy's or a login page's.
 */
export const leaderHeader = "creel-leader";

/** The standby has been sent the token already, so it is trusted to name its leader, but not to give TLS up. */
export function leaderNamedIn(
  { statusCode, headers }: { statusCode?: number; headers: Record<string, string | string[] | undefined> },
  standby: string,
): string | undefined {
  const named = headers[leaderHeader];
  if (statusCode !== 307 || typeof named !== "string" || !URL.canParse(named)) return undefined;
  const { protocol, origin } = new URL(named);
  return protocol === "https:" || (protocol === "http:" && standby.startsWith("http:")) ? origin : undefined;
}
