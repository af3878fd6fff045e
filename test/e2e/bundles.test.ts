import { execFile } from "node:child_process";
import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";

const node = (args, cwd) => promisify(execFile)(process.execPath, args, { cwd });
const wordsAfter = {
  status: ["1"],
  logs: ["1"],
  kill: ["1"],
  scale: ["1", "2"],
  wait: ["1"],
  why: ["1"],
  token: ["ls"],
};

test("each short command finds its code in the short bundle alone, wherever that was built, and through a link", async () => {
  const box = newSandbox();
  // One of the modules that the bundle leaves out has this name.
  const checkout = box.path("uploads", "my creel");
  for (const name of ["bin", "src", "package.json"])
    cpSync(join(projectRoot, name), join(checkout, name), { recursive: true });
  symlinkSync(join(projectRoot, "node_modules"), join(checkout, "node_modules"));
  symlinkSync(join(checkout, "bin/creel.js"), box.path("creel"));
  await node(["node_modules/vite/bin/vite.js", "build", "-c", "src/cli/bundles/short.js"], checkout);

  for (const command of Object.keys(JSON.parse(readFileSync(join(checkout, "bin/short-commands.json"), "utf8")))) {
    if (/complet/.test(command)) {
      expect(
        (await node([box.path("creel"), command, ...(command === "completion" ? ["bash"] : [])], box.dir)).stdout,
      ).toContain("complet");
      continue;
    }
    const args = [box.path("creel"), command, ...(wordsAfter[command] ?? []), "--server", "none"];
    await expect(node(args, box.dir), command).rejects.toMatchObject({
      stderr: expect.stringContaining("--server must be one or more addresses"),
    });
  }
});
