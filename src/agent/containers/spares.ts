import type { LaunchOrder } from "../../model/container.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

/** Long enough for the server to store one instance's end and order the next. */
const keptMs = 250;

/** A longer task gains nothing by a used folder, and has had time to hand its own to a daemon, as `docker run -d -v` does. */
export const shortTaskMs = 100;

/**
 * Containers of one kind may follow each other in the same folder and cgroup. They are the instances of one batch job, which
 * have the same user, limits and command.
 */
export function kindOf({ appId, instances, launch }: LaunchOrder): string | undefined {
  return instances > 1 && launch.outputs ? appId : undefined;
}

/** What ended containers have left for the next of their kind. Making and removing it would cost more than a short task does. */
export class Spares<Spare> {
  readonly #discard: (spare: Spare) => void;
  /** The oldest first. */
  readonly #byKind = new Map<string, { spare: Spare; since: number }[]>();
  #expiry: NodeJS.Timeout | undefined;

  constructor(discard: (spare: Spare) => void) {
    this.#discard = discard;
  }

  keep(kind: string, spare: Spare): void {
    getOrAdd(this.#byKind, kind, () => []).push({ spare, since: performance.now() });
    this.#expiry ??= setTimeout(() => this.#expire(), keptMs).unref();
  }

  take(kind: string): Spare | undefined {
    return this.#byKind.get(kind)?.pop()?.spare;
  }

  discardAll(): void {
    this.#expire(Number.POSITIVE_INFINITY);
  }

  #expire(before = performance.now() - keptMs / 2): void {
    for (const [kind, kept] of this.#byKind) {
      for (const { spare } of kept.splice(0, kept.findLastIndex(({ since }) => since < before) + 1))
        this.#discard(spare);
      if (kept.length === 0) this.#byKind.delete(kind);
    }
    this.#expiry = this.#byKind.size > 0 ? this.#expiry?.refresh() : undefined;
  }
}
