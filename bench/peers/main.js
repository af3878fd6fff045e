import { measures } from "./measures.js";
import { printReport } from "./report.js";
import { runSession, whyNoSessions } from "./session.js";
import { systems } from "./systems.js";

/** The measures of one entry share a cluster, which starts from empty state. */
const plan = [
  ["latency"],
  ["latency-busy-disk"],
  ["burst"],
  ["array"],
  ...Array(3).fill(["start", "memory"]),
  ["allocations"],
  ["spark"],
  ["spark-same"],
  ["wordcount"],
  ["terasort"],
  ["list"],
  ...Array(5).fill(["image-cold", "image-warm", "image-tag"]),
];

const choices = `measures: ${Object.keys(measures).join(", ")}
systems: ${Object.keys(systems).join(", ")}
--trial: small counts, to check the set-up`;

/** Words choose measures and systems; with none of a kind, all are taken. Returns the exit code. */
export async function benchPeers(words, machine) {
  const known = ["--peers", "--trial", ...Object.keys(measures), ...Object.keys(systems)];
  const unknown = words.find((word) => !known.includes(word));
  if (unknown) return refuse(`--peers does not know "${unknown}"; choose among\n${choices}`);
  if (whyNoSessions()) return refuse(`--peers ${whyNoSessions()}`);
  const chosen = (all) => {
    const named = Object.keys(all).filter((name) => words.includes(name));
    return named.length > 0 ? named : Object.keys(all);
  };
  const isTrial = words.includes("--trial");
  // The systems take turns, so that each measure meets much the same machine.
  const sessions = (isTrial ? [...new Set(plan)] : plan)
    .flatMap((group) =>
      chosen(systems).map((system) => ({
        system,
        isTrial,
        measures: group.filter((name) => chosen(measures).includes(name) && measures[name].systems.includes(system)),
      })),
    )
    .filter((session) => session.measures.length > 0);
  if (sessions.length === 0) return refuse("none of these systems has any of these measures");

  console.log(machine + (isTrial ? "\nThis is a trial: the counts are smaller than the rows say." : ""));
  const installed = {};
  for (const { system, measures: names } of sessions) {
    installed[system] ??= await systems[system].install?.();
    for (const name of names) installed[name] ??= await measures[name].install?.();
  }
  return runAll(sessions, installed);
}

/** A failure or a signal loses only the session that it hits. */
async function runAll(sessions, installed) {
  const interrupt = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => interrupt.abort());
  const [samples, descriptions, failed] = [{}, {}, []];
  for (const session of sessions) {
    const title = `${session.system}: ${session.measures.join(", ")}`;
    console.error(`${new Date().toTimeString().slice(0, 8)} ${title}`);
    const result = await runSession({ ...session, installed, nodeFlags: process.execArgv }, interrupt.signal);
    if (interrupt.signal.aborted) break;
    if (!result) failed.push(title);
    else descriptions[session.system] = result.description;
    for (const [name, values] of Object.entries(result?.samples ?? {})) {
      samples[name] ??= {};
      samples[name][session.system] = [...(samples[name][session.system] ?? []), ...values];
    }
  }
  for (const [system, description] of Object.entries(descriptions)) console.log(`${system}: ${description}`);
  printReport(samples);
  for (const title of failed) console.error(`FAILED, and left out: ${title}`);
  if (interrupt.signal.aborted) return 130;
  return failed.length > 0 ? 1 : 0;
}

function refuse(message) {
  console.error(message);
  return 2;
}
