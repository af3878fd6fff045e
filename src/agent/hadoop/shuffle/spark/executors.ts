import { mkdir, readdir, readFile, realpath, rename, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { invalid, Rejection } from "../../../../model/errors.ts";
import { codeOf } from "../../../../util/errors.ts";
import { KeyedMutex } from "../../../../util/keyed-mutex.ts";
import { quote } from "../../../../util/wording.ts";
import type { ShuffleApps } from "../shuffle-apps.ts";
import { type AppCall, noPush } from "./calls.ts";

/** Where an executor keeps its blocks. */
export interface Executor {
  dirs: string[];
  /** Each of those has this many folders, over which the files are spread. */
  subDirs: number;
}

const mostDirs = 64;
const mostPathBytes = 1024;

/** The executors that have registered. Each has a file of its own and takes no memory, so a damaged file loses only one. */
export class Executors {
  readonly #apps: Pick<ShuffleApps, "foldersOf" | "stateFolder">;
  readonly #most: number;
  readonly #counts = new Map<string, number>();
  readonly #turns = new KeyedMutex();

  constructor(apps: Pick<ShuffleApps, "foldersOf" | "stateFolder">, most: number) {
    this.#apps = apps;
    this.#most = most;
  }

  /** A new attempt of the application numbers its executors from 1 again, so a registration replaces an earlier one. */
  async register({ appId, executor: id, dirs, subDirs, manager }: Extract<AppCall, { kind: "register" }>) {
    // For push-based shuffle, Spark adds the place for merged blocks to the name of its shuffle manager.
    if (manager.includes(":{")) throw noPush();
    if (subDirs < 1) throw invalid("an executor must have at least one folder in each local directory");
    if (dirs.length < 1 || dirs.length > mostDirs)
      throw invalid(`an executor must have between 1 and ${mostDirs} local directories`);
    const path = this.#pathOf(appId, id);
    const executor: Executor = { dirs: await this.#checked(appId, [...dirs]), subDirs };
    await this.#turns.take(appId, async () => {
      const count = this.#counts.get(appId) ?? (await this.#countStored(appId));
      const isNew = !(await this.#read(path));
      if (isNew && count >= this.#most)
        throw new Rejection("tooLarge", `an application can register at most ${this.#most} executors on one node`);
      // It is not synced: a crash of the machine takes the blocks too.
      await writeFile(`${path}.new`, JSON.stringify(executor));
      await rename(`${path}.new`, path);
      this.#counts.set(appId, count + Number(isNew));
    });
  }

  async find(appId: string, id: string): Promise<Executor> {
    const executor = await this.#read(this.#pathOf(appId, id));
    if (executor) return executor;
    throw new Rejection("notFound", `executor ${id} of ${appId} is not registered on this node`);
  }

  forget(appId: string): void {
    this.#counts.delete(appId);
  }

  /** Spark resolves the links in a directory's path, and the agent's own folder may have one. */
  async #checked(appId: string, dirs: string[]): Promise<string[]> {
    const folders = new Map<string, string>();
    for (const folder of this.#apps.foldersOf(appId))
      folders.set(folder, folder).set(await realpath(folder).catch(() => folder), folder);
    return dirs.map((dir) => {
      const path = resolve("/", dir);
      const [name, folder] = [...folders].find(([each]) => path.startsWith(`${each}/`)) ?? [];
      if (name && Buffer.byteLength(path) <= mostPathBytes && !path.includes("\0"))
        return folder + path.slice(name.length);
      throw new Rejection("forbidden", `${quote(dir)} is not a folder in this application's LOCAL_DIRS`);
    });
  }

  #folderOf(appId: string): string {
    return join(this.#apps.stateFolder(appId), "spark-executors");
  }

  #pathOf(appId: string, id: string): string {
    if (id === "shuffle-push-merger") throw noPush();
    if (!/^[\w-]{1,64}$/.test(id)) throw invalid(`${quote(id)} is not an executor's id`);
    return join(this.#folderOf(appId), id);
  }

  async #countStored(appId: string): Promise<number> {
    // Not recursive, so that it cannot bring back the folder of an application that has just ended.
    await mkdir(this.#folderOf(appId)).catch((error) => codeOf(error) === "EEXIST" || Promise.reject(error));
    return (await readdir(this.#folderOf(appId))).length;
  }

  async #read(path: string): Promise<Executor | undefined> {
    try {
      return JSON.parse(await readFile(path, "utf8"));
    } catch (error) {
      if (error instanceof SyntaxError || codeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }
}
