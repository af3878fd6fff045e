import type { ListedService } from "../../model/discovery.ts";
import { limits } from "../../model/limits.ts";
import { mostOpenFiles } from "../../system/open-files.ts";
import { bump } from "../../util/collections/maps.ts";

/** A forwarded connection takes two descriptors, and half of all are left for the rest of the server. */
function mostConnections(): number {
  return Math.min(limits.exposedConnections, Math.floor(mostOpenFiles() / 4));
}

/**
 * Shares the connections out by a dynamic threshold, as a switch shares its buffers: the more that a service and its user hold,
 * the more must be free before they get another. So a service gets at most a third, and a user's services half.
 */
export class Quota {
  readonly #ofService = new Map<string, number>();
  readonly #ofUser = new Map<string, number>();
  #free: number;

  constructor(total = mostConnections()) {
    this.#free = total;
  }

  /** Returns what gives the connection back, or nothing at the limit. */
  take({ name, user }: Pick<ListedService, "name" | "user">): (() => void) | undefined {
    if ((this.#ofService.get(name) ?? 0) + (this.#ofUser.get(user) ?? 0) >= this.#free) return undefined;
    const count = (change: number): void => {
      bump(this.#ofService, name, change);
      bump(this.#ofUser, user, change);
      this.#free -= change;
    };
    count(1);
    return () => count(-1);
  }
}
