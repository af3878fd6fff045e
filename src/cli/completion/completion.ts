import type { Command } from "commander";
import { connect } from "../connect.ts";
import { print, stdout } from "../output/streams.ts";
import { candidatesFor, takesJobName } from "./candidates.ts";
import { filesAnswer, scripts } from "./scripts.ts";

/** The shell hangs for as long as the server is waited for. */
const patienceMs = 2000;

export function printScript(shell: keyof typeof scripts): Promise<void> {
  return stdout.write(scripts[shell]);
}

export async function complete(program: Command, words: string[]): Promise<void> {
  const candidates = candidatesFor(program, words);
  if (candidates === "files") return print(filesAnswer);
  const names = takesJobName(program, words) ? await jobNames(words).catch(() => []) : [];
  return print(...[...candidates, ...names].map((each) => each.join("\t")));
}

async function jobNames(words: string[]): Promise<string[][]> {
  const typed = words.slice(0, -1).flatMap((word) => word.split(/(?<=^--[\w-]+)=/));
  const valueAfter = (flag: string) => typed.find((_, index) => typed[index - 1] === flag);
  const client = connect({ server: valueAfter("--server"), tokenFile: valueAfter("--token-file") });
  const jobs = await client.jobs.list({}, { signal: AbortSignal.timeout(patienceMs) });
  return jobs.filter(({ name }) => name.startsWith(words.at(-1) ?? "")).map(({ name, type }) => [name, type]);
}
