// V8's bytecode for the bundles, so that a start need not parse and compile them. A cache is code. It lies in the bundles' own
// folder and nowhere else, so whoever could change it could change them too. No daemon or command ever writes it.
const { readFileSync, statSync } = require("node:fs");
const { join } = require("node:path");
const { Script } = require("node:vm");
const { crc32 } = require("node:zlib");

const bundleFolder = join(__dirname, "../dist/bin");
const cacheFolder = join(bundleFolder, "code-cache");
const cachePathOf = (name) => join(cacheFolder, `${name}.bin`);
const checksumBytes = 8;

/** Two builds of one version of Node can differ in the objects that bytecode refers to, and V8 11 would not notice. */
let thisNode;

/** V8 compares only its version, its flags and the source's length, and it crashes on damaged data. */
function checksumOf(source, data) {
  thisNode ??= crc32(`${process.version} ${process.arch} ${statSync(process.execPath).size}`);
  return crc32(data, crc32(source, thisNode));
}

/** Nothing, unless the cache is whole, and was made from this source by this Node. */
function readCache(name, source) {
  try {
    const file = readFileSync(cachePathOf(name));
    const data = file.subarray(checksumBytes);
    return file.readUInt32BE() === checksumOf(source, data) ? data : undefined;
  } catch {
    return undefined;
  }
}

/** The header is longer than its checksum, since V8 copies data that is not aligned. */
function cacheFileOf(source, data) {
  const header = Buffer.alloc(checksumBytes);
  header.writeUInt32BE(checksumOf(source, data));
  return Buffer.concat([header, data]);
}

/** The name is not a whole path, since the cache keeps it and an install may move. */
function compile(name, source, cachedData) {
  const wrapped = `(function (exports, require, module, __filename, __dirname) {${source}\n})`;
  return new Script(wrapped, { filename: `creel/dist/bin/${name}`, cachedData });
}

module.exports = { bundleFolder, cacheFolder, cacheFileOf, cachePathOf, compile, readCache };
