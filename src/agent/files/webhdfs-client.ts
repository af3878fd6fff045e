import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { bodyOf, describeStatus, requestExternal } from "../../system/http/download.ts";
import { NetworkFailure } from "../../system/http/failures.ts";
import { TransientFault } from "../../system/http/retries.ts";
import { firstBytes } from "../../util/streams.ts";
import { quote } from "../../util/wording.ts";

export interface RemoteStatus {
  isFolder: boolean;
  length: number;
  modifiedAt: number;
  fileId: unknown;
  /** The rights of all other users. None where an ACL may take them from some. */
  othersRights: number;
}

type Fields = Record<string, unknown>;

interface Reply {
  FileStatus?: Fields;
  DirectoryListing?: { partialListing?: { FileStatuses?: { FileStatus?: unknown } }; remainingEntries?: unknown };
  RemoteException?: { exception?: unknown; message?: unknown };
}

const largestReplyBytes = 8 * 1024 * 1024;
/** A NameNode whose machine is off answers nothing, and the next one must still get its turn. */
const connectMs = 10_000;

/** WebHDFS answers 403 for any IOException, also for these, which a restart or a failover of its NameNode brings. */
const passingExceptions = new Map<unknown, string>([
  ["StandbyException", "its NameNode is a standby"],
  ["ObserverRetryOnActiveException", "its NameNode is an observer"],
  ["RetriableException", "its NameNode is not ready"],
  ["SafeModeException", "its NameNode is in safe mode"],
]);

/** Of each file system with several NameNodes, the one that has answered last. */
const lastActive = new Map<string, string>();

const notWebHdfs = (): Error => new Error("its server does not answer as WebHDFS does");

/** Reads another file system as one user, from whichever of its NameNodes is active. */
export class WebHdfsClient {
  /** The same whichever NameNode answers. */
  readonly name: string;
  readonly user: string;
  readonly #nameNodes: readonly string[];

  constructor(nameNodes: readonly string[], user: string) {
    this.#nameNodes = nameNodes;
    this.name = nameNodes.join();
    this.user = user;
  }

  async status(path: string, signal: AbortSignal): Promise<RemoteStatus> {
    return statusOf((await replyIn(await this.#call(path, "op=GETFILESTATUS", signal)))?.FileStatus);
  }

  /** What a folder holds, by name. */
  async *list(path: string, signal: AbortSignal): AsyncIterable<[string, RemoteStatus]> {
    for (let after = ""; ; ) {
      const query = `op=LISTSTATUS_BATCH${after && `&startAfter=${encodeURIComponent(after)}`}`;
      const listing = (await replyIn(await this.#call(path, query, signal)))?.DirectoryListing;
      const entries = listing?.partialListing?.FileStatuses?.FileStatus;
      if (!Array.isArray(entries)) throw notWebHdfs();
      for (const entry of entries) {
        const name: unknown = entry?.pathSuffix;
        if (typeof name !== "string" || /^\.{0,2}$|[/\0\p{Cs}]/u.test(name)) throw notWebHdfs();
        if (entry.type === "SYMLINK") throw new Error(`its member ${quote(name)} is a link, which is not supported`);
        after = name;
        yield [name, statusOf(entry)];
      }
      if (entries.length === 0 || !listing?.remainingEntries) return;
    }
  }

  async open(path: string, offset: number, length: number, signal: AbortSignal): Promise<AsyncIterable<Buffer>> {
    return bodyOf(await this.#call(path, offset > 0 ? `op=OPEN&offset=${offset}` : "op=OPEN", signal), length - offset);
  }

  async #call(path: string, query: string, signal: AbortSignal): Promise<IncomingMessage> {
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    const target = `/webhdfs/v1${encoded}?${query}&user.name=${encodeURIComponent(this.user)}`;
    if (this.#nameNodes.length === 1) return this.#ask(this.name + target, signal);
    const faults = new Map<string, Error>();
    for (const nameNode of new Set([lastActive.get(this.name) ?? [], this.#nameNodes].flat())) {
      try {
        const response = await this.#ask(nameNode + target, signal);
        lastActive.set(this.name, nameNode);
        return response;
      } catch (error) {
        signal.throwIfAborted();
        const isUnanswered = error instanceof Error && error.cause instanceof NetworkFailure;
        if (!(error instanceof TransientFault || isUnanswered)) throw error;
        faults.set(nameNode, error);
      }
    }
    const message = [...faults].map(([nameNode, fault]) => `${new URL(nameNode).host}: ${fault.message}`).join("; ");
    const mayPass = [...faults.values()].some((fault) => fault instanceof TransientFault);
    throw mayPass ? new TransientFault(message) : new Error(message);
  }

  async #ask(url: string, signal: AbortSignal): Promise<IncomingMessage> {
    const answer = await requestExternal(url, signal, { connectMs });
    const { statusCode, headers } = answer.response;
    if (statusCode === 200) return answer.response;
    const { exception, message } = (await replyIn(answer.response))?.RemoteException ?? {};
    const passing = passingExceptions.get(exception);
    if (passing) throw new TransientFault(passing);
    if (statusCode === 401 && /negotiate/i.test(headers["www-authenticate"] ?? ""))
      throw new Error("its server asks for Kerberos, which Creel does not support");
    if (statusCode === 404) throw new Error("it is not there");
    // Such as for a lost block, or for a user's name that HDFS does not accept.
    if (typeof message === "string" && (statusCode !== 403 || exception === "IOException"))
      throw new Error(`its NameNode says ${quote(message)}`);
    if (statusCode !== 403) throw new Error(describeStatus(answer));
    throw new Error(`user ${this.user} may not read it`);
  }
}

function statusOf({ type, length, modificationTime, fileId, permission, aclBit }: Fields = {}): RemoteStatus {
  if (typeof length !== "number" || typeof modificationTime !== "number") throw notWebHdfs();
  if (!Number.isSafeInteger(length) || length < 0) throw notWebHdfs();
  const isFolder = type === "DIRECTORY";
  const othersRights = aclBit ? 0 : Number.parseInt(String(permission), 8) & 0o7;
  return { isFolder, length: isFolder ? 0 : length, modifiedAt: modificationTime, fileId, othersRights };
}

/** Nothing, when it is not JSON. */
async function replyIn(response: IncomingMessage): Promise<Reply | undefined> {
  return (await json(firstBytes(bodyOf(response), largestReplyBytes)).catch((error) => {
    if (error instanceof TransientFault) throw error;
  })) as Reply | undefined;
}
