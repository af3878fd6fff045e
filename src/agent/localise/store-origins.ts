import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import type { FileSource } from "../../core/model/launch.ts";
import type { FolderMember } from "../../link/protocol.ts";
import { firstBytes } from "../../system/streams.ts";
import { fetchBlob, lookUpFile, type ServerAccess } from "../server-access.ts";
import { type Origin, requireTime } from "./origin.ts";
import { ask, bodyOf } from "./web.ts";

type WebHdfsSource = Extract<FileSource, { kind: "webhdfs" }>;

const tarBlockBytes = 512;
const largestStatusBytes = 1024 * 1024;

export function blobOrigin(sha256: string, server: ServerAccess): Origin {
  return { name: sha256, sha256, open: async (signal) => ({ bytes: fetchBlob(server, sha256, signal) }) };
}

/** The server looks a path of its own store up with the user's rights, and answers with the blob. */
export async function webHdfsOrigin(
  source: WebHdfsSource,
  user: string,
  server: ServerAccess,
  signal: AbortSignal,
): Promise<Origin> {
  const found = await lookUpFile(
    server,
    { user, path: source.path, ...(source.authority !== null && { authority: source.authority }) },
    signal,
  );
  if ("foreign" in found) return foreignOrigin(source, user, signal);
  requireTime(found.modifiedAt, source.modifiedAt);
  return "members" in found ? folderOrigin(found.members, server) : blobOrigin(found.sha256, server);
}

/** The list names every byte, so an unchanged folder is fetched once, whoever asks for it. */
function folderOrigin(members: FolderMember[], server: ServerAccess): Origin {
  async function* asTar(signal: AbortSignal): AsyncIterable<Buffer> {
    // Not at the start: the agent stays small, and most never meet a folder.
    const { Header, Pax } = await import("tar");
    for (const { path, sha256, size, modifiedAt } of [
      { path: ".", sha256: null, size: 0, modifiedAt: 0 },
      ...members,
    ]) {
      const type = sha256 === null ? "Directory" : "File";
      const header = new Header({ path, type, size, mode: 0o755, mtime: new Date(modifiedAt) });
      const block = Buffer.alloc(tarBlockBytes);
      if (header.encode(block)) yield new Pax({ path, size }).encode();
      yield block;
      if (sha256 !== null && size > 0) yield* fetchBlob(server, sha256, signal);
      yield Buffer.alloc((tarBlockBytes - (size % tarBlockBytes)) % tarBlockBytes);
    }
    yield Buffer.alloc(2 * tarBlockBytes);
  }
  const name = `folder ${createHash("sha256").update(JSON.stringify(members)).digest("hex")}`;
  return { name, isFolder: true, open: async (signal) => ({ bytes: asTar(signal) }) };
}

async function foreignOrigin(
  { authority, secure, path, modifiedAt }: WebHdfsSource,
  user: string,
  signal: AbortSignal,
): Promise<Origin> {
  const host = /:\d+$/.test(authority ?? "") ? authority : `${authority}:${secure ? 9871 : 9870}`;
  const file = `${secure ? "https" : "http"}://${host}/webhdfs/v1${path.split("/").map(encodeURIComponent).join("/")}`;
  const call = async (op: string, signal: AbortSignal): Promise<IncomingMessage> => {
    const { response } = await ask(`${file}?op=${op}&user.name=${encodeURIComponent(user)}`, signal);
    if (response.statusCode === 200) return response;
    response.destroy();
    throw new Error(
      { 404: "it is not there", 403: `user ${user} may not read it` }[response.statusCode ?? 0] ??
        `its server answered ${response.statusCode}`,
    );
  };
  const look = async (signal: AbortSignal): Promise<{ version: string; length: number }> => {
    const reply = await json(firstBytes(await call("GETFILESTATUS", signal), largestStatusBytes)).catch(
      () => undefined,
    );
    const { type, length, modificationTime, fileId } =
      (reply as { FileStatus?: Record<string, unknown> } | undefined)?.FileStatus ?? {};
    if (type === "DIRECTORY") throw new Error("it is a folder; name its files, or pack them into an archive");
    if (typeof length !== "number" || typeof modificationTime !== "number")
      throw new Error("its server does not answer as WebHDFS does");
    requireTime(modificationTime, modifiedAt);
    return { version: `webhdfs ${file} ${fileId} ${length} ${modificationTime}`, length };
  };
  const { version, length } = await look(signal);
  async function* read(signal: AbortSignal): AsyncIterable<Buffer> {
    let size = 0;
    for await (const chunk of bodyOf(await call("OPEN", signal))) {
      size += chunk.length;
      yield chunk;
    }
    if ((await look(signal)).version !== version) throw new Error("it changed while it was being read");
    if (size !== length) throw new Error("the download was cut short");
  }
  // A file's status is open to users who may not read it, so each user has to read it once.
  return { name: `${version} ${user}`, open: async (signal) => ({ bytes: read(signal) }) };
}
