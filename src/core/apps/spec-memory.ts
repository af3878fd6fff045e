import type { JobSpec } from "../../model/application.ts";
import { Rejection } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { formatBytes } from "../../model/resources.ts";
import { keptForOthers, UserCounts } from "../../model/shared-limits.ts";
import { getOrAdd } from "../../util/collections/maps.ts";

/**
 * The specs of live applications and of named jobs are in memory. Their number is limited, but one can have megabytes,
 * so without this one user could queue enough to take the server down.
 */
export class SpecMemory {
  readonly #bytes = new UserCounts();
  readonly #sizes = new WeakMap<JobSpec["launch"], number>();

  require(user: string, spec: JobSpec): void {
    if (this.#bytes.allows(limits.liveSpecBytes, user, this.#sizeOf(spec))) return;
    const problem = `the commands, variables and tables of live applications and named jobs may have ${formatBytes(limits.liveSpecBytes)} in all`;
    const own = `those of user ${user} have ${formatBytes(this.#bytes.of(user))}`;
    const fix = "Try again when some have ended, or give large data as a file";
    throw new Rejection("conflict", `${problem}, and ${own}; ${keptForOthers}. ${fix}`);
  }

  count(user: string, spec: JobSpec, change: 1 | -1): void {
    this.#bytes.add(user, change * this.#sizeOf(spec));
  }

  /** It is measured once, so that what is given back is what was counted. */
  #sizeOf({ launch, rows }: JobSpec): number {
    return getOrAdd(this.#sizes, launch, () => JSON.stringify([launch, rows]).length);
  }
}
