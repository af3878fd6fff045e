import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { dirname, resolve as inFolder } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// A session's working folder is its own, and so is its /proc.

export { inFolder };

/** The session's tmpfs, which jobs in sandboxes see too, and where a write never waits for the disk. */
export const inMemory = (name) => `/srv/${name}`;

export function write(name, content) {
  mkdirSync(dirname(name), { recursive: true });
  writeFileSync(name, content);
  return inFolder(name);
}

/** Its output goes straight to NAME.log, at no cost to the driver. */
function spawnLogged(name, [program, ...args], env) {
  const log = openSync(`${name}.log`, "a");
  const child = spawn(program, args, { env: { ...process.env, ...env }, stdio: ["ignore", log, log] });
  closeSync(log);
  return child;
}

export const logOf = (name) => readFileSync(`${name}.log`, "utf8");

export function printLogs() {
  for (const file of readdirSync(".").filter((name) => name.endsWith(".log")))
    console.error(`--- the end of ${file}\n${readFileSync(file, "utf8").slice(-3000)}`);
}

export async function runToEnd(name, command, env) {
  const [code, signal] = await once(spawnLogged(name, command, env), "exit");
  if (code !== 0) throw new Error(`${name} ended with ${code ?? signal}`);
}

/** Fails the session if it ends by itself. Returns a function that stops it. */
export function startDaemon(name, command, env) {
  const child = spawnLogged(name, command, env).once("exit", (code, signal) => {
    throw new Error(`${name} ended with ${code ?? signal}`);
  });
  return () => {
    child.removeAllListeners("exit").kill();
    return once(child, "exit");
  };
}

/** Until `check` gives something, and does not throw. */
export async function until(check, everyMs = 20) {
  for (const giveUpAt = Date.now() + 90_000; ; await sleep(everyMs)) {
    try {
      if (await check()) return;
      if (Date.now() > giveUpAt) throw new Error(`waited in vain for ${check}`);
    } catch (error) {
      if (Date.now() > giveUpAt) throw error;
    }
  }
}

export function untilListening(port) {
  return until(async () => {
    const socket = connect(port, "127.0.0.1");
    await once(socket, "connect");
    return socket.destroy();
  });
}

/** Of all the session's processes but its shell and this one. */
export function residentMiB() {
  const pids = readdirSync("/proc").filter((name) => Number(name) > 1 && Number(name) !== process.pid);
  const kiB = (pid) => {
    try {
      return Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
    } catch {
      return 0; // It has just ended.
    }
  };
  return pids.reduce((sum, pid) => sum + kiB(pid), 0) / 1024;
}
