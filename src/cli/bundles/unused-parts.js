// Parts that a library loads at once, for features that Creel does not use. The bundle has an empty module for each.
const unused = {
  "prom-client/index.js": ["./lib/pushgateway", "./lib/defaultMetrics", "./lib/cluster"],
  "fastify/lib/server.js": ["node:http2"],
};
const empty = "\0unused-part";

export const unusedParts = {
  name: "unused-parts",
  enforce: "pre",
  resolveId: (source, importer) => (unused[importer?.split("/node_modules/").at(-1)]?.includes(source) ? empty : null),
  load: (id) => (id === empty ? "module.exports = {};" : null),
};
