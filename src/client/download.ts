import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, type Stats } from "node:fs";
import { lstat, mkdir, readlink, rename, rm, symlink, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { isLinkInside, isPlainPath } from "../model/outputs.ts";
import { getOrAdd } from "../util/collections/maps.ts";
import { forEachConcurrently } from "../util/concurrency.ts";
import { codeOf } from "../util/errors.ts";
import { Fingerprint } from "../util/streams.ts";
import { plural, quote } from "../util/wording.ts";
import type { Downloaded, DownloadOptions, OutputListing, OutputSummary, WaitOptions } from "./creel-types.ts";
import { CreelError } from "./errors.ts";

const atOnce = 8;

interface OutputSource {
  list(id: string, options: WaitOptions): Promise<OutputSummary>;
  files(id: string, index: number, options: WaitOptions): Promise<OutputListing>;
  read(id: string, index: number, path: string, options: WaitOptions): AsyncIterable<Uint8Array>;
}

/** `local` is relative to the folder. */
type Item = OutputListing["entries"][number] & { index: number; local: string };

/** Nothing is written until it is known that nothing is in the way. Each file appears whole, or not at all. */
export async function download(
  source: OutputSource,
  id: string,
  folder: string,
  options: DownloadOptions,
): Promise<Downloaded> {
  const { index: only, overwrite, ...calls } = options;
  const indexes = only === undefined ? (await source.list(id, calls)).instances.map(({ index }) => index) : [only];
  const items: Item[] = [];
  const missing: Downloaded["missing"] = [];
  await forEachConcurrently(indexes, atOnce, async (index) => {
    const { entries, notKept } = await source.files(id, index, calls);
    const localOf = (path: string): string => (only === undefined ? `${index}/${path}` : path);
    for (const { path, cause } of notKept) missing.push({ path: localOf(path), cause });
    for (const entry of entries) {
      const local = localOf(entry.path);
      if (!isPlainPath(entry.path))
        throw new CreelError("badResponse", `the server has named the path ${quote(local)}`);
      const target = entry.target ?? "";
      if (entry.kind !== "link" || isLinkInside({ path: entry.path, target })) items.push({ ...entry, index, local });
      else missing.push({ path: local, cause: `is a link to ${quote(target)}, which is outside the outputs` });
    }
  });
  items.sort((a, b) => a.index - b.index);
  const needed = await withoutPresent(items, folder, overwrite);

  const write = async (item: Item): Promise<void> => {
    const path = join(folder, item.local);
    await mkdir(item.kind === "folder" ? path : dirname(path), { recursive: true });
    if (item.kind === "folder") return;
    const draft = join(dirname(path), `.creel-${randomUUID()}`);
    try {
      if (item.kind === "link") await symlink(item.target ?? "", draft);
      else await writeChecked(source.read(id, item.index, item.path, calls), draft, item);
      await rename(draft, path);
    } catch (error) {
      await rm(draft, { force: true });
      throw error;
    }
  };
  await forEachConcurrently(needed, atOnce, write);
  const files = items.filter(({ kind }) => kind === "file");
  return { files: files.length, bytes: files.reduce((sum, { size }) => sum + size, 0), missing };
}

/** Leaves out what the folder has already, and throws if something else is in the way. */
async function withoutPresent(items: readonly Item[], folder: string, overwrite: boolean | undefined): Promise<Item[]> {
  const looks = new Map<string, Promise<Stats | undefined>>();
  const look = (local: string) =>
    getOrAdd(looks, local, () =>
      lstat(join(folder, local)).catch((error) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error))),
    );
  const inTheWay = (local: string, what: string): CreelError =>
    new CreelError("conflict", `${quote(join(folder, local))} is ${what}; choose another folder`);
  const leaves = new Set(items.flatMap(({ kind, local }) => (kind === "folder" ? [] : local)));
  const needed: Item[] = [];
  const different: string[] = [];
  await forEachConcurrently(items, atOnce, async (item) => {
    const names = item.local.split("/");
    for (let depth = 1; depth <= names.length - (item.kind === "folder" ? 0 : 1); depth++) {
      const parent = names.slice(0, depth).join("/");
      if (leaves.has(parent)) throw new CreelError("badResponse", `the server has named ${quote(parent)} twice`);
      // A link could lead out of the folder.
      if ((await look(parent))?.isDirectory() === false) throw inTheWay(parent, "not a folder");
    }
    const found = await look(item.local);
    if (found && (await isSame(item, found, join(folder, item.local)))) return;
    if (found?.isDirectory()) throw inTheWay(item.local, "a folder");
    if (found) different.push(item.local);
    needed.push(item);
  });
  const [first, ...others] = different.sort();
  if (first === undefined || overwrite) return needed;
  const more = others.length > 0 ? `, as would ${plural(others.length, "other")}` : "";
  throw new CreelError("conflict", `${quote(join(folder, first))} would be overwritten${more}, so nothing was written`);
}

async function isSame({ kind, size, sha256, target }: Item, found: Stats, path: string): Promise<boolean> {
  if (kind === "folder") return found.isDirectory();
  if (kind === "link") return found.isSymbolicLink() && (await readlink(path)) === target;
  if (!found.isFile() || found.size !== size) return false;
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex") === sha256;
}

async function writeChecked(bytes: AsyncIterable<Uint8Array>, draft: string, item: Item): Promise<void> {
  const seen = new Fingerprint();
  const file = createWriteStream(draft, { flags: "wx", mode: item.executable ? 0o777 : 0o666 });
  await pipeline(item.size === 0 ? [] : seen.of(bytes as AsyncIterable<Buffer>), file);
  if (seen.sha256 !== item.sha256)
    throw new CreelError("conflict", `${quote(item.local)} has changed, since a later attempt has ended; try again`);
  await utimes(draft, new Date(), new Date(item.modifiedAt));
}
