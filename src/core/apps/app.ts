import type { AppRecord, JobSpec, ResourceTime } from "../../model/application.ts";
import { type ContainerRecord, isReady, isWorker, placedTime } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { LaunchSpec } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { addTo, amountOf, noResources } from "../../model/resources.ts";
import { present } from "../../util/errors.ts";
import type { Journal, StoredApp } from "../journal.ts";
import type { Demand, DemandOwner } from "../scheduling/demand.ts";
import type { Queue } from "../scheduling/ledger/queues.ts";
import type { UserShare } from "../scheduling/ledger/user-share.ts";
import { PendingInstances } from "../scheduling/pending/pending-instances.ts";
import { StoredMaps, type StoredValue } from "../stored-maps.ts";
import type { Timers } from "../timers.ts";
import type { Traits } from "../workloads/traits.ts";
import { AppImages } from "./images.ts";
import { InstanceDemand } from "./instance-demand.ts";

/** A live application: its record, its specs, its containers, and its demands for more. */
export class App implements DemandOwner {
  readonly record: AppRecord;
  readonly traits: Traits;
  readonly stored: StoredMaps;
  readonly images: AppImages;
  /** Of a gang's present attempt. An order may have to be repeated when some members have ended. */
  readonly peers: StoredValue<string[]>;
  /** Its queues and tags up to these cluster times, for as long as a container may have usage to record from then. */
  readonly earlierLabels: StoredValue<{ until: number; queue: string; tags: string[] }[]>;
  /** The demand for its own instances, in the version that its record names. */
  instances: InstanceDemand;
  /** Its controller adds and removes these: for workers, or for the instances of a version that a deploy is trying. */
  readonly workerDemands = new Set<Demand>();
  readonly containers = new Set<ContainerRecord>();
  /** Those of them that should get traffic. */
  readonly ready = new Set<ContainerRecord>();
  /** By all its containers. */
  readonly used = noResources();
  /** What each worker is to run, until it has started. It is not stored, so a new server gives such a worker up. */
  readonly workerLaunches = new Map<ContainerRecord, LaunchSpec>();
  /** The ids of the nodes on which it has a folder. */
  readonly folderNodes = new Set<string>();
  userShare: UserShare;
  /** For the ledger alone: it counts toward `maxRunningApps`, as it does from its first container to its end. */
  holdsSlot = false;
  /** As in `PendingInstance`, for all of its workers together, which it would otherwise replace for ever. */
  workerFalseStarts = 0;
  /** A fault outside the core that its owner should know of. It is not stored. */
  warning: string | undefined;
  readonly #specs: Map<number, JobSpec>;
  readonly #context: { journal: Journal };
  /** The live containers' sizes, times how long after `since` each was placed. */
  readonly #placedLate = { since: 0, milliCpuMs: 0, memoryMiBMs: 0 };

  constructor(
    { record, specs, state }: StoredApp,
    traits: Traits,
    userShare: UserShare,
    context: { journal: Journal; timers: Timers },
  ) {
    this.record = record;
    this.traits = traits;
    this.userShare = userShare;
    this.#specs = new Map(specs);
    this.#context = context;
    this.stored = new StoredMaps(record.serial, context, state);
    this.images = new AppImages(this.stored);
    this.peers = this.stored.openValue("peers");
    this.earlierLabels = this.stored.openValue("earlierLabels");
    const pending = new PendingInstances(this.stored, context.timers);
    this.instances = new InstanceDemand(this, record.specVersion, this.spec(record.specVersion), pending);
  }

  get queue(): Queue {
    return this.userShare.queue;
  }

  get tellsPeers(): boolean {
    const { placement, resources, progress } = this.record;
    return placement.gang && amountOf(resources, "ports") > 0 && progress.instances <= limits.gangPeers;
  }

  get demands(): Demand[] {
    return [this.instances, ...this.workerDemands];
  }

  requireChangeable(): void {
    if (this.record.outcome)
      throw new Rejection("conflict", `${this.record.id} is stopping, and can no longer be changed`);
  }

  spec(version: number): JobSpec {
    return present(this.#specs.get(version), `version ${version} of the spec of ${this.record.id}`);
  }

  addSpec(version: number, spec: JobSpec): void {
    const { journal } = this.#context;
    const { serial } = this.record;
    if (this.#specs.has(version)) return;
    this.#specs.set(version, spec);
    if (!journal.droppedSpecs.delete(`${serial} ${version}`)) journal.newSpecs.push({ serial, version, spec });
  }

  /** Keeps those that its record or any of its containers names. */
  dropUnusedSpecs(): void {
    const { serial, specVersion } = this.record;
    const used = new Set([specVersion, ...[...this.containers].map((container) => container.specVersion)]);
    for (const version of this.#specs.keys()) {
      if (used.has(version)) continue;
      this.#specs.delete(version);
      this.#context.journal.droppedSpecs.set(`${serial} ${version}`, { serial, version });
    }
  }

  /** The containers of one generation run the same image, whatever its tag has come to mean. */
  generationOf({ specVersion }: Pick<ContainerRecord, "specVersion">): number {
    return this.spec(specVersion).generation ?? 1;
  }

  /** Nothing for a worker that has started, or whose command only an earlier server knew. */
  launchOf(container: ContainerRecord): LaunchSpec | undefined {
    return isWorker(container) ? this.workerLaunches.get(container) : this.spec(container.specVersion).launch;
  }

  /** For the ledger alone. */
  count(container: ContainerRecord, change: 1 | -1): void {
    const { resources } = container;
    const late = this.#placedLate;
    if (this.containers.size === 0)
      Object.assign(late, { since: placedTime(container), milliCpuMs: 0, memoryMiBMs: 0 });
    const lateMs = change * (placedTime(container) - late.since);
    late.milliCpuMs += resources.milliCpu * lateMs;
    late.memoryMiBMs += resources.memoryMiB * lateMs;
    addTo(this.used, resources, change);
    if (change === 1) this.containers.add(container);
    else this.containers.delete(container);
    if (change === 1 && isReady(container)) this.ready.add(container);
    else this.ready.delete(container);
  }

  /** With the share of its live containers, which is found without a look at each. */
  usageAt(now: number): ResourceTime {
    const { usage } = this.record;
    if (this.containers.size === 0) return { ...usage };
    const { since, milliCpuMs, memoryMiBMs } = this.#placedLate;
    return {
      milliCpuMs: usage.milliCpuMs + Math.max(0, this.used.milliCpu * (now - since) - milliCpuMs),
      memoryMiBMs: usage.memoryMiBMs + Math.max(0, this.used.memoryMiB * (now - since) - memoryMiBMs),
    };
  }
}
