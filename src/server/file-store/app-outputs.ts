import type { AppRecord } from "../../model/application.ts";
import type { Caller } from "../../model/caller.ts";
import { notThere, type Path } from "../../model/file-paths.ts";
import { defaultBlockSize, defaultGroup, type ListedRow, type Listing } from "../../model/file-store.ts";
import { findOutputsAt } from "../../storage/files/app-log-paths.ts";
import { folderContent } from "../../storage/files/rows.ts";
import { listingOfFile } from "../../storage/files/tree.ts";
import type { Database } from "../../storage/state/tables.ts";
import { firstBytes } from "../../util/streams.ts";
import type { Outputs } from "../outputs/outputs.ts";
import type { StoredEntry } from "../outputs/upload.ts";
import { type MadeFolder, type MadeFolders, noBlob } from "./app-logs.ts";
import { OutputFolder } from "./output-tree.ts";

const indexPattern = /^(0|[1-9]\d{0,8})$/;

/** Each application's outputs, as /app-outputs/ID/INDEX/…. */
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
    await outputs.requireKept(caller, app);

    /** For a path in an instance's folder. */
    const find = async (path: Path): Promise<OutputFolder | StoredEntry> => {
      const [index = "", ...names] = path.slice(2);
      const root = indexPattern.test(index) && OutputFolder.of(await outputs.listing(caller, app, Number(index)));
      const found = root && root.names.length > 0 && root.find(names);
      if (!found) throw notThere(path);
      return found;
    };
    return {
      has: () => true,
      status: async (path) => rowOf(app, path.at(-1) ?? "", path.length > 2 ? await find(path) : undefined),
      list: async (path, after, limit) => {
        if (path.length === 2) return this.#listInstances(caller, app, after, limit);
        const found = await find(path);
        if (!(found instanceof OutputFolder)) return listingOfFile(rowOf(app, "", found));
        const start = found.names.findIndex((name) => name > after);
        if (start < 0) return { entries: [], remaining: 0 };
        const entries = found.names.slice(start, start + limit).map((name) => rowOf(app, name, found.find([name])));
        return { entries, remaining: found.names.length - start - entries.length };
      },
      async totals(path) {
        if (path.length > 2) {
          const found = await find(path);
          return found instanceof OutputFolder ? found.totals() : { files: 1, folders: 0, bytes: found.size };
        }
        const { files, instances, bytes } = await outputs.totals(caller, app);
        return { files, folders: instances + 1, bytes };
      },
      async *read(path, offset, length) {
        const found = await find(path);
        if (found instanceof OutputFolder) throw notThere(path);
        yield* firstBytes(await outputs.bytesOf(found, offset), length);
      },
    };
  }

  /**
   * In the order of their indexes, so that a page reads only its own rows. For the same reason `remaining` also counts later
   * instances that made nothing, unless none made anything: a client only asks whether it is 0.
   */
  async #listInstances(caller: Caller, app: AppRecord, after: string, limit: number): Promise<Listing> {
    const from = after === "" ? 0 : indexPattern.test(after) ? Number(after) + 1 : app.progress.instances;
    const found = await this.#outputs.instances(caller, app, from, limit + 1);
    const next = found[limit];
    return {
      entries: found.slice(0, limit).map(({ index }) => rowOf(app, String(index))),
      remaining: next ? app.progress.instances - next.index : 0,
    };
  }
}

function rowOf(
  { user, finishedAt, submittedAt }: AppRecord,
  name: string,
  file?: OutputFolder | StoredEntry,
): ListedRow {
  const own = { id: 0, parent: 0, name, owner: user, group_name: defaultGroup };
  const folder = { ...folderContent, ...own, mode: 0o500, modified_at: finishedAt ?? submittedAt, children: 0 };
  if (!file || file instanceof OutputFolder) return folder;
  const content = { sha256: noBlob, size: file.size, replication: 1, block_size: defaultBlockSize };
  return { ...folder, ...content, mode: 0o400, modified_at: file.modifiedAt };
}
