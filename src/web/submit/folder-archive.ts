/** A tar of a picked folder. The tar library that the command line uses needs Node. */

const blockBytes = 512;
/** As in the command line's archives: a job may zip its files, and zip has no earlier year than 1980. */
const modifiedAt = Date.UTC(2000, 0) / 1000;
const encoder = new TextEncoder();

const padding = (size: number) => new Uint8Array(-size & (blockBytes - 1));

/** A browser does not tell a file's mode, so every file may be run. */
function header(name: string, size: number, type: "0" | "L") {
  const block = new Uint8Array(blockBytes);
  const octal = (value: number, digits: number): string => value.toString(8).padStart(digits, "0");
  const write = (offset: number, text: string) => encoder.encodeInto(text, block.subarray(offset));
  encoder.encodeInto(name, block.subarray(0, 100));
  write(100, [octal(0o755, 7), octal(0, 7), octal(0, 7), octal(size, 11), octal(modifiedAt, 11)].join("\0"));
  // The checksum is taken with its own field as spaces.
  write(148, " ".repeat(8) + type);
  write(257, "ustar  ");
  write(
    148,
    `${octal(
      block.reduce((sum, byte) => sum + byte, 0),
      6,
    )}\0`,
  );
  return block;
}

function member(file: File): BlobPart[] {
  const name = file.webkitRelativePath.replace(/^[^/]*/, ".");
  const long = encoder.encode(`${name}\0`);
  // A name that the header cannot hold goes before it, in GNU tar's way.
  const before = long.length > 100 ? [header("././@LongLink", long.length, "L"), long, padding(long.length)] : [];
  return [...before, header(name, file.size, "0"), file, padding(file.size)];
}

/** It has the folder's name, and reads the files only when it is read itself. */
export function archiveOf(files: readonly File[]): File {
  const sorted = files.toSorted((a, b) => (a.webkitRelativePath < b.webkitRelativePath ? -1 : 1));
  const [name = ""] = files[0]?.webkitRelativePath.split("/") ?? [];
  return new File([...sorted.flatMap(member), new Uint8Array(2 * blockBytes)], name);
}
