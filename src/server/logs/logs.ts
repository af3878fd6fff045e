import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { LogAnswer, LogFile, ShippedLog } from "../../link/agent-messages.ts";
import type { LogQuery } from "../../link/protocol.ts";
import type { AppRecord } from "../../model/application.ts";
import { requireAccess } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { Blob } from "../../storage/blobs/blob-store.ts";
import { recordLogBlob } from "../../storage/state/blob-names.ts";
import { findApp, findContainer, findWithLogs, userOfContainer } from "../../storage/state/history.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { Agents } from "../agents/agents.ts";
import type { Tokens } from "../auth/tokens.ts";
import type { Blobs } from "../blobs/blobs.ts";
import type { Space } from "../blobs/space.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { LogRead, LogService, OpenLog } from "../services.ts";
import { openStoredLog } from "./stored-log.ts";

const agentWaitMs = 5000;
const retryMs = 100;
/** How long after an application's end a reader is kept waiting for logs that are on their way. */
const shippingWaitMs = 20_000;
const containersPerRead = 500;

type LogLocation =
  | { at: "store"; files: ShippedLog[] }
  | ({ at: "node" } & NonNullable<LogAnswer>)
  /** Its launch order is on the way, or its node is away. */
  | { at: "unknown"; container: ContainerRecord; connected: boolean };

/** A container's logs have one address: they come from its agent until they are shipped, and from blobs after that. */
export class Logs implements LogService {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #blobs: Blobs;
  readonly #space: Space;
  readonly #agents: Agents;
  readonly #tokens: Tokens;

  constructor(commitLoop: CommitLoop, db: Database, blobs: Blobs, space: Space, agents: Agents, tokens: Tokens) {
    this.#space = space;
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#blobs = blobs;
    this.#agents = agents;
    this.#tokens = tokens;
  }

  /** Takes one log file from an agent. */
  async receive(containerId: string, bytes: AsyncIterable<Buffer>): Promise<Blob> {
    const user = (await userOfContainer(this.#db, containerId)) ?? null;
    return this.#space.store({ user: user ?? "" }, bytes, { maxBytes: Number.MAX_SAFE_INTEGER }, async (blob) => {
      await this.#commitLoop.write(recordLogBlob(blob.sha256, this.#commitLoop.clock.date(), user, blob.size));
      return blob;
    });
  }

