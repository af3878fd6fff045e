import { parse, relative } from "node:path";

// Loading these is dear, and most runs use few of them. Each becomes an entry of its own, which is loaded when one of its exports
// is first read. So none may do anything as it loads that others rely on. test/e2e/code-cache.test.ts checks what a start loads.
/** Only ES modules will do, since the entry of a CommonJS package has no named exports. */
const packages = ["croner", "re2js"];
const sources = [
  /src\/hadoop\/wire\/proto\/tokens_pb\.ts$/,
  /src\/config\/job\/job(-definition|-of)?\.ts$/,
  /src\/config\/descriptions\/job-keys\.ts$/,
  /src\/config\/cluster\/settings-file\.ts$/,
  /src\/hadoop\/wire\/(encoder|messages|refusal|xml)\.ts$/,
];

const mark = "on-first-use:";
const declaration = new RegExp(`^(?:const|let) ([\\w$]+) = require\\("${mark}(.*)"\\);$`, "gm");
const misuse = "a module that is loaded on first use can be imported only by the names of its exports";
/** By module, the bundler's reference to its entry. */
const entries = new Map();

export const onFirstUse = {
  name: "on-first-use",
  enforce: "pre",
  // The importer sees an external module. Otherwise all that both of them import would end up in the deferred file.
  async resolveId(source, importer, { kind }) {
    if (kind !== "import-statement" || !importer || importer.includes("/node_modules/")) return null;
    if (!packages.includes(source) && !source.endsWith(".ts")) return null;
    const { id } = await this.resolve(source, importer);
    if (!packages.includes(source) && !sources.some((pattern) => pattern.test(id))) return null;
    const name = relative(process.cwd(), packages.includes(source) ? source : id);
    if (!entries.has(name))
      entries.set(name, this.emitFile({ type: "chunk", id, name: parse(name).name, preserveSignature: "strict" }));
    return { id: mark + name, external: true, moduleSideEffects: false };
  },
  renderChunk(code) {
    const files = new Map();
    const rest = code.replace(declaration, (_, variable, name) => {
      files.set(variable, this.getFileName(entries.get(name)));
      return `let ${variable};`;
    });
    if (rest.includes(mark)) this.error(`${misuse}: ${rest.split("\n").find((line) => line.includes(mark))}`);
    return rest.replace(/(?<![\w$]|let )(on_first_use_[\w$]+)(\.)?/g, (_, variable, dot) =>
      dot && files.has(variable)
        ? `(${variable} ??= require("./${files.get(variable)}")).`
        : this.error(`${misuse}: ${variable}`),
    );
  },
};
