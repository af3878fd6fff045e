import { chmodSync, existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { ImageSpec } from "../../../model/image.ts";
import { quote } from "../../../util/wording.ts";
import type { Image } from "../../images/images.ts";
import { groupEntryOf, passwdEntryOf } from "../../node/user-accounts.ts";
import type { ContainerConfig } from "../driver.ts";
import { yarnScriptInImage } from "../process/launch-script.ts";
import type { GpuEdits } from "./cdi.ts";
import type { ImageTree } from "./image-tree.ts";
import { bindOf, MountPlan, type RuntimeMount, tmpfsAt } from "./mount-plan.ts";
import { parts, type Runtime } from "./runtime.ts";
import { seccompFilter } from "./seccomp.ts";

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** For a job that is root outside an image too. They let it install packages and change to another account. */
const rootsCapabilities =
  "CHOWN DAC_OVERRIDE FOWNER FSETID KILL NET_BIND_SERVICE SETFCAP SETGID SETPCAP SETUID SYS_CHROOT AUDIT_WRITE"
    .split(" ")
    .map((name) => `CAP_${name}`);

/** The node's, which every container has. */
export const resolverFiles = (): string[] => ["/etc/resolv.conf", "/etc/hosts"].filter(existsSync);

export interface BundleSources {
  config: ContainerConfig;
  spec: ImageSpec;
  image: Image;
  tree: ImageTree;
  runtime: Runtime;
  /** The bundle's path in the sandbox, and the one by which the agent reaches it. */
  bundle: { inside: string; outside: string };
  /** The overlay's mount point, and the folder for the job's home. */
  root: string;
  home: string;
  /** A `CgroupView`, if the sandbox has one. */
  cgroupView: string | undefined;
  nodeMounts: RuntimeMount[];
  gpus: GpuEdits;
  /** More variables, which the job's own cannot override. */
  marker: Record<string, string>;
  /** A hook that runs before any other, and before the root is changed. */
  gate: object | undefined;
  umask: number | undefined;
  /** For RLIMIT_NPROC. */
  accountProcesses: number | undefined;
  /** Whether runc may do more than the job. */
  isGuarded: boolean;
}

/** What an exec has to know. It is stored, so it has none of the job's variables. */
export interface ExecSetting {
  shell: string | undefined;
  /** They come before the command, and give it the job's folder and variables. */
  prefix: string[];
  cwd: string;
}

/** Writes the files from which runc starts the container. */
export function writeBundle(sources: BundleSources): ExecSetting {
  const { config, spec, image, tree, runtime, bundle, gpus, gate } = sources;
  const { folder, identity, sharedFolders, order } = config;
  const { account } = identity;
  const plan = new MountPlan(runtime, tree, sources.isGuarded, sources.cgroupView);
  const fileInBundle = (name: string, text: string, destination: string): RuntimeMount => {
    writeFileSync(join(bundle.outside, name), text);
    chmodSync(join(bundle.outside, name), 0o644);
    return bindOf(join(bundle.inside, name), destination, "rro");
  };

  for (const mount of [...(spec.tmpfs ?? []).map(tmpfsAt), ...sources.nodeMounts]) plan.add(mount);
  // At the paths that they have on the node, because variables and links name those.
  for (const path of new Set([folder.work, folder.logs, folder.scratch, ...sharedFolders.writable]))
    plan.add(bindOf(path, path));
  for (const path of new Set(sharedFolders.readOnly)) plan.add(bindOf(path, path, "rro"));
  const ownHome = join(folder.path, "home");
  plan.add(bindOf(sources.home, ownHome));
  for (const mount of gpus.mounts) plan.add(mount, true);
  for (const path of resolverFiles()) plan.addUnlessCovered(bindOf(path, path, "rro"));

  const bash = tree.findProgram("bash", image.env.PATH);
  const shell = bash ?? tree.findProgram("sh", image.env.PATH);
  const home = image.env.HOME ?? (!account && tree.stat("/root")?.isDirectory() ? "/root" : ownHome);
  const user = account ?? { name: "root", uid: 0, gid: 0 };
  const entries = {
    passwd: passwdEntryOf(user, home, shell ?? "/bin/sh"),
    group: account ? groupEntryOf(user.gid) : "root:x:0:",
  };
  for (const [name, entry] of Object.entries(entries)) {
    const text = withEntry(tree.text(`/etc/${name}`), entry, name === "passwd" && account !== undefined);
    if (text) plan.addUnlessCovered(fileInBundle(name, text, `/etc/${name}`));
  }

  const { launch } = order;
  const { command } = launch;
  const missing = (what: string): never => {
    throw new Error(`the image ${spec.name} has no ${what}`);
  };
  const workdir =
    launch.workdir ?? (((command.kind === "entrypoint" || spec.usesWorkdir) && image.workingDir) || folder.work);
  const start = plan.locate(workdir);
  if (launch.workdir !== undefined && start.isInImage && !tree.stat(start.path)?.isDirectory())
    missing(`folder ${quote(workdir)} to start in`);
  const prefix: string[] = [];
  // The job enters such a folder itself, with its own rights.
  if (!start.isSafe) {
    const entering =
      shell ?? (sources.isGuarded && missing("shell, so its workdir can be a mount but no folder below one"));
    if (entering) prefix.push(...startingIn(entering, workdir));
  }
  const cwd = prefix.length > 0 ? "/" : start.path;
  if (command.kind === "yarn") {
    const script = join(folder.path, "launch.sh");
    const program = bash ?? missing("bash, which YARN's commands need");
    plan.add(fileInBundle("launch.sh", yarnScriptInImage(launch, command.text, program, folder.logs), script));
    prefix.push(program, script);
  }
  const words = (): string[] => {
    if (command.kind === "yarn") return [];
    if (command.kind === "argv") {
      const { argv, name } = command;
      if (name === undefined || basename(name) === basename(argv[0] ?? "")) return argv;
      // runc takes a program's path and its first word from the same place.
      const renamer =
        bash ?? missing("bash to start a program under another name; make its first argument its own name");
      return [renamer, "-c", 'exec -a "$0" -- "$@"', name, ...argv];
    }
    if (command.kind === "shell")
      return [shell ?? missing("shell; write the command as a list of words"), "-c", command.text];
    const kept = image.entrypoint.length === 0 && command.keepsProgram ? image.cmd.slice(0, 1) : image.entrypoint;
    const own = command.args.length > 0 ? [...kept, ...command.args] : [...image.entrypoint, ...image.cmd];
    if (kept.length === 0 && command.args[0]?.startsWith("-")) missing("entry point for these arguments");
    return own.length > 0 ? own : missing("command of its own; give one");
  };

  const env = {
    ...{ PATH: defaultPath, HOME: home, ...(shell && { SHELL: shell }) },
    ...config.variables,
    ...gpus.env,
    ...{ PWD: cwd },
    ...config.secrets,
    ...(command.kind !== "yarn" && launch.env),
    ...sources.marker,
  };
  const capabilities = account || runtime.isRootless ? [] : rootsCapabilities;
  const namespaces = ["mount", ...(runtime.hasCgroup2 ? ["cgroup"] : []), ...(spec.hostname ? ["uts"] : [])];
  const runtimeSpec = {
    ociVersion: "1.0.2",
    root: { path: sources.root },
    hostname: spec.hostname,
    process: {
      user: {
        uid: user.uid,
        gid: user.gid,
        umask: sources.umask ?? process.umask(),
        additionalGids: runtime.isRootless ? [] : [...(account?.groups ?? []), ...gpus.groups],
      },
      args: [...prefix, ...words()],
      env: Object.entries(env).map((pair) => pair.join("=")),
      cwd,
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
      noNewPrivileges: true,
      rlimits: sources.accountProcesses && [
        { type: "RLIMIT_NPROC", hard: sources.accountProcesses, soft: sources.accountProcesses },
      ],
    },
    mounts: plan.mounts,
    hooks: gate ? withFirstHook(gpus.hooks, gate) : gpus.hooks,
    linux: {
      // Processes and IPC are the sandbox's, whose PID 1 reaps orphans. So the command gets its signals as any other does.
      namespaces: namespaces.map((type) => ({ type })),
      maskedPaths: ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/scsi", "/proc/timer_list", "/sys/firmware"],
      readonlyPaths: ["/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"],
      seccomp: seccompFilter,
    },
  };
  writeFileSync(join(bundle.outside, parts.spec), JSON.stringify(runtimeSpec), { mode: 0o600 });

  return { shell, prefix, cwd };
}

/** `prestart` is deprecated, but its hooks come before all others. */
function withFirstHook(hooks: GpuEdits["hooks"], hook: object): GpuEdits["hooks"] {
  const step = hooks.prestart ? "prestart" : "createRuntime";
  return { ...hooks, [step]: [hook, ...(hooks[step] ?? [])] };
}

export function startingIn(shell: string, folder: string, first = ""): string[] {
  return [shell, "-c", `${first}cd "$1" && shift && unset OLDPWD && exec "$@"`, "creel", folder];
}

/** Nothing, when the image's own entry for that id will do. */
function withEntry(text: string, entry: string, replaces: boolean): string | undefined {
  const [name, , id] = entry.split(":");
  const lines = text.split("\n").filter(Boolean);
  if (!replaces && lines.some((line) => line.split(":")[2] === id)) return undefined;
  const others = lines.filter((line) => line.split(":")[2] !== id && line.split(":")[0] !== name);
  return `${[...others, entry].join("\n")}\n`;
}
