import { isDeepStrictEqual } from "node:util";

export const takeoverLimitMs = 15_000;

/**
 * What is wrong with a drill's history. It trusts no server: `takeover` and `commit` come from triggers in PostgreSQL, in
 * the order of their commits and with the sender's IP address, `ran` and `stopped` from the jobs, and the rest from clients.
 */
export function violationsIn(history): string[] {
  const of = (...kinds: string[]) => history.filter((event) => kinds.includes(event.kind));
  const runs = new Map<string, number>();
  for (const { id } of of("ran")) runs.set(id, (runs.get(id) ?? 0) + 1);
  const found = [...lostJobs(of, runs), ...faultyDeploys(of, runs), ...faultyDueTimes(of)];
  for (const [id, count] of runs) if (count > 1) found.push(`${id} ran ${count} times`);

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

const instanceIds = (of: string, count: number) => Array.from({ length: count }, (_, index) => `${of}/${index}`);

/** Each instance has one container, which prints its id. Every fourth leaves that in an output too. */
function* lostJobs(of, runs: Map<string, number>) {
  const outcomes = new Map(of("outcome").map((outcome) => [outcome.id, outcome]));
  for (const { id, instances } of of("acknowledged")) {
    const { state, printed, outputs } = outcomes.get(id) ?? {};
    const ids = instanceIds(id, instances);
    const lines = ids.map((each) => `${each}\n`);
    const kept = lines.filter((_, index) => index % 4 === 0).map((line) => `result: ${line}`);
    if (
      !isDeepStrictEqual([state, printed, outputs], ["succeeded", lines, kept]) ||
      !ids.every((each) => runs.has(each))
    )
      yield `${id} was acknowledged, but ended as ${JSON.stringify({ state, printed, outputs })}`;
  }
}

/** The service is removed at the end, so all of its instances must have been stopped. */
function* faultyDeploys(of, runs: Map<string, number>) {
  const stopped = new Set(of("stopped").map(({ id }) => id));
  for (const { number, version, result, instances } of of("deployed")) {
    if (version !== number || result !== "succeeded") yield `deploy ${number} made version ${version}, and ${result}`;
    for (const id of instanceIds(`web/${number}`, instances)) {
      if (!runs.has(id)) yield `${id} was deployed, but never ran`;
      else if (!stopped.has(id)) yield `${id} was never stopped`;
    }
  }
}

/** Each due time is listed once, as started, skipped or missed, and the schedule has run nothing else. */
function* faultyDueTimes(of) {
  const listed = of("due").toSorted((a, b) => a.from - b.from);
  for (const [n, { outcome, from }] of listed.entries()) {
    const expected = listed[n - 1]?.until ?? from;
    if (from > expected) yield `the due time ${expected} is not listed`;
    if (from < expected) yield `the due time ${from} is listed twice`;
    if (!["started", "skipped", "missed"].includes(outcome)) yield `the due time ${from} was ${outcome}`;
  }
  const started = new Set(listed.map(({ id }) => `${id}/0`));
  for (const { workload, id } of of("ran"))
    if (workload === "schedule" && !started.has(id)) yield `${id} ran for no due time`;
}

/** From each fault to the first write that is served. The database's own absence is not counted. */
export function outagesIn(history) {
  const writes = history.filter((event) => event.kind === "write");
  return history
    .filter((event) => event.kind === "fault" && event.fault !== "partition")
    .map(({ fault, at }) => ({ fault, at, ms: (writes.find((write) => write.sentAt > at)?.at ?? Infinity) - at }));
}
