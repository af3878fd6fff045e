// Node's `require` takes no code cache, so this one stands in for it among the files of dist/bin.
const { bundleFolder, compile, readCache, readSource } = require("./code-cache.js");

const loaded = new Map();

function load(name) {
  if (loaded.has(name)) return loaded.get(name).exports;
  const module = { exports: {} };
  loaded.set(name, module);
  try {
    const source = readSource(name);
    const run = compile(source, readCache(source)).runInThisContext();
    run(module.exports, requireInBundle, module, `${bundleFolder}/${name}`, bundleFolder);
  } catch (error) {
    loaded.delete(name);
    throw error;
  }
  return module.exports;
}

const requireInBundle = (id) => (id.startsWith("./") ? load(id.slice(2)) : require(id));
// Code from a cache cannot use `import()`, so the bundles call this for packages that are ES modules.
requireInBundle.import = (id) => import(id);

module.exports = load;
