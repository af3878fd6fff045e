import { type ProcessInfo, ticksPerSecond } from "../../node/processes.ts";

const ticksOf = ({ cpuTicks, childTicks }: ProcessInfo): number => cpuTicks + childTicks;

/**
 * A container's CPU time, where no cgroup counts it. The kernel adds a child's time to the parent that waits for it, so the
 * short processes of a script or a build count too, though no reading sees them.
 */
export class CpuCounter {
  #last = new Map<number, ProcessInfo>();
  /** Of the processes that have gone, and left their time to none of the container's. */
  #departedTicks = 0;
  #ticks = 0;

  /** Returns all the time so far. */
  add(processes: readonly ProcessInfo[]): number {
    const now = new Map(processes.map((each) => [each.pid, each]));
    const remains = ({ pid, startedAt }: ProcessInfo): boolean => now.get(pid)?.startedAt === startedAt;
    for (const each of this.#last.values()) {
      let heir: ProcessInfo | undefined = each;
      for (let steps = this.#last.size; heir && !remains(heir) && steps > 0; steps--)
        heir = this.#last.get(heir.parent);
      if (!heir) this.#departedTicks += ticksOf(each);
    }
    this.#last = now;
    const ticks = processes.reduce((sum, each) => sum + ticksOf(each), this.#departedTicks);
    // A parent that never waits inherits nothing.
    this.#departedTicks += Math.max(0, this.#ticks - ticks);
    this.#ticks = Math.max(this.#ticks, ticks);
    return (this.#ticks * 1000) / ticksPerSecond;
  }
}
