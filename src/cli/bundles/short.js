// Node 20 spends most of a short command's time on finding and linking its modules, so bin/creel.js takes those commands
// from this one file. It is CommonJS, which starts sooner still. What only other commands load is left out.

const leftOut =
  /\/cli\/(run\/|daemon\/(up|server|agent|copy-cluster)|commands\/(cache|env|import))|\/uploads|\/settings-file/;

export default {
  logLevel: "warn",
  plugins: [
    {
      name: "leave-out",
      enforce: "pre",
      resolveDynamicImport: (source, importer) =>
        leftOut.test(new URL(source, `file://${importer}`).href) ? false : null,
    },
  ],
  build: {
    ssr: "src/cli/run-program.ts",
    outDir: "dist/bin",
    emptyOutDir: false,
    rolldownOptions: {
      output: { format: "cjs", entryFileNames: "short-commands.cjs", codeSplitting: false, dynamicImportInCjs: false },
    },
  },
};
