import { spawn } from "node:child_process";
import { randomUUID, timingSafeEqual } from "node:crypto";
import { closeSync, openSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Logger } from "pino";
import { spoolPrefix, spoolRequest } from "../../../link/history-spool.ts";
import { messageOf } from "../../../util/errors.ts";
import type { SpoolTask } from "./spool-task.ts";

interface SpoolOptions {
  agentFolder: string;
  incarnation: string;
  servers(): Pick<SpoolTask, "servers" | "trustAnyCertificate">;
  log: Logger;
}

/** Gives each MapReduce AM's history upload to a process of its own, which outlives the agent: history-spool-main.ts. */
export class HistorySpools {
  readonly #options: SpoolOptions;
  /** The containers that have one. A job cannot make the agent start more. */
  readonly #spooling = new Set<string>();

  constructor(options: SpoolOptions) {
    this.#options = options;
  }

  /** Call in the turn in which `first` has arrived, before more is read. Returns whether the connection is such an upload. */
  take(socket: Socket, first: Buffer): boolean {
    const [, prefix, containerId] = spoolRequest.exec(first.toString("latin1", 0, 256)) ?? [];
    if (!prefix || !containerId || this.#spooling.has(containerId)) return false;
    const [given, expected] = [Buffer.from(prefix), Buffer.from(spoolPrefix(containerId, this.#options.incarnation))];
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) return false;
    try {
      this.#start(containerId, socket, { ...this.#options.servers(), prefix, first: first.toString("base64") });
    } catch (error) {
      this.#warn(containerId, messageOf(error));
    }
    socket.destroy();
    return true;
  }

  #start(containerId: string, socket: Socket, task: SpoolTask): void {
    // A file with no name needs nobody to remove it.
    const path = join(this.#options.agentFolder, `history-${randomUUID()}`);
    const file = openSync(path, "wx+", 0o600);
    try {
      unlinkSync(path);
      const program = fileURLToPath(new URL("./history-spool-main.js", import.meta.url));
      const child = spawn(process.execPath, [program], {
        cwd: "/",
        detached: true,
        // Proxies and private authorities are set there, and the agent's token is not needed.
        env: { ...process.env, CREEL_TOKEN: undefined },
        stdio: ["pipe", "pipe", "ignore", socket, file],
      });
      this.#spooling.add(containerId);
      child.on("error", (error) => this.#warn(containerId, messageOf(error)));
      child.on("close", () => this.#spooling.delete(containerId));
      child.stdout?.on("data", (problem) => this.#warn(containerId, String(problem)));
      child.stdin?.on("error", () => {}).end(JSON.stringify(task));
    } finally {
      closeSync(file);
    }
  }

  #warn(containerId: string, problem: string): void {
    this.#options.log.warn(`could not store the history of ${containerId}: ${problem}`);
  }
}
