import { readdirSync, realpathSync, type Stats, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { packageRoot } from "../../../system/package-root.ts";
import type { ContainerConfig } from "../driver.ts";
import { bind, bindReadOnly, coverFile, coverFolder, fresh, freshTerminals, type Mount } from "./mounts.ts";
import { agentFolderDescriptor } from "./sandbox-supervisor.ts";

export interface LayoutOptions {
  agentFolder: string;
  /** As --data names it. */
  dataFolder: string;
  /** The folders on other disks that hold applications' scratch folders. */
  scratchFolders: readonly string[];
  /** The one account of all users' jobs. Without it each user has a uid, and file modes keep them apart. */
  shared: { uid: number; home: string } | undefined;
  /** Creel's files outside the agent's data folder. The set may grow. */
  privatePaths: ReadonlySet<string>;
}

/** In a container's folder, once a sandbox has been given to it. */
export const sandboxFolderName = "sandbox";

const isBelow = (path: string, folder: string): boolean => path === folder || path.startsWith(`${folder}/`);

/** What a job sees of the machine's files, as mounts. */
export class Layout {
  /** The same path in every sandbox, so that one passwd entry serves all of a user's containers. */
  readonly home: string;
  /** Has the passwd and group files that sandboxes see. */
  readonly etc: string;
  readonly #ahead: Mount[];
  readonly #options: LayoutOptions;
  readonly #agentFolder: string;
  /** A job with the agent's own uid can change whatever the agent can, unless a mount is in the way. */
  readonly #hasAgentsUid: boolean;
  /** The folders that hold what the shared account may not see. */
  readonly #hidden: string[];
  /** The folders for scratch files, of which each sandbox has its own. */
  readonly #replaced: string[];
  readonly #covered: string[];
  /** Each scratch folder is mounted inside the agent's before anything is covered, so that later mounts can still reach it. */
  readonly #disks: { folder: string; inAgents: string }[];

  constructor(options: LayoutOptions) {
    const { shared, scratchFolders } = options;
    const agentFolder = realpathSync(options.agentFolder);
    this.#options = options;
    this.#agentFolder = agentFolder;
    this.#hasAgentsUid = shared !== undefined && shared.uid === process.getuid?.();
    this.home = join(agentFolder, "home");
    this.etc = join(agentFolder, "etc");
    this.#disks = scratchFolders.map((folder, index) => ({ folder, inAgents: join(agentFolder, "disks", `${index}`) }));

    const [temporary, inMemory] = [existing(["/tmp", "/var/tmp"]), existing(["/dev/shm", "/run/lock"])];
    const personal = shared
      ? existing([shared.home, `/run/user/${shared.uid}`]).filter((path) => path !== "/" && isOwnedBy(shared.uid, path))
      : [];
    this.#hidden = shared
      ? outermost([...personal, agentFolder, ...scratchFolders, ...existing([options.dataFolder])])
      : [];
    const replaced = [...temporary, ...inMemory];
    this.#replaced = replaced;
    const needed = [agentFolder, ...scratchFolders];
    const closed = needed.flatMap((folder) => this.#closedOnWayTo(folder));
    this.#covered = outermost([...replaced, ...this.#hidden, ...closed]);
    this.#ahead = [
      fresh("proc", "/proc", "noexec"),
      ...this.#disks.map(({ folder, inAgents }) => bind(folder, inAgents)),
      // `mount --all` would not bind a mount point onto itself. So it goes by way of /tmp, which is covered next.
      ...this.#agentsPrograms().flatMap((path) => [bind(path, "/tmp"), bindReadOnly("/tmp", path)]),
      ...temporary.map((path) => bind("/proc/self/cwd/tmp", path)),
      ...inMemory.map((path) => fresh("tmpfs", path, "mode=1777")),
      ...existing(["/dev/mqueue"]).map((path) => fresh("mqueue", path, "noexec")),
      ...this.#covered.filter((path) => !replaced.includes(path)).map(coverFolder),
      ...(shared && statOf("/dev/pts") ? [freshTerminals()] : []),
      ...(shared ? [bindReadOnly(this.#source(this.etc), this.etc)] : []),
      ...needed
        .filter((folder) => !shared && this.#isCovered(folder))
        .map((folder) => bind(this.#source(folder), folder)),
      bind("/proc/self/cwd/home", this.home),
      ...["passwd", "group"].map((name) => bindReadOnly(this.#source(join(this.etc, name)), `/etc/${name}`)),
    ];
  }

  /** The mounts that are made before the container is known. */
  get ahead(): Mount[] {
    return this.#withoutLostDisks(this.#ahead);
  }

  /** The mounts for one container. There are none in the usual case, which saves starting `mount` again. */
  atStart({ folder, sharedFolders, closedDevices }: ContainerConfig, uid: number): Mount[] {
    const covers = [
      ...existing(closedDevices).map(coverFile),
      ...this.#privateCovers(uid).filter(({ target }) => !this.#isCovered(target)),
    ];
    if (!this.#options.shared) return covers;
    const show = (how: typeof bind) => (path: string) => how(this.#source(realpathSync(path)), realpathSync(path));
    const shown = [
      ...existing(sharedFolders.readOnly).map(show(bindReadOnly)),
      ...sharedFolders.writable.map(show(bind)),
    ];
    if (!this.#hasAgentsUid) return [...covers, show(bind)(folder.path), ...shown];
    // The agent acts on the records in the container's folder, and follows the path to its logs.
    const writable = readdirSync(folder.path, { withFileTypes: true })
      .filter((entry) => (entry.isDirectory() ? entry.name !== sandboxFolderName : entry.name === "launch.sh"))
      .map(({ name }) => join(folder.path, name));
    // Where the agent may write to cgroups, so could the job: to leave its own, or to kill another's.
    const cgroups = existing(["/sys/fs/cgroup"]).map(coverFolder);
    return [...covers, ...cgroups, show(bindReadOnly)(folder.path), ...writable.map(show(bind)), ...shown];
  }

  /** For reading a job's `file:` source. With a uid for each user, the machine's /tmp can stay, since file modes guard it. */
  forReader(uid: number): Mount[] {
    const hidden = this.#options.shared ? outermost([...this.#hidden, ...this.#replaced]) : [];
    const others = this.#privateCovers(uid).filter(({ target }) => !hidden.some((path) => isBelow(target, path)));
    return [fresh("proc", "/proc", "noexec"), ...others, ...this.#withoutLostDisks(hidden.map(coverFolder))];
  }

  /** One mount that fails would keep every container from starting, so a disk that has failed or gone gets none. */
  #withoutLostDisks(mounts: Mount[]): Mount[] {
    // If the disk came back, nothing but its cover would keep a job with the agent's uid from the others' files.
    if (this.#hasAgentsUid) return mounts;
    const lost = this.#disks.filter(({ folder }) => !statOf(folder));
    const isLost = (path: string): boolean =>
      lost.some(({ folder, inAgents }) => path === inAgents || (isBelow(folder, path) && !statOf(path)));
    return mounts.filter(({ source, target }) => !isLost(source) && !isLost(target));
  }

  /** A folder that would keep jobs from this one, and so has to be covered. */
  #closedOnWayTo(folder: string): string[] {
    const closed = this.#hasAgentsUid ? undefined : closedAncestorOf(folder, [...this.#replaced, ...this.#hidden]);
    if (!closed) return [];
    if (closed.gid === 0 || (closed.mode & 0o010) === 0) return [closed.path];
    // A group's folder would vanish for its members. The shared account may well be one, which the trial launch shows.
    if (this.#options.shared) return [];
    const flag = folder === this.#agentFolder ? "--data" : "--local-dir";
    throw new Error(`only one group may enter ${closed.path}; choose a ${flag} folder such as /var/lib/creel`);
  }

  #privateCovers(uid: number): Mount[] {
    const isOpen = (path: string): boolean =>
      isOwnedBy(uid, path) || (this.#options.shared !== undefined && ((statOf(path)?.mode ?? 0) & 0o044) !== 0);
    const holdsOthers = (folder: string): boolean => dirname(folder) === "/" || isBelow(this.#agentFolder, folder);
    // A cover falls off a file that is replaced by another, as a renewed key is. So it goes on the file's folder if it can.
    const paths = existing([...this.#options.privatePaths])
      .filter((path) => isOpen(path) && !isBelow(this.#agentFolder, path))
      .map((path) => (statOf(path)?.isDirectory() || holdsOthers(dirname(path)) ? path : dirname(path)));
    return outermost(paths).map((path) => (statOf(path)?.isDirectory() ? coverFolder(path) : coverFile(path)));
  }

  /** What the agent runs, and the folders that could be renamed to replace that or its data. */
  #agentsPrograms(): string[] {
    const uid = this.#options.shared?.uid;
    if (!this.#hasAgentsUid || uid === undefined) return [];
    const path = process.env.PATH?.split(":").filter((each) => each.startsWith("/")) ?? [];
    const used = existing([
      fileURLToPath(packageRoot),
      process.execPath,
      this.#agentFolder,
      ...this.#options.scratchFolders,
      ...this.#options.privatePaths,
      ...path,
    ]);
    const owned = used.flatMap(
      (each) =>
        [...ancestorsOf(each), each].find((folder) => isOwnedBy(uid, folder) && statOf(folder)?.isDirectory()) ?? [],
    );
    return outermost(owned).filter((folder) => !this.#isCovered(folder));
  }

  #isCovered(path: string): boolean {
    return this.#covered.some((folder) => isBelow(path, folder));
  }

  #source(path: string): string {
    const disk = this.#disks.find(({ folder }) => isBelow(path, folder));
    const inAgents = disk ? join(disk.inAgents, relative(disk.folder, path)) : path;
    return `/proc/self/fd/${agentFolderDescriptor}/${relative(this.#agentFolder, inAgents)}`;
  }
}

function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

const isOwnedBy = (uid: number, path: string): boolean => statOf(path)?.uid === uid;

/** With their links resolved. */
function existing(paths: readonly string[]): string[] {
  return [...new Set(paths.flatMap((path) => (statOf(path) ? realpathSync(path) : [])))];
}

function outermost(paths: readonly string[]): string[] {
  return [...new Set(paths)].filter((path) => !paths.some((other) => other !== path && isBelow(path, other)));
}

/** From the top, without the root. */
function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === "/" ? [] : [...ancestorsOf(parent), parent];
}

/** The first folder on the way that not every account may pass, such as /root. It would keep jobs from their own. */
function closedAncestorOf(
  path: string,
  covered: readonly string[],
): { path: string; mode: number; gid: number } | undefined {
  return ancestorsOf(path)
    .filter((each) => !covered.some((folder) => isBelow(each, folder)))
    .map((each) => {
      const { mode, gid } = statSync(each);
      return { path: each, mode, gid };
    })
    .find(({ mode }) => (mode & 0o001) === 0);
}
