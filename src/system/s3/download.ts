import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { GetObjectCommand, type GetObjectCommandOutput, type S3Client } from "@aws-sdk/client-s3";
import { isPassing } from "./failures.ts";

const retryMs = 1000;

export interface Download {
  /** What S3 said of the object. */
  about: Omit<GetObjectCommandOutput, "Body">;
  /** It throws rather than end early. */
  bytes: AsyncGenerator<Buffer>;
  /** For one whose bytes are not wanted after all. */
  cancel(): void;
}

/**
 * A broken connection is taken up where it stopped, as long as each one brings something. So a reader may pause for
 * longer than a connection may be silent. While S3 is away, it is asked again for `patienceMs`.
 */
export async function download(
  client: S3Client,
  object: { Bucket: string; Key: string },
  { start = 0, end, patienceMs = 0 }: { start?: number; end?: number; patienceMs?: number },
  abortSignal: AbortSignal,
): Promise<Download> {
  const send = async (command: GetObjectCommand): Promise<GetObjectCommandOutput> => {
    for (const deadline = performance.now() + patienceMs; ; await sleep(retryMs, undefined, { signal: abortSignal })) {
      try {
        return await client.send(command, { abortSignal });
      } catch (error) {
        if (!isPassing(error) || performance.now() >= deadline) throw error;
      }
    }
  };
  const get = async (from: number, IfMatch?: string) => {
    const Range = from > 0 || end !== undefined ? `bytes=${from}-${end ?? ""}` : undefined;
    const { Body, ...about } = await send(new GetObjectCommand({ ...object, Range, IfMatch }));
    // It can fail before anybody reads it, and the reader then gets the error.
    const body = (Body as Readable).on("error", () => {});
    if (Range === undefined || about.ContentRange?.startsWith(`bytes ${from}-`)) return { about, body };
    body.destroy();
    throw new Error("S3 did not answer with the range that was asked for");
  };
  let { about, body } = await get(start);
  async function* read(): AsyncGenerator<Buffer> {
    for (let position = start, idle = 0; ; ) {
      try {
        for await (const chunk of body) {
          position += chunk.length;
          idle = 0;
          yield chunk;
        }
        return;
      } catch (error) {
        if (position - start === about.ContentLength) return;
        if (++idle > 2) throw error;
      }
      ({ body } = await get(position, about.ETag));
    }
  }
  return { about, bytes: read(), cancel: () => body.destroy() };
}
