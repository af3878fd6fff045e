import { lazyStringWidth } from "./lazy-string-width.js";

// Node takes five times as long over a server's thousand modules as over a few large ones, so bin/creel.js runs this bundle.
// Each program that is forked is an entry, and all are in one folder, where they look for each other.

export default {
  logLevel: "warn",
  plugins: [lazyStringWidth],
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
      output: { chunkFileNames: "[name]-[hash].js", comments: false },
    },
  },
};
