import { isDeepStrictEqual } from "node:util";
import type { Ledger } from "../../core/scheduling/ledger/ledger.ts";
import { isIdle } from "../../model/application.ts";
import { historySeconds, type UtilizationSample } from "../../model/overview.ts";
import { addTo, noResources } from "../../model/resources.ts";
import type { Database } from "../../storage/state/tables.ts";
import { loadUtilization, utilizationWrites } from "../../storage/usage/utilization.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";

const sampleSeconds = 5;
const mostSteps = 360;
/** While nothing changes, samples are stored once a minute, which spares an idle cluster's disk. */
const mostUnstored = 12;
/** A failed commit makes the server load its state again, which a full disk must not cause every few seconds. */
const pauseAfterFailureMs = 600_000;

function measure({ apps, nodes, containers }: Ledger) {
  const work = { runningApps: 0, waitingApps: 0, waitingInstances: 0 };
  for (const app of apps.values()) {
    if (isIdle(app.record)) continue;
    work[app.record.state === "waiting" ? "waitingApps" : "runningApps"]++;
    for (const demand of app.demands) work.waitingInstances += demand.waitingInstances;
  }
  let activeNodes = 0;
  // A node that is away takes no work, so its capacity would make a full cluster look empty.
  const [total, used] = [noResources(), noResources()];
  for (const node of nodes.values()) {
    if (node.state === "active") activeNodes++;
    if (!node.connected) continue;
    addTo(total, node.record.capacity);
    addTo(used, node.used);
  }
  return {
    cpus: total.milliCpu / 1000,
    mem: total.memoryMiB,
    usedCpus: used.milliCpu / 1000,
    usedMem: used.memoryMiB,
    containers: containers.size,
    ...work,
    nodes: nodes.size,
    activeNodes,
  };
}

/** Each step has the highest of each figure, since an average would hide a short burst. */
function inSteps(samples: readonly UtilizationSample[], stepMs: number): UtilizationSample[] {
  const steps = new Map<number, UtilizationSample>();
  for (const sample of samples) {
    const at = sample.at - (sample.at % stepMs);
    const step = getOrAdd(steps, at, () => ({ ...sample }));
    for (const figure of Object.keys(step) as (keyof UtilizationSample)[])
      step[figure] = Math.max(step[figure], sample[figure]);
    step.at = at;
  }
  return [...steps.values()].sort((a, b) => a.at - b.at);
}

/** The last day's use and waiting work. It is stored, so a new server carries on from the last one. */
export class UsageHistory {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  /** Those since this server last loaded the state, the oldest first. */
  #samples: UtilizationSample[] = [];
  /** Those from before, which are read when they are first wanted. */
  #earlier: UtilizationSample[] | undefined;
  #unstored: UtilizationSample[] = [];
  /** By `performance.now()`. */
  #mayStoreAt = 0;
  readonly #timer: NodeJS.Timeout;

  constructor(commitLoop: CommitLoop, db: Database) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    commitLoop.on("loaded", () => {
      [this.#samples, this.#earlier, this.#unstored] = [[], undefined, []];
    });
    this.#timer = setInterval(() => void this.#sample(), sampleSeconds * 1000);
    void this.#sample();
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async read(seconds: number): Promise<{ now: UtilizationSample; stepSeconds: number; steps: UtilizationSample[] }> {
    const now = await this.#commitLoop.run(({ ledger }) => this.#measure(ledger));
    const stepSeconds = Math.max(1, Math.ceil(seconds / mostSteps / sampleSeconds)) * sampleSeconds;
    this.#earlier ??= await loadUtilization(this.#db, {
      from: now.at - historySeconds * 1000,
      to: this.#samples[0]?.at ?? now.at,
    });
    const recent = [...this.#earlier, ...this.#samples].filter(({ at }) => at > now.at - seconds * 1000);
    return { now, stepSeconds, steps: inSteps(recent, stepSeconds * 1000) };
  }

  #measure(ledger: Ledger): UtilizationSample {
    return { at: this.#commitLoop.clock.date(), ...measure(ledger) };
  }

  async #sample(): Promise<void> {
    let isStoring = false;
    const sampling = this.#commitLoop.run(({ ledger }, writes) => {
      const sample = this.#measure(ledger);
      const isNews = !isDeepStrictEqual({ ...this.#samples.at(-1), at: sample.at }, sample);
      if (this.#samples.push(sample) > historySeconds / sampleSeconds) this.#samples.shift();
      const isDue = this.#unstored.push(sample) >= mostUnstored || isNews;
      if (!isDue || performance.now() < this.#mayStoreAt) return;
      isStoring = true;
      const oldest = this.#commitLoop.clock.dateBefore(historySeconds * 1000);
      writes.push(...utilizationWrites(this.#unstored.splice(0), oldest));
    });
    // A server that is not serving leaves a gap.
    await sampling.catch(() => {
      if (isStoring) this.#mayStoreAt = performance.now() + pauseAfterFailureMs;
    });
  }
}
