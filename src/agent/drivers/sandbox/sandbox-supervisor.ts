import { chmodSync, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Sweeper } from "../../containers/sweeper.ts";
import { isAlive, type ProcessInfo, parseStat } from "../../node/processes.ts";
import { markerVariable } from "../process/isolation/polling.ts";
import { quoted } from "../process/launch-script.ts";
import { Supervisor } from "../process/supervisor.ts";
import type { SupervisorPool } from "../process/supervisor-pool.ts";
import type { ChildSetting } from "../process/supervisor-script.ts";

/** In a sandbox's folder. The first is mounted ahead of time. The second, if it is there, once the container is known. */
export const mountTables = { ahead: "ahead.fstab", atStart: "start.fstab" };

/** Mount tables name their sources through this descriptor, since an earlier line may have covered the agent's folder. */
export const agentFolderDescriptor = 9;

/** The root of the agent's own mounts, through which cgroups can be written that are read-only in the sandbox. */
export const outsideDescriptor = 3;

/** Shell text for PID 1, which is in the sandbox's folder and has the functions of `initScriptOf`. */
export interface InitSteps {
  /** Once the first table is mounted. */
  ahead: string;
  /** When no order will come. */
  unused: string;
  /** It has the words of `runText` as its arguments, and its status is the command's exit code. */
  run: string;
}

export const mountsAtStart = `[ ! -e ${mountTables.atStart} ] || mount_all ${mountTables.atStart}`;

const runsLaunchScript: InitSteps = {
  ahead: "",
  unused: ":",
  run: `(
    folder=$1
    export ${markerVariable}="$2"
    shift 3
    while [ "$1" != -- ]; do echo 0 >"$1" || exit 125; shift; done
    shift
    ${mountsAtStart} || exit 125
    exec ${agentFolderDescriptor}<&-
    cd "$folder" || exit 125
    while [ "$1" != -- ]; do export "$1"; shift; done
    shift
    cd work && unset OLDPWD && exec "$@" ../launch.sh
    exit 125
  ) </dev/null >/dev/null 2>../launch-error`,
};

/**
 * `unshare` runs this in the sandbox's folder, with the `mount` program and the agent's folder as its arguments. Its first
 * child is PID 1 of the new namespace: it mounts, says so, runs one command, and gives its exit code. It then stays until it
 * is alone, because its end kills whatever is left, such as a filter that still has output to pass on. The job cannot be
 * PID 1 itself, which gets no signal that it has no handler for.
 *
 * Without `set -m`, a background process and so the job would ignore SIGINT and SIGQUIT.
 */
const initScriptOf = ({ ahead, unused, run }: InitSteps): string => `
mount=$1
mount_all() { (umask 022; exec "$mount" --all --no-mtab --no-canonicalize --fstab "$1"); }
read_order() { read -r length && read -rN "$length" order; }
until_alone() {
  exec 0<>/proc/self/fd/0
  while kill -0 -1; do read -t 0.02; done
}
init() {
  read -r self </proc/self/stat
  exec ${agentFolderDescriptor}<"$1" && mount_all ${mountTables.ahead} || exit
  ${ahead}
  exec 2>/dev/null
  echo "made $self"
  read_order || { ${unused}; exit; }
  eval "set -- $order"
  ${run}
  code=$?
  exec 5>&- 6>&-
  echo $code
  exec ${outsideDescriptor}<&- >/dev/null
  until_alone
}
set -m
init "$2" &
exec ${outsideDescriptor}<&- 5>&- 6>&- >/dev/null 2>&1 </dev/null
trap '' TERM
wait`;

/**
 * Descriptor 7 takes the order to the sandbox, and 8 brings its answers. A sandbox that is silent has been killed, and so
 * has its command. When the supervisor goes, an unused sandbox reads the end of its input, and goes too.
 *
 * Leaving the last container's folder frees that on the disk, which the next launch would otherwise wait for.
 */
const functionsOf = ({ closesCgroups }: SandboxRecipe): string => `
make_sandbox() {
  local line said=
  cd /
  exec 8< <(:) && exec 9>/proc/$$/fd/8
  exec 7> >(cd "$1" 2>&9 && shift && unset OLDPWD && exec "$@" >&9 2>&9 3<&- 4<&- 8<&- 9>&- ${closesCgroups ? `${outsideDescriptor}</` : ""})
  exec 9>&-
  while read -r line <&8; do [[ $line == made\\ * ]] && said=$line && break; said+="$line "; done
  echo "answer $said"
}
tell() {
  local order
  printf -v order '%q ' "$@"
  printf '%s\\n%s' "\${#order}" "$order" >&7
}
run() {
  local status
  tell "$@"
  read -r status <&8
  return \${status:-137}
}`;

/** With slave propagation, what the machine mounts later, as an automounter does, arrives in the sandbox. */
export function inNewNamespaces(unshare: string): string[] {
  const asRoot = process.getuid?.() === 0 ? [] : ["--map-root-user"];
  return [unshare, ...asRoot, "--mount", "--pid", "--ipc", "--propagation=slave"];
}

