import { forCodeCache } from "./for-code-cache.js";
import { lazyStringWidth } from "./lazy-string-width.js";
import { onFirstUse } from "./on-first-use.js";
import { unusedParts } from "./unused-parts.js";

// Node takes five times as long over a server's thousand modules as over a few large ones, so bin/creel.js runs this bundle.
// Each program that is forked is an entry, and all are in one folder, where they look for each other.

export default {
  logLevel: "warn",
  plugins: [lazyStringWidth, unusedParts, onFirstUse, forCodeCache],
  ssr: {
    noExternal: true,
    // One is native, and the others are large and seldom loaded.
    external: [
      "better-sqlite3",
      "pg",
      "@aws-sdk/client-s3",
      "@smithy/core",
      "@kubernetes/client-node",
      "@fastify/swagger",
      // Fastify loads these for schemas and for `inject`, and Creel uses neither.
      "@fastify/ajv-compiler",
      "@fastify/fast-json-stringify-compiler",
      "light-my-request",
    ],
  },
  build: {
    ssr: true,
    outDir: "dist/bin",
    emptyOutDir: true,
    target: "node20",
    license: { fileName: "LICENSES.md" },
    rolldownOptions: {
      input: [
        "src/cli/main.ts",
        "src/cli/daemon/local-agent-main.ts",
        "src/agent/files/unpacker-main.ts",
        "src/agent/images/tree-main.ts",
        "src/agent/logs/collector-main.ts",
        "src/agent/hadoop/history/history-spool-main.ts",
        "src/agent/files/s3-reader-main.ts",
        "src/storage/state/integrity-main.ts",
      ],
      output: {
        format: "cjs",
        // As the ES modules that it is made from are.
        strict: true,
        entryFileNames: "[name]-[hash].cjs",
        chunkFileNames: "[name]-[hash].cjs",
        comments: false,
        // V8 keeps the source in memory, and one character outside Latin-1 would double the size of a whole file.
        charset: "ascii",
      },
    },
  },
};
