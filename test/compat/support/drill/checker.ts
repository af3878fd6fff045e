export const takeoverLimitMs = 15_000;

/**
 * What is wrong with a drill's history. It trusts no server: `takeover` and `commit` come from triggers in PostgreSQL, in
 * the order of their commits and with the sender's IP address, `ran` from the jobs, and the rest from clients.
 */
export function violationsIn(history): string[] {
  const of = (...kinds: string[]) => history.filter((event) => kinds.includes(event.kind));
  const found: string[] = [];

  const runs = new Map<string, number>();
  for (const { id } of of("ran")) runs.set(id, (runs.get(id) ?? 0) + 1);
  for (const [id, count] of runs) if (count > 1) found.push(`${id} ran ${count} times`);
  const outcomes = new Map(of("outcome").map((outcome) => [outcome.id, outcome]));
  for (const { id } of of("acknowledged")) {
    const { state, containers, stdout } = outcomes.get(id) ?? {};
    if (state !== "succeeded" || containers !== 1 || stdout !== `${id}\n` || !runs.has(id))
      found.push(`${id} was acknowledged, but ended as ${JSON.stringify({ state, containers, stdout })}`);
  }

  const issued = new Set<string>();
  for (const { id } of of("acknowledged", "write")) {
    if (issued.has(id)) found.push(`${id} was issued twice`);
    issued.add(id);
  }

  let leader;
  for (const event of of("takeover", "commit")) {
    if (event.kind === "takeover") leader = event;
    else if (event.server !== leader?.server)
      found.push(`${event.server} committed at ${event.at}, in ${leader?.server}'s epoch ${leader?.epoch}`);
  }

  const takeovers = of("takeover");
  for (const { kind, server, sentAt, at } of of("read", "write")) {
    const leaders = takeovers.filter((term, n) => term.at <= at && (takeovers[n + 1]?.at ?? Infinity) >= sentAt);
    if (!leaders.some((term) => term.server === server))
      found.push(`${server} served a ${kind} at ${at} without leading`);
  }

  for (const { fault, at, ms } of outagesIn(history))
    if (ms > takeoverLimitMs) found.push(`no server took a write for ${ms} ms after the ${fault} at ${at}`);
  return found;
}

/** From each fault to the first write that is served. The database's own absence is not counted. */
export function outagesIn(history) {
  const writes = history.filter((event) => event.kind === "write");
  return history
    .filter((event) => event.kind === "fault" && event.fault !== "partition")
    .map(({ fault, at }) => ({ fault, at, ms: (writes.find((write) => write.sentAt > at)?.at ?? Infinity) - at }));
}
