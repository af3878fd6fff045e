import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { LaunchOrder } from "../../../model/container.ts";
import type { ContainerFolder } from "../../containers/container-folder.ts";
import { kindOf } from "../../containers/spares.ts";
import { probeCommand } from "../../node/faults/probe-command.ts";
import { mebibyte } from "../../node/machine.ts";
import type { ProcessInfo } from "../../node/processes.ts";
import type { RunAsAccount } from "../../node/run-as.ts";
import type {
  ContainerConfig,
  Driver,
  JobIdentity,
  OutputCapture,
  PreparedContainer,
  RecoveredContainer,
  Recovery,
} from "../driver.ts";
import { isHoldable } from "./held-variables.ts";
import {
  type CgroupFolders,
  CgroupIsolator,
  cgroupBelow,
  createCgroup,
  joiningFiles,
  removeEmptyBelow,
  renameCgroup,
} from "./isolation/cgroup.ts";
import type { Isolator } from "./isolation/isolator.ts";
import { PolledIsolator } from "./isolation/polling.ts";
import { accountProcessCeiling } from "./isolation/process-limits.ts";
import { keepCgroup, takeCgroup } from "./isolation/used-cgroups.ts";
import { envLines, exportLines, launchScript, needsOwnShell, quoted, usesPipes } from "./launch-script.ts";
import { type ContainerParts, ProcessContainer } from "./process-container.ts";
import type { JobSetting } from "./process-entry.ts";
import {
  adoptSupervisor,
  findSupervisor,
  pipesOf,
  type SupervisedCommand,
  Supervisor,
  unsupervised,
} from "./supervisor.ts";
import { SupervisorPool } from "./supervisor-pool.ts";
import { SupervisorRecords } from "./supervisor-records.ts";

export interface ProcessHost {
  nodeId: string;
  bash: string;
  account: RunAsAccount | undefined;
  /** For the jobs, if it is not the agent's own. */
  umask?: number;
  /** Null when memory is polled. */
  cgroupParent: CgroupFolders | null;
}

export interface ProcessSetting {
  home: string;
  /** Runs the command that follows it with the job's rights. */
  prefix: readonly string[];
  takeSupervisor(): Supervisor;
  /** PID 1 of the sandbox in which that supervisor runs its command. */
  init?: ProcessInfo;
}

interface SupervisedSetting
  extends Pick<ProcessSetting, "takeSupervisor">,
    Pick<SupervisedCommand, "script" | "variables"> {
  /** What the handle has beside the cgroup. */
  handle: { setting?: JobSetting; [member: string]: unknown };
  variableLines?: () => string[];
  /** A cgroup that was made ahead of time, and becomes the container's. */
  spareCgroup?: CgroupFolders;
}

/** The supervisor is not in it, because it records itself: see SupervisorRecords. */
interface Handle {
  cgroup: CgroupFolders | null;
  setting?: JobSetting;
}

/** Unique on the machine, which several agents may share. */
export const keyOnMachine = ({ nodeId }: ProcessHost, name: string): string => `creel-${nodeId.slice(0, 8)}-${name}`;

/** Joins the cgroup and becomes the jobs' account, as a launch does. */
const selfTestScript = `while [ "$1" != -- ]; do echo 0 >"$1" || exit; shift; done; shift; exec "$@"`;

/** Runs a command as an ordinary process of the machine, under a supervisor, and in a cgroup if the agent may make one. */
export class ProcessDriver implements Driver {
  readonly isolation: Driver["isolation"];
  readonly #host: ProcessHost;
  readonly #supervisors: SupervisorPool;

  constructor(host: ProcessHost, supervisors = new SupervisorPool(() => new Supervisor(host.bash))) {
    this.isolation = host.cgroupParent ? `cgroup-v${host.cgroupParent.version}` : "polling";
    this.#host = host;
    this.#supervisors = supervisors;
  }

  get separation(): Driver["separation"] {
    return "none";
  }

  async identify(_order: LaunchOrder): Promise<JobIdentity> {
    const { account } = this.#host;
    return { account, reader: account?.prefix ?? [] };
  }

