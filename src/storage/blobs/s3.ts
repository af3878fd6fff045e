import { randomBytes } from "node:crypto";
import { setMaxListeners } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { AbortMultipartUploadCommand, ListMultipartUploadsCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { Rejection } from "../../model/errors.ts";
import { damagedName, draftsName, labelName, parseBlobKey } from "../../system/blob-layout.ts";
import { connectToS3 } from "../../system/s3/client.ts";
import { describeS3Failure, s3CodeOf, statusOf } from "../../system/s3/failures.ts";
import { Fingerprint, fingerprintOf } from "../../util/streams.ts";
import {
  type BlobStore,
  blobPath,
  cannotUse,
  type Draft,
  type Expected,
  labelGone,
  type Permit,
  type Range,
  requireAtMost,
  requireChecksum,
} from "./blob-store.ts";
import { type Bucket, cutIntoParts, largestObjectBytes, Multipart, partBytes } from "./s3-multipart.ts";
import { deleteObject, getObject, listKeys, newDraftKey, putObject, sealOf } from "./s3-objects.ts";
import { cannot, probeBucket } from "./s3-probe.ts";

const patienceMs = 120_000;
/** Whoever stores the same bytes waits for their removal to end. */
const removalMs = 5000;
/** For this long after a large blob was copied to its key, an upload of the same bytes is taken for a client's retry. */
const retryWindowMs = 3_600_000;

/**
 * Blobs in a bucket. Each is sealed with its checksum in its metadata, which whoever else writes to that key drops.
 * A blob has its plain key, or keys with a random suffix, or both; any of these copies will do for a read.
 * Every failure of S3 comes out as a Rejection that says to try again.
 */
export class S3Blobs implements BlobStore {
  readonly location: string;
  readonly mayDeleteLate = true;
  readonly #bucket: Bucket;
  readonly #prefix: string;
  readonly #closing: AbortController;
  /** What this process is writing. Any other draft or unfinished upload is abandoned. */
  readonly #writing = new Set<{ key: string }>();
  readonly #justCopied = new Set<string>();
  #label: string | undefined;

  private constructor(bucket: Bucket, prefix: string, closing: AbortController) {
    this.location = locationOf(bucket.name, prefix);
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#closing = closing;
  }

  /** `prefix` is empty or ends in a slash. A wrong address, key, bucket or policy shows here. */
  static async open(name: string, prefix: string): Promise<S3Blobs> {
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    const location = locationOf(name, prefix);
    const [client, patientClient] = await Promise.all([connectToS3(), connectToS3(patienceMs)]).catch((error) => {
      throw cannot("reach", location, error);
    });
    const bucket = { name, client, patientClient, abortSignal: closing.signal, spareParts: 8 };
    await probeBucket(bucket, prefix, location);
    return new S3Blobs(bucket, prefix, closing);
  }

  /**
   * One part's worth waits in memory. More is streamed: to its own key if the checksum is known, where it stays unseen
   * until `keep`, and otherwise to a draft that `keep` copies.
   */
  space(): undefined {}

  async draft(bytes: AsyncIterable<Buffer>, expected: Expected): Promise<Draft> {
    const bucket = this.#bucket;
    const known = expected.newKey ? undefined : expected.sha256;
    const writing = { key: known === undefined ? newDraftKey(this.#prefix) : this.#keyOf(known) };
    const seen = new Fingerprint();
    let upload: Multipart | undefined;
    let isToDelete = false;
    const add = (part: Buffer): Promise<void> =>
      this.#ask(async () => {
        this.#writing.add(writing);
        upload ??= await Multipart.begin(bucket, writing.key, known ?? "draft");
        await upload.add(part);
      });
    const discard = async (): Promise<void> => {
      if (!this.#writing.delete(writing)) return;
      // What cannot go now goes with the next `dropAbandoned`.
      const gone = (isToDelete ? deleteObject(bucket, writing.key) : upload?.abandon())?.catch(() => {});
      await Promise.race([gone, sleep(removalMs, undefined, { ref: false })]);
    };
    try {
      const checkSize = (): void => requireAtMost(seen.size, Math.min(expected.maxBytes, largestObjectBytes));
      const rest = await cutIntoParts(seen.of(bytes, checkSize), add);
      const { sha256, size } = seen;
      requireChecksum(sha256, expected.sha256);
      const parts = upload;
      if (parts) {
        await add(rest);
        await this.#ask(() => parts.flush());
      }
      const keep = async (key: string): Promise<void> => {
        if (!parts) return putObject(bucket, key, rest, sha256);
        if (key === writing.key) await parts.complete();
        // A client that lost patience during a long copy sends the bytes again, and must not wait for a second one.
        // An older copy is written over, since it may have rotted under its seal.
        else if (!this.#justCopied.has(key) || (await sealOf(bucket, key)) !== sha256) {
          await parts.complete();
          isToDelete = known === undefined;
          await this.#copy(writing.key, key, sha256, size);
          this.#justCopied.add(key);
          setTimeout(() => this.#justCopied.delete(key), retryWindowMs).unref();
        }
        await discard();
      };
      const suffix = `.${randomBytes(8).toString("hex")}`;
      return {
        sha256,
        size,
        discard,
        keep: (underNewKey) => this.#ask(() => keep(this.#keyOf(sha256) + (underNewKey ? suffix : ""))),
      };
    } catch (error) {
      await discard();
      throw error;
    }
  }

  async read(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    try {
      const found = await this.#fromAnyCopy(sha256, (key) => getObject(this.#bucket, key, range));
      return found && this.#guard(found.bytes);
    } catch (error) {
      // As with a file, there is nothing past the end.
      if (statusOf(error) === 416) return this.#guard([]);
      throw this.#failure(error);
    }
  }

  async check(sha256: string, thorough: boolean): Promise<"intact" | "missing" | "damaged"> {
    const check = async (key: string): Promise<"intact" | "damaged" | undefined> => {
      const isSealed = (await sealOf(this.#bucket, key)) === sha256;
      if (isSealed && !thorough) return "intact";
      // The answer to a HEAD has no body, so only a GET tells a missing key from a missing bucket or a proxy's 404.
      const seen = await this.#fingerprint(key);
      if (!seen) return undefined;
      if (seen.sha256 !== sha256) return "damaged";
      if (!isSealed) await this.#copy(key, key, sha256, seen.size);
      return "intact";
    };
    return (await this.#ask(() => this.#fromAnyCopy(sha256, check))) ?? "missing";
  }

  remove(sha256: string, permit?: Permit): Promise<boolean> {
    return this.#ask(async () => this.#deleteAll(await this.#copiesOf(sha256), permit));
  }

  setAside(sha256: string, permit: Permit): Promise<boolean> {
    return this.#ask(async () => {
      const damaged: string[] = [];
      for (const key of await this.#copiesOf(sha256)) {
        const seen = await this.#fingerprint(key);
        if (!seen || seen.sha256 === sha256) continue;
        this.#justCopied.delete(key);
        await this.#copy(key, `${this.#prefix}${damagedName}/${sha256}`, "damaged", seen.size);
        damaged.push(key);
      }
      return this.#deleteAll(damaged, permit);
    });
  }

  async *list(): AsyncIterable<string[]> {
    await this.#ask(() => this.#requireLabel());
    for await (const keys of this.#guard(this.#ownKeys(this.#prefix)))
      yield keys.flatMap((key) => parseBlobKey(key)?.sha256 ?? []);
  }

  dropAbandoned(): Promise<void> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    const isAbandoned = (key: string): boolean => ![...this.#writing].some((each) => each.key === key);
    return this.#ask(async () => {
      await this.#requireLabel();
      for await (const keys of this.#ownKeys(`${this.#prefix}${draftsName}/`))
        for (const key of keys) if (isAbandoned(key)) await deleteObject(this.#bucket, key);
      for (let marker = {}, isMore = true; isMore; ) {
        // With no prefix, because MinIO takes one for a whole key.
        const page = await client.send(new ListMultipartUploadsCommand({ Bucket, ...marker }), { abortSignal });
        for (const { Key = "", UploadId } of page.Uploads ?? []) {
          if (!this.#isOwn(Key) || !isAbandoned(Key)) continue;
          await client
            .send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId }), { abortSignal })
            .catch((error) => {
              if (s3CodeOf(error) !== "NoSuchUpload") throw error;
            });
        }
        marker = { KeyMarker: page.NextKeyMarker, UploadIdMarker: page.NextUploadIdMarker };
        isMore = page.IsTruncated === true;
      }
    });
  }

  async readLabel(): Promise<string | undefined> {
    this.#label = await this.#ask(() => this.#fetchLabel());
    return this.#label;
  }

  async writeLabel(Body: string, replace: boolean): Promise<void> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    const put = (IfNoneMatch?: string) =>
      client.send(new PutObjectCommand({ Bucket, Key: this.#prefix + labelName, Body, IfNoneMatch }), { abortSignal });
    await this.#ask(() =>
      put(replace ? undefined : "*").catch(async (error) => {
        // Not every maker has conditional writes.
        if (statusOf(error) === 501) return (await this.#fetchLabel()) ?? put();
        if (statusOf(error) !== 412 && statusOf(error) !== 409) throw error;
        return undefined;
      }),
    );
    await this.readLabel();
  }

  close(): void {
    this.#closing.abort();
    this.#bucket.client.destroy();
    this.#bucket.patientClient.destroy();
  }

  /** A server that has come up on an empty disk, or a wrong one behind the same address, has lost no blob. */
  async #requireLabel(): Promise<void> {
    if (this.#label !== undefined && (await this.#fetchLabel()) !== this.#label) throw labelGone();
  }

  async #fetchLabel(): Promise<string | undefined> {
    const found = await getObject(this.#bucket, this.#prefix + labelName);
    return found && text(found.bytes);
  }

  /** Nothing, when the blob is missing. Most blobs have only their plain key, so a list is seldom needed. */
  async #fromAnyCopy<T>(sha256: string, use: (key: string) => Promise<T | undefined>): Promise<T | undefined> {
    let found = await use(this.#keyOf(sha256));
    if (found === undefined) for (const key of await this.#copiesOf(sha256)) found ??= await use(key);
    if (found === undefined) await this.#requireLabel();
    return found;
  }

  async #copiesOf(sha256: string): Promise<string[]> {
    const copies: string[] = [];
    for await (const keys of this.#ownKeys(this.#keyOf(sha256))) copies.push(...keys);
    return copies;
  }

  async #fingerprint(key: string): Promise<Fingerprint | undefined> {
    const found = await getObject(this.#bucket, key);
    if (!found) return undefined;
    return fingerprintOf(found.bytes);
  }

  /** The two keys may be one, to seal an object. */
  async #copy(from: string, to: string, seal: string, size: number): Promise<void> {
    if (size <= partBytes) {
      const found = await getObject(this.#bucket, from);
      if (!found) throw new Error("the object has just been removed");
      return putObject(this.#bucket, to, await buffer(found.bytes), seal);
    }
    const writing = { key: to };
    this.#writing.add(writing);
    await Multipart.write(this.#bucket, to, seal, (upload) => upload.copy(from, size)).finally(() =>
      this.#writing.delete(writing),
    );
  }

  /** The keys are chosen before the permit is given, so none of them can be one that a later leader has written. */
  async #deleteAll(keys: string[], permit: Permit | undefined): Promise<boolean> {
    if (keys.length === 0 || (permit && !(await permit()))) return true;
    const deleted = keys.map((key) => deleteObject(this.#bucket, key, AbortSignal.timeout(removalMs)));
    return (await Promise.all(deleted)).every(Boolean);
  }

  async *#ownKeys(prefix: string): AsyncIterable<string[]> {
    for await (const keys of listKeys(this.#bucket, prefix)) yield keys.filter((key) => this.#isOwn(key));
  }

  /** Whatever else is below the prefix, another cluster too, is left alone. */
  #isOwn(key: string): boolean {
    return parseBlobKey(key)?.prefix === this.#prefix;
  }

  #keyOf(sha256: string): string {
    return this.#prefix + blobPath(sha256);
  }

  async #ask<T>(request: () => Promise<T>): Promise<T> {
    try {
      return await request();
    } catch (error) {
      throw this.#failure(error);
    }
  }

  async *#guard<T>(items: AsyncIterable<T> | Iterable<T>): AsyncIterable<T> {
    try {
      yield* items;
    } catch (error) {
      throw this.#failure(error);
    }
  }

  #failure(error: unknown): Rejection {
    return error instanceof Rejection ? error : cannotUse(this.location, describeS3Failure(error));
  }
}

function locationOf(bucket: string, prefix: string): string {
  return `s3://${bucket}/${prefix}`.slice(0, -1);
}
