import type { Stats } from "node:fs";
import type { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { parseSandboxPath, type SandboxView, sandboxDirectory, sandboxesPath } from "../../link/mesos-agent.ts";
import { invalid, Rejection } from "../../model/errors.ts";
import type { Containers } from "../containers/containers.ts";
import { listJobFolder, openJobFile } from "../files/job-files.ts";
import { exchange, type ServerAccess } from "../link/server-access.ts";

/** Mesos' figure. */
const longestRead = 64 * 1024;
const mostEntries = 10_000;

type SandboxPath = NonNullable<ReturnType<typeof parseSandboxPath>>;
type Entry = Pick<Stats, "mode" | "size" | "mtimeMs" | "nlink">;

interface OpenFile {
  size: number;
  /** Call one of the two. Destroying the stream closes the file. */
  from(offset: number): Promise<Readable>;
  close?(): Promise<void>;
}

const missing = (): Rejection =>
  new Rejection("notFound", "the sandbox has no such file or folder; no link is followed");

/**
 * One path in a task's sandbox. As in Mesos, that has the task's working folder, and its logs beside its own files. The folder
 * goes when the task has ended, and the logs stay.
 */
export class TaskSandbox {
  readonly #path: SandboxPath;
  readonly #view: SandboxView;
  readonly #work: string | undefined;
  readonly #server: ServerAccess;

  private constructor(path: SandboxPath, view: SandboxView, work: string | undefined, server: ServerAccess) {
    this.#path = path;
    this.#view = view;
    this.#work = work;
    this.#server = server;
  }

  /** The server checks the path's key. */
  static async open(text: string | null, server: ServerAccess, containers: Containers): Promise<TaskSandbox> {
    if (!text) throw invalid("the query needs a path");
    const path = parseSandboxPath(text);
    if (!path) throw new Rejection("notFound", "only tasks' sandboxes are served, and /state gives their paths");
    const query = new URLSearchParams({ key: path.key });
    const view = await exchange(server, `${sandboxesPath}/${path.containerId}?${query}`, {}).then(json);
    return new TaskSandbox(path, view as SandboxView, containers.get(path.containerId)?.folder.work, server);
  }

  async browse() {
    const { containerId, key, names } = this.#path;
    const { user, logs, modifiedAt } = this.#view;
    const own = this.#work && (await listJobFolder(this.#work, names, mostEntries + 1).catch(() => undefined));
    if (!own && names.length > 0) throw missing();
    const entries = new Map<string, Entry>(own || []);
    if (entries.size > mostEntries)
      throw invalid(`the folder has more than ${mostEntries} entries, which is too many to list`);
    for (const { name, size } of names.length === 0 ? logs : [])
      if (!entries.has(name)) entries.set(name, { mode: 0o100600, size, mtimeMs: modifiedAt, nlink: 1 });
    return [...entries]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([name, { mode, size, mtimeMs, nlink }]) => ({
        path: [sandboxDirectory(containerId, key), ...names, name].join("/"),
        mode: formatMode(mode),
        size,
        mtime: Math.floor(mtimeMs / 1000),
        nlink,
        uid: user,
        gid: user,
      }));
  }

  /** Without an offset, or with one past the end, the answer's offset is the file's size. */
  async read(offset: number | undefined, length = longestRead): Promise<{ offset: number; data: string }> {
    const file = await this.#open();
    if (offset === undefined || offset >= file.size) {
      await file.close?.();
      return { offset: file.size, data: "" };
    }
    const wanted = Math.min(length, longestRead);
    let bytes = Buffer.alloc(0);
    for await (const chunk of await file.from(offset)) {
      bytes = Buffer.concat([bytes, chunk]);
      if (bytes.length >= wanted) break;
    }
    return { offset, data: bytes.toString("utf8", 0, wanted) };
  }

  async download(): Promise<Readable> {
    return (await this.#open()).from(0);
  }

  async #open(): Promise<OpenFile> {
    const { containerId, key, names } = this.#path;
    const own = this.#work && (await openJobFile(this.#work, names).catch(() => undefined));
    if (own) {
      const { handle, size } = own;
      return { size, from: async (start) => handle.createReadStream({ start }), close: () => handle.close() };
    }
    const log = this.#view.logs.find(({ name }) => names.length === 1 && name === names[0]);
    if (!log) throw missing();
    const url = `${sandboxesPath}/${containerId}/${encodeURIComponent(log.name)}`;
    const from = (offset: number) =>
      exchange(this.#server, `${url}?${new URLSearchParams({ key, offset: String(offset) })}`, {});
    return { size: log.size, from };
  }
}

/** As `ls -l` shows it. */
function formatMode(mode: number): string {
  const rights = [..."rwxrwxrwx"].map((letter, index) => (mode & (0o400 >> index) ? letter : "-"));
  return "?pc?d?b?-?l?s???".charAt(mode >> 12) + rights.join("");
}
