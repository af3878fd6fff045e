import { authorize } from "../../model/authorize.ts";
import type { Principal } from "../../model/caller.ts";
import { formatBytes } from "../../model/resources.ts";
import { includingReserve, keptForOthers, mostForUser } from "../../model/shared-limits.ts";
import {
  bytesOnDisk,
  type DiskSpace,
  QuotaExceeded,
  requireFileQuota,
  type SpaceReport,
  type UserSpace,
} from "../../model/space.ts";
import type { Blob, BlobStore, Expected } from "../../storage/blobs/blob-store.ts";
import { findLargestOutputs } from "../../storage/state/outputs.ts";
import type { Database } from "../../storage/state/tables.ts";
import { loadSpace, noSpace, spaceOf, totalBytes } from "../../storage/state/user-space.ts";
import { noSpaceLeft, storageFailure } from "../../system/errors.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { SpaceService } from "../services.ts";
import { Arrivals, type Upload } from "./arrivals.ts";
import type { Blobs } from "./blobs.ts";

const outputsListed = 10;

/** Whose an upload is. */
export interface Uploader {
  user: string;
  /** If it is known before the bytes come. */
  size?: number | undefined;
  /** For a file of the file store: the bytes of the user's that it is to replace. */
  replacedFileBytes?: number;
}

/** Shares the blobs' disk out among the users. Every upload passes here, and counts from its first byte. */
export class Space implements SpaceService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #blobs: Blobs;
  readonly #store: Pick<BlobStore, "space">;
  readonly #arrivals = new Arrivals();

  constructor(commitLoop: CommitLoop, db: Database, blobs: Blobs, store: Pick<BlobStore, "space">) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#blobs = blobs;
    this.#store = store;
  }

  /** As `Blobs.store`. For a file, `name` must check the quota once more, since only its transaction sees all others. */
  store<T>(
    { user, size = 0, replacedFileBytes }: Uploader,
    bytes: AsyncIterable<Buffer>,
    expected: Expected,
    name: (blob: Blob) => Promise<T>,
  ): Promise<T> {
    return this.#arrivals.during(user, replacedFileBytes, async (upload) => {
      const check = async (more: number): Promise<void> => {
        if (upload.fileBytesAfter(more) > 0) await this.#requireQuota(user, upload, more);
        await this.requireDisk(user, more);
      };
      async function* counted(): AsyncIterable<Buffer> {
        for await (const chunk of bytes) {
          await upload.add(chunk.length, check);
          yield chunk;
        }
      }
      await check(size);
      return this.#blobs.store(counted(), expected, async (blob) => {
        // Before its commit, or the user's other uploads could count it twice, and be refused although they fit.
        upload.leaveFiles();
        await this.requireDisk(user, 0);
        return name(blob);
      });
    });
  }

  /** Throws unless the user may have this much more of the disk. */
  async requireDisk(user: string, more: number): Promise<void> {
    const early = this.#store.space();
    // The reserve is never larger than this, so most uploads need no totals.
    if (!early || early.free - more >= includingReserve(early.size).reserve) return;
    const [stored, total] = [await spaceOf(this.#db, user), await totalBytes(this.#db)];
    const disk = this.#store.space() ?? early;
    if (more > disk.free || disk.free === 0) throw storageFailure(noSpaceLeft());
    const cache = this.#commitLoop.report(({ cache }) => ({ own: cache.bytesOf(user), all: cache.totals.bytesHeld }));
    const [own, arriving] = [{ ...stored, cache: cache.own }, this.#arrivals.of(user).bytes];
    const everybody = total + cache.all + this.#arrivals.bytes;
    if (more <= availableOn(disk, everybody, bytesOnDisk(own) + arriving)) return;
    throw new QuotaExceeded(
      `the server's disk is full for user ${user}, who has ${describe(own, arriving)} on it; ${keptForOthers}. ` +
        "`creel space` shows what you have; delete files, or use `creel outputs rm` or `creel cache clean --mine`",
    );
  }

  async report(who: Principal): Promise<SpaceReport> {
    const only = authorize(who, "space.seeOthers", null) ? undefined : who.user;
    const [stored, total] = [await loadSpace(this.#db, only), await totalBytes(this.#db)];
    const disk = this.#store.space() ?? null;
    const users = await this.#commitLoop.run(({ cache }) =>
      [...new Set([who.user, ...stored.keys(), ...(only ? [] : cache.users)])].map((user) => {
        const own = { ...(stored.get(user) ?? noSpace()), cache: cache.bytesOf(user) };
        const available = disk && Math.max(0, availableOn(disk, total + cache.totals.bytesHeld, bytesOnDisk(own)));
        return { user, ...own, available };
      }),
    );
    return {
      disk,
      maxFileBytesPerUser: this.#commitLoop.settings.fileStore.maxBytesPerUser,
      users: users.sort((a, b) => bytesOnDisk(b) - bytesOnDisk(a)),
      largestOutputs: await findLargestOutputs(this.#db, only, outputsListed),
    };
  }

  async #requireQuota(user: string, upload: Upload, more: number): Promise<void> {
    const { maxBytesPerUser } = this.#commitLoop.settings.fileStore;
    if (maxBytesPerUser === null) return;
    const { files } = await spaceOf(this.#db, user);
    const ofOtherUploads = this.#arrivals.of(user).fileBytes - upload.fileBytes;
    try {
      requireFileQuota(user, files, ofOtherUploads + upload.fileBytesAfter(more), maxBytesPerUser);
    } catch (refusal) {
      // In the instant of the refusal, or racing uploads could all be refused for each other's bytes.
      upload.leaveFiles();
      throw refusal;
    }
  }
}

/** How much more a user may have. Other programs may use the disk too, so what is shared out is what is free or Creel's. */
function availableOn({ size, free }: DiskSpace, ofEverybody: number, own: number): number {
  const { reserve } = includingReserve(Math.min(size, free + ofEverybody));
  // What the others have is gone from `free` already.
  return mostForUser({ capacity: free + own, reserve }, 0) - own;
}

function describe({ files, outputs, logs, cache }: UserSpace, arriving: number): string {
  const parts = Object.entries({ files, outputs, logs, "cache entries": cache, "unfinished uploads": arriving });
  const kept = parts.flatMap(([what, bytes]) => (bytes > 0 ? `${formatBytes(bytes)} of ${what}` : []));
  return kept.length > 0 ? new Intl.ListFormat("en-GB").format(kept) : "no bytes yet";
}
