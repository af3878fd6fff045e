import { createHash } from "node:crypto";
import { posix } from "node:path";
import { type HdfsMap, nameNodePorts, nameNodesOf, whyUnmapped } from "../../model/hdfs.ts";
import type { FileSource } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { type DownloadRetryPolicy, TransientFault } from "../../system/http/retries.ts";
import { messageOf } from "../../util/errors.ts";
import { tarOf } from "../../util/tar-stream.ts";
import { quote } from "../../util/wording.ts";
import { type Origin, requireModifiedAt } from "./origin.ts";
import { type RemoteStatus, WebHdfsClient } from "./webhdfs-client.ts";

export type WebHdfsSource = Extract<FileSource, { kind: "webhdfs" }>;
type HdfsSource = Extract<FileSource, { kind: "hdfs" }>;
type Member = RemoteStatus & { path: string };

const hasChanged = (): Error => new Error("it changed while it was being read");
const versionOf = ({ fileId, length, modifiedAt }: RemoteStatus): string => `${fileId} ${length} ${modifiedAt}`;

/** A file or folder in another cluster's WebHDFS. */
export function remoteWebHdfsOrigin(source: WebHdfsSource, user: string, signal: AbortSignal): Promise<Origin> {
  const { authority, secure } = source;
  const scheme = secure ? "https" : "http";
  const host = /:\d+$/.test(authority ?? "") ? authority : `${authority}:${nameNodePorts[scheme]}`;
  return remoteOrigin(new WebHdfsClient([`${scheme}://${host}`], user), source, signal);
}

export async function hdfsOrigin(source: HdfsSource, map: HdfsMap, user: string, signal: AbortSignal): Promise<Origin> {
  const nameNodes = nameNodesOf(map, source.authority);
  // A reload has removed it since the submission.
  if (!nameNodes) throw new Error(whyUnmapped(map, source.authority));
  const client = new WebHdfsClient(nameNodes, user);
  const origin = await remoteOrigin(client, source, signal);
  return { ...origin, mayAllRead: (signal) => mayAllRead(client, source.path, signal) };
}

async function remoteOrigin(
  client: WebHdfsClient,
  { path, modifiedAt }: Pick<HdfsSource, "path" | "modifiedAt">,
  signal: AbortSignal,
): Promise<Origin> {
  const status = await client.status(path, signal);
  requireModifiedAt(status.modifiedAt, modifiedAt);
  // A file's status is open to users who may not read it, so each user has to read it once.
  const nameOf = (version: string): string => JSON.stringify(["webhdfs", client.name, path, version, client.user]);
  if (!status.isFolder) {
    async function* read(signal: AbortSignal, retries: DownloadRetryPolicy): AsyncIterable<Buffer> {
      yield* readFile(client, path, status, signal, retries);
      await retries.run(() => requireUnchanged(client, path, status, signal));
    }
    return { name: nameOf(versionOf(status)), open: async (signal, _, retries) => ({ bytes: read(signal, retries) }) };
  }
  const members = await membersOf(client, path, signal);
  return {
    name: nameOf(digestOf(members)),
    isFolder: true,
    open: async (signal, _, retries) => ({ bytes: readFolder(client, path, members, signal, retries) }),
  };
}

async function requireUnchanged(client: WebHdfsClient, path: string, known: RemoteStatus, signal: AbortSignal) {
  if (versionOf(await client.status(path, signal)) !== versionOf(known)) throw hasChanged();
}

async function* readFile(
  client: WebHdfsClient,
  path: string,
  status: RemoteStatus,
  signal: AbortSignal,
  retries: DownloadRetryPolicy,
): AsyncIterable<Buffer> {
  const { length } = status;
  const resume = async (offset: number) => {
    await requireUnchanged(client, path, status, signal);
    // HDFS refuses to open a file at its end.
    return offset < length ? client.open(path, offset, length, signal) : undefined;
  };
  let size = 0;
  for await (const chunk of retries.resuming(await retries.run(() => client.open(path, 0, length, signal)), resume)) {
    size += chunk.length;
    // In a folder's tar, bytes beyond the length would be read as the next member.
    if (size > length) {
      await retries.run(() => requireUnchanged(client, path, status, signal));
      throw new Error(`its server sent more than the file's ${length} bytes`);
    }
    yield chunk;
  }
}

/** All that lies below a folder, each folder before what it holds. */
async function membersOf(client: WebHdfsClient, top: string, signal: AbortSignal): Promise<Member[]> {
  const members: Member[] = [];
  const folders = [""];
  let bytes = 0;
  for (const folder of folders) {
    try {
      for await (const [name, status] of client.list(posix.join(top, folder), signal)) {
        const path = posix.join(folder, name);
        if (status.isFolder) folders.push(path);
        bytes += status.length;
        if (members.push({ ...status, path }) > limits.listedFiles) break;
      }
    } catch (error) {
      throw folder === "" ? error : aboutMember(folder, error);
    }
    if (members.length > limits.listedFiles)
      throw new Error(`it holds more than ${limits.listedFiles} files; pack them into an archive`);
    if (bytes > limits.uploadBytes) throw new Error(`it is above the limit of ${formatBytes(limits.uploadBytes)}`);
  }
  return members;
}

function digestOf(members: readonly Member[]): string {
  const hash = createHash("sha256");
  for (const member of members) hash.update(`${member.path}\0${member.isFolder ? "" : versionOf(member)}\0`);
  return hash.digest("hex");
}

async function* readFolder(
  client: WebHdfsClient,
  top: string,
  members: readonly Member[],
  signal: AbortSignal,
  retries: DownloadRetryPolicy,
): AsyncIterable<Buffer> {
  async function* read(member: Member): AsyncIterable<Buffer> {
    try {
      yield* readFile(client, posix.join(top, member.path), member, signal, retries.forPart());
    } catch (error) {
      throw aboutMember(member.path, error);
    }
  }
  yield* tarOf(
    members.map((member) => ({
      ...member,
      kind: member.isFolder ? "folder" : "file",
      size: member.length,
      open: () => read(member),
    })),
  );
  const now = await retries.forPart().run(() => membersOf(client, top, signal));
  if (digestOf(now) !== digestOf(members)) throw hasChanged();
}

function aboutMember(path: string, error: unknown): unknown {
  return error instanceof TransientFault ? error : new Error(`its member ${quote(path)}: ${messageOf(error)}`);
}

/** As YARN decides it: by the modes of the file and of every folder above it. */
async function mayAllRead(client: WebHdfsClient, file: string, signal: AbortSignal): Promise<boolean> {
  for (let path = posix.resolve(file), right = 0o4; ; path = posix.dirname(path), right = 0o1) {
    if (((await client.status(path, signal)).othersRights & right) === 0) return false;
    if (path === "/") return true;
  }
}
