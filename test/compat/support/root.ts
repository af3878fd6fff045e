import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";

export function requireRoot() {
  if (process.getuid?.() !== 0) throw new Error("this test makes cgroups, mounts or namespaces; run it as root");
}

/** A namespace of each kind, which lasts until the test ends, or its process dies. */
export async function newNamespace(...kinds: ("net" | "mount" | "uts")[]) {
  requireRoot();
  const flags = kinds.map((kind) => `--${kind}`);
  const holder = spawn("unshare", [...flags, "sh", "-c", "echo; exec cat"], { stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void holder.kill());
  await Promise.race([
    once(holder.stdout, "data"),
    once(holder, "exit").then(() => Promise.reject(new Error(`unshare ${flags.join(" ")} failed`))),
  ]);
  /** Runs the command that follows it in the namespace. */
  const prefix = ["nsenter", `--target=${holder.pid}`, ...flags];
  const sh = (script: string) =>
    execFileSync(prefix[0], [...prefix.slice(1), "sh", "-ec", script], { encoding: "utf8" });
  return { pid: holder.pid, prefix, sh };
}

/** The test is outside a server's network, and reaches it through a socket in the file system. */
export async function startRelay([program, ...prefix]: string[], socketPath: string, address: string) {
  const script = `
    process.stdin.on("end", process.exit).resume();
    net.createServer((outer) => stream.pipeline(outer, net.connect(8088, "${address}"), outer, () => {}))
      .listen(process.argv[1], console.log)`;
  const relay = spawn(program, [...prefix, process.execPath, "-e", script, socketPath]);
  onTestFinished(() => void relay.kill());
  await once(relay.stdout, "data");
}
