import { open } from "node:fs/promises";
import * as tar from "tar";

import { Intake } from "./archive-intake.ts";
import { unpackTar } from "./tar.ts";
import { unpackZip } from "./zip.ts";

/** Unpacks a zip, a tar or a gzipped tar. `wanted` picks among a zip's members. */
export async function unpack(
  archive: string,
  folder: string,
  wanted: (name: string) => boolean = () => true,
): Promise<void> {
  const intake = new Intake(folder);
  const format = await formatOf(archive);
  if (format === "zip") await unpackZip(archive, intake, wanted);
  else await unpackTar(archive, format === "gzip", intake);
  await intake.makeLinks();
}

/** A zip is read from its end and may start with anything, such as a jar's launch script, so it is what is left. */
export async function formatOf(path: string): Promise<"gzip" | "tar" | "zip"> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(512)).finally(() => file.close());
  if (buffer.readUInt16BE(0) === 0x1f8b) return "gzip";
  try {
    // The oldest tars have no magic word, but every tar's header has a checksum.
    return buffer.toString("latin1", 257, 262) === "ustar" || new tar.Header(buffer).cksumValid ? "tar" : "zip";
  } catch {
    return "zip";
  }
}
