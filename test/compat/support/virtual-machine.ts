import { mkdtempSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { projectRoot } from "../../support/sandbox.js";
import { busyboxImage } from "./images.ts";
import { installOnce, runProgram, unpackFromDebian } from "./install.js";
import { Terminal } from "./manual/terminal.ts";
import { requireRoot } from "./root.ts";

const script = join(import.meta.dirname, "virtual-machine.sh");

/**
 * A release of Debian under QEMU, with this Node on its PATH, this build in /mnt/creel and a busybox image in /mnt/image.
 * If `earlier` is the folder of an earlier release of Creel, that is in /mnt/earlier. Call `close` at the end.
 */
export async function startVirtualMachine(release: string, earlier = "") {
  requireRoot();
  await runProgram("qemu-system-x86_64", ["--version"]);
  const PATH = `PATH=${await unpackFromDebian("mmdebstrap")}:/usr/sbin:/usr/bin`;
  const system = await installOnce("debian", [release, readFileSync(script, "utf8")], (draft) =>
    runProgram("env", [PATH, "bash", script, "system", release], draft),
  );
  const layout = (await busyboxImage()).replace(/:image$/, "");
  const files = mkdtempSync(join(tmpdir(), "creel-vm-"));
  await runProgram("env", [PATH, "bash", script, "files", projectRoot, process.execPath, layout, earlier], files);
  const shell = new Terminal(["setpriv", "--pdeathsig=KILL", "bash", script, "run", system, files], process.env);
  return {
    run: (commands: string) => shell.run(commands),
    async close() {
      await shell.interrupt();
      await runProgram("rm", ["-rf", "--one-file-system", files]);
    },
  };
}
