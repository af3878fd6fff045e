import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { digestPattern } from "../../model/image-name.ts";
import { bodyOf, type ExternalResponse } from "../../system/http/download.ts";
import { DownloadRetryPolicy, type Resume } from "../../system/http/retries.ts";
import { Fingerprint } from "../../util/streams.ts";
import { readOrigin, writeDownload } from "../files/downloads.ts";
import type { Origin } from "../files/origin.ts";
import { readDocument, requireDocumentSize } from "./documents.ts";
import { type Access, RegistrySession } from "./registry-session.ts";

/** Names a manifest or a blob. */
export interface Descriptor {
  digest: string;
  size: number;
}

const accept = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

export const digestOf = (bytes: Buffer | string): string =>
  `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** A registry's repository, as one login sees it. Passing faults are waited out, and all bytes are checked. */
export class Repository {
  readonly registry: string;
  readonly isAnonymous: boolean;
  readonly #session: RegistrySession;
  readonly #onFault: (fault: Error) => void;

  constructor(access: Access, onFault: (fault: Error) => void) {
    this.registry = access.name.registry;
    this.isAnonymous = !access.credentials;
    this.#session = new RegistrySession(access);
    this.#onFault = onFault;
  }

  /** The digest of a manifest that this login may pull, by a tag or a digest. */
  async lookUp(reference: string, signal: AbortSignal): Promise<string> {
    // Docker Hub's rate limit counts no HEAD. But only a GET says what is wrong, and not every registry gives the digest.
    const answer = await this.#head(`manifests/${reference}`, signal);
    const { statusCode, headers } = answer.response;
    // A wrong password is not tried again, since a few tries may lock the account.
    if (statusCode === 401) throw await this.#session.failureOf(answer, "");
    const digest = statusCode === 200 ? String(headers["docker-content-digest"]) : "";
    const isAnswer = digestPattern.test(digest) && (digest === reference || !digestPattern.test(reference));
    return isAnswer ? digest : digestOf(await this.manifest(reference, signal));
  }

  manifest(reference: string, signal: AbortSignal): Promise<Buffer> {
    const isDigest = digestPattern.test(reference);
    return new DownloadRetryPolicy(signal, this.#onFault).run(async () => {
      const answer = await this.#session.request(`manifests/${reference}`, { headers: { accept } }, signal);
      if (answer.response.statusCode !== 200)
        throw await this.#session.failureOf(answer, `the registry has no such image or ${isDigest ? "digest" : "tag"}`);
      const bytes = await readDocument(answer.response, "its manifest");
      if (isDigest) requireDigest(digestOf(bytes), reference, "its manifest");
      return bytes;
    });
  }

  async hasBlob(digest: string, signal: AbortSignal): Promise<boolean> {
    return (await this.#head(`blobs/${digest}`, signal)).response.statusCode === 200;
  }

  config(config: Descriptor, signal: AbortSignal): Promise<Buffer> {
    requireDocumentSize(config.size, "its config");
    return this.#readBlob(config, "its config", signal, () => {}, buffer);
  }

  /** `onBytes` is told how many have arrived. */
  saveLayer(layer: Descriptor, path: string, signal: AbortSignal, onBytes: (count: number) => void): Promise<void> {
    return this.#readBlob(layer, "a layer", signal, onBytes, (bytes) => writeDownload(bytes, path, signal));
  }

  #head(path: string, signal: AbortSignal): Promise<ExternalResponse> {
    return new DownloadRetryPolicy(signal, this.#onFault).run(async () => {
      // Every application's start asks about its tag, and connecting takes longer than the answer.
      const options = { method: "HEAD", headers: { accept }, keepsConnection: true };
      const answer = await this.#session.request(path, options, signal);
      answer.response.resume();
      return answer;
    });
  }

  #readBlob<T>(
    blob: Descriptor,
    what: string,
    signal: AbortSignal,
    onBytes: (count: number) => void,
    use: (bytes: AsyncIterable<Buffer>) => Promise<T>,
  ): Promise<T> {
    const wrongSize = (how: string): Error =>
      new Error(`${what} has the wrong size: the registry sent ${how} than the ${blob.size} bytes of ${blob.digest}`);
    return readOrigin(this.#blobOrigin(blob, what), { signal, onFault: this.#onFault }, async ({ bytes }) => {
      const seen = new Fingerprint();
      const count = (): void => {
        if (seen.size > blob.size) throw wrongSize("more");
        onBytes(seen.size);
      };
      const result = await use(seen.of(bytes as AsyncIterable<Buffer>, count));
      if (seen.size < blob.size) throw wrongSize("fewer");
      requireDigest(`sha256:${seen.sha256}`, blob.digest, what);
      return result;
    });
  }

  #blobOrigin({ digest }: Descriptor, what: string): Origin {
    const path = `blobs/${digest}`;
    return {
      name: digest,
      open: async (signal, _, retries) => {
        const answer = await this.#session.request(path, {}, signal);
        if (answer.response.statusCode !== 200)
          throw await this.#session.failureOf(answer, `the registry lacks ${what}, ${digest}`);
        const resume: Resume = async (offset) => {
          const { response } = await this.#session.request(path, { headers: { range: `bytes=${offset}-` } }, signal);
          const isRest =
            response.statusCode === 206 && response.headers["content-range"]?.startsWith(`bytes ${offset}-`);
          if (isRest) return bodyOf(response);
          response.destroy();
          return undefined;
        };
        return { bytes: retries.resuming(bodyOf(answer.response), resume) };
      },
    };
  }
}

function requireDigest(actual: string, expected: string, what: string): void {
  if (actual !== expected) throw new Error(`${what} has the wrong digest: the registry sent ${actual} for ${expected}`);
}