  async prepare(config: ContainerConfig): Promise<PreparedContainer> {
    const { home = homedir(), prefix = [] } = config.identity.account ?? {};
    return this.prepareProcess(config, { home, prefix, takeSupervisor: () => this.#supervisors.take() });
  }

  protected prepareProcess(
    config: ContainerConfig,
    { home, prefix, takeSupervisor, init }: ProcessSetting,
  ): PreparedContainer {
    const { order, folder, variables, secrets } = config;
    const { account } = config.identity;
    const { bash, umask } = this.#host;
    const records = new SupervisorRecords(folder);
    const paths = { bash, logs: folder.logs, script: records.script };
    const ceiling = this.accountProcessCeiling;
    const isInFile = prefix.length > 0 || needsOwnShell(order.launch);
    const [held, own]: [Record<string, string>, Record<string, string>] = [{}, {}];
    const all: Record<string, string> = { HOME: home, SHELL: bash, ...variables };
    for (const name in all) (!isInFile && isHoldable(name) ? held : own)[name] = all[name] as string;
    const text = launchScript(order.launch, own, Object.keys(secrets), paths, { isInFile, accountProcesses: ceiling });
    const script = umask === undefined ? text : `umask ${umask.toString(8)}\n${text}`;
    if (isInFile) folder.writeForJob(records.script, script);
    const owner = account && { uid: account.uid, gid: account.gid };
    const workdir = resolve(folder.work, order.launch.workdir ?? "");
    const prepared = this.supervised(config, {
      // YARN's text is not quoted, and a syntax error in it must not be the supervisor's.
      script: isInFile ? [...prefix, bash] : order.launch.command.kind === "yarn" ? `eval ${quoted(script)}` : script,
      variables: held,
      takeSupervisor,
      handle: { setting: { prefix, owner, workdir, umask, accountProcesses: ceiling, init } },
      variableLines: () => [...exportLines({ ...all, ...secrets }), ...envLines(order.launch, folder.logs)],
    });
    return { ...prepared, usesPipes: usesPipes(order.launch), cancel() {} };
  }

  /** For a container whose launch script has been written. Its cgroup is made at the start, or by `cgroupFiles` before it. */
  protected supervised(
    { order, folder, identity: { account }, secrets, maxProcesses }: ContainerConfig,
    { script, variables, takeSupervisor, handle: own, variableLines, spareCgroup }: SupervisedSetting,
  ): Pick<PreparedContainer, "handle" | "start"> & { cgroupFiles(): string[] } {
    const { resources, stopTimeoutMs, hardCpuLimit } = order;
    const [cgroup, key] = [this.#cgroupOf(folder.id), this.keyOf(folder.id)];
    const handle = { ...own, cgroup } satisfies Handle;
    const job = { setting: own.setting, cgroup, key, variableLines };
    const jobKind = spareCgroup ? undefined : kindOf(order);
    // The cluster's settings can change while a job runs.
    const kind = jobKind && hardCpuLimit ? `${jobKind} hard` : jobKind;
    let isolator: CgroupIsolator | undefined;
    const cgroupFiles = (): string[] => {
      if (!cgroup) return [];
      if (!isolator) {
        isolator = kind === undefined ? undefined : takeCgroup(kind, cgroup);
        if (!isolator) createCgroup(spareCgroup ?? cgroup, resources, maxProcesses, hardCpuLimit);
        if (spareCgroup) renameCgroup(spareCgroup, cgroup);
        isolator ??= new CgroupIsolator(cgroup, maxProcesses);
      }
      return joiningFiles(cgroup);
    };
    const start = (capture: OutputCapture | undefined): ProcessContainer => {
      try {
        const command = {
          folder,
          key,
          cgroupFiles: cgroupFiles(),
          script,
          variables,
          account,
          capture,
          secrets: Object.values(secrets),
        };
        const supervision = takeSupervisor().supervise(command);
        const limits = { memoryMiB: resources.memoryMiB, maxProcesses };
        const parts = {
          folder,
          isolator: isolator ?? this.#isolatorOf(folder, null, supervision.process, limits, true),
          passOn: () => kind !== undefined && isolator !== undefined && keepCgroup(kind, isolator),
          supervision,
          pool: this.#supervisors,
          stopTimeoutMs,
          bash: this.#host.bash,
          job,
        };
        return this.containerOf(parts, handle);
      } catch (error) {
        if (cgroup) new CgroupIsolator(cgroup).remove();
        throw error;
      }
    };
    return { handle, start, cgroupFiles };
  }

  protected containerOf(parts: ContainerParts, _handle: object | undefined): ProcessContainer {
    return new ProcessContainer(parts);
  }

  /** For RLIMIT_NPROC. Nothing, where a cgroup counts processes. */
  protected get accountProcessCeiling(): number | undefined {
    return this.#host.cgroupParent?.pids ? undefined : accountProcessCeiling();
  }

  async recover(recovery: Recovery): Promise<RecoveredContainer | undefined> {
    const { folder, handle, stopTimeoutMs, isSameBoot, hasOutput } = recovery;
    const records = new SupervisorRecords(folder);
    const cgroup = handle ? (handle as Handle).cgroup : this.#existingCgroupOf(folder.id);
    // After a crash of the machine, a missing pid file proves nothing.
    if (isSameBoot && !hasOutput && records.preventStart()) {
      if (cgroup) new CgroupIsolator(cgroup).remove();
      return undefined;
    }
    // Once the end is on record, the supervisor may have gone on to another container.
    const supervision =
      isSameBoot && !folder.read("end") ? adoptSupervisor(folder, handle !== undefined) : unsupervised;
    const { process: supervisor } = supervision;
    const isolator = isSameBoot ? this.#isolatorOf(folder, cgroup, supervisor, recovery, false) : undefined;
    const { bash } = this.#host;
    const job = { setting: (handle as Handle | undefined)?.setting, cgroup, key: this.keyOf(folder.id) };
    const parts = { folder, isolator, supervision, pool: this.#supervisors, stopTimeoutMs, bash, job };
    const runtime = this.containerOf(parts, handle);
    return { runtime, pipes: supervisor && pipesOf(supervisor), damaged: records.damaged };
  }

  keepOnly(ids: ReadonlySet<string>): void {
    const { cgroupParent } = this.#host;
    if (cgroupParent) removeEmptyBelow(cgroupParent, this.keyOf("container_"), (rest) => !ids.has(`container_${rest}`));
  }

  async isRunningIn(folder: ContainerFolder): Promise<boolean> {
    return findSupervisor(folder) !== undefined;
  }

  async selfTest(folder: string): Promise<void> {
    const { bash, account } = this.#host;
    const cgroup = this.#cgroupOf("self-test");
    try {
      const cgroupFiles = cgroup ? createCgroup(cgroup, { milliCpu: 1000, memoryMiB: 256, counts: {} }) : [];
      const command = [...(account?.prefix ?? []), bash, "--norc", "-c", 'cd "$0"', folder];
      const words = ["self-test", ...cgroupFiles, "--", ...command];
      const { problem } = await probeCommand([bash, "--norc", "-c", selfTestScript, ...words]);
      if (problem) throw new Error(problem);
    } finally {
      if (cgroup) new CgroupIsolator(cgroup).remove();
    }
  }

  #isolatorOf(
    { id }: ContainerFolder,
    cgroup: CgroupFolders | null,
    supervisor: ProcessInfo | undefined,
    { memoryMiB, maxProcesses }: Pick<Recovery, "memoryMiB" | "maxProcesses">,
    justStarted: boolean,
  ): Isolator {
    if (cgroup) return new CgroupIsolator(cgroup, maxProcesses);
    const memoryBytes = (memoryMiB ?? Number.POSITIVE_INFINITY) * mebibyte;
    return new PolledIsolator(this.keyOf(id), supervisor, { memoryBytes, processes: maxProcesses }, justStarted);
  }

  protected keyOf(name: string): string {
    return keyOnMachine(this.#host, name);
  }

  #cgroupOf(name: string): CgroupFolders | null {
    const { cgroupParent } = this.#host;
    return cgroupParent && cgroupBelow(cgroupParent, this.keyOf(name));
  }

  #existingCgroupOf(name: string): CgroupFolders | null {
    const cgroup = this.#cgroupOf(name);
    return cgroup && existsSync(cgroup.memory) ? cgroup : null;
  }
}
