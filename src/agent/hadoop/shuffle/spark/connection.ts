import type { Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { isPassing, Rejection } from "../../../../model/errors.ts";
import type { KeyedMutex } from "../../../../util/keyed-mutex.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import { Access } from "./access.ts";
import { bytesOf, ExecutorBlocks, type Segment } from "./blocks.ts";
import { type AppCall, answers, noPush, readCall } from "./calls.ts";
import { Channel } from "./channel.ts";
import type { Executors } from "./executors.ts";
import { type BlockRequest, blockFailure, blockHead, callFailure, readRequest, reply } from "./frames.ts";
import type { Limits, Quota } from "./limits.ts";
import { type BlockStream, Streams } from "./streams.ts";

/** What all connections share. */
export interface Shared {
  apps: Pick<ShuffleApps, "secretOf" | "open" | "remove">;
  executors: Executors;
  limits: Limits;
  requestBytes: Quota;
  turns: KeyedMutex;
  /** How many blocks are being sent. */
  sending: number;
}

export interface Peer {
  /** Whether it may use an application that has no secret. */
  isTrusted(): Promise<boolean>;
  /** Told once, when it has shown for which application it speaks. Throws to turn it away. */
  identified(appId: string): void;
}

/** What a stream, or an executor in an answer, is charged beyond its own bytes. */
const overheadBytes = 1024;
/** The blocks that are being sent share this for their buffers, within the two bounds below. */
const sendingBytes = 16 * 1024 * 1024;
const [smallestBuffer, largestBuffer] = [16 * 1024, 1024 * 1024];
/** After a failed key exchange, Spark tries SASL on the same connection. */
const mostStrangerFailures = 2;

/**
 * One client's requests, answered in their order. The next is not read until the last is answered, which bounds both.
 * Spark fetches again after a broken connection, but recomputes a stage after a refusal. So whatever may pass closes the connection.
 */
export class Connection {
  readonly #channel: Channel;
  readonly #shared: Shared;
  readonly #peer: Peer;
  readonly #access: Access;
  readonly #streams = new Streams();
  readonly #held: (() => void)[] = [];
  /** Kept for one stream only, so that no number of open streams holds more than their requests. */
  #current: { stream: BlockStream; blocks: ExecutorBlocks } | undefined;
  #strangerFailures = 0;

  constructor(socket: Socket, shared: Shared, peer: Peer) {
    this.#channel = new Channel(socket);
    this.#shared = shared;
    this.#peer = peer;
    this.#access = new Access((appId) => shared.apps.secretOf(appId, "spark_shuffle"), peer.isTrusted);
  }

  /** Resolves when the client has closed, and rejects when the connection has to be. */
  async serve(): Promise<void> {
    try {
      for (let length = await this.#channel.nextLength(); length; length = await this.#channel.nextLength()) {
        await this.#admitFrame(length);
        await this.#answer(await this.#channel.read(length));
        this.#releaseHeld();
      }
    } finally {
      this.#releaseHeld();
      this.#streams.close();
    }
  }

  async #admitFrame(length: number): Promise<void> {
    const { strangerFrameBytes, frameBytes } = this.#shared.limits;
    if (length <= strangerFrameBytes) return;
    const most = this.#access.appId !== undefined || (await this.#peer.isTrusted()) ? frameBytes : strangerFrameBytes;
    if (length > most) throw new Rejection("tooLarge", `a frame has ${length} bytes, and may have ${most}`);
    this.#hold(length);
  }

  /** Charges memory until the current request has been answered. */
  #hold(bytes: number): void {
    this.#held.push(this.#shared.requestBytes.take(this.#access.appId ?? "", bytes));
  }

  #releaseHeld(): void {
    for (const release of this.#held.splice(0)) release();
  }

  async #answer(frame: Buffer): Promise<void> {
    // One large frame is parsed in each turn of the event loop, however many connections have sent one.
    if (frame.length > this.#shared.limits.strangerFrameBytes) await this.#shared.turns.take("parse", nextTurn);
    const request = readRequest(frame);
    if (request.kind === "block") return this.#sendBlock(request);
    if (request.kind === "push") {
      await this.#channel.write(callFailure(request.id, noPush().message));
      // An upload's bytes follow its frame.
      throw noPush();
    }
    try {
      await this.#call(request.id, request.body, frame.length);
    } catch (error) {
      await this.#refuse(error, (message) => callFailure(request.id, message));
    }
  }

  async #refuse(error: unknown, failure: (message: string) => Buffer): Promise<void> {
    if (!(error instanceof Rejection) || isPassing(error)) throw error;
    await this.#channel.write(failure(`Creel's shuffle service: ${error.message}`));
    if (this.#access.appId === undefined && ++this.#strangerFailures >= mostStrangerFailures) throw error;
    // A refusal may have waited for nothing, and thousands more can be queued behind it.
    await nextTurn();
  }

  async #call(id: bigint, body: Buffer, frameBytes: number): Promise<void> {
    const call = readCall(body);
    const wasStranger = this.#access.appId === undefined;
    const noteIdentity = (): void => {
      if (wasStranger && this.#access.appId !== undefined) this.#peer.identified(this.#access.appId);
    };
    if (call.kind === "sasl" || call.kind === "keyExchange") {
      const { answer, ciphers } = this.#access.logIn(call);
      noteIdentity();
      await this.#channel.write(reply(id, answer));
      this.#channel.ciphers = ciphers;
    } else {
      await this.#access.require(call.appId);
      noteIdentity();
      await this.#channel.write(reply(id, await this.#act(call, frameBytes)));
    }
  }

  async #act(call: AppCall, frameBytes: number): Promise<Buffer> {
    const { executors, requestBytes } = this.#shared;
    switch (call.kind) {
      case "register":
        await executors.register(call);
        return answers.registered;
      case "open": {
        const release = requestBytes.take(call.appId, frameBytes + overheadBytes);
        return answers.opened(this.#streams.add({ ...call, release }), call.blocks.length);
      }
      case "remove":
        return answers.removed(await (await this.#blocksOf(call)).remove(call.names));
      case "diagnose":
        return answers.diagnosed(
          await (await this.#blocksOf(call)).diagnose(call.block, call.checksum, call.algorithm),
        );
      case "localDirs":
        return this.#localDirs(call.appId, call.executors);
    }
  }

  async #localDirs(appId: string, ids: Iterable<string>): Promise<Buffer> {
    const found = new Map<string, string[]>();
    for (const id of ids) {
      if (found.has(id)) continue;
      const { dirs } = await this.#shared.executors.find(appId, id);
      this.#hold(dirs.join().length + overheadBytes);
      found.set(id, dirs);
    }
    return answers.localDirs(found);
  }

  async #blocksOf({ appId, executor }: { appId: string; executor: string }): Promise<ExecutorBlocks> {
    return new ExecutorBlocks(this.#shared.apps, appId, await this.#shared.executors.find(appId, executor));
  }

  async #sendBlock(request: BlockRequest): Promise<void> {
    let segment: Segment;
    try {
      const { stream, block } = this.#streams.take(request.streamId, request.index);
      if (this.#current?.stream !== stream) this.#current = { stream, blocks: await this.#blocksOf(stream) };
      segment = await this.#current.blocks.open(block);
    } catch (error) {
      return this.#refuse(error, (message) => blockFailure(request, message));
    }
    const share = Math.floor(sendingBytes / ++this.#shared.sending);
    try {
      // The head goes with the first bytes, so that a small block takes one write.
      let head = [blockHead(request, segment.length)];
      if (segment.length === 0) await this.#channel.write(...head);
      for await (const bytes of bytesOf(segment, Math.max(smallestBuffer, Math.min(share, largestBuffer)))) {
        await this.#channel.write(...head, bytes);
        head = [];
      }
    } finally {
      this.#shared.sending--;
      await segment.handle.close();
    }
  }
}
