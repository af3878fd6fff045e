import { statSync } from "node:fs";
import { basename, isAbsolute, join, normalize } from "node:path";
import type { App, Job } from "../../client/creel-types.ts";

const notFoundCode = 127;
/** More paths than a person types. A generated command must not cost a `stat` for each of its words. */
const mostPaths = 100;

/** For a job that has failed by one of a newcomer's usual mistakes, which its own output does not explain. */
export function adviceOnFailure(job: Job, baseDir: string, app: Pick<App, "reason" | "exitCode">): string | undefined {
  if (app.reason !== "instanceFailed" || !app.exitCode) return undefined;
  const { command } = job;
  if (app.exitCode === notFoundCode && Array.isArray(command) && command.length === 1 && /\s/.test(`${command[0]}`))
    return "the command was taken as one program's name; for a line of shell, write -- bash -c 'LINE'";
  const path = fileLeftBehind(job, baseDir);
  if (path === undefined) return undefined;
  const fix = `add ${topOf(path)} to its \`files\`, or with --upload`;
  return `the job ran in a folder of its own, without your ${path}; if it needs that, ${fix}`;
}

/** A file that the command names and the user's folder has, but that the job was not given. */
function fileLeftBehind({ command = [], files = [], workdir }: Job, baseDir: string): string | undefined {
  if (workdir !== undefined) return undefined;
  const given = files.map((file) => (typeof file === "string" ? basename(file) : (file.as ?? basename(file.source))));
  const givenTops = new Set(given.map(topOf));
  // What follows `>` is written, and is often here from an earlier `creel get`.
  const text = [command]
    .flat()
    .join(" ")
    .replace(/>\s*\S+/g, " ");
  return (text.match(/[\p{L}\p{N}_./-]+/gu) ?? [])
    .slice(0, mostPaths)
    .map((word) => normalize(word))
    .filter((path) => !isAbsolute(path) && topOf(path) !== ".." && !givenTops.has(topOf(path)))
    .find((path) => isFile(join(baseDir, path)));
}

const topOf = (path: string): string => path.replace(/\/.*/s, "");

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
