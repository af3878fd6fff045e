import { setTimeout as sleep } from "node:timers/promises";
import type { StatsAnswer } from "../../link/agent-messages.ts";
import type { StatsQuery } from "../../link/protocol.ts";
import type { ContainerStats } from "../drivers/driver.ts";
import { mebibyte } from "../node/machine.ts";

const keptMs = 10 * 60_000;
/** Over less time, a count of CPU ticks says little. */
const shortestStepMs = 1000;
/** For a container that has only one reading when somebody asks. */
const firstStepMs = 200;

interface Reading {
  at: number;
  cpuMs: number;
  memoryMiB: number;
}

/** The last minutes of each running container's use of CPU and memory. It lives on the readings that heartbeats take anyway. */
export class StatsHistory {
  readonly #statsOf: (id: string) => ContainerStats | undefined;
  readonly #readings = new Map<string, Reading[]>();

  constructor(statsOf: (id: string) => ContainerStats | undefined) {
    this.#statsOf = statsOf;
  }

  /** Takes those of all running containers, and forgets the others. */
  record(running: ReadonlyMap<string, ContainerStats>): void {
    for (const id of this.#readings.keys()) if (!running.has(id)) this.#readings.delete(id);
    for (const id of running.keys()) this.#add(id, shortestStepMs, () => running.get(id));
  }

  async read({ containerIds, withHistory }: StatsQuery): Promise<StatsAnswer> {
    for (const id of containerIds) this.#add(id, shortestStepMs);
    const young = containerIds.filter((id) => this.#readings.get(id)?.length === 1);
    if (young.length > 0) await sleep(firstStepMs);
    for (const id of young) this.#add(id, firstStepMs / 2);
    const now = performance.now();
    return containerIds.map((id) => {
      const readings = (this.#readings.get(id) ?? []).slice(withHistory ? 0 : -2);
      const samples = readings.slice(1).map(({ at, cpuMs, memoryMiB }, index) => {
        const before = readings[index] as Reading;
        const milliCpu = Math.round(((cpuMs - before.cpuMs) * 1000) / (at - before.at));
        return { ageMs: Math.round(now - at), milliCpu: Math.max(0, milliCpu), memoryMiB };
      });
      return { id, samples };
    });
  }

  #add(id: string, afterMs: number, take = () => this.#statsOf(id)): void {
    const [at, readings] = [performance.now(), this.#readings.get(id) ?? []];
    const stats = at - (readings.at(-1)?.at ?? Number.NEGATIVE_INFINITY) >= afterMs && take();
    if (!stats) return;
    readings.push({ at, cpuMs: stats.cpuMs, memoryMiB: Math.ceil(stats.heldBytes / mebibyte) });
    while ((readings[0] as Reading).at < at - keptMs) readings.shift();
    this.#readings.set(id, readings);
  }
}
