// Run by the build, and when the package is installed. Creel works without the cache, so this never fails either of those.
const { existsSync, mkdirSync, readdirSync, renameSync, statSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { setFlagsFromString } = require("node:v8");
const {
  bundleFolder,
  cacheFileOf,
  cacheFolder,
  cachePathOf,
  compile,
  readCache,
  readSource,
} = require("./code-cache.js");

/** V8 would otherwise leave each function until its first call. It takes a cache only under the flags that wrote it. */
function compileEveryFunction(source) {
  setFlagsFromString("--no-lazy");
  const script = compile(source);
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

function makeCache() {
  // No wider than the bundles' own modes, whatever the umask is now.
  mkdirSync(cacheFolder, { recursive: true, mode: statSync(bundleFolder).mode });
  for (const name of readdirSync(bundleFolder).filter(
    (each) => each.endsWith(".cjs") && each !== "short-commands.cjs",
  )) {
    const path = join(bundleFolder, name);
    const source = readSource(name);
    if (readCache(source)) continue;
    const draft = `${cachePathOf(name)}.${process.pid}`;
    writeFileSync(draft, cacheFileOf(source, compileEveryFunction(source)), { mode: statSync(path).mode });
    renameSync(draft, cachePathOf(name));
  }
}

try {
  // In a clone, npm installs before it builds.
  if (existsSync(bundleFolder)) makeCache();
} catch (error) {
  console.warn(`Creel will start more slowly, because its code cache could not be written: ${error.message}`);
}
