import type { IncomingMessage, ServerResponse } from "node:http";
import pLimit, { type LimitFunction } from "p-limit";
import type { Logger } from "pino";
import { parseToken } from "../../../../hadoop/security/token.ts";
import { UserCounts } from "../../../../model/shared-limits.ts";
import { getOrAdd } from "../../../../util/collections/maps.ts";
import { messageOf } from "../../../../util/errors.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import { findPartition, type Partition } from "./map-output.ts";
import { type FetchRequest, protocolHeaders, readFetchRequest, ShuffleRefusal } from "./request.ts";
import { TransferSlots } from "./transfer-slots.ts";

/** One job may have only a part of the node's transfers, so that it cannot shut the others out by reading slowly. */
export const fetchLimits = { transfers: 128, transfersOfJob: 32, waiting: 2048, waitingOfJob: 512 };
/** MapReduce reads Retry-After as milliseconds. */
const retryAfterMs = "1000";
/** As long as a reducer itself waits for a byte. */
const idleMs = 180_000;
const chunkBytes = 256 * 1024;

/** Serves maps' output to the reducers of MapReduce and Tez. docs/reference/shuffle.md describes it. */
export class MapReduceShuffle {
  readonly #apps: ShuffleApps;
  readonly #log: Logger;
  readonly #transfers = new TransferSlots(fetchLimits.transfers);
  readonly #transfersOf = new Map<string, LimitFunction>();
  /** The applications with a failure in the log. One is enough to lead to the cause, and a job must not fill the log. */
  readonly #logged = new Set<string>();
  readonly #accepted = new UserCounts();

  constructor(apps: ShuffleApps, log: Logger) {
    this.#apps = apps;
    this.#log = log;
    apps.on("forgotten", (appId) => {
      this.#transfersOf.delete(appId);
      this.#logged.delete(appId);
    });
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    let appId: string | undefined;
    try {
      const wanted = readFetchRequest(request, request.socket.localPort ?? 0, (id) => this.#keyOf(id));
      appId = wanted.appId;
      request.socket.setTimeout(idleMs);
      await this.#inTurn(appId, async () => request.socket.destroyed || this.#send(wanted, response));
    } catch (error) {
      const status = error instanceof ShuffleRefusal ? error.status : 500;
      // A reducer that is short of memory hangs up, and asks again later.
      const isFault = status === 500 && !request.socket.destroyed;
      if (isFault && appId && !this.#logged.has(appId)) {
        this.#logged.add(appId);
        this.#log.warn(`a reducer of ${appId} has failed to fetch: ${messageOf(error)}`);
      }
      if (response.headersSent) return void response.destroy();
      const headers = { ...protocolHeaders, "content-type": "text/plain; charset=utf-8", connection: "close" };
      response.writeHead(status, { ...headers, ...(status === 429 && { "retry-after": retryAfterMs }) });
      response.end(`${messageOf(error)}\n`);
    }
  }

  #keyOf(appId: string): Uint8Array | undefined {
    const token = this.#apps.secretOf(appId, "mapreduce_shuffle");
    return token && parseToken(token)?.password;
  }

  /** Tez counts a 429 as a failed fetch, so a request rather waits. */
  async #inTurn(appId: string, transfer: () => Promise<unknown>): Promise<void> {
    const ofJob = getOrAdd(this.#transfersOf, appId, () => pLimit(fetchLimits.transfersOfJob));
    const user = this.#apps.userOf(appId);
    if (
      ofJob.pendingCount >= fetchLimits.waitingOfJob ||
      !this.#accepted.allows(fetchLimits.transfers + fetchLimits.waiting, user)
    )
      throw new ShuffleRefusal(429, "this node has too many fetches waiting; try again");
    this.#accepted.add(user, 1);
    await ofJob(() => this.#transfers.run(user, transfer)).finally(() => this.#accepted.add(user, -1));
  }

  /** Every partition is found before the status is sent, since a later failure can only cut the connection. */
  async #send({ appId, reduce, maps, keepsAlive, replyHash }: FetchRequest, response: ServerResponse): Promise<void> {
    const partitions: Partition[] = [];
    for (const map of maps) partitions.push(await findPartition(this.#apps, appId, map, reduce));
    response.writeHead(200, {
      ...protocolHeaders,
      ReplyHash: replyHash,
      "content-length": partitions.reduce((sum, { header, length }) => sum + header.length + length, 0),
      ...(!keepsAlive && { connection: "close" }),
    });
    // One buffer serves the whole transfer. A new one for each piece would let the agent grow until its next collection.
    const buffer = Buffer.allocUnsafeSlow(Math.min(chunkBytes, Math.max(...partitions.map(({ length }) => length))));
    for (const partition of partitions) await this.#sendPartition(appId, partition, buffer, response);
    response.end();
  }

  /** One file is open at a time, however many maps a request names. */
  async #sendPartition(
    appId: string,
    { header, path, offset, length }: Partition,
    buffer: Buffer,
    response: ServerResponse,
  ): Promise<void> {
    await written(response, header);
    if (length === 0) return;
    const { handle } = await this.#apps.open(appId, path);
    try {
      for (let sent = 0; sent < length; ) {
        const { bytesRead } = await handle.read(buffer, 0, Math.min(buffer.length, length - sent), offset + sent);
        if (bytesRead === 0) throw new Error(`${path} has become shorter than its index says`);
        await written(response, buffer.subarray(0, bytesRead));
        sent += bytesRead;
      }
    } finally {
      await handle.close();
    }
  }
}

/** Resolves when the kernel has the bytes. Node calls no callback for a write that is waiting when the connection closes. */
function written(response: ServerResponse, bytes: Buffer): Promise<void> {
  const { socket } = response.req;
  return new Promise((resolve, reject) => {
    const fail = (): void => reject(new Error("the reducer has hung up"));
    if (socket.destroyed) return fail();
    socket.once("close", fail);
    response.write(bytes, (error) => {
      socket.off("close", fail);
      if (error) reject(error);
      else resolve();
    });
  });
}
