import type { HadoopAccess, LaunchSecrets } from "../../link/protocol.ts";
import type { ContainerEnd, ContainerReport, LaunchOrder } from "../../model/container.ts";
import { isYarnLaunch } from "../../model/launch.ts";
import { defaultStopTimeoutMs } from "../../model/settings.ts";
import { isDiskFull } from "../../system/errors.ts";
import { messageOf } from "../../util/errors.ts";
import type { AgentContext } from "../context.ts";
import type { ContainerStats, ExitStatus, RecoveredContainer, RuntimeContainer } from "../drivers/driver.ts";
import type { Entry, EntryRequest } from "../drivers/entry.ts";
import type { ExecTarget } from "../exec/entered-command.ts";
import { healthPlanOf } from "../health/health-checks.ts";
import type { HealthMonitor } from "../health/health-monitor.ts";
import { ContainerLogs } from "../logs/container-logs.ts";
import { ContainerMeter } from "../metering/container-meter.ts";
import { scriptHint } from "../node/faults/script-hints.ts";
import { mebibyte } from "../node/machine.ts";
import { isUntouched, outputPlanOf } from "../outputs/survey.ts";
import type { ContainerFolder, StartRecord, StopReason } from "./container-folder.ts";
import { diskLimitOf } from "./disk-watch.ts";
import { endAtLimit, isBrokenLimit } from "./limits.ts";
import { Preparation, type ReadyToStart } from "./preparation.ts";
import { removeSecretFiles } from "./secret-files.ts";
import { kindOf, shortTaskMs } from "./spares.ts";

/** For a container whose start record names none. */
const fallbackStopTimeoutMs = 4000;

/**
 * A task that ends within this time is reported only once, and storing its start takes no CPU from it. Little waits for one
 * among many instances. A framework or an AM waits to hear that its worker runs.
 */
const startReportWaitMs = (order: LaunchOrder): number =>
  kindOf(order) !== undefined ? 50 : order.launch.outputs || order.isAm ? 10 : 0;

type SendReport = (report: ContainerReport, waitMs?: number) => void;

/** One container on this machine, from its launch order until its last process is gone. */
export class Container {
  readonly id: string;
  readonly folder: ContainerFolder;
  readonly logs: ContainerLogs;
  readonly meter = new ContainerMeter();
  readonly #context: AgentContext;
  readonly #send: SendReport;
  readonly #stopping = new AbortController();
  readonly #ended = new AbortController();
  #start: StartRecord | undefined;
  #runtime: RuntimeContainer | undefined;
  /** The start is not reported before it is certain, since the server orders a container again only if it has not heard of it. */
  #isStarting = false;
  #wasAdopted = false;
  /** A command that was on its way in at the end could otherwise land in the next instance's cgroup and folder. */
  #wasEntered = false;
  /** No process is left or will start, though its outputs may not be stored yet. */
  #isEmpty = false;
  /** Also after its command has ended. */
  #wasToldToStop = false;
  #stopReason: StopReason | undefined;
  #end: ContainerEnd | undefined;
  #health: HealthMonitor | undefined;
  #kind: string | undefined;

  constructor(id: string, folder: ContainerFolder, context: AgentContext, send: SendReport) {
    this.id = id;
    this.folder = folder;
    this.logs = new ContainerLogs(folder);
    this.#context = context;
    this.#send = send;
  }

