import type { AppRecord } from "../../model/application.ts";
import type { CacheEntryView, CacheListing } from "../../model/cache.ts";
import type { Caller, Principal } from "../../model/caller.ts";
import type { Path } from "../../model/file-paths.ts";
import type { FileAttributes, FileRow, ListedRow, Listing, NewFile, Totals } from "../../model/file-store.ts";
import type { InstanceOutputs, OutputEntry, OutputListing, OutputTotals } from "../../model/outputs.ts";
import type { SpaceReport } from "../../model/space.ts";

export interface SpaceService {
  /** An admin's covers every user. */
  report(who: Principal): Promise<SpaceReport>;
}

/** Only for an application's owner and admins. Outputs that retention has removed are `notFound`. */
export interface OutputService {
  totals(who: Principal, app: AppRecord): Promise<OutputTotals>;
  /** Gives what it has removed. */
  remove(caller: Caller, app: AppRecord): Promise<OutputTotals>;
  /** Those that have any, from this index on. */
  instances(who: Principal, app: AppRecord, from: number, limit: number): Promise<InstanceOutputs[]>;
  listing(who: Principal, app: AppRecord, index: number): Promise<OutputListing<OutputEntry & { sha256?: string }>>;
  open(
    who: Principal,
    app: AppRecord,
    index: number,
    path: string,
    offset: number,
  ): Promise<{ entry: OutputEntry; bytes: AsyncIterable<Buffer> }>;
}

type Bytes = AsyncIterable<Buffer>;

export interface UploadOptions {
  name: string;
  public: boolean;
  /** What the client expects. The server computes the key itself, and refuses the upload if the two differ. */
  key?: string;
  /** If it is known beforehand, an upload that cannot fit is refused before its bytes are sent. */
  size?: number;
  /** The entry is referenced for this application in the step that adds it, so no cleaner can come between. */
  appId?: string;
}

/** The shared cache, with its bytes. */
export interface CacheService {
  /** The entry's path on a hit. The file then stays until it is released, or the application ends. */
  use(caller: Caller, appId: string | undefined, key: string): Promise<string | undefined>;
  release(caller: Caller, appId: string, key: string): Promise<void>;
  upload(caller: Caller, bytes: Bytes, options: UploadOptions): Promise<CacheEntryView>;
  /** A find is not counted as a use, and keeps nothing. */
  find(caller: Caller, key: string): Promise<CacheEntryView | undefined>;
  /** The entries that the caller may see, by key. `prefix` and `after` are about keys. */
  list(caller: Caller, page: { prefix?: string; after?: string; limit: number }): Promise<CacheListing>;
  /** Resolves once the space is free. */
  clean(all: boolean, caller: Caller): Promise<{ entries: number; bytes: number }>;
  /** Gives up the idle entries that count toward the caller's space. */
  cleanOwn(caller: Caller): Promise<{ entries: number; bytes: number }>;
}

export type StoredFile = FileRow & { sha256: string };

export interface HistorySpoolService {
  /** For the history file of a running MapReduce job: what takes the place of the server's origin in the address for its bytes. */
  baseFor(caller: Caller, path: Path): string | undefined;
}

/** Named files, with HDFS's rules. docs/reference/file-store.md describes them. */
export interface FileService {
  status(caller: Caller, path: Path): Promise<ListedRow>;
  list(caller: Caller, path: Path, after: string, limit: number): Promise<Listing>;
  totals(caller: Caller, path: Path): Promise<Totals>;
  checkAccess(caller: Caller, path: Path, wanted: number): Promise<void>;
  readable(caller: Caller, path: Path): Promise<StoredFile>;
  read(caller: Caller, path: Path, offset: number, length: number): Promise<{ size: number; bytes: Bytes }>;
  /** Refuses what `create` would, before any bytes are sent. The file then counts as open. */
  announce(caller: Caller, path: Path, options: NewFile): Promise<void>;
  /** The file appears whole, or not at all. */
  create(caller: Caller, path: Path, options: NewFile, bytes: Bytes, declaredSize?: number): Promise<void>;
  appendable(caller: Caller, path: Path): Promise<StoredFile>;
  append(caller: Caller, path: Path, bytes: Bytes, declaredSize?: number): Promise<void>;
  makeFolders(caller: Caller, path: Path, mode: number): Promise<void>;
  remove(caller: Caller, path: Path, recursive: boolean): Promise<boolean>;
  move(caller: Caller, from: Path, to: Path): Promise<boolean>;
  rename(caller: Caller, from: Path, to: Path, overwrite: boolean): Promise<void>;
  setAttributes(caller: Caller, path: Path, attributes: FileAttributes): Promise<void>;
}
