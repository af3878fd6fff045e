import { constants } from "node:fs";
import { open, realpath, stat } from "node:fs/promises";
import { resolve } from "node:path";
import { type LaunchSpec, wordsOf } from "../../../model/launch.ts";

const filesLookedAt = 32;
const bytesLookedAt = 512;
/** The shell's codes for a program that it cannot run, or cannot find. */
const couldNotRun = [126, 127];

/**
 * A script that Windows has saved fails with words that do not name the cause. This looks for one among the words of a
 * failed command and the job's files. With `onlyBelow`, it opens nothing elsewhere: the agent may read more than the job.
 */
export async function scriptHint(
  { command, files, workdir }: LaunchSpec,
  code: number,
  work: string,
  onlyBelow: string[] | undefined,
): Promise<string | undefined> {
  const words = wordsOf(command).flatMap((text) => text.slice(0, 4096).split(/[\s;&|()'"<>]+/));
  const names = new Set([...words.filter((word) => /[./]/.test(word)), ...files.map(({ path }) => path)]);
  for (const name of [...names].slice(0, filesLookedAt)) {
    const start = await startOf(resolve(workdir ?? work, name), onlyBelow).catch(() => "");
    const fault = faultIn(name, start, couldNotRun.includes(code));
    if (fault) return `${JSON.stringify(name)} ${fault}`;
  }
  return undefined;
}

function faultIn(name: string, start: string, didNotRun: boolean): string | undefined {
  // Python and others read such a script well, once they have been started.
  const isForShell = /\.(ba)?sh$/.test(name) || /^(\xef\xbb\xbf)?#!.*\b(ba|da|k|z)?sh\b/.test(start);
  const isBroken = isForShell || (didNotRun && /^(\xef\xbb\xbf)?#!/.test(start));
  const fix = "convert it with dos2unix";
  if (isBroken && start.includes("\r\n")) return `has Windows line ends (CRLF), which Linux cannot run; ${fix}`;
  if (didNotRun && start.startsWith("\xef\xbb\xbf#!")) return `has a byte-order mark before its #! line; ${fix}`;
  return undefined;
}

async function startOf(path: string, onlyBelow: string[] | undefined): Promise<string> {
  const real = await realpath(path);
  const allowed = onlyBelow && (await Promise.all(onlyBelow.map((folder) => realpath(folder))));
  if (allowed && !allowed.some((folder) => real.startsWith(`${folder}/`))) return "";
  if (!(await stat(real)).isFile()) return "";
  const file = await open(real, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  const { buffer, bytesRead } = await file.read(Buffer.alloc(bytesLookedAt)).finally(() => file.close());
  return buffer.toString("latin1", 0, bytesRead);
}
