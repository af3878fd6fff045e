import { chownSync, mkdirSync, readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { messageOf } from "../core/model/errors.ts";
import { parseAppId } from "../core/model/ids.ts";
import { removeTree } from "../system/remove-tree.ts";
import type { Account } from "./account.ts";

/** YARN's LOCAL_DIRS: an application's containers on one node share a folder, which stays until the application ends. */
export class AppFolders {
  readonly #root: string;
  readonly #account: Account | undefined;
  readonly #log: Logger;
  readonly #ids: Set<string>;

  constructor(agentFolder: string, account: Account | undefined, log: Logger) {
    this.#root = join(agentFolder, "apps");
    this.#account = account;
    this.#log = log;
    mkdirSync(this.#root, { recursive: true, mode: 0o711 });
    this.#ids = new Set(readdirSync(this.#root).filter((name) => parseAppId(name)?.id === name));
  }

  get appIds(): string[] {
    return [...this.#ids];
  }

  open(appId: string): string {
    const path = join(this.#root, appId);
    const isNew = mkdirSync(path, { recursive: true, mode: 0o700 }) !== undefined;
    if (isNew && this.#account) chownSync(path, this.#account.uid, this.#account.gid);
    this.#ids.add(appId);
    return path;
  }

  async remove(appId: string): Promise<void> {
    if (!this.#ids.delete(appId)) return;
    const path = join(this.#root, appId);
    try {
      // Node's own rm saves a fork, where no other account could lead it astray.
      await (this.#account
        ? removeTree(path)
        : rm(path, { recursive: true, force: true }).catch(() => removeTree(path)));
    } catch (error) {
      this.#log.warn(`could not remove ${path}: ${messageOf(error)}`);
    }
  }
}
