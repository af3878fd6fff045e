import { text } from "node:stream/consumers";
import type { AppRecord } from "../../model/application.ts";
import { authorize } from "../../model/authorize.ts";
import type { Caller, Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import type { InstanceOutputs, OutputSet, OutputTotals } from "../../model/outputs.ts";
import { userOfContainer } from "../../storage/state/history.ts";
import {
  findAppsWithOldOutputs,
  findOutputs,
  recordOutputBlob,
  removeAllOutputsOf,
  removeOutputsOf,
  reviewOutputSources,
  totalOutputs,
} from "../../storage/state/outputs.ts";
import type { Database } from "../../storage/state/tables.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { KeyedMutex } from "../../util/keyed-mutex.ts";
import { quote } from "../../util/wording.ts";
import type { Blobs } from "../blobs/blobs.ts";
import type { Space } from "../blobs/space.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { WithReserve } from "../engine/state.ts";
import type { Audit } from "../observe/audit.ts";
import type { OutputService } from "../services.ts";
import { type Manifest, type StoredEntry, storeUpload } from "./upload.ts";

/** A download asks for one file after another. */
const manifestsKept = 8;
const rowsPerRead = 1000;

type OpenManifest = Manifest & { byPath: Map<string, StoredEntry> };

const damaged = (what: string): Rejection =>
  new Rejection("notFound", `the server's copy of ${what} is missing, or was damaged and has been set aside`);

/** What batch instances have made: how it is stored, read and removed. */
export class Outputs implements OutputService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #blobs: Blobs;
  readonly #space: Space;
  readonly #audit: Audit;
  readonly #withReserve: WithReserve;
  readonly #manifests = new Map<string, Promise<OpenManifest>>();
  readonly #removal = new KeyedMutex();

  constructor(
    commitLoop: CommitLoop,
    db: Database,
    blobs: Blobs,
    space: Space,
    audit: Audit,
    withReserve: WithReserve,
  ) {
    this.#space = space;
    this.#audit = audit;
    this.#withReserve = withReserve;
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#blobs = blobs;
  }

  /** They become the instance's when the container's end is reported with them. */
  async receive(containerId: string, body: AsyncIterable<Buffer>): Promise<OutputSet> {
    const warn = (problem?: string): void =>
      this.#commitLoop.report((cluster) => {
        const appId = cluster.ledger.containers.get(containerId)?.appId;
        if (appId) cluster.setWarning(appId, problem && `an instance waits to store its outputs, because ${problem}`);
      });
    const stored = await this.#store(containerId, body).catch((error) => {
      // The agent tries again for as long as it takes, and the application would only seem to hang.
      if (error instanceof Rejection && error.code === "diskFull" && this.#commitLoop.isServing) warn(error.message);
      throw error;
    });
    warn();
    return stored;
  }

  async #store(containerId: string, body: AsyncIterable<Buffer>): Promise<OutputSet> {
    const owner = (await userOfContainer(this.#db, containerId)) ?? null;
    const user = owner ?? "";
    return storeUpload(
      body,
      (bytes) => this.#space.requireDisk(user, bytes),
      (bytes) =>
        this.#space.store({ user }, bytes, { maxBytes: limits.uploadBytes }, async (blob) => {
          await this.#commitLoop.write((db) => recordOutputBlob(db, { source: containerId, owner, ...blob }));
          return blob;
        }),
    );
  }

  /** Refuses anyone who may not read them, and outputs that have been removed. */
  async requireKept(who: Principal, app: AppRecord): Promise<void> {
    requireOwner(who, app);
    if (app.hasOutputs && (await findOutputs(this.#db, app.id, 0, 1)).length === 0)
      throw new Rejection("notFound", `the outputs of ${app.id} have been removed, by retention or on request`);
  }

  async totals(who: Principal, app: AppRecord) {
    await this.requireKept(who, app);
    return totalOutputs(this.#db, app.id);
  }

  async instances(who: Principal, app: AppRecord, from: number, limit: number): Promise<InstanceOutputs[]> {
    requireOwner(who, app);
    const found: InstanceOutputs[] = [];
    for await (const each of this.all(app.id, from)) if (each.manifest && found.push(each) === limit) break;
    return found;
  }

  async listing(who: Principal, app: AppRecord, index: number): Promise<OpenManifest> {
    requireOwner(who, app);
    if (index >= app.progress.instances) throw new Rejection("notFound", `${app.id} has no instance ${index}`);
    const found = await this.ofInstance(app.id, index);
    if (!found) await this.requireKept(who, app);
    return this.manifestOf(found);
  }

  async open(who: Principal, app: AppRecord, index: number, path: string, offset: number) {
    const entry = (await this.listing(who, app, index)).byPath.get(path);
    if (entry?.kind !== "file")
      throw new Rejection("notFound", `instance ${index} of ${app.id} has no file ${quote(path)}`);
    return { entry, bytes: await this.bytesOf(entry, offset) };
  }

  /** Resolves once the space is free. What another application has reused stays for that one. */
  remove(caller: Caller, app: AppRecord): Promise<OutputTotals> {
    const remove = async (): Promise<OutputTotals> => {
      requireOwner(caller, app, "remove");
      if (app.finishedAt === null) throw new Rejection("conflict", `${app.id} has not ended; wait for it, or kill it`);
      const totals = await this.whileKept(async () => {
        const needer = this.#commitLoop.report((cluster) => cluster.dependentOf(app.id));
        if (needer) throw new Rejection("conflict", `${needer} comes after ${app.id}; wait for it, or kill it`);
        const found = await totalOutputs(this.#db, app.id);
        await this.#commitLoop.write((db) => removeAllOutputsOf(db, app.id));
        return found;
      });
      await this.#freeUnused();
      return totals;
    };
    const details = { app: app.id, owner: app.user };
    return this.#audit.record(caller, "outputs.remove", details, this.#withReserve(remove), (totals) => totals);
  }

  /** These four ask for no right. */
  async *all(appId: string, from = 0): AsyncIterable<InstanceOutputs> {
    for (let next: number | undefined = from; next !== undefined; ) {
      const page: InstanceOutputs[] = await findOutputs(this.#db, appId, next, rowsPerRead);
      yield* page;
      const last = page[rowsPerRead - 1];
      next = last && last.index + 1;
    }
  }

  async ofInstance(appId: string, index: number): Promise<InstanceOutputs | undefined> {
    return (await findOutputs(this.#db, appId, index, 1)).find((each) => each.index === index);
  }

  async manifestOf(set: OutputSet | undefined): Promise<OpenManifest> {
    const sha256 = set?.manifest;
    if (!sha256) return { entries: [], notKept: [], byPath: new Map() };
    const manifest = getOrAdd(this.#manifests, sha256, () => this.#readManifest(sha256));
    manifest.catch(() => this.#manifests.delete(sha256));
    for (const oldest of this.#manifests.keys())
      if (this.#manifests.size > manifestsKept) this.#manifests.delete(oldest);
    return manifest;
  }

  async bytesOf({ path, size, sha256 = "", pack }: StoredEntry, offset = 0): Promise<AsyncIterable<Buffer>> {
    if (offset >= size) return (async function* () {})();
    const start = pack?.offset ?? 0;
    const range = pack || offset > 0 ? { start: start + offset, end: start + size - 1 } : {};
    const bytes = await this.#blobs.open(pack?.sha256 ?? sha256, range);
    if (!bytes) throw damaged(quote(path));
    return bytes;
  }

  /** No outputs are removed meanwhile. A job that has entered the core by the end keeps those that it needs. */
  whileKept<T>(work: () => Promise<T>): Promise<T> {
    return this.#removal.take("", work);
  }

  /** Applies retention, and frees what later attempts have replaced. */
  async removeOld(endedBefore: number, signal: AbortSignal): Promise<void> {
    for (let afterId: string | undefined = ""; afterId !== undefined; ) {
      const old: string[] = await findAppsWithOldOutputs(this.#db, endedBefore, afterId);
      afterId = old.at(-1);
      // An application's rows go together, so that no job can be given a part of them.
      await this.whileKept(async () => {
        const unneeded = old.length === 0 ? [] : this.#commitLoop.report((cluster) => cluster.unneededAmong(old));
        while (unneeded.length > 0 && (await this.#commitLoop.write((db) => removeOutputsOf(db, unneeded))) > 0);
      });
      if (signal.aborted) return;
    }
    await this.#freeUnused(signal);
  }

  async #freeUnused(signal?: AbortSignal): Promise<void> {
    while (
      !signal?.aborted &&
      (await this.#db.selectFrom("output_reviews").select("source").limit(1).execute()).length > 0
    ) {
      const dropped = await this.#commitLoop.write(reviewOutputSources);
      if (!dropped) return;
      await this.#blobs.collect(dropped);
    }
  }

  async #readManifest(sha256: string): Promise<OpenManifest> {
    const bytes = await this.#blobs.open(sha256);
    if (!bytes) throw damaged("the list of these outputs");
    const manifest: Manifest = JSON.parse(await text(bytes));
    return { ...manifest, byPath: new Map(manifest.entries.map((entry) => [entry.path, entry])) };
  }
}

function requireOwner(who: Principal, app: AppRecord, deed = "read"): void {
  if (authorize(who, "app.outputs", app)) return;
  throw new Rejection(
    "forbidden",
    `user ${who.user} may not ${deed} the outputs of ${app.id}, which belongs to ${app.user}`,
  );
}
