import { EventEmitter } from "node:events";
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { LaunchSpec, ShuffleService } from "../../../model/launch.ts";
import { unlessMissing } from "../../../system/errors.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";
import type { AppFolders } from "../../containers/app-folders.ts";
import type { Sweeper } from "../../containers/sweeper.ts";
import { type JobFile, openJobFile, removeJobFile } from "../../files/job-files.ts";

type ServiceData = NonNullable<LaunchSpec["serviceData"]>;

const secretsName = "secrets.json";
const userName = "user";

/** The applications whose files this node's shuffle services may serve. What it knows outlasts their containers and the agent. */
export class ShuffleApps extends EventEmitter<{ forgotten: [appId: string] }> {
  readonly #root: string;
  readonly #folders: Pick<AppFolders, "of">;
  readonly #sweeper: Pick<Sweeper, "remove">;
  readonly #byApp = new Map<string, ServiceData>();
  readonly #users = new Map<string, string>();

  constructor(agentFolder: string, folders: Pick<AppFolders, "of">, sweeper: Pick<Sweeper, "remove">) {
    super();
    this.#root = join(agentFolder, "shuffle");
    this.#folders = folders;
    this.#sweeper = sweeper;
    mkdirSync(this.#root, { recursive: true, mode: 0o700 });
    for (const appId of readdirSync(this.#root)) {
      // The server hears only of applications that have a folder, so it would never say that this one has ended.
      if (folders.of(appId).length === 0) void sweeper.remove(this.stateFolder(appId));
      else this.#byApp.set(appId, readSecrets(join(this.stateFolder(appId), secretsName)));
    }
  }

  /** Call before the container starts. A later attempt of the application may bring a new secret. */
  admit(appId: string, serviceData: ServiceData, user = appId): void {
    const known = this.#byApp.get(appId);
    const merged = { ...known, ...serviceData };
    const text = JSON.stringify(merged);
    if (text === JSON.stringify(known)) return;
    const path = join(this.stateFolder(appId), secretsName);
    mkdirSync(this.stateFolder(appId), { recursive: true, mode: 0o700 });
    writeFileSync(join(this.stateFolder(appId), userName), user, { mode: 0o600 });
    writeFileSync(`${path}.new`, text, { mode: 0o600 });
    renameSync(`${path}.new`, path);
    this.#byApp.set(appId, merged);
  }

  /** The bytes that the application's AM has sent for that service. They are empty for Spark without authentication. */
  secretOf(appId: string, service: ShuffleService): Buffer | undefined {
    const base64 = this.#byApp.get(appId)?.[service];
    return base64 === undefined ? undefined : Buffer.from(base64, "base64");
  }

  /** For the limits that users share. An application whose user is not known counts as one of its own. */
  userOf(appId: string): string {
    if (!this.#byApp.has(appId)) return appId;
    const read = () => unlessMissing(() => readFileSync(join(this.stateFolder(appId), userName), "utf8")) || appId;
    return getOrAdd(this.#users, appId, read);
  }

  using(service: ShuffleService): string[] {
    return [...this.#byApp].flatMap(([appId, data]) => (service in data ? appId : []));
  }

  foldersOf(appId: string): string[] {
    return this.#folders.of(appId);
  }

  /** Only the agent can enter it. It is there for each application that has a secret, and goes with that. */
  stateFolder(appId: string): string {
    return join(this.#root, appId);
  }

  async open(appId: string, path: string): Promise<JobFile> {
    return openJobFile(...this.#split(appId, path));
  }

  async remove(appId: string, path: string): Promise<void> {
    return removeJobFile(...this.#split(appId, path));
  }

  async forget(appId: string): Promise<void> {
    if (!this.#byApp.delete(appId)) return;
    this.#users.delete(appId);
    this.emit("forgotten", appId);
    await this.#sweeper.remove(this.stateFolder(appId));
  }

  #split(appId: string, path: string): [top: string, names: string[]] {
    const top = this.foldersOf(appId).find((folder) => path.startsWith(`${folder}/`));
    if (top === undefined) throw new Error("it is not in the application's folders");
    return [top, path.slice(top.length + 1).split("/")];
  }
}

/** The file is not synced, like the data that it guards. If a crash has damaged it, nobody is let in. */
function readSecrets(path: string): ServiceData {
  try {
    return { ...JSON.parse(readFileSync(path, "utf8")) };
  } catch {
    return {};
  }
}
