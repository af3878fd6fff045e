import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import {
  AbortMultipartUploadCommand,
  DeleteObjectCommand,
  HeadObjectCommand,
  ListMultipartUploadsCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from "@aws-sdk/client-s3";
import { Rejection } from "../../core/model/errors.ts";
import { draftsName, labelName, parseBlobKey, sealName } from "../../system/blob-layout.ts";
import { connectToS3 } from "../../system/s3/client.ts";
import { type Download, download } from "../../system/s3/download.ts";
import { describeS3Failure, nameOf, statusOf } from "../../system/s3/failures.ts";
import { Fingerprint } from "../../system/streams.ts";
import {
  type BlobStore,
  blobPath,
  type Draft,
  type Expected,
  type Range,
  requireAtMost,
  requireChecksum,
} from "./blob-store.ts";
import { type Bucket, cutIntoParts, largestObjectBytes, Multipart, partBytes } from "./s3-multipart.ts";

const patienceMs = 120_000;
/** A removal that is retried for long could arrive after the same bytes have been stored again. */
const removalMs = 5000;

/**
 * Blobs in a bucket. Each is sealed with its checksum in its metadata, which whoever else writes to that key drops.
 * Every failure of S3 comes out as a Rejection that says to try again.
 */
export class S3Blobs implements BlobStore {
  readonly location: string;
  readonly #bucket: Bucket;
  readonly #prefix: string;
  readonly #closing: AbortController;
  /** What this process is writing. Any other draft or unfinished upload is abandoned. */
  readonly #writing = new Set<{ key: string }>();
  #label: string | undefined;

  private constructor(bucket: Bucket, prefix: string, closing: AbortController) {
    this.location = `s3://${bucket.name}/${prefix}`.slice(0, -1);
    this.#bucket = bucket;
    this.#prefix = prefix;
    this.#closing = closing;
  }

  /** `prefix` is empty or ends in a slash. A wrong address, key, bucket or policy shows here. */
  static async open(name: string, prefix: string): Promise<S3Blobs> {
    const closing = new AbortController();
    setMaxListeners(0, closing.signal);
    let step = "reach";
    try {
      const [client, patientClient] = await Promise.all([connectToS3(), connectToS3(patienceMs)]);
      const bucket = { name, client, patientClient, abortSignal: closing.signal, spareParts: 8 };
      const store = new S3Blobs(bucket, prefix, closing);
      const key = store.#newDraftKey();
      step = "list";
      const { Name } = await client.send(new ListObjectsV2Command({ Bucket: name, Prefix: prefix, MaxKeys: 1 }));
      if (Name === undefined) throw new Error("the answer is not one of S3's; check AWS_ENDPOINT_URL");
      step = "list the unfinished uploads of";
      await client.send(new ListMultipartUploadsCommand({ Bucket: name, MaxUploads: 1 }));
      step = "write to";
      await store.#put(key, Buffer.alloc(0), "draft");
      step = "read from";
      await store.#fetchLabel();
      step = "delete from";
      await store.#delete(key);
      return store;
    } catch (error) {
      throw new Rejection(
        "invalid",
        `cannot ${step} ${`s3://${name}/${prefix}`.slice(0, -1)}: ${describeS3Failure(error)}`,
      );
    }
  }

  /**
   * One part's worth waits in memory. More is streamed: to its own key if the checksum is known, where it stays unseen
   * until `keep`, and otherwise to a draft that `keep` copies.
   */
  async draft(bytes: AsyncIterable<Buffer>, expected: Expected): Promise<Draft> {
    const writing = { key: expected.sha256 === undefined ? this.#newDraftKey() : this.#keyOf(expected.sha256) };
    const seen = new Fingerprint();
    let upload: Multipart | undefined;
    let isToDelete = false;
    const add = (part: Buffer): Promise<void> =>
      this.#ask(async () => {
        this.#writing.add(writing);
        upload ??= await Multipart.begin(this.#bucket, writing.key, expected.sha256 ?? "draft");
        await upload.add(part);
      });
    const discard = async (): Promise<void> => {
      if (!this.#writing.delete(writing)) return;
      // What cannot go now goes with the next `dropAbandoned`.
      const gone = (isToDelete ? this.#delete(writing.key) : upload?.abandon())?.catch(() => {});
      await Promise.race([gone, sleep(removalMs, undefined, { ref: false })]);
    };
    try {
      const checkSize = (): void => requireAtMost(seen.size, Math.min(expected.maxBytes, largestObjectBytes));
      const rest = await cutIntoParts(seen.of(bytes, checkSize), add);
      const { sha256, size } = seen;
      requireChecksum(sha256, expected.sha256);
      const parts = upload;
      if (!parts)
        return { sha256, size, discard, keep: () => this.#ask(() => this.#put(this.#keyOf(sha256), rest, sha256)) };
      await add(rest);
      await this.#ask(() => parts.flush());
      const keep = async (): Promise<void> => {
        if (expected.sha256 !== undefined) await parts.complete();
        // A client that lost patience during a long copy sends the bytes again, and must not wait for a second one.
        else if (!(await this.#isSealed(sha256))) {
          await parts.complete();
          isToDelete = true;
          await this.#copy(writing.key, sha256, size);
        }
        await discard();
      };
      return { sha256, size, discard, keep: () => this.#ask(keep) };
    } catch (error) {
      await discard();
      throw error;
    }
  }

  async read(sha256: string, range: Range = {}): Promise<AsyncIterable<Buffer> | undefined> {
    const key = this.#keyOf(sha256);
    try {
      const found = await this.#get(key, range);
      if (found) return this.#guard(found.bytes);
      await this.#requireLabel();
      return undefined;
    } catch (error) {
      // As with a file, there is nothing past the end.
      if (statusOf(error) === 416) return this.#guard([]);
      throw this.#failure(error);
    }
  }

  async check(sha256: string, thorough: boolean): Promise<"intact" | "missing" | "damaged"> {
    const isSealed = await this.#ask(() => this.#isSealed(sha256));
    if (isSealed && !thorough) return "intact";
    // The answer to a HEAD has no body, so only a GET tells a missing key from a missing bucket or a proxy's 404.
    const bytes = await this.read(sha256);
    if (!bytes) return "missing";
    const seen = new Fingerprint();
    for await (const _ of seen.of(bytes));
    if (seen.sha256 !== sha256) return "damaged";
    if (!isSealed) await this.#ask(() => this.#copy(this.#keyOf(sha256), sha256, seen.size));
    return "intact";
  }

  remove(sha256: string): Promise<void> {
    return this.#ask(() => this.#delete(this.#keyOf(sha256), AbortSignal.timeout(removalMs)));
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
        for (const key of keys) if (isAbandoned(key)) await this.#delete(key);
      for (let marker = {}, isMore = true; isMore; ) {
        // With no prefix, because MinIO takes one for a whole key.
        const page = await client.send(new ListMultipartUploadsCommand({ Bucket, ...marker }), { abortSignal });
        for (const { Key = "", UploadId } of page.Uploads ?? []) {
          if (!this.#isOwn(Key) || !isAbandoned(Key)) continue;
          await client
            .send(new AbortMultipartUploadCommand({ Bucket, Key, UploadId }), { abortSignal })
            .catch((error) => {
              if (nameOf(error) !== "NoSuchUpload") throw error;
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
    if (this.#label !== undefined && (await this.#fetchLabel()) !== this.#label)
      throw new Error(`its ${labelName} is gone or has changed, so these may not be the cluster's blobs`);
  }

  async #fetchLabel(): Promise<string | undefined> {
    const found = await this.#get(this.#prefix + labelName, {});
    return found && text(found.bytes);
  }

  async #get(Key: string, range: Range): Promise<Download | undefined> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    return download(client, { Bucket, Key }, range, abortSignal).catch((error) => {
      if (nameOf(error) !== "NoSuchKey") throw error;
      return undefined;
    });
  }

  async #isSealed(sha256: string): Promise<boolean> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    try {
      const { Metadata } = await client.send(new HeadObjectCommand({ Bucket, Key: this.#keyOf(sha256) }), {
        abortSignal,
      });
      return Metadata?.[sealName] === sha256;
    } catch (error) {
      // A refusal of a HEAD gives no reason. The request that follows will.
      if ([400, 403, 404].includes(statusOf(error) ?? 0)) return false;
      throw error;
    }
  }

  async #put(Key: string, Body: Buffer, seal: string): Promise<void> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    await client.send(new PutObjectCommand({ Bucket, Key, Body, Metadata: { [sealName]: seal } }), { abortSignal });
  }

  /** Makes a sealed blob of an object, which may be the blob itself. */
  async #copy(from: string, sha256: string, size: number): Promise<void> {
    const writing = { key: this.#keyOf(sha256) };
    if (size <= partBytes) {
      const found = await this.#get(from, {});
      return found && this.#put(writing.key, await buffer(found.bytes), sha256);
    }
    let upload: Multipart | undefined;
    try {
      this.#writing.add(writing);
      upload = await Multipart.begin(this.#bucket, writing.key, sha256);
      await upload.copy(from, size);
      await upload.complete();
    } finally {
      this.#writing.delete(writing);
      await upload?.abandon().catch(() => {});
    }
  }

  async #delete(Key: string, deadline?: AbortSignal): Promise<void> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    abortSignal.throwIfAborted();
    await client.send(new DeleteObjectCommand({ Bucket, Key }), { abortSignal: deadline ?? abortSignal });
  }

  async *#ownKeys(Prefix: string): AsyncIterable<string[]> {
    const { name: Bucket, client, abortSignal } = this.#bucket;
    let ContinuationToken: string | undefined;
    do {
      const page = await client.send(new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken }), { abortSignal });
      yield (page.Contents ?? []).flatMap(({ Key = "" }) => (this.#isOwn(Key) ? Key : []));
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
  }

  /** Whatever else is below the prefix, another cluster too, is left alone. */
  #isOwn(key: string): boolean {
    return parseBlobKey(key)?.prefix === this.#prefix;
  }

  #keyOf(sha256: string): string {
    return this.#prefix + blobPath(sha256);
  }

  #newDraftKey(): string {
    return `${this.#prefix}${draftsName}/${randomUUID()}`;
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
    if (error instanceof Rejection) return error;
    return new Rejection(
      "unavailable",
      `the server cannot use ${this.location}: ${describeS3Failure(error)}. Try again`,
    );
  }
}
