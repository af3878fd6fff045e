import { chownSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseAppId } from "../../model/ids.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { RunAsAccount } from "../node/run-as.ts";
import type { ScratchDisks } from "./scratch-disks.ts";
import type { Sweeper } from "./sweeper.ts";

/** YARN's LOCAL_DIRS: an application's containers on one node share a folder on each disk, which stays until the application ends. */
export class AppFolders {
  readonly #disks: Pick<ScratchDisks, "all" | "usable">;
  readonly #sweeper: Sweeper;
  /** By application. It has a second folder on a disk if the agent was restarted with another account for it. */
  readonly #paths = new Map<string, Set<string>>();

  constructor(disks: Pick<ScratchDisks, "all" | "usable">, sweeper: Sweeper) {
    this.#disks = disks;
    this.#sweeper = sweeper;
    for (const root of disks.all) {
      for (const name of readdirSync(root)) {
        const [appId = ""] = name.split(".");
        if (parseAppId(appId)?.id === appId) this.#note(appId, join(root, name));
      }
    }
  }

  get appIds(): string[] {
    return [...this.#paths.keys()];
  }

  of(appId: string): string[] {
    return [...(this.#paths.get(appId) ?? [])];
  }

  /** For a new container. A disk that refuses is left out, unless they all do. */
  open(appId: string, account: RunAsAccount | undefined): string[] {
    let failure: unknown;
    const paths = this.#disks.usable.flatMap((root) => {
      try {
        return this.#openIn(root, appId, account);
      } catch (error) {
        failure = error;
        return [];
      }
    });
    if (paths.length === 0) throw failure;
    return paths;
  }

  async remove(appId: string): Promise<void> {
    const paths = this.of(appId);
    this.#paths.delete(appId);
    await Promise.all(paths.map((path) => this.#sweeper.remove(path)));
  }

  #openIn(root: string, appId: string, account: RunAsAccount | undefined): string {
    const owner = statSync(join(root, appId), { throwIfNoEntry: false })?.uid;
    const path = join(
      root,
      account && owner !== undefined && owner !== account.uid ? `${appId}.${account.uid}` : appId,
    );
    if (!statSync(path, { throwIfNoEntry: false })) {
      mkdirSync(path, { mode: 0o700 });
      if (account) chownSync(path, account.uid, account.gid);
    }
    this.#note(appId, path);
    return path;
  }

  #note(appId: string, path: string): void {
    getOrAdd(this.#paths, appId, () => new Set<string>()).add(path);
  }
}
