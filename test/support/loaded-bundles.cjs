// Loaded into a process with --require. It prints each file of the bundle as it is loaded, and whether V8 took its cache.
const vm = require("node:vm");
const { writeSync } = require("node:fs");

vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    const name = /([^/]+)-[\w-]{8}\.cjs$/.exec(options?.filename)?.[1];
    if (name) writeSync(2, `loaded ${name} ${this.cachedDataRejected === false ? "cached" : "compiled"}\n`);
  }
};
