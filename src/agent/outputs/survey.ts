import { isUtf8 } from "node:buffer";
import { closeSync, constants, lstatSync, openSync, readdirSync, renameSync, type Stats } from "node:fs";
import { lstat, open, readdir, readlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import type { LaunchOrder } from "../../model/container.ts";
import { isWithin } from "../../model/image.ts";
import { limits } from "../../model/limits.ts";
import type { OutputEntry, OutputListing, OutputPlan } from "../../model/outputs.ts";
import { formatBytes } from "../../model/resources.ts";
import { codeOf } from "../../util/errors.ts";
import { plural, quote } from "../../util/wording.ts";
import type { ContainerFolder } from "../containers/container-folder.ts";

export interface Survey extends OutputListing<OutputEntry & { identity: string }> {
  /** Why the instance fails, if its command has not. */
  problem: string | undefined;
  /** For the user, in one line. */
  missing: string | undefined;
}

const folderItself = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
const tooMany = `would pass the limit of ${limits.outputFiles} files for one instance`;

type NotKept = OutputListing["notKept"][number];

/** An inode alone will not do, since that of a deleted link is soon another file's. */
export const identityOf = ({ ino, uid, size, mtimeMs }: Stats): string => `${ino} ${uid} ${size} ${mtimeMs}`;

/** Call when the job's files are in place, and before it can change them. */
export function outputPlanOf(
  { launch, maxOutputBytes, isFollower }: LaunchOrder,
  { work }: ContainerFolder,
  uid: number | undefined,
) {
  const { outputs, files } = launch;
  const inputs = (): string[] => files.map(({ path }) => identityOf(lstatSync(join(work, path))));
  return outputs && ({ ...outputs, maxBytes: maxOutputBytes, uid, inputs: inputs(), isFollower } satisfies OutputPlan);
}

/** Most jobs make nothing, and this finds that out without leaving the event loop. */
export function isUntouched({ work, logs }: ContainerFolder): boolean {
  try {
    const hasLogFolder = readdirSync(logs, { withFileTypes: true }).some((entry) => entry.isDirectory());
    // The agent has made `tmp`.
    return !hasLogFolder && String(readdirSync(work)) === "tmp" && readdirSync(join(work, "tmp")).length === 0;
  } catch {
    return false;
  }
}

/** Decides what is kept. Call it when the container's last process is gone. */
export async function surveyOutputs(folder: ContainerFolder, plan: OutputPlan, hasSucceeded: boolean): Promise<Survey> {
  const checkpoint = hasSucceeded && !plan.isGang ? undefined : plan.checkpoint;
  const required = [...(plan.declared ?? []), ...(checkpoint === undefined ? [] : [checkpoint])];
  const isRequired = ({ path }: { path: string }): boolean => required.some((each) => isWithin(path, each));
  if (plan.declared === null) adoptLogFolders(folder);
  const { entries, notKept, seen } = await walk(folder.work, plan, required);

  // The smallest first, since a result is more often small than the scratch data beside it.
  const rank = (entry: OutputEntry): number =>
    checkpoint && isWithin(entry.path, checkpoint) ? 0 : isRequired(entry) ? 1 : 2;
  const kept = new Set<Survey["entries"][number]>();
  let bytes = 0;
  for (const entry of entries.toSorted((a, b) => rank(a) - rank(b) || a.size - b.size)) {
    if (bytes + entry.size <= plan.maxBytes) {
      bytes += entry.size;
      kept.add(entry);
    } else
      notKept.push({ path: entry.path, cause: `would pass maxOutputSize, which is ${formatBytes(plan.maxBytes)}` });
  }

  const absent = hasSucceeded && !plan.isFollower ? plan.declared?.find((path) => !seen.has(path)) : undefined;
  const lost = notKept.find(isRequired);
  const hollow = hasSucceeded
    ? entries.find((entry) => plan.declared?.includes(entry.path) && isHollowLink(entry, entries))
    : undefined;
  const problem =
    (lost && `its output ${quote(lost.path)} ${lost.cause}`) ||
    (absent && `it did not make its output ${quote(absent)}`) ||
    (hollow && `its output ${quote(hollow.path)} is a link to ${quote(hollow.target ?? "")}, which is no output`);
  // Half of a checkpoint must not take the place of the last whole one.
  const broken = checkpoint === undefined ? undefined : notKept.find(({ path }) => isWithin(path, checkpoint));
  if (broken) {
    const missing = `nothing of this attempt was kept, because ${quote(broken.path)} of its checkpoint ${broken.cause}`;
    return { entries: [], notKept: [], problem, missing };
  }
  return {
    entries: [...kept].sort((a, b) => (a.path < b.path ? -1 : 1)),
    notKept: notKept.slice(0, limits.notKeptListed),
    problem,
    missing: describeNotKept(notKept),
  };
}

/** Whether it is a link to something that is not kept. */
function isHollowLink({ path, target }: OutputEntry, entries: readonly OutputEntry[]): boolean {
  if (target === undefined) return false;
  const leadsTo = join(dirname(path), target);
  return target.startsWith("/") || !entries.some((entry) => entry.kind !== "link" && isWithin(entry.path, leadsTo));
}

/** A link within the working folder has to work wherever its files are put, so it takes the shortest relative way. */
function portableTarget(work: string, path: string, target: string): string {
  // After a name, which may be a link, nobody can tell where ".." leads.
  if (!/^(\/|\.\.\/)/.test(target) || /[^./]\/+\.\.(\/|$)/.test(target)) return target;
  const from = join(work, dirname(path));
  const to = resolve(from, target);
  return isWithin(to, work) ? relative(from, to) || "." : target;
}

/** Every user can read this, so the names are left to the listing, which is private. */
function describeNotKept([first, ...others]: NotKept[]): string | undefined {
  const more =
    others.length > 0 ? `, and neither ${others.length > 1 ? "were" : "was"} ${plural(others.length, "other")}` : "";
  return first && `a file was not kept, because it ${first.cause}${more}; \`creel outputs\` has the names`;
}

/** Only the files directly in LOG_DIRS are logs. A folder there, such as TensorBoard's, would otherwise be lost. */
function adoptLogFolders({ logs, work }: ContainerFolder): void {
  const held: number[] = [];
  try {
    // The job may have put a link in the place of either, and what that leads to must stay where it is.
    for (const folder of [logs, work]) held.push(openSync(folder, folderItself));
    const [from, to] = held.map((fd) => `/proc/self/fd/${fd}`) as [string, string];
    for (const entry of readdirSync(from, { withFileTypes: true }))
      if (entry.isDirectory()) renameSync(join(from, entry.name), join(to, `LOG_DIRS.${entry.name}`));
  } catch {
    // The job has taken the name, or closed its own folder.
  } finally {
    for (const fd of held) closeSync(fd);
  }
}

async function walk(work: string, { declared, uid, inputs }: OutputPlan, required: readonly string[]) {
  const entries: Survey["entries"] = [];
  const notKept: NotKept[] = [];
  const seen = new Set<string>();
  const isInput = new Set(inputs);
  let isOverflowing = false;
  const isRequired = (path: string): boolean => required.some((each) => isWithin(path, each));
  const leadsToRequired = (path: string): boolean => required.some((each) => isWithin(each, path));
  const refuse = (path: string, cause: string): void => void notKept.push({ path: path || ".", cause });
  const add = (path: string, kind: OutputEntry["kind"], found: Stats, target?: string): void => {
    const [size, executable] = kind === "file" ? [found.size, (found.mode & 0o100) !== 0] : [0, false];
    entries.push({
      path,
      kind,
      size,
      executable,
      modifiedAt: Math.max(0, Math.round(found.mtimeMs)),
      target,
      identity: identityOf(found),
    });
  };

  const visit = async (parent: string, name: Buffer, path: string): Promise<void> => {
    if (declared !== null && !isRequired(path) && !leadsToRequired(path)) return;
    if (!isUtf8(name)) return refuse(path, "has a name that is not UTF-8");
    if (Buffer.byteLength(path) > limits.outputPathBytes) return refuse(path.slice(0, 200), "has too long a path");
    const at = join(parent, name.toString());
    const found = await lstat(at);
    if (found.isDirectory()) return enter(at, path);
    // A socket or a pipe holds nothing.
    if (!found.isFile() && !found.isSymbolicLink()) return;
    if (declared !== null && !isRequired(path)) return;
    const wasGiven = isInput.has(identityOf(found));
    if (wasGiven && !isRequired(path)) return;
    seen.add(path);
    if (uid !== undefined && found.uid !== uid && !wasGiven) return refuse(path, "belongs to another account");
    if (found.isSymbolicLink()) return add(path, "link", found, portableTarget(work, path, await readlink(at)));
    if ((found.mode & 0o400) === 0) return refuse(path, "is not readable");
    add(path, "file", found);
  };

  /** Another job of the same account may swap a folder for a link, so each is held open while it is read. */
  const enter = async (at: string, path: string): Promise<void> => {
    const folder = await open(at, folderItself);
    try {
      const found = await folder.stat();
      if (uid !== undefined && found.uid !== uid) return refuse(path, "belongs to another account");
      const held = `/proc/self/fd/${folder.fd}`;
      const names = (await readdir(held, { encoding: "buffer", withFileTypes: true }))
        .map((entry) => {
          const inner = path === "" ? entry.name.toString() : `${path}/${entry.name}`;
          // Should there be too many, these are the likeliest to matter.
          return { name: entry.name, inner, turn: leadsToRequired(inner) ? 0 : entry.isDirectory() ? 2 : 1 };
        })
        .sort((a, b) => a.turn - b.turn || Buffer.compare(a.name, b.name));
      seen.add(path);
      if (names.length === 0 && path !== "" && (declared === null ? path !== "tmp" : isRequired(path)))
        add(path, "folder", found);
      const isTop = path === "" || (leadsToRequired(path) && !isRequired(path));
      for (const { name, inner } of names) {
        const before = [entries.length, notKept.length] as const;
        if (before[0] + before[1] >= limits.outputFiles) {
          if (isTop) return refuse(path, tooMany);
          isOverflowing = true;
          return;
        }
        await visit(held, name, inner).catch((error) => fail(inner, error));
        if (!isOverflowing) continue;
        if (!isTop) return;
        // A part of a folder such as .venv is of no use, and would crowd out the folders after it.
        [entries.length, notKept.length, isOverflowing] = [...before, false];
        refuse(inner, tooMany);
      }
    } finally {
      await folder.close();
    }
  };
  const fail = (path: string, error: unknown): void => {
    if (codeOf(error) !== "ENOENT") refuse(path, `is not readable (${codeOf(error)})`);
  };

  await enter(work, "").catch((error) => fail("", error));
  return { entries, notKept, seen };
}
