import { randomUUID } from "node:crypto";
import { chmodSync, chownSync, existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import type { Logger } from "pino";
import type { LaunchOrder } from "../../../model/container.ts";
import type { Separation } from "../../../model/node.ts";
import { isDiskFull, unlessMissing } from "../../../system/errors.ts";
import { removeTree } from "../../../system/remove-tree.ts";
import { codeOf, messageOf } from "../../../util/errors.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import type { Sweeper } from "../../containers/sweeper.ts";
import type { ProcessInfo } from "../../node/processes.ts";
import { findProgram, type RunAsAccount } from "../../node/run-as.ts";
import { groupEntryOf, passwdEntryOf, UserAccounts } from "../../node/user-accounts.ts";
import type { ContainerConfig, JobIdentity, PreparedContainer, RecoveredContainer, Recovery } from "../driver.ts";
import { ProcessDriver, type ProcessHost } from "../process/process-driver.ts";
import { SupervisorPool } from "../process/supervisor-pool.ts";
import { AccountFiles } from "./account-files.ts";
import { Layout, sandboxFolderName } from "./layout.ts";
import { fstabOf, skippedMount } from "./mounts.ts";
import { inNewNamespaces, mountTables, SandboxSupervisor, takeSandbox } from "./sandbox-supervisor.ts";
import { runTrialContainer } from "./trial.ts";

export interface SandboxHost extends ProcessHost {
  agentFolder: string;
  /** As --data names it. */
  dataFolder: string;
  /** The folders on other disks that hold applications' scratch folders. */
  scratchFolders: readonly string[];
  /** Creel's files outside the agent's data folder. The set may grow. */
  privatePaths: ReadonlySet<string>;
  sweeper: Pick<Sweeper, "remove">;
}

/** One is ready while the next is being made, so that jobs which follow each other closely wait for none. */
const spareSandboxes = 2;

/** The one account of all users' jobs. Its `prefix` gives up the rights with which a sandbox is made. */
function sharedAccountOf({ account }: SandboxHost, unshare: string, setpriv: string): RunAsAccount | undefined {
  if (account || process.getuid?.() === 0) return account;
  const { username: name, uid, gid, homedir: home } = userInfo();
  // From a nested user namespace, the job has no say over the mounts, and cannot look into PID 1.
  const prefix = [setpriv, "--no-new-privs", unshare, "--user", `--map-user=${uid}`, `--map-group=${gid}`, "--"];
  return { name, uid, gid, groups: process.getgroups?.() ?? [], home, prefix };
}

/**
 * Runs each container as the process driver does, in mount, PID and IPC namespaces of its own. A root agent gives each user
 * a uid, unless it has an account for all jobs. An unprivileged agent makes the namespaces inside a user namespace.
 */
export class SandboxDriver extends ProcessDriver {
  readonly #host: SandboxHost;
  readonly #shared: RunAsAccount | undefined;
  readonly #users = new UserAccounts();
  readonly #layout: Layout;
  readonly #accountFiles: AccountFiles;
  readonly #pool: SupervisorPool<SandboxSupervisor>;
  readonly #sandboxes: string;
  readonly #unshare: string[];
  readonly #mount: string;
  /** The file of each mount table that a reader has needed. */
  readonly #readerTables = new Map<string, string>();
  /** Containers of an earlier agent that had no sandboxes. With the shared account, they can look into all the others. */
  #unconfined: ContainerFolder[] = [];
  #isProven = false;

  constructor(host: SandboxHost, log: Logger) {
    const { bash, agentFolder, dataFolder, scratchFolders, privatePaths, sweeper } = host;
    const find = (name: string): string => findProgram(name, "sandboxes need it; install util-linux");
    const [unshare, mount, nsenter] = [find("unshare"), find("mount"), find("nsenter")];
    const isRoot = process.getuid?.() === 0;
    const shared = sharedAccountOf(host, unshare, find("setpriv"));
    const sandboxes = join(agentFolder, "sandboxes");
    for (const name of ["sandboxes", "home"]) mkdirSync(join(agentFolder, name), { recursive: true, mode: 0o700 });
    for (const name of readdirSync(sandboxes)) void sweeper.remove(join(sandboxes, name));
    const layout = new Layout({ agentFolder, dataFolder, scratchFolders, shared, privatePaths });
    const inUserNamespace = isRoot ? [] : ["--user", "--preserve-credentials"];
    const accountFiles = new AccountFiles(
      layout.etc,
      (pid) => [nsenter, `--target=${pid}`, ...inUserNamespace, "--mount", "--pid", mount],
      log,
    );
    if (shared) accountFiles.add("passwd", passwdEntryOf(shared, layout.home, bash));
    const namespaces = inNewNamespaces(unshare);
    const recipe = {
      bash,
      mount,
      unshare: namespaces,
      agentFolder,
      folders: ["tmp", "home"],
      newFolder: () => join(sandboxes, randomUUID()),
      mountsAhead: () => fstabOf(layout.ahead),
      onMade: (init: ProcessInfo) => accountFiles.watch(init),
      onUnused: (folder: string) => void sweeper.remove(folder),
    };
    const pool = new SupervisorPool(() => new SandboxSupervisor(recipe), spareSandboxes);
    super(host, pool);
    this.#host = host;
    this.#shared = shared;
    this.#layout = layout;
    this.#accountFiles = accountFiles;
    this.#pool = pool;
    this.#sandboxes = sandboxes;
    this.#unshare = namespaces;
    this.#mount = mount;
  }

  override get separation(): Separation {
    if (!this.#shared) return "uid+sandbox";
    this.#unconfined = this.#unconfined.filter((folder) => existsSync(folder.path) && !folder.read("end"));
    return this.#unconfined.length > 0 ? "none" : "sandbox";
  }

  /** Proves that sandboxes work here, or throws why not. After a failure the driver must not be used. */
  async open(): Promise<void> {
    try {
      await this.#tryLaunch();
    } catch (error) {
      // On a full disk the agent must still look after the containers that it has. Its first launch tries again.
      if (!isDiskFull(error) && !/No space left|Disk quota|may be full/.test(messageOf(error))) {
        this.#pool.close();
        throw error;
      }
    }
    const { agentFolder, scratchFolders } = this.#host;
    const containers = join(agentFolder, "containers");
    const hasSandbox = (id: string): boolean => existsSync(join(containers, id, sandboxFolderName));
    // Sandboxes get their folders by mounts, so the account's other processes, such as another agent's jobs, need no way in.
    if (this.#shared && (unlessMissing(() => readdirSync(containers)) ?? []).every(hasSandbox))
      for (const folder of [agentFolder, ...scratchFolders]) closeToOthers(folder);
  }

  override async identify(order: LaunchOrder): Promise<JobIdentity> {
    const { user, launch } = order;
    const readerFor = (account: RunAsAccount): string[] =>
      launch.files.some(({ source }) => source.kind === "nodeFile") ? this.#readerFor(account) : account.prefix;
    if (!this.#isProven) await this.#tryLaunch();
    if (this.#shared) return { account: this.#host.account, reader: readerFor(this.#shared), cacheOwner: { user } };
    const account = await this.#users.of(order);
    this.#accountFiles.add("group", groupEntryOf(account.privateGid));
    if (!account.isLocal) this.#accountFiles.add("passwd", passwdEntryOf(account, this.#layout.home, this.#host.bash));
    return { account, reader: readerFor(account), cacheOwner: { user, gid: account.privateGid } };
  }

  override async prepare(config: ContainerConfig): Promise<PreparedContainer> {
    const { folder, identity, variables } = config;
    const account = this.#shared ?? identity.account;
    if (!account) throw new Error("a sandbox needs an account for its job");
    const { supervisor, sandbox } = await takeSandbox(this.#pool, this.#host.sweeper);
    try {
      const own = join(folder.path, sandboxFolderName);
      // The mounts follow, and the job's /tmp and home now go when the container's folder does.
      renameSync(sandbox.folder, own);
      if (identity.account) chownSync(join(own, "home"), account.uid, account.gid);
      await this.#accountFiles.mountAgain(sandbox.init);
      const home = (!this.#shared && account.home) || this.#layout.home;
      const prepared = this.prepareProcess(
        { ...config, variables: { ...variables, TMPDIR: "/tmp" } },
        { home, prefix: account.prefix, takeSupervisor: () => supervisor, init: sandbox.init },
      );
      const mounts = this.#layout.atStart(config, account.uid);
      if (mounts.length > 0) writeFileSync(join(own, mountTables.atStart), fstabOf(mounts));
      return { ...prepared, handle: { ...prepared.handle, init: sandbox.init }, cancel: () => supervisor.dismiss() };
    } catch (error) {
      supervisor.dismiss();
      void this.#host.sweeper.remove(sandbox.folder);
      throw error;
    }
  }

  override async recover(recovery: Recovery): Promise<RecoveredContainer | undefined> {
    const { init } = (recovery.handle ?? {}) as { init?: ProcessInfo };
    if (init && recovery.isSameBoot) {
      this.#accountFiles.watch(init);
      await this.#accountFiles.mountAgain(init);
    }
    const recovered = await super.recover(recovery);
    if (recovered && !existsSync(join(recovery.folder.path, sandboxFolderName))) this.#unconfined.push(recovery.folder);
    return recovered;
  }

  override async selfTest(folder: string): Promise<void> {
    readdirSync(folder);
    mkdirSync(this.#sandboxes, { recursive: true, mode: 0o700 });
    await this.#tryLaunch();
  }

  async #tryLaunch(): Promise<void> {
    const { agentFolder, account } = this.#host;
    const folder = join(agentFolder, "containers", `trial-${randomUUID()}`);
    // Supervisors do not keep the process alive, and while the agent starts nothing else does.
    const keepAlive = setInterval(() => {}, 60_000);
    try {
      await runTrialContainer(this, folder, this.#shared ? account : this.#users.nobody, (handle) => {
        const skipped = skippedMount(this.#layout.ahead, (handle as { init: ProcessInfo }).init.pid);
        if (skipped) throw new Error(`cannot make a sandbox: nothing was mounted on ${skipped.target}`);
      });
      this.#isProven = true;
    } finally {
      clearInterval(keepAlive);
      await removeTree(folder);
    }
  }

  /** Outside a sandbox, the account could read the command lines in /proc and, if it is shared, all containers' files. */
  #readerFor({ uid, prefix }: RunAsAccount): string[] {
    const text = fstabOf(this.#layout.forReader(uid));
    let file = this.#readerTables.get(text);
    if (!file || !existsSync(file)) {
      file = join(this.#sandboxes, `${randomUUID()}.fstab`);
      writeFileSync(file, text);
      this.#readerTables.set(text, file);
    }
    const script = '"$0" --all --no-mtab --fstab "$1" && shift && "$@"';
    return [...this.#unshare, "--kill-child", this.#host.bash, "--norc", "-c", script, this.#mount, file, ...prefix];
  }
}

/** A disk that has turned read-only still has files to serve, and must not keep the agent from starting. */
function closeToOthers(folder: string): void {
  try {
    chmodSync(folder, 0o700);
  } catch (error) {
    if (codeOf(error) !== "EROFS") throw error;
  }
}
