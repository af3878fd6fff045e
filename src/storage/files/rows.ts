import type { FileRights } from "../../model/authorize.ts";
import { cacheFolder, homesFolder } from "../../model/file-paths.ts";
import { defaultGroup, type FileRow, type ListedRow, type Totals } from "../../model/file-store.ts";
import type { Database } from "../state/tables.ts";
import { countRows } from "../state/user-space.ts";
import { sharedOwner } from "./shared-folders.ts";

const rootId = 1;
const fixedFolders = { "": 0o755, [homesFolder]: 0o755, tmp: 0o1777, [cacheFolder]: 0o755 };
export const folderContent = { sha256: null, size: 0, replication: 0, block_size: 0, accessed_at: 0 };

/** Every store has these, and they cannot be moved or removed. */
export function isFixed({ id }: FileRow): boolean {
  return id < rootId + Object.keys(fixedFolders).length;
}

export async function insertFixedFolders(db: Database, now: number): Promise<void> {
  const shared = { ...folderContent, owner: sharedOwner, group_name: defaultGroup, modified_at: now };
  const rows = Object.entries(fixedFolders).map(([name, mode], index) => ({
    ...shared,
    id: rootId + index,
    parent: index === 0 ? 0 : rootId,
    name,
    mode,
  }));
  await db.insertInto("files").values(rows).execute();
}

/** A migration. Every group so far was a label that opened nothing, and stays one. */
export async function addAccessGroups(db: Database): Promise<void> {
  await db.schema.alterTable("files").addColumn("access_group", "text").execute();
}

export function findRoot(db: Database): Promise<FileRow> {
  return db.selectFrom("files").selectAll().where("id", "=", rootId).executeTakeFirstOrThrow();
}

export function findChild(db: Database, folder: FileRow, name: string): Promise<FileRow | undefined> {
  return db.selectFrom("files").selectAll().where("parent", "=", folder.id).where("name", "=", name).executeTakeFirst();
}

export async function countChildren(db: Database, folder: FileRow, after = ""): Promise<number> {
  const { count } = await childrenAfter(db, folder, after)
    .select(({ fn }) => fn.countAll().as("count"))
    .executeTakeFirstOrThrow();
  return Number(count);
}

export async function listChildren(db: Database, folder: FileRow, after: string, limit: number): Promise<ListedRow[]> {
  const rows = await childrenAfter(db, folder, after)
    .selectAll()
    .select(({ selectFrom, fn }) =>
      selectFrom("files as child")
        .select(fn.countAll().as("count"))
        .whereRef("child.parent", "=", "files.id")
        .as("children"),
    )
    .orderBy("name")
    .limit(limit)
    .execute();
  // What the cache's folder holds is not in this table.
  const isCache = (row: FileRow) => row.parent === rootId && row.name === cacheFolder;
  return rows.map((row) => ({ ...row, children: isCache(row) ? undefined : Number(row.children) }));
}

export async function totalsOf(db: Database, top: FileRow): Promise<Totals> {
  const { all, files, bytes } = await subtree(db, top)
    .selectFrom("subtree")
    .innerJoin("files", "files.id", "subtree.id")
    .select(({ fn }) => [fn.countAll().as("all"), fn.count("sha256").as("files"), fn.sum("size").as("bytes")])
    .executeTakeFirstOrThrow();
  return { files: Number(files), folders: Number(all) - Number(files), bytes: Number(bytes) };
}

/** Each way in which a folder of the subtree holds something. There are few, however large it is. */
export function holdingsOf(db: Database, top: FileRow): Promise<(FileRights & { childOwner: string })[]> {
  return subtree(db, top)
    .selectFrom("subtree")
    .crossJoin("files as folder") // SQLite keeps the order of cross joins, and would otherwise scan the whole table.
    .crossJoin("files as child")
    .whereRef("folder.id", "=", "subtree.id")
    .whereRef("child.parent", "=", "subtree.id")
    .select(["folder.owner", "folder.access_group", "folder.mode", "child.owner as childOwner"])
    .distinct()
    .execute();
}

export async function insertRow(db: Database, row: Omit<FileRow, "id">): Promise<FileRow> {
  const last = await db.selectFrom("files").select("id").orderBy("id", "desc").limit(1).executeTakeFirstOrThrow();
  const made = { ...row, id: last.id + 1 };
  await db.insertInto("files").values(made).execute();
  await countRows(db, "files", { added: [made] });
  return made;
}

export async function updateRow(db: Database, row: FileRow, changes: Partial<FileRow>): Promise<void> {
  if (Object.keys(changes).length > 0) await db.updateTable("files").set(changes).where("id", "=", row.id).execute();
  const { owner = row.owner, size = row.size } = changes;
  if (owner !== row.owner || size !== row.size)
    await countRows(db, "files", { added: [{ owner, size }], removed: [row] });
}

/** Returns the blobs that lost a name. */
export async function deleteSubtree(db: Database, top: FileRow): Promise<string[]> {
  const rows = await subtree(db, top)
    .deleteFrom("files")
    .where("id", "in", ({ selectFrom }) => selectFrom("subtree").select("subtree.id"))
    .returning(["sha256", "owner", "size"])
    .execute();
  await countRows(db, "files", { removed: rows });
  return [...new Set(rows.flatMap(({ sha256 }) => sha256 ?? []))];
}

function childrenAfter(db: Database, folder: FileRow, after: string) {
  return db.selectFrom("files").where("parent", "=", folder.id).where("name", ">", after);
}

function subtree(db: Database, top: FileRow) {
  return db.withRecursive("subtree(id)", (query) =>
    query
      .selectFrom("files")
      .select("files.id")
      .where("files.id", "=", top.id)
      .unionAll(query.selectFrom("subtree").innerJoin("files", "files.parent", "subtree.id").select("files.id")),
  );
}
