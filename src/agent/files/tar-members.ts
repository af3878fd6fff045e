import type { Header } from "tar/header";
import { badMember, type MemberChunk, truncatedArchive } from "./archive-writer.ts";
import {
  blockBytes,
  headerIn,
  isZeros,
  type PaxRecords,
  paddingAfter,
  parsePax,
  paxValue,
  type TarInput,
  wholeNumber,
} from "./tar-headers.ts";
import { type SparseMap, sparseMapOf } from "./tar-sparse.ts";

export interface TarMember {
  kind: "file" | "folder" | "symlink" | "hardLink" | "fifo" | "device";
  name: string;
  /** Of a link. */
  target: string;
  mode: number;
  uid: number;
  gid: number;
  modified: Date | undefined;
  /** Of a file, with its holes. */
  size: number;
  /** A file's bytes, which must be read to their end before the next member is. */
  pieces: AsyncIterable<Required<MemberChunk>>;
}

interface Reading {
  /** Of names. `latin1` keeps every byte, whatever it means. */
  encoding: "utf8" | "latin1";
  /** Otherwise the input may simply end after a member's last byte. */
  needsEndMark: boolean;
  /** Is told of stored bytes that are in no file, before they are read. */
  count(bytes: number): void;
}

/** What describes one member is held in memory. */
const mostExtendedBytes = 16 * 1024 * 1024;

const upToNul = (bytes: Buffer, encoding: BufferEncoding): string => bytes.toString(encoding).split("\0", 1)[0] ?? "";

/** Headers that describe the next member, each read as pax records. */
const extensions: Partial<Record<Header["type"], (bytes: Buffer, encoding: BufferEncoding) => PaxRecords>> = {
  ExtendedHeader: parsePax,
  OldExtendedHeader: parsePax,
  NextFileHasLongPath: (bytes, encoding) => [["path", upToNul(bytes, encoding)]],
  NextFileHasLongLinkpath: (bytes, encoding) => [["linkpath", upToNul(bytes, encoding)]],
  // Such as the commit that `git archive` names, or the label of a volume.
  GlobalExtendedHeader: () => [],
  TapeVolumeHeader: () => [],
  SolarisACL: () => [],
};

/** POSIX has every other type read as a plain file. */
const kinds: Partial<Record<Header["type"], TarMember["kind"]>> = {
  Directory: "folder",
  GNUDumpDir: "folder",
  SymbolicLink: "symlink",
  Link: "hardLink",
  FIFO: "fifo",
  CharacterDevice: "device",
  BlockDevice: "device",
};

/** Reads up to the end mark, and leaves the rest of the input. */
export async function* tarMembers(input: TarInput, reading: Reading): AsyncIterable<TarMember> {
  const hasEnded = async (): Promise<boolean> => !reading.needsEndMark && (await input.isAtEnd());
  let [pax, extendedBytes]: [PaxRecords, number] = [[], 0];
  while (!(await hasEnded())) {
    const block = await input.read(blockBytes);
    if (isZeros(block)) return;
    const header = headerIn(block);
    if (!header) throw new Error(truncatedArchive);
    const extension = extensions[header.type];
    if (extension) {
      const size = header.size ?? 0;
      extendedBytes += blockBytes + size;
      if (extendedBytes > mostExtendedBytes) throw new Error("a member's headers are above the limit of 16 MiB");
      reading.count(size);
      for (const record of extension(await input.read(size), reading.encoding)) pax.push(record);
      await input.skip(paddingAfter(size));
      continue;
    }
    const { storedBytes, ...member } = describe(block, header, pax, reading.encoding);
    const layout =
      member.kind === "file" ? await sparseMapOf(block, pax, storedBytes, input) : { size: 0, extents: [] };
    yield { ...member, size: layout.size, pieces: piecesOf(layout, input) };
    // An incremental archive lists each folder's names as its data.
    const isListing = header.type === "GNUDumpDir";
    if (isListing) {
      reading.count(storedBytes);
      await input.skip(storedBytes);
    }
    if ((isListing || member.kind === "file") && !(await hasEnded())) await input.skip(paddingAfter(storedBytes));
    [pax, extendedBytes] = [[], 0];
  }
}

function describe(block: Buffer, header: Header, pax: PaxRecords, encoding: BufferEncoding) {
  const text = (start: number, end: number): string => upToNul(block.subarray(start, end), encoding);
  const prefix = block.toString("latin1", 257, 265) === "ustar\x0000" ? text(345, 500) : "";
  const name = paxValue(pax, "GNU.sparse.name") ?? paxValue(pax, "path") ?? (prefix && `${prefix}/`) + text(0, 100);
  if (header.type === "ContinuationFile") throw badMember(name, "begins in another volume");
  const exactTime = new Date(Number(paxValue(pax, "mtime")) * 1000);
  const paxSize = paxValue(pax, "size");
  // The library takes a file for a folder if the first 100 bytes of its long name end in a slash, and drops its size.
  const isFile = header.type === "Directory" && block.toString("latin1", 156, 157) !== "5" && !name.endsWith("/");
  const headerSize = isFile ? Number.parseInt(block.toString("latin1", 124, 136), 8) : (header.size ?? 0);
  const storedBytes = paxSize === undefined ? headerSize : wholeNumber(paxSize);
  if (!Number.isSafeInteger(storedBytes) || storedBytes < 0) throw new Error(truncatedArchive);
  return {
    kind: (isFile ? undefined : kinds[header.type]) ?? "file",
    name,
    target: paxValue(pax, "linkpath") ?? text(157, 257),
    mode: (header.mode ?? 0) & 0o7777,
    uid: Number(paxValue(pax, "uid") ?? header.uid ?? 0),
    gid: Number(paxValue(pax, "gid") ?? header.gid ?? 0),
    modified: [exactTime, header.mtime].find((time) => Number.isFinite(time?.getTime())),
    storedBytes,
  };
}

async function* piecesOf({ extents }: SparseMap, input: TarInput): TarMember["pieces"] {
  for (const { offset, length } of extents) {
    let position = offset;
    for await (const bytes of input.stream(length)) {
      yield { bytes, position };
      position += bytes.length;
    }
  }
}
