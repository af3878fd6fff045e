import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { parseAppId } from "../../../../model/ids.ts";

/** Both sides send these, and refuse a peer that does not. */
export const protocolHeaders = { name: "mapreduce", version: "1.0.0" };

/** With the status that Hadoop's own service gives. */
export class ShuffleRefusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** A reducer's request for its part of some maps' output. */
export interface FetchRequest {
  appId: string;
  reduce: number;
  /** The ids of the maps' attempts, each of which names a folder. */
  maps: string[];
  keepsAlive: boolean;
  /** Proves to the reducer that this node has the job's key too. */
  replyHash: string;
}

/** Throws a ShuffleRefusal unless the request is well formed, and signed with the key of the job that it names. */
export function readFetchRequest(
  { method, url = "", headers }: Pick<IncomingMessage, "method" | "url" | "headers">,
  port: number,
  keyOf: (appId: string) => Uint8Array | undefined,
): FetchRequest {
  if (method !== "GET") throw new ShuffleRefusal(405, "map output is fetched with GET");
  if (headers.name !== protocolHeaders.name || headers.version !== protocolHeaders.version)
    throw new ShuffleRefusal(400, `this service speaks ${protocolHeaders.name} ${protocolHeaders.version}`);
  const query = new URLSearchParams(url.replace(/^[^?]*/, ""));
  const [job, reduce] = [onlyValue(query, "job"), onlyValue(query, "reduce")];
  const maps = query.getAll("map").flatMap((list) => list.split(","));
  if (maps.length === 0) throw new ShuffleRefusal(400, "the parameter map is missing");
  if (!/^-?\d{1,9}$/.test(reduce)) throw new ShuffleRefusal(400, "the parameter reduce has to be one number");

  const appId = job.startsWith("job_") ? parseAppId(job.replace("job", "application"))?.id : undefined;
  const key = appId && keyOf(appId);
  const hash = String(headers.urlhash);
  // One answer for both, so that a stranger does not learn which jobs have run here.
  if (!appId || !key || !isSame(hash, sign(key, `${port}${url}`)))
    throw new ShuffleRefusal(401, "this node has no output of that job, or the request's UrlHash is wrong");
  const keepsAlive = query.get("keepAlive")?.toLowerCase() === "true";
  return { appId, reduce: Number(reduce), maps, keepsAlive, replyHash: sign(key, hash) };
}

function onlyValue(query: URLSearchParams, name: string): string {
  const [value, ...more] = query.getAll(name);
  if (value === undefined) throw new ShuffleRefusal(400, `the parameter ${name} is missing`);
  if (more.length > 0) throw new ShuffleRefusal(400, `the parameter ${name} is given more than once`);
  return value;
}

function sign(key: Uint8Array, text: string): string {
  return createHmac("sha1", key).update(text).digest("base64");
}

function isSame(given: string, expected: string): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(expected)];
  return a.length === b.length && timingSafeEqual(a, b);
}