export interface SandboxRecipe {
  bash: string;
  mount: string;
  /** Runs the command that follows it in new namespaces. */
  unshare: readonly string[];
  agentFolder: string;
  /** Those that a sandbox's folder starts with. */
  folders: readonly string[];
  /** A path that does not exist yet, in the agent's folder. */
  newFolder(): string;
  /** The text of the first mount table. Its relative sources are in the sandbox's folder, to which it may add. */
  mountsAhead(folder: string): string;
  /** That table makes the cgroups read-only. PID 1 then has `outsideDescriptor`, which its command must not inherit. */
  closesCgroups?: boolean;
  /** By default, PID 1 runs the container's launch script. */
  stepsFor?(folder: string): InitSteps;
  /** As in `SupervisorOptions`. PID 1 inherits it. */
  heldFile?: number;
  /** Once this is false, the supervisor gets no more containers. */
  isCurrent?(): boolean;
  onMade(init: ProcessInfo): void;
  onUnused(folder: string): void;
}

/** A sandbox that waits for its one command, which may be any user's. */
export interface Sandbox {
  /** It may be renamed. */
  folder: string;
  init: ProcessInfo;
}

/** A supervisor that makes a sandbox while it is idle, and stays outside it. */
export class SandboxSupervisor extends Supervisor {
  readonly #recipe: SandboxRecipe;
  #next: { folder: string; made: Promise<Sandbox>; isMade: boolean } | undefined;

  constructor(recipe: SandboxRecipe) {
    super(recipe.bash, { functions: functionsOf(recipe), servesStrangers: true, heldFile: recipe.heldFile });
    this.#recipe = recipe;
  }

  override get isFit(): boolean {
    return super.isFit && this.#recipe.isCurrent?.() !== false;
  }

  override get isReady(): boolean {
    return this.#next?.isMade ?? false;
  }

  override prepare(): void {
    super.prepare();
    void this.#waitingSandbox();
  }

  /** The supervisor's next command runs in it. From now on its folder is the caller's to remove. */
  async takeSandbox(): Promise<Sandbox> {
    super.prepare();
    const sandbox = await this.#waitingSandbox();
    this.#next = undefined;
    return sandbox;
  }

  /** Gives PID 1 of the sandbox that was taken an order ahead of the command's own. No claim precedes it. */
  tell(words: readonly string[]): void {
    this.call(["tell", ...words]);
  }

  protected override runText(folder: string, { key, cgroupFiles, secrets, script }: ChildSetting): string {
    return ["run", folder, key, "", ...cgroupFiles, "--", ...secrets, "--", ...script].map(quoted).join(" ");
  }

  override dismiss(): void {
    super.dismiss();
    const next = this.#next;
    const remove = (): unknown => next && this.#recipe.onUnused(next.folder);
    void next?.made.then(remove, remove);
    this.#next = undefined;
  }

  #waitingSandbox(): Promise<Sandbox> {
    if (this.#next) return this.#next.made;
    const folder = this.#recipe.newFolder();
    const next = { folder, made: this.#make(folder), isMade: false };
    // A failure is for the launch that takes this sandbox to report.
    next.made.then(
      () => Object.assign(next, { isMade: true }),
      () => {},
    );
    this.#next = next;
    return next.made;
  }

  async #make(folder: string): Promise<Sandbox> {
    const { bash, mount, unshare, agentFolder, folders, mountsAhead, stepsFor, onMade } = this.#recipe;
    for (const name of ["", ...folders]) mkdirSync(join(folder, name), { mode: 0o700 });
    if (folders.includes("tmp")) chmodSync(join(folder, "tmp"), 0o1777);
    writeFileSync(join(folder, mountTables.ahead), mountsAhead(folder));
    const script = initScriptOf(stepsFor?.(folder) ?? runsLaunchScript);
    const command = [...unshare, bash, "--norc", "-c", script, "creel-sandbox", mount, agentFolder];
    const answer = await this.ask(["make_sandbox", folder, ...command]);
    const init = answer.startsWith("made ") ? parseStat(answer.slice("made ".length)) : undefined;
    // With a code, the fault counts as the node's.
    if (!init)
      throw Object.assign(new Error(`cannot make a sandbox: ${answer.trim() || "it was killed"}`), {
        code: "ESANDBOX",
      });
    onMade(init);
    return { folder, init };
  }
}

/** One that was made ahead may have been killed since, or have failed for a cause that has passed. */
export async function takeSandbox(
  pool: SupervisorPool<SandboxSupervisor>,
  sweeper: Pick<Sweeper, "remove">,
): Promise<{ supervisor: SandboxSupervisor; sandbox: Sandbox }> {
  for (let triesLeft = pool.spares; ; triesLeft--) {
    const supervisor = pool.take();
    try {
      const sandbox = await supervisor.takeSandbox();
      if (isAlive(sandbox.init) && existsSync(sandbox.folder)) return { supervisor, sandbox };
      void sweeper.remove(sandbox.folder);
      throw Object.assign(new Error("a sandbox has gone before its job could start"), { code: "ESANDBOX" });
    } catch (error) {
      supervisor.dismiss();
      if (triesLeft === 0) throw error;
    }
  }
}
