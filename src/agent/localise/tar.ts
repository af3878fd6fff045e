import { createReadStream } from "node:fs";
import { PassThrough, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import * as tar from "tar";
import { codeOf } from "../../system/errors.ts";
import { chunkBytes } from "../../system/streams.ts";

import { type Intake, notWhole } from "./archive-intake.ts";

/** The library would leave such a member out, or write its map of holes as its bytes. */
const sparse = (name: string): Error =>
  new Error(`its member ${JSON.stringify(name)} is sparse; pack the archive without tar's --sparse`);

export async function unpackTar(path: string, gzipped: boolean, intake: Intake): Promise<void> {
  const failure = new AbortController();
  const fail = (error: unknown): void => failure.abort(error);
  let sawEndMark = false;
  const unpacker = new tar.Unpack({
    cwd: intake.folder,
    preserveOwner: false,
    onwarn(code, message, cause) {
      if (code === "TAR_ENTRY_INVALID") fail(new Error(notWhole));
      else fail(cause instanceof Error ? cause : new Error(`one of its members cannot be unpacked (${message})`));
    },
    filter(name, entry) {
      try {
        if (failure.signal.aborted || !(entry instanceof tar.ReadEntry)) return false;
        intake.admit(name, entry.size);
        if (/(^|\/)GNUSparseFile\.\d+\//.test(name)) throw sparse(name);
        // Modes are set when all is there; until then every member has to stay within reach.
        entry.mode = 0o755;
        const { type, linkpath = "" } = entry;
        // A hard link to a symbolic link is one more symbolic link.
        const target = type === "SymbolicLink" ? linkpath : type === "Link" ? intake.targetOf(linkpath) : undefined;
        if (target !== undefined) intake.deferLink(name, target);
        return target === undefined;
      } catch (error) {
        fail(error);
        return false;
      }
    },
  });
  unpacker.on("ignoredEntry", ({ type, path }: tar.ReadEntry) => {
    if (type === "SparseFile") fail(sparse(path));
  });
  unpacker.on("nullBlock", () => {
    sawEndMark = true;
  });
  const closed = new Promise<void>((resolve) => {
    unpacker.on("close", resolve).on("error", (error) => {
      const isCut = codeOf(error) === "TAR_BAD_ARCHIVE";
      fail(isCut ? new Error(notWhole) : error);
      // After any other error it never closes.
      if (!isCut) resolve();
    });
  });
  const feed = new Writable({
    write(chunk, _encoding, next) {
      if (unpacker.write(chunk)) next();
      else unpacker.once("drain", next);
    },
  });
  // tar's own gunzip refuses files that compress very well.
  await pipeline(
    createReadStream(path, { highWaterMark: chunkBytes }),
    gzipped ? createGunzip({ chunkSize: chunkBytes }) : new PassThrough(),
    feed,
    {
      signal: failure.signal,
    },
  ).catch((error) => fail(codeOf(error)?.startsWith("Z_") ? new Error(notWhole) : error));
  // Also after a failure, so that no file is still open or being written when the folder is removed.
  unpacker.end();
  await closed;
  failure.signal.throwIfAborted();
  // Nothing else shows that a tar was cut between two members, even if its gzip is whole.
  if (!sawEndMark) throw new Error(notWhole);
}
