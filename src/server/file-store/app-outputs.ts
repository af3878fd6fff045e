import type { AppRecord } from "../../model/application.ts";
import type { Caller } from "../../model/caller.ts";
import { notThere, type Path } from "../../model/file-paths.ts";
import { defaultBlockSize, defaultGroup, type ListedRow } from "../../model/file-store.ts";
import { limits } from "../../model/limits.ts";
import { findOutputsAt } from "../../storage/files/app-log-paths.ts";
import { folderContent } from "../../storage/files/rows.ts";
import { listingOfFile } from "../../storage/files/tree.ts";
import type { Database } from "../../storage/state/tables.ts";
import { firstBytes } from "../../util/streams.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { StoredEntry } from "../outputs/upload.ts";
import { type MadeFolder, type MadeFolders, noBlob } from "./app-logs.ts";

/** Each application's outputs, as /app-outputs/ID/INDEX/…. The store has no links, so those are left out. */
export class AppOutputs implements MadeFolders {
  readonly #db: Database;
  readonly #outputs: Outputs;

  constructor(db: Database, outputs: Outputs) {
    this.#db = db;
    this.#outputs = outputs;
  }

  async view(caller: Caller, wanted: Path): Promise<MadeFolder | undefined> {
    const app = await findOutputsAt(this.#db, wanted);
    if (!app) return undefined;
    const outputs = this.#outputs;
    const totals = await outputs.totals(caller, app);

    /** The file at a path in an instance's folder, or all that is below it. */
    const find = async (path: Path): Promise<{ file?: StoredEntry; below: [Path, StoredEntry][] }> => {
      const [index = "", ...names] = path.slice(2);
      if (!/^(0|[1-9]\d{0,8})$/.test(index)) throw notThere(path);
      const { entries, byPath } = await outputs.listing(caller, app, Number(index));
      const exact = byPath.get(names.join("/"));
      if (exact?.kind === "file") return { file: exact, below: [] };
      const prefix = names.map((name) => `${name}/`).join("");
      const below = entries.filter((entry) => entry.kind !== "link" && entry.path.startsWith(prefix));
      if (below.length === 0 && exact?.kind !== "folder") throw notThere(path);
      return { below: below.map((entry) => [entry.path.slice(prefix.length).split("/"), entry]) };
    };
    const children = async (path: Path): Promise<ListedRow[]> => {
      if (path.length === 2)
        return (await outputs.instances(caller, app, 0, limits.instances)).map(({ index }) =>
          rowOf(app, String(index)),
        );
      const named = (await find(path)).below.map(([[name = "", ...rest], entry]) => {
        return [name, rowOf(app, name, rest.length === 0 && entry.kind === "file" ? entry : undefined)] as const;
      });
      return [...new Map(named).values()];
    };
    const fileAt = async (path: Path) => (path.length > 2 ? (await find(path)).file : undefined);
    return {
      has: () => true,
      status: async (path) => rowOf(app, path.at(-1) ?? "", await fileAt(path)),
      async list(path, after, limit) {
        const file = await fileAt(path);
        if (file) return listingOfFile(rowOf(app, "", file));
        const later = (await children(path))
          .filter(({ name }) => name > after)
          .sort((a, b) => (a.name < b.name ? -1 : 1));
        return { entries: later.slice(0, limit), remaining: Math.max(0, later.length - limit) };
      },
      async totals(path) {
        if (path.length === 2) return { files: totals.files, folders: totals.instances + 1, bytes: totals.bytes };
        const { file, below } = await find(path);
        const files = file ? [file] : below.flatMap(([, entry]) => (entry.kind === "file" ? entry : []));
        const folders = below.flatMap(([names, { kind }]) =>
          names.slice(0, kind === "file" ? -1 : undefined).map((_, depth) => names.slice(0, depth + 1).join("/")),
        );
        const bytes = files.reduce((sum, { size }) => sum + size, 0);
        return { files: files.length, folders: file ? 0 : new Set(folders).size + 1, bytes };
      },
      async *read(path, offset, length) {
        const file = await fileAt(path);
        if (!file) throw notThere(path);
        yield* firstBytes(await outputs.bytesOf(file, offset), length);
      },
    };
  }
}

function rowOf({ user, finishedAt, submittedAt }: AppRecord, name: string, file?: StoredEntry): ListedRow {
  const own = { id: 0, parent: 0, name, owner: user, group_name: defaultGroup };
  const folder = { ...folderContent, ...own, mode: 0o500, modified_at: finishedAt ?? submittedAt, children: 0 };
  if (!file) return folder;
  const content = { sha256: noBlob, size: file.size, replication: 1, block_size: defaultBlockSize };
  return { ...folder, ...content, mode: 0o400, modified_at: file.modifiedAt };
}