  get report(): ContainerReport {
    const check = this.#health?.result;
    return {
      id: this.id,
      startedAt: (this.#isStarting ? undefined : this.#start?.startedAt) ?? null,
      filesMs: this.#start?.filesMs,
      ...(check && { check: this.#isGivenUp ? { ...check, isReady: false } : check }),
      end: this.#end ?? null,
    };
  }

  stats(): ContainerStats | undefined {
    const stats = this.#end ? undefined : this.#runtime?.stats();
    // Without a process it has only just started or ended, and the sample would pass for one of an idle job.
    if (stats?.residentBytes && !this.#isEmpty) this.meter.sample(stats);
    return stats;
  }

  /** The kind of container that may have its folder next. */
  get successorKind(): string | undefined {
    return this.#kind;
  }

  get isLive(): boolean {
    return !this.#isEmpty && !this.#runtime?.hasExited;
  }

  get gpus(): readonly number[] {
    return (!this.#isEmpty && this.#start?.gpus) || [];
  }

  /** Nothing before its command has started. */
  get execTarget(): ExecTarget | undefined {
    const runtime = this.#runtime;
    if (!runtime) return undefined;
    const isLive = (): boolean => !(this.#end || this.#stopReason || runtime.hasExited || runtime.brokenLimit);
    const enter = (request: EntryRequest): Promise<Entry> => {
      this.#wasEntered = true;
      return runtime.enter(request);
    };
    return { isLive, enter };
  }

  /** Resolves when the container has ended, however that came about. */
  async launch(order: LaunchOrder, hadoop: HadoopAccess, secrets: LaunchSecrets): Promise<void> {
    const preparation = new Preparation(this.folder, this.#context, this.#stopping.signal, this.#ended.signal);
    let runtime: RuntimeContainer;
    let ready: ReadyToStart;
    try {
      ready = await preparation.run(order, hadoop, secrets);
      this.#kind = preparation.kind;
      try {
        this.#stopping.signal.throwIfAborted();
        runtime = this.#recordAndStart(ready);
      } catch (error) {
        await ready.prepared.cancel();
        throw error;
      }
    } catch (error) {
      // A fetch's own message also names the file.
      const message = isDiskFull(error) && !preparation.isFetching ? "the node's disk is full" : messageOf(error);
      this.#start = undefined;
      return this.#finish({
        ...(this.#stopReason ?? {
          cause: await this.#context.faults.classify(error, !preparation.isFetching),
          message,
        }),
        code: null,
        peakMemoryMiB: null,
        at: Date.now(),
      });
    }
    void runtime.started.then(() => {
      this.#isStarting = false;
      if (this.#end) return;
      this.#send(this.report, startReportWaitMs(order));
      this.#monitorHealth();
    });
    await this.#finish(await this.#diagnose(await this.#waitForEnd(runtime), ready));
  }

  /**
   * Takes back a container of an earlier agent. Returns nothing if its command never started, and otherwise the names of its
   * damaged files and a promise of its end.
   */
  async recover(): Promise<{ damaged: string[]; ended: Promise<void> } | undefined> {
    const { folder } = this;
    const { driver, bootId } = this.#context;
    const { damaged } = folder;
    const recorded = folder.read("start");
    // Without a start record, the container had not started or was being removed, unless the job has removed the record itself.
    const isKnown = recorded !== undefined || damaged.includes("start.json");
    if (!isKnown && (folder.read("end") || !(await driver.isRunningIn(folder)))) return undefined;
    const start = recorded ?? this.#fallbackStart();
    const recovered = await driver.recover({
      folder,
      handle: recorded?.handle ?? recorded,
      memoryMiB: start.memoryMiB,
      maxProcesses: start.maxProcesses,
      stopTimeoutMs: folder.read("stopTimeoutMs") ?? start.stopTimeoutMs ?? fallbackStopTimeoutMs,
      isSameBoot: start.bootId === bootId,
      hasOutput: this.logs.files.some(({ size }) => size > 0),
    });
    return recovered && { damaged: [...damaged, ...recovered.damaged], ended: this.#adopt(start, recovered) };
  }

  /** The first reason for a stop stands, and a command that has already ended gets none. A later `timeoutMs` can only hasten it. */
  stop(stopReason: StopReason = { cause: "stopped", message: "" }, timeoutMs?: number): void {
    this.#wasToldToStop ||= stopReason.cause === "stopped";
    if (this.#stopReason && timeoutMs !== undefined) this.#runtime?.signal(performance.now() + timeoutMs);
    if (this.#stopReason || this.#end || this.#runtime?.hasExited) return;
    this.#stopReason = stopReason;
    if (this.#start && timeoutMs !== undefined) this.folder.note("stopTimeoutMs", timeoutMs);
    if (this.#start) this.folder.note("stop", stopReason);
    // It leaves the rotation before it gets SIGTERM.
    if (this.#isGivenUp && this.#health?.result?.isReady) this.#send(this.report);
    this.#stopping.abort();
    this.#runtime?.signal(undefined, timeoutMs);
  }

  /** The node is about to go. At `killAt`, by `performance.now()`, the container is killed, whatever began its stop. */
  abandon(message: string, killAt: number): void {
    this.stop({ cause: this.#start ? "lost" : "nodeFault", message });
    this.#runtime?.signal(killAt);
  }

  /** Called a few times a second. */
  enforceLimits(): void {
    this.folder.retryUnwritten();
    if (!this.#start || this.#end) return;
    this.logs.maintain();
    if (!this.#isEmpty && this.meter.isSampleDue) this.stats();
    if (this.#stopReason) return;
    const cause = this.#runtime?.brokenLimit;
    if (cause) this.stop({ cause, message: "" });
    const message = this.logs.excess;
    if (message) this.stop({ cause: "logLimit", message });
  }

  /** The agent itself has decided to stop it. */
  get #isGivenUp(): boolean {
    return this.#stopReason !== undefined && this.#stopReason.cause !== "stopped";
  }

  #monitorHealth(): void {
    const plan = this.#start?.health;
    const target = plan && this.execTarget;
    if (!plan || !target) return;
    const container = {
      ...target,
      noteReady: () => this.folder.note("ready", true),
      report: () => this.#send(this.report),
      giveUp: (message: string) => this.stop({ cause: "unhealthy", message }),
    };
    const wasReady = this.#wasAdopted && this.folder.read("ready") === true;
    const endings = [this.#stopping.signal, this.#ended.signal];
    this.#health = this.#context.healthChecks.monitor(plan, container, wasReady, endings);
  }

  /** For a start record that is damaged. The limits are not known, so only those that the kernel enforces still hold. */
  #fallbackStart(): StartRecord {
    return {
      bootId: this.#context.bootId,
      startedAt: Date.now(),
      memoryMiB: null,
      maxLogBytes: Number.MAX_SAFE_INTEGER,
      rotatesLogs: this.folder.read("rotation") !== undefined,
      collector: this.folder.read("collector"),
      stopTimeoutMs: defaultStopTimeoutMs.ownJobs,
      cacheEntries: [],
      filesMs: 0,
      isGuessed: true,
    };
  }

  async #adopt(start: StartRecord, { runtime, pipes }: RecoveredContainer): Promise<void> {
    this.#start = start;
    this.#runtime = runtime;
    this.#wasAdopted = true;
    this.meter.adopted();
    this.#context.localiser.keep(start.cacheEntries, this.#ended.signal);
    this.#stopReason = this.folder.read("stop");
    this.logs.configure(start, this.#context.collector, false);
    const isSameBoot = start.bootId === this.#context.bootId;
    if (!isSameBoot) this.logs.doubt("the machine restarted before the logs were stored");
    const end = this.folder.read("end");
    const collector = isSameBoot && !end ? (this.folder.read("collector") ?? start.collector) : undefined;
    this.logs.capture?.resume(collector, pipes);
    if (end) return this.#finish(end);
    if (isSameBoot) this.#monitorHealth();
    if (this.#stopReason) runtime.signal();
    await this.#finish(await this.#waitForEnd(runtime));
  }

  #recordAndStart({ order, identity, facts, prepared }: ReadyToStart): RuntimeContainer {
    const { folder } = this;
    const { bootId } = this.#context;
    const collector = prepared.usesPipes ? this.#context.collector.require() : undefined;
    const start = {
      ...facts,
      outputs: outputPlanOf(order, folder, identity.account?.uid),
      bootId,
      startedAt: Date.now(),
      memoryMiB: order.resources.memoryMiB,
      gpus: order.gpus,
      disk: diskLimitOf(order.launch, folder),
      health: healthPlanOf(order),
      maxLogBytes: order.maxLogBytes,
      rotatesLogs: order.rotatesLogs,
      collector,
      isYarn: isYarnLaunch(order.launch),
      stopTimeoutMs: order.stopTimeoutMs,
      handle: prepared.handle,
    };
    folder.writeStart(start);
    this.#start = start;
    this.#isStarting = true;
    this.meter.commandStarted();
    this.logs.configure(start, this.#context.collector, true);
    this.#runtime = prepared.start(this.logs.capture);
    return this.#runtime;
  }

  /** Waits for every process to go, and for the log files to be complete. */
  async #waitForEnd(runtime: RuntimeContainer): Promise<ContainerEnd> {
    const disk = this.#start?.disk;
    if (disk)
      void this.#context.diskWatch.watch(this.folder, disk, this.#ended.signal, (message) =>
        this.stop({ cause: "diskLimit", message }),
      );
    const exitStatus = await runtime.wait((cause) => this.logs.doubt(cause));
    this.#isEmpty = true;
    if (exitStatus.cpuMs !== undefined) this.meter.sampleCpu(exitStatus.cpuMs);
    const meter = this.meter.read();
    await this.logs.capture?.finish();
    this.logs.settle();
    return { ...this.#endFrom(exitStatus), meter };
  }

  /** Finds out whose fault a failure was, where that is not plain. */
  async #diagnose(
    end: ContainerEnd,
    { order: { launch }, identity, hasEntrypoint }: ReadyToStart,
  ): Promise<ContainerEnd> {
    const { faults, localiser } = this.#context;
    await faults.noteStart(end.cause === "nodeFault" ? end.message : undefined);
    if (end.cause === "launchFailed") return { ...end, cause: await faults.classify(end.message, false) };
    if (end.cause !== "exited" || !end.code || end.message) return end;
    if (end.code === 127 && launch.command.kind === "argv" && hasEntrypoint)
      return {
        ...end,
        message: "a program was not found; note that a command takes the place of the image's entry point",
      };
    const onlyBelow =
      identity.reader.length > 0 || launch.image
        ? [this.folder.work, ...localiser.linkedFolders(this.#start?.cacheEntries ?? [])]
        : undefined;
    return { ...end, message: (await scriptHint(launch, end.code, this.folder.work, onlyBelow)) ?? "" };
  }

  #endFrom({ code, at, peakBytes, brokenLimit, failure }: ExitStatus): ContainerEnd {
    const facts = { code, peakMemoryMiB: peakBytes === null ? null : Math.ceil(peakBytes / mebibyte), at };
    const cause = this.#stopReason?.cause ?? brokenLimit;
    // A command may do without a process that it was refused.
    const hasCoped = !this.#stopReason && cause === "processLimit" && code === 0;
    if (isBrokenLimit(cause) && !hasCoped) return { ...facts, ...endAtLimit(cause, facts.peakMemoryMiB, this.#start) };
    if (this.#stopReason) return { ...facts, ...this.#stopReason };
    if (failure) return { ...facts, ...failure, code: null };
    return { ...facts, cause: "exited", message: this.logs.excess };
  }

  /** An instance has not succeeded until they are safe, so its end is not reported before that. */
  async #withOutputs(end: ContainerEnd): Promise<ContainerEnd> {
    const { outputs: plan, bootId, isGuessed } = this.#start ?? {};
    // Only the server knows whether this container had outputs to keep.
    if (isGuessed && !isUntouched(this.folder))
      return { ...end, missingFiles: "its outputs could not be stored: its start record on the node is damaged" };
    if (!plan) return end;
    const known = this.#wasAdopted && this.folder.read("kept");
    if (known) return known;
    const kept = await this.#context.outputs.keep(
      this.folder,
      plan,
      end,
      bootId === this.#context.bootId,
      () => !this.#wasToldToStop,
    );
    if (kept.outputs?.manifest !== null) this.folder.note("kept", kept);
    return kept;
  }

  async #finish(end: ContainerEnd): Promise<void> {
    this.#isEmpty = true;
    const missingOutput = this.#start && this.logs.seal().slice(0, 1000);
    const short = { ...end, message: end.message.slice(0, 2000), ...(missingOutput && { missingOutput }) };
    // This comes first, because destroying the container removes the evidence of a memory kill.
    const isNoted = this.folder.note("end", short);
    const mayReuse = isNoted && !this.#wasEntered && this.logs.capture?.isClean !== false;
    // Without a cgroup, a process may have escaped unseen, and still write to the folder.
    const isContained = this.#runtime && this.#context.driver.isolation !== "polling";
    if (!mayReuse || !isContained || end.at - (this.#start?.startedAt ?? 0) > shortTaskMs) this.#kind = undefined;
    await this.#runtime?.destroy(mayReuse);
    this.#context.temporaryLinks?.close(this.id);
    removeSecretFiles(this.folder);
    this.#end = await this.#withOutputs(short);
    // Without a reason, `abort` would make an error with a stack, which is slow.
    this.#ended.abort("ended");
  }
}
