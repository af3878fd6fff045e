import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import type { z } from "zod";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { bodyOf } from "../../system/http/download.ts";
import { firstBytes } from "../../util/streams.ts";
import { quote } from "../../util/wording.ts";

// The JSON that a registry sends. `what` names it in a message, as "its manifest" does.

export function requireDocumentSize(bytes: number, what: string): void {
  if (bytes > limits.imageDocumentBytes)
    throw new Error(`${what} is above the limit of ${formatBytes(limits.imageDocumentBytes)}`);
}

export async function readDocument(response: IncomingMessage, what: string): Promise<Buffer> {
  const bytes = await buffer(firstBytes(bodyOf(response), limits.imageDocumentBytes + 1));
  requireDocumentSize(bytes.length, what);
  return bytes;
}

export function parseDocument<T>(bytes: Buffer, schema: z.ZodType<T>, what: string): T {
  let json: unknown;
  try {
    json = JSON.parse(bytes.toString());
  } catch {
    throw new Error(`${what} is not JSON`);
  }
  const parsed = schema.safeParse(json);
  if (parsed.success) return parsed.data;
  throw new Error(`${what} is not valid, at ${quote(parsed.error.issues[0]?.path.join(".") || ".")}`);
}
