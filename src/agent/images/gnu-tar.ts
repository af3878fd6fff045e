import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { codeOf } from "../../util/errors.ts";
import { mayChown } from "./owners.ts";

/**
 * Has GNU tar write an archive's files, with their modes, owners and times, which keeps those calls off the agent's
 * threads. The archive is the agent's own work, so whatever tar objects to is a fault of the node. If the agent is
 * killed, tar ends with its input.
 */
export async function extractWithTar(
  archive: AsyncIterable<Buffer>,
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const owners = mayChown ? "--same-owner" : "--no-same-owner";
  const flags = ["--extract", "--file=-", "--same-permissions", "--numeric-owner", owners, "--warning=none"];
  const child = spawn("tar", [...flags, `--directory=${folder}`], {
    env: { PATH: process.env.PATH, LC_ALL: "C" },
    stdio: ["pipe", "ignore", "pipe"],
  });
  await once(child, "spawn").catch((error) => {
    if (codeOf(error) !== "ENOENT") throw error;
    throw new Error("it needs GNU tar, which this node lacks; install it there");
  });
  const closed = once(child, "close");
  let complaint = "";
  child.stderr.on("data", (text) => {
    complaint = (complaint + text).slice(0, 300);
    // On a full disk it would go on to try every other file.
    if (complaint.includes("\n")) child.kill("SIGKILL");
  });
  let inputFailure: unknown;
  async function* input(): AsyncIterable<Buffer> {
    try {
      yield* archive;
    } catch (error) {
      inputFailure = error;
      throw error;
    }
  }
  // Where tar has stopped reading, its own words say why.
  await pipeline(input(), child.stdin, { signal }).catch(() => inputFailure && child.kill("SIGKILL"));
  const [status, killedBy] = await closed;
  signal.throwIfAborted();
  if (inputFailure) throw inputFailure;
  if (status === 0 && !complaint) return;
  const said = complaint.split("\n")[0] || `it ended with ${killedBy ?? status}`;
  const isFull = /No space left|quota exceeded|File too large|Wrote only|SIGXFSZ/.test(said);
  throw Object.assign(new Error(`the node's tar, which must be GNU's, failed: ${said}`), {
    code: isFull ? "ENOSPC" : "EIO",
  });
}