  async list(caller: Caller, containerId: string): Promise<LogFile[]> {
    await this.#authorise(caller, containerId);
    return filesIn(await this.#locate({ containerId })).map(({ name, size, start, missing }) => ({
      name,
      size,
      start,
      missing,
    }));
  }

  /** Whatever is wrong with the request is thrown here, before the first byte. */
  async open(caller: Caller, containerId: string, name: string, read: LogRead): Promise<OpenLog> {
    const { user: owner } = await this.#authorise(caller, containerId);
    const location = await this.#locate({ containerId });
    const mayYetAppear =
      read.follow && (location.at === "node" ? !location.ended : location.at === "unknown" && !location.container.exit);
    const files = mayYetAppear && location.at === "unknown" ? [] : filesIn(location);
    const log = files.find((file) => file.name === name);
    if (!log && !mayYetAppear) {
      const names = files.map((file) => file.name).join(", ") || "none";
      throw new Rejection("notFound", `${containerId} has no log file ${JSON.stringify(name)}; it has ${names}`);
    }
    const { size = 0, start = 0, missing } = log ?? {};
    const offset = Math.max(start, read.offset < 0 ? size + read.offset : read.offset);
    const end = read.follow ? Number.POSITIVE_INFINITY : size;
    const bytes =
      location.at === "store"
        ? await this.#openStored(
            containerId,
            location.files.find((file) => file === log),
            offset,
          )
        : this.#stream(caller, containerId, name, { ...read, offset }, { end, missing, owner });
    return { offset, start, missing, bytes };
  }

  /** Each container's stored logs, or why they are not here. The caller checks the rights. */
  async *ofEndedApp(app: AppRecord): AsyncIterable<{ container: ContainerRecord; logs: ShippedLog[] | Rejection }> {
    const { clock } = this.#commitLoop;
    const giveUpAt = clock.now() + shippingWaitMs - Math.max(0, clock.date() - (app.finishedAt ?? 0));
    for (let after = 0, more = true; more; ) {
      const page = await findWithLogs(this.#db, app.id, after, containersPerRead);
      more = page.length === containersPerRead;
      for (let { container, logs } of page) {
        after = container.number;
        if (!logs && container.startedAt === null && container.exit && container.exit.cause !== "lost") continue;
        const isConnected = (): boolean => this.#agents.linkTo(container.node.id) !== undefined;
        while (!logs && isConnected() && clock.now() < giveUpAt) {
          ({ logs } = await this.#stored(container.id));
          if (!logs) await sleep(retryMs);
        }
        yield { container, logs: this.#expiry(container) ?? logs ?? notShipped(container, isConnected()) };
      }
    }
  }

  #expiry({ id, finishedAt }: ContainerRecord): Rejection | undefined {
    const { clock, settings } = this.#commitLoop;
    if (finishedAt === null || finishedAt >= clock.dateBefore(settings.retention.logsMs)) return undefined;
    return new Rejection("notFound", `the logs of ${id} are older than retention.logs, and have been removed`);
  }

  async *#stream(
    caller: Caller,
    containerId: string,
    name: string,
    { offset, follow, signal }: LogRead,
    { end, missing, owner }: { end: number; missing: string | undefined; owner: string },
  ): AsyncIterable<Buffer> {
    for (let position = offset; position < end && !signal.aborted; ) {
      const location = await this.#locate({
        containerId,
        file: { name, offset: position, waitMs: follow ? agentWaitMs : 0 },
      });
      const reader = this.#tokens.refresh(caller);
      // A reload can take away a group or a queue, and a move the application's queue.
      if (reader.role === "user" && reader.user !== owner) await this.#authorise(reader, containerId);
      if (location.at === "unknown") {
        if (!follow || location.container.exit) throw outOfReach(location);
        await sleep(retryMs);
        continue;
      }
      const log = location.files.find((file) => file.name === name);
      const newGap = (): Rejection =>
        new Rejection("unavailable", `a part of ${name} of ${containerId} has gone missing`);
      if (position < (log?.start ?? 0)) throw newGap();
      const bytes = Buffer.from(location.at === "node" ? location.base64 : "", "base64");
      position += bytes.length;
      if (bytes.length > 0) yield bytes;
      if (location.at === "store")
        yield* await this.#openStored(
          containerId,
          location.files.find((file) => file === log),
          position,
        );
      else if (bytes.length > 0 || (follow && !location.ended)) continue;
      if (log?.missing !== missing) throw newGap();
      return;
    }
  }

  async #openStored(containerId: string, log: ShippedLog | undefined, offset: number): Promise<AsyncIterable<Buffer>> {
    if (!log || offset >= log.size) return Readable.from([]);
    const bytes = await openStoredLog(this.#blobs, log, { start: offset - (log.start ?? 0) });
    if (!bytes) throw new Rejection("notFound", `the logs of ${containerId} have been removed, or were damaged`);
    return bytes;
  }

  async #locate(query: LogQuery): Promise<LogLocation> {
    const { container, logs } = await this.#stored(query.containerId);
    const expiry = logs && this.#expiry(container);
    if (expiry) throw expiry;
    if (logs) return { at: "store", files: logs };
    if (container.exit && container.allocation?.launched === false) return { at: "store", files: [] };
    const answer = await this.#agents
      .linkTo(container.node.id)
      ?.requestLog(query)
      .catch(() => undefined);
    if (answer) return { at: "node", ...answer };
    // The logs may have been shipped, and dropped by the agent, while the request was on its way.
    const latest = await this.#stored(query.containerId);
    return latest.logs
      ? { at: "store", files: latest.logs }
      : { at: "unknown", container: latest.container, connected: answer === null };
  }

  async #stored(containerId: string) {
    const stored = await findContainer(this.#db, containerId);
    if (!stored) throw new Rejection("notFound", `there is no container ${containerId}`);
    return stored;
  }

  async #authorise(caller: Caller, containerId: string): Promise<AppRecord> {
    const app = await findApp(this.#db, (await this.#stored(containerId)).container.appId);
    if (!app) throw new Rejection("notFound", `there is no container ${containerId}`);
    requireAccess(caller, app, "view");
    return app;
  }
}

function filesIn(location: LogLocation): LogFile[] {
  if (location.at !== "unknown") return location.files;
  if (location.container.startedAt === null && location.container.exit?.cause !== "lost" && location.connected)
    return [];
  throw outOfReach(location);
}

function notShipped(container: ContainerRecord, connected: boolean): Rejection {
  if (!connected) return outOfReach({ at: "unknown", container, connected });
  const problem = `the logs of ${container.id} have not arrived from node ${container.node.name}`;
  return new Rejection("unavailable", `${problem}; try again, or read them there with \`creel logs\``);
}

function outOfReach({ container, connected }: Extract<LogLocation, { at: "unknown" }>): Rejection {
  const logs = `the logs of ${container.id}`;
  const { name } = container.node;
  if (connected) return new Rejection("notFound", `${logs} were lost on node ${name}`);
  if (container.exit?.cause === "lost")
    return new Rejection("notFound", `${logs} are on node ${name}, which was lost; they arrive if it returns`);
  return new Rejection("unavailable", `${logs} are on node ${name}, which is disconnected; try again when it is back`);
}
