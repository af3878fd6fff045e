// Fits the bundle to bin/load-bundle.js, which runs it from V8's code cache.

export const forCodeCache = {
  name: "for-code-cache",
  // Among the bundle's own files, `import()` has become `require` by now.
  renderChunk: (code) => code.replace(/(?<![\w$.])import\("/g, 'require.import("'),
  // Wrapping the source as it is loaded would copy it once more.
  outputOptions: (options) => ({
    ...options,
    postBanner: "(function (exports, require, module, __filename, __dirname) {",
    postFooter: "})",
  }),
  generateBundle(_, files) {
    const emit = (fileName, source) => this.emitFile({ type: "asset", fileName, source });
    emit("package.json", '{ "type": "commonjs" }\n');
    for (const { isEntry, name, fileName } of Object.values(files))
      if (isEntry && /(^|-)main$/.test(name))
        emit(`${name}.js`, `require("../../bin/load-bundle.js")("${fileName}");\n`);
  },
};
