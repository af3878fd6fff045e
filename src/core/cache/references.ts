import type { CacheReference } from "../../model/cache.ts";
import { bump, getOrAdd } from "../../util/collections/maps.ts";

export const identityOf = ({ key, appId, user }: CacheReference): string => `${key} ${appId} ${user}`;

/** A set of references that can be read by key and by application. */
export class References {
  readonly #byKey = new Map<string, Map<string, CacheReference>>();
  readonly #byApp = new Map<string, Map<string, CacheReference>>();
  /** For each key, how many references each user has. */
  readonly #usersByKey = new Map<string, Map<string, number>>();

  usersOf(key: string): Iterable<string> {
    return this.#usersByKey.get(key)?.keys() ?? [];
  }

  to(key: string): CacheReference[] {
    return [...(this.#byKey.get(key)?.values() ?? [])];
  }

  of(appId: string): CacheReference[] {
    return [...(this.#byApp.get(appId)?.values() ?? [])];
  }

  has(reference: CacheReference): boolean {
    return this.#byKey.get(reference.key)?.has(identityOf(reference)) ?? false;
  }

  add(reference: CacheReference): void {
    if (!this.has(reference)) this.#countUser(reference, 1);
    getOrAdd(this.#byKey, reference.key, () => new Map()).set(identityOf(reference), reference);
    getOrAdd(this.#byApp, reference.appId, () => new Map()).set(identityOf(reference), reference);
  }

  /** Returns whether it was there. */
  remove(reference: CacheReference): boolean {
    const removeFrom = (index: Map<string, Map<string, CacheReference>>, name: string): boolean => {
      const found = index.get(name)?.delete(identityOf(reference)) ?? false;
      if (index.get(name)?.size === 0) index.delete(name);
      return found;
    };
    const wasThere = removeFrom(this.#byKey, reference.key) && removeFrom(this.#byApp, reference.appId);
    if (wasThere) this.#countUser(reference, -1);
    return wasThere;
  }

  #countUser({ key, user }: CacheReference, change: number): void {
    const users = getOrAdd(this.#usersByKey, key, () => new Map<string, number>());
    bump(users, user, change);
    if (users.size === 0) this.#usersByKey.delete(key);
  }
}
