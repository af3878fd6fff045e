// V8's bytecode for the bundles, so that a start need not parse and compile them. A cache is code. It lies in the bundles' own
// folder and nowhere else, so whoever could change it could change them too. No daemon or command ever writes it.
const { closeSync, fstatSync, openSync, readSync, statSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");
const { crc32 } = require("node:zlib");

const bundleFolder = join(__dirname, "../dist/bin");
const cacheFolder = `${bundleFolder}/code-cache`;
const cachePathOf = (name) => `${cacheFolder}/${name}.bin`;
/** Longer than the checksum in it, since V8 copies data that is not aligned. */
const headerBytes = 8;

let space;
/** Valid until the next call. All files share one buffer, because touching new memory is most of what a read costs. */
function read(path) {
  const file = openSync(path, "r");
  try {
    const { size } = fstatSync(file);
    let buffer = space?.deref();
    if (!buffer || buffer.length < size) {
      buffer = Buffer.allocUnsafeSlow(Math.max(size, 4 * 1024 ** 2));
      space = new WeakRef(buffer);
    }
    let length = 0;
    for (let more = size; more > 0 && length < size; length += more)
      more = readSync(file, buffer, length, size - length);
    return buffer.subarray(0, length);
  } finally {
    closeSync(file);
  }
}

/** Two builds of one version of Node can differ in the objects that bytecode refers to, and V8 11 would not notice. */
let thisNode;

/** V8 compares only its version, its flags and the source's length, and it crashes on damaged data. So a cache has a checksum. */
function readSource(name) {
  thisNode ??= crc32(`${process.version} ${process.arch} ${sizeOf(process.execPath)}`);
  const bytes = read(`${bundleFolder}/${name}`);
  return { name, text: bytes.toString(), checksum: crc32(bytes, thisNode) };
}

/** A running Node's own file may have been removed by an upgrade. */
const sizeOf = (path) => statSync(path, { throwIfNoEntry: false })?.size;

/** Nothing, unless the cache is whole, and was made from this source by this Node. */
function readCache({ name, checksum }) {
  try {
    const file = read(cachePathOf(name));
    const data = file.subarray(headerBytes);
    return file.readUInt32BE() === crc32(data, checksum) ? data : undefined;
  } catch {
    return undefined;
  }
}

function cacheFileOf({ checksum }, data) {
  const header = Buffer.alloc(headerBytes);
  header.writeUInt32BE(crc32(data, checksum));
  return Buffer.concat([header, data]);
}

/** The name is not a whole path, since the cache keeps it and an install may move. */
const compile = ({ name, text }, cachedData) => new Script(text, { filename: `creel/dist/bin/${name}`, cachedData });

module.exports = { bundleFolder, cacheFolder, cacheFileOf, cachePathOf, compile, readCache, readSource };
