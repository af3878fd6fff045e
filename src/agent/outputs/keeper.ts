import { setMaxListeners } from "node:events";
import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { type ContainerEnd, withFailedOutputs } from "../../model/container.ts";
import { noOutputs, type OutputListing, type OutputPlan, type OutputSet } from "../../model/outputs.ts";
import { DownloadRetryPolicy, TransientFault } from "../../system/http/retries.ts";
import { messageOf } from "../../util/errors.ts";
import { chunkBytes } from "../../util/streams.ts";
import { quote } from "../../util/wording.ts";
import type { ContainerFolder } from "../containers/container-folder.ts";
import { type ServerAccess, ServerRefusal, storeOutputs } from "../link/server-access.ts";
import { identityOf, isUntouched, type Survey, surveyOutputs } from "./survey.ts";

const uploadsAtOnce = 4;
/** Less than this does not wait behind large uploads. */
const smallBytes = 1024 * 1024;
const fullDiskPauseMs = 5000;

/** Stores what batch containers have made, before their ends are reported. */
export class OutputKeeper {
  readonly #server: ServerAccess;
  readonly #log: Logger;
  readonly #uploads = pLimit(uploadsAtOnce);
  readonly #closing = new AbortController();

  constructor(server: ServerAccess, log: Logger) {
    this.#server = server;
    this.#log = log;
    // Each upload listens, and Node would take more than ten for a leak.
    setMaxListeners(0, this.#closing.signal);
  }

  /** For an agent that is to end with its containers, and will never hear from its server again. */
  giveUp(): void {
    this.#closing.abort(new Error("the agent was stopped"));
  }

  /** Returns the end as it is to be reported. It waits out the server's absence and, unless `isWanted` says no, its full disk. It may be repeated. */
  async keep(
    folder: ContainerFolder,
    plan: OutputPlan,
    end: ContainerEnd,
    isSameBoot: boolean,
    isWanted: () => boolean,
  ): Promise<ContainerEnd> {
    const hasSucceeded = end.cause === "exited" && end.code === 0;
    // The command never ran, so the last attempt's checkpoint stands.
    if (end.cause === "launchFailed" || end.cause === "nodeFault") return end;
    if (!plan.declared?.length && isUntouched(folder)) return { ...end, outputs: noOutputs };
    try {
      const survey = await surveyOutputs(folder, plan, hasSucceeded);
      const { entries, notKept, problem, missing } = survey;
      const told = { ...(problem ? withFailedOutputs(end, problem) : end), ...(missing && { missingFiles: missing }) };
      if (entries.length + notKept.length === 0) return missing ? told : { ...told, outputs: noOutputs };
      // A file may look whole, and lack what had not reached the disk.
      if (!isSameBoot)
        return { ...end, cause: "lost", message: "the machine restarted before its outputs were stored" };
      return { ...told, outputs: await this.#upload(folder, survey, isWanted) };
    } catch (error) {
      const message = `its outputs could not be stored: ${messageOf(error)}`.slice(0, 1000);
      return { ...withFailedOutputs(end, message), missingFiles: message };
    }
  }

  #upload({ id, work }: ContainerFolder, survey: Survey, isWanted: () => boolean): Promise<OutputSet> {
    const { signal } = this.#closing;
    const onFault = ({ message }: Error): void =>
      this.#log.warn(`${id} waits to store its outputs: ${message}; trying again`);
    const attempt = async (): Promise<OutputSet> => {
      // The request would take an error of its body for one of the network's, and be repeated for ever.
      let unreadable: unknown;
      const bytes = bodyOf(work, survey, (error) => {
        unreadable = error;
      });
      const body = Readable.from(bytes, { objectMode: false });
      try {
        return await storeOutputs(this.#server, id, body, signal);
      } catch (error) {
        // Finished work is worth more than the room that it takes on this node.
        if (error instanceof ServerRefusal && error.status === 507 && isWanted())
          throw new TransientFault(error.message, { retryAfterMs: fullDiskPauseMs, isOwnServer: true });
        throw unreadable ?? error;
      } finally {
        body.destroy();
      }
    };
    const isSmall = survey.entries.reduce((sum, { size }) => sum + size, 0) < smallBytes;
    return new DownloadRetryPolicy(signal, onFault).run(isSmall ? attempt : () => this.#uploads(attempt));
  }
}

/** As `outputsPath` describes it. */
async function* bodyOf(work: string, { entries, notKept }: Survey, onUnreadable: (error: unknown) => void) {
  const listing: OutputListing = { entries: entries.map(({ identity: _, ...entry }) => entry), notKept };
  const json = Buffer.from(JSON.stringify(listing));
  const length = Buffer.alloc(4);
  length.writeUInt32BE(json.length);
  yield Buffer.concat([length, json]);
  for (const entry of entries) if (entry.size > 0) yield* bytesOf(work, entry, onUnreadable);
}

async function* bytesOf(
  work: string,
  { path, size, identity }: Survey["entries"][number],
  onUnreadable: (error: unknown) => void,
) {
  const changed = (): Error => new Error(`${quote(path)} has changed since the command ended`);
  const fail = (error: unknown): never => {
    onUnreadable(error);
    throw error;
  };
  const file = await open(join(work, path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(
    fail,
  );
  try {
    // The path may lead elsewhere by now.
    if (identityOf(await file.stat()) !== identity) fail(changed());
    for (let position = 0; position < size; ) {
      const buffer = Buffer.allocUnsafe(Math.min(chunkBytes, size - position));
      const { bytesRead } = await file.read({ buffer, position }).catch(fail);
      if (bytesRead === 0) fail(changed());
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}
