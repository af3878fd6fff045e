import { chunkBytes } from "../../util/streams.ts";
import { type ArchiveWriter, truncatedArchive } from "./archive-writer.ts";
import { blockBytes, isZeros, TarInput } from "./tar-headers.ts";
import { tarMembers } from "./tar-members.ts";

export async function unpackTar(bytes: AsyncIterable<Buffer>, writer: ArchiveWriter): Promise<void> {
  const input = new TarInput(bytes);
  try {
    let isEmpty = true;
    // GNU tar does without the block of zeros at the end, but nothing else shows that a tar was cut between two members.
    const reading = { encoding: "utf8", needsEndMark: true, count: (size: number) => writer.count(size) } as const;
    for await (const { kind, name, target, modified, size, pieces } of tarMembers(input, reading)) {
      isEmpty = false;
      if (kind === "folder") writer.addFolder(name, modified);
      else if (kind === "symlink") writer.addSymbolicLink(name, target);
      else if (kind === "hardLink") writer.addHardLink(name, target);
      else if (kind === "file") await writer.addFile(name, size, modified, pieces);
      else writer.skip(name);
    }
    await readPastEnd(input, writer, isEmpty);
  } finally {
    await input.close();
  }
}

/**
 * A compressed tar's checksum comes last. Whatever follows the end mark is ignored, as tar ignores it, unless it shows
 * that the zeros were no end mark but a damaged header.
 */
async function readPastEnd(input: TarInput, writer: ArchiveWriter, isEmpty: boolean): Promise<void> {
  let position = 0;
  for (let bytes = await input.some(chunkBytes); bytes.length > 0; bytes = await input.some(chunkBytes)) {
    writer.count(bytes.length);
    if (!isZeros(isEmpty ? bytes : bytes.subarray(0, Math.max(0, blockBytes - position))))
      throw new Error(truncatedArchive);
    position += bytes.length;
  }
}
