import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { projectRoot } from "../../../support/sandbox.js";
import { installFromCondaForge, installOnce, runProgram } from "../install.js";
import { example } from "./examples.ts";
import { homeOf, type Reader, startMachine } from "./machine.ts";

function useReader(account: Reader["account"], prepare: (reader: Reader) => Promise<void>) {
  const reader: Reader = { account, folder: "", mounts: {} };
  beforeAll(async () => {
    reader.folder = mkdtempSync(join(tmpdir(), "creel-manual-"));
    mkdirSync(join(reader.folder, "home"));
    await prepare(reader);
  });
  afterAll(async () => void (await runProgram("rm", ["-rf", "--one-file-system", reader.folder])));
  return reader;
}

/** Root, with this Node and this build as ~/creel. It saves the minutes of an install. */
export const useThisBuild = () =>
  useReader("root", async (reader) => {
    reader.mounts = { "/opt/node": dirname(dirname(process.execPath)), "/root/creel": projectRoot };
    mkdirSync(join(reader.folder, "home/.local/bin"), { recursive: true });
    symlinkSync("/root/creel/bin/creel.js", join(reader.folder, "home/.local/bin/creel"));
  });

/** Has cloned the last commit as ~/creel, and followed the README's first line and its line for the PATH. */
export function useFreshClone(account: Reader["account"], nodeVersion: string) {
  const reader = useReader(account, async () => {
    reader.mounts = { "/opt/node": dirname(await installFromCondaForge("node", [`nodejs=${nodeVersion}`])) };
    await runProgram("git", ["clone", "--quiet", projectRoot, join(reader.folder, "home/creel")]);
    reader.installPrinted = await runOnline(reader, `${example.install.split("\n")[0]}\n(exit $?)\n${example.link}`);
  });
  return reader;
}

/** Runs commands in the clone, on a machine that reaches npm's registry. */
export async function runOnline(reader: Reader, commands: string) {
  // Where better-sqlite3 cannot fetch a binary, every install compiles it.
  const compiled = await installOnce("ccache", [], (draft) => runProgram("chmod", ["777", draft]));
  const machine = await startMachine(reader, "laptop", { online: true, mounts: { "/opt/ccache": compiled } });
  const wayOut = /^((https?|no)_proxy|NODE_EXTRA_CA_CERTS|npm_config_registry)$/i;
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => wayOut.test(name))),
    npm_config_nodedir: "/opt/node",
    PATH: "/usr/lib/ccache",
    CCACHE_DIR: "/opt/ccache",
    CCACHE_UMASK: "0",
    CCACHE_NOHASHDIR: "1",
    CCACHE_SLOPPINESS: "include_file_ctime,include_file_mtime",
  };
  machine.asRoot(`chown -R ${reader.account}: ${homeOf(reader.account)}/creel`);
  return machine.terminal(env).run(`cd ~/creel\n${commands}`).finally(machine.close);
}
