import { type ContainerRecord, isFailure } from "../../model/container.ts";
import type { ContainerFilter } from "../../model/views.ts";
import { findContainers } from "../../storage/state/history.ts";
import type { Database } from "../../storage/state/tables.ts";

const readAtOnce = 500;

/** No column has a container's instance or its exit, so a filter on those reads the records, a page at a time. */
export async function searchContainers(
  db: Database,
  appId: string,
  { failed, index, ...wanted }: ContainerFilter,
): Promise<ContainerRecord[]> {
  if (!failed && index === undefined) return findContainers(db, appId, wanted);
  const matches = (each: ContainerRecord): boolean =>
    (index ?? each.index) === each.index && (!failed || (each.exit !== null && isFailure(each.exit)));
  const found: ContainerRecord[] = [];
  for (let onward = {}; ; await new Promise(setImmediate)) {
    const page = await findContainers(db, appId, { ...wanted, ...onward, limit: readAtOnce });
    found.push(...page.filter(matches));
    const last = page[readAtOnce - 1];
    if (!last || found.length >= wanted.limit) return found.slice(0, wanted.limit);
    onward = wanted.newestFirst ? { before: last.number } : { after: last.number };
  }
}
