import { crc32 } from "node:zlib";

interface Checksum {
  initial: number;
  update(bytes: Buffer, sum: number): number;
}

const adlerModulus = 65_521;

/** A double holds these sums exactly for up to 8 MB at a time. */
function adler32(bytes: Buffer, sum: number): number {
  let [low, high] = [sum & 0xffff, sum >>> 16];
  for (let at = 0; at < bytes.length; at++) {
    low += bytes[at] as number;
    high += low;
  }
  return (high % adlerModulus) * 0x10000 + (low % adlerModulus);
}

const castagnoli = Uint32Array.from({ length: 256 }, (_, byte) => {
  let rest = byte;
  for (let bit = 0; bit < 8; bit++) rest = (rest >>> 1) ^ (rest & 1 ? 0x82f63b78 : 0);
  return rest;
});

function crc32c(bytes: Buffer, sum: number): number {
  let rest = ~sum;
  for (let at = 0; at < bytes.length; at++)
    rest = (rest >>> 8) ^ (castagnoli[(rest ^ (bytes[at] as number)) & 0xff] as number);
  return ~rest >>> 0;
}

/** By the value of `spark.shuffle.checksum.algorithm`. */
export const checksums = new Map<string, Checksum>([
  ["ADLER32", { initial: 1, update: adler32 }],
  ["CRC32", { initial: 0, update: crc32 }],
  ["CRC32C", { initial: 0, update: crc32c }],
]);
