import { execFile } from "node:child_process";

/** Far above what a loaded machine needs, or a GPU's driver to wake. */
const timeoutMs = 60_000;
/** nvidia-smi's full report lists every clock rate of every card. */
const largestOutputBytes = 32 * 1024 * 1024;

export interface ProbeResult {
  stdout: string;
  /** In one line. */
  problem?: string;
  isInstalled: boolean;
}

export function probeCommand([program = "", ...words]: readonly string[], cwd = "/"): Promise<ProbeResult> {
  return new Promise((resolve) => {
    // In a container, that is often the only way for nvidia-smi to find the driver's libraries.
    const { PATH, LD_LIBRARY_PATH } = process.env;
    const options = { cwd, env: { PATH, LD_LIBRARY_PATH }, maxBuffer: largestOutputBytes };
    const child = execFile(program, words, options, (error, stdout, stderr) => {
      clearTimeout(timer);
      const said = `${stderr}\n${stdout}`.trim().split("\n")[0];
      resolve({ stdout, problem: error ? said || error.message : undefined, isInstalled: error?.code !== "ENOENT" });
    });
    child.stdin?.end();
    // A process that hangs in a driver cannot be killed, so its end is not waited for.
    const timer = setTimeout(() => {
      child.kill("SIGKILL");
      resolve({ stdout: "", problem: `${program} did not end within ${timeoutMs / 1000} s`, isInstalled: true });
    }, timeoutMs);
  });
}
