import { randomBytes } from "node:crypto";
import type { Metered, MeterReading } from "../../model/meter.ts";
import type { ContainerStats } from "../drivers/driver.ts";
import type { GpuLoad } from "../node/gpus/nvidia-smi.ts";
import { mebibyte } from "../node/machine.ts";

/** A young container is sampled often, so that a short job is measured too. */
const sampleGapMs = (ageMs: number): number => Math.min(10_000, Math.max(200, ageMs / 10));
/** A sample stands for no more time than this. Longer gaps come from a frozen agent, or from a failing nvidia-smi. */
const longestGapMs = 30_000;
/** A burst of CPU that is shorter than this needs no CPU of its own. */
const cpuWindowMs = 10_000;
/** A job may take a while to turn to its GPUs. */
const leastGpuWatchMs = 60_000;

/** Sums an amount over time from samples. */
class Integral {
  used = 0;
  coveredMs = 0;
  #last: { at: number; amount: number } | undefined;
  #isSampled = false;

  /** Nothing was used before the command started. */
  beginAtZero(at: number, ageMs: number): void {
    this.#last = { at, amount: 0 };
    this.coveredMs = ageMs;
  }

  add(at: number, amount: number): void {
    const last = this.#last;
    if (last && at - last.at <= longestGapMs) {
      this.used += ((last.amount + amount) / 2) * (at - last.at);
      this.coveredMs += at - last.at;
    }
    this.#last = { at, amount };
    this.#isSampled = true;
  }

  /** The last sample is taken to hold until `at`. */
  read(at: number, ageMs: number, peak: number | undefined): Metered | undefined {
    if (!this.#isSampled || !this.#last) return undefined;
    if (at > this.#last.at && at - this.#last.at <= longestGapMs) this.add(at, this.#last.amount);
    return { used: Math.round(this.used), missedMs: Math.max(0, Math.round(ageMs - this.coveredMs)), peak };
  }
}

/** Measures one container's real use, from its launch order or from when this agent took it back. */
export class ContainerMeter {
  readonly #now: () => number;
  readonly #beganAt: number;
  #adoption: string | undefined;
  #sampledAt: number;
  /** The container's CPU counter when the meter began, at the latest sample, and when the present window began. */
  #cpu: Record<"first" | "last" | "window", { at: number; cpuMs: number }> | undefined;
  #peakMilliCpu: number | undefined;
  readonly #memory = new Integral();
  #peakMiB: number | undefined;
  readonly #gpus = new Integral();
  readonly #neededGpus = new Set<number>();

  constructor(now = () => performance.now()) {
    this.#now = now;
    this.#beganAt = this.#sampledAt = now();
  }

  get ageMs(): number {
    return this.#now() - this.#beganAt;
  }

  get isSampleDue(): boolean {
    return this.#now() - this.#sampledAt >= sampleGapMs(this.ageMs);
  }

  commandStarted(): void {
    const start = { at: this.#now(), cpuMs: 0 };
    this.#sampledAt = start.at;
    this.#cpu = { first: { ...start, at: this.#beganAt }, last: start, window: start };
    for (const integral of [this.#memory, this.#gpus]) integral.beginAtZero(start.at, start.at - this.#beganAt);
  }

  adopted(): void {
    this.#adoption = randomBytes(6).toString("base64url");
    this.#sampledAt = Number.NEGATIVE_INFINITY;
  }

  sample({ cpuMs, heldBytes, peakBytes }: ContainerStats): void {
    this.#sampledAt = this.#now();
    this.sampleCpu(cpuMs);
    this.#memory.add(this.#sampledAt, heldBytes / mebibyte);
    this.#peakMiB = Math.max(this.#peakMiB ?? 0, Math.ceil(Math.max(heldBytes, peakBytes ?? 0) / mebibyte));
  }

  sampleCpu(cpuMs: number): void {
    const last = { at: this.#now(), cpuMs: Math.max(cpuMs, this.#cpu?.last.cpuMs ?? 0) };
    this.#cpu ??= { first: last, last, window: last };
    this.#cpu.last = last;
    if (last.at - this.#cpu.window.at < cpuWindowMs) return;
    this.#peakMilliCpu = Math.max(this.#peakMilliCpu ?? 0, milliCpuBetween(this.#cpu.window, last));
    this.#cpu.window = last;
  }

  sampleGpus(loads: readonly GpuLoad[]): void {
    for (const [index, load] of loads.entries()) if (load.busy > 0 || load.holdsData) this.#neededGpus.add(index);
    this.#gpus.add(
      this.#now(),
      loads.reduce((sum, load) => sum + load.busy, 0),
    );
  }

  read(): MeterReading {
    const at = this.#now();
    const ageMs = Math.round(at - this.#beganAt);
    const reading = { ageMs, adoption: this.#adoption };
    if (!this.#cpu) {
      // While its files are fetched, it has its allocation and uses none of it.
      const idle = this.#adoption === undefined ? { used: 0, missedMs: 0 } : undefined;
      return { ...reading, cpus: idle, mem: idle, gpus: idle };
    }
    const gpuPeak = this.#gpus.coveredMs >= leastGpuWatchMs ? this.#neededGpus.size : undefined;
    return {
      ...reading,
      cpus: this.#readCpu(ageMs),
      mem: this.#memory.read(at, ageMs, this.#peakMiB),
      gpus: this.#gpus.read(at, ageMs, gpuPeak),
    };
  }

  #readCpu(ageMs: number): Metered | undefined {
    const cpu = this.#cpu;
    // Until the first sample, the start stands in for it.
    if (!cpu || (cpu.last === cpu.window && this.#peakMilliCpu === undefined)) return undefined;
    const { first, last, window } = cpu;
    // The last window counts when it is the only one, or long enough to mean something.
    const counts = last.at - window.at >= (this.#peakMilliCpu === undefined ? 1 : cpuWindowMs / 2);
    return {
      used: Math.round((last.cpuMs - first.cpuMs) * 1000),
      missedMs: Math.max(0, Math.round(ageMs - (last.at - first.at))),
      peak: counts ? Math.max(this.#peakMilliCpu ?? 0, milliCpuBetween(window, last)) : this.#peakMilliCpu,
    };
  }
}

function milliCpuBetween(from: { at: number; cpuMs: number }, to: { at: number; cpuMs: number }): number {
  return Math.round(((to.cpuMs - from.cpuMs) * 1000) / (to.at - from.at));
}
