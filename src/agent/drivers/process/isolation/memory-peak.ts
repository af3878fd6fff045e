import { figureIn } from "../../../node/own-cgroup.ts";
import { pageBytes } from "../../../node/processes.ts";

/** A task that passes these takes far longer than making a cgroup does. */
const mostLeft = { cache: 1024 * 1024, kernelPeak: 16 * 1024 * 1024 };

/**
 * A cgroup's highest use of memory without page cache. The kernel's own peak includes the cache, and readings alone would
 * miss whatever lasts less than the time between two of them.
 */
export class MemoryPeak {
  bytes: number | null = null;
  readonly #version: 1 | 2;
  #last = { used: 0, shared: 0, cache: 0, faults: 0, kernelPeak: 0 };

  constructor(version: 1 | 2) {
    this.#version = version;
  }

  /** At the latest reading. */
  get used(): number {
    return this.#last.used;
  }

  /**
   * Whether another container could have the cgroup, by the latest reading. A file in a tmpfs would count against its limit,
   * page cache would hide its peak, and what the kernel keeps for itself, which only the kernel's peak shows, would add to it.
   */
  get hasLeftLittle(): boolean {
    const { shared, cache, kernelPeak } = this.#last;
    return shared === 0 && cache <= mostLeft.cache && kernelPeak <= mostLeft.kernelPeak;
  }

  /** For the same cgroup, once it is empty and the kernel's peak has been reset. */
  restarted(): MemoryPeak {
    const next = new MemoryPeak(this.#version);
    next.#last = { ...this.#last, used: 0, kernelPeak: 0 };
    return next;
  }

  /** `stat` is the text of `memory.stat`. Before Linux 5.19, version 2 keeps no peak, and `kernelPeak` is 0. */
  add(stat: string, kernelPeak: number): void {
    if (stat === "") return;
    const [anonymous, shared, files, faults] = (
      this.#version === 1
        ? ["total_rss", "total_shmem", "total_cache", "total_pgfault"]
        : ["anon", "shmem", "file", "pgfault"]
    ).map((name) => figureIn(stat, name)) as [number, number, number, number];
    // Files in a tmpfs cannot be dropped, so they are the job's.
    const now = { used: anonymous + shared, shared, cache: Math.max(0, files - shared), faults, kernelPeak };
    const last = this.#last;
    // A file may have come and gone since the last reading. But a process gets its memory by faults, and `write` needs none.
    const between = Math.min(
      kernelPeak - Math.max(last.cache, now.cache),
      last.used + (faults - last.faults) * pageBytes(),
    );
    this.bytes = Math.max(this.bytes ?? 0, now.used, kernelPeak > last.kernelPeak ? between : 0);
    this.#last = now;
  }
}
