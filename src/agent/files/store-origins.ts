import { createHash } from "node:crypto";
import type { FolderLookup, FolderMember } from "../../link/protocol.ts";
import type { OutputSource } from "../../model/launch.ts";
import type { DownloadRetryPolicy } from "../../system/http/retries.ts";
import { Fingerprint } from "../../util/streams.ts";
import { tarOf } from "../../util/tar-stream.ts";
import { fetchBlob, fetchOutputs, lookUpFile, type ServerAccess } from "../link/server-access.ts";
import { type Origin, requireModifiedAt } from "./origin.ts";
import { remoteWebHdfsOrigin, type WebHdfsSource } from "./webhdfs-origin.ts";

export function blobOrigin(sha256: string, server: ServerAccess, ticket?: string): Origin {
  return {
    name: sha256,
    sha256,
    open: async (signal, _, retries) => ({ bytes: fetchBlob(server, sha256, signal, retries, ticket) }),
  };
}

/** The outputs of an application that has ended never change. A checkpoint is for one container. */
export function outputOrigin(source: OutputSource, containerId: string, server: ServerAccess): Origin {
  return {
    name: source.checkpoint ? `checkpoint for ${containerId}` : `outputs of ${source.appId}`,
    isFolder: true,
    open: async (signal) => ({ bytes: fetchOutputs(server, source, signal) }),
  };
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
  if ("foreign" in found) return remoteWebHdfsOrigin(source, user, signal);
  requireModifiedAt(found.modifiedAt, source.modifiedAt);
  return "members" in found ? folderOrigin(found, server) : blobOrigin(found.sha256, server, found.ticket);
}

/** The list names every byte, so an unchanged folder is fetched once, whoever asks for it. */
function folderOrigin({ members, tickets }: FolderLookup, server: ServerAccess): Origin {
  async function* checked({ path, sha256 }: FolderMember, signal: AbortSignal, retries: DownloadRetryPolicy) {
    const seen = new Fingerprint();
    if (sha256 !== null) yield* seen.of(fetchBlob(server, sha256, signal, retries, tickets[sha256]));
    if (seen.sha256 !== sha256) throw new Error(`its file ${JSON.stringify(path)} does not match its checksum`);
  }
  const asTar = (signal: AbortSignal, retries: DownloadRetryPolicy) =>
    tarOf(
      members.map((member) => ({
        ...member,
        kind: member.sha256 === null ? ("folder" as const) : ("file" as const),
        open: () => checked(member, signal, retries),
      })),
    );
  const name = `folder ${createHash("sha256").update(JSON.stringify(members)).digest("hex")}`;
  return { name, isFolder: true, open: async (signal, _, retries) => ({ bytes: asTar(signal, retries) }) };
}
