import type { Journal } from "../../core/journal.ts";
import { type ContainerRecord, inSameRun, type Run } from "../../model/container.ts";
import { rangesOf } from "../../model/ranges.ts";
import type { Range } from "../../model/resources.ts";
import type { Write } from "./batches.ts";
import { forRow, forRows } from "./prepared.ts";
import type { Database, Tables } from "./tables.ts";

/**
 * A run of granted containers is stored as one row. A member that is launched or ends gets a row in `containers`, and leaves
 * the run in the same commit. So a container is always in exactly one of the two tables.
 */

/** A migration. */
export async function addGrantedRuns(db: Database): Promise<void> {
  await db.schema
    .createTable("granted_runs")
    .addColumn("app_id", "text", (column) => column.notNull())
    .addColumn("last_number", "bigint", (column) => column.notNull())
    .addColumn("record", "text", (column) => column.notNull())
    .addColumn("numbers", "text", (column) => column.notNull())
    .addPrimaryKeyConstraint("granted_runs_key", ["app_id", "last_number"])
    .execute();
}

type Row = Tables["granted_runs"];

interface StoredRun {
  row: Omit<Row, "numbers">;
  /** Of the members that are left, in order. */
  numbers: Set<number>;
}

/** Knows which containers are stored in runs, as of the last load and the commits since. */
export class GrantedRuns {
  readonly #runOf = new Map<string, StoredRun>();

  /** Returns the members of all runs. */
  async load(db: Database): Promise<ContainerRecord[]> {
    const rows = await db.selectFrom("granted_runs").selectAll().execute();
    this.#runOf.clear();
    return rows.flatMap((row) => {
      const members = membersOf(row);
      this.#remember({ app_id: row.app_id, last_number: row.last_number, record: row.record }, members);
      return members;
    });
  }

  /** Gives the journal's changes to runs, and its containers that need rows of their own. */
  split({ runs, containers }: Pick<Journal, "runs" | "containers">): {
    writes: Write[];
    single: Iterable<ContainerRecord>;
  } {
    if (runs.length + this.#runOf.size === 0) return { writes: [], single: containers };
    const added = new Set(runs.flatMap((run) => this.#add(run) ?? []));
    const changed = new Set(added);
    const single: ContainerRecord[] = [];
    for (const container of containers) {
      const run = this.#runOf.get(container.id);
      if (run && added.has(run) && isUntouched(container)) continue;
      single.push(container);
      if (!run) continue;
      this.#runOf.delete(container.id);
      run.numbers.delete(container.number);
      changed.add(run);
    }
    const kept: Row[] = [];
    const removals: Write[] = [];
    for (const { row, numbers } of changed) {
      if (numbers.size > 0) kept.push({ ...row, numbers: JSON.stringify(rangesOf(numbers)) });
      else removals.push(removeRun({ appId: row.app_id, lastNumber: row.last_number }));
    }
    return { writes: [...removals, ...putRuns(kept)], single };
  }

  #add(run: Run): StoredRun | undefined {
    const members = run.filter(isUntouched);
    const last = members.at(-1);
    return (
      last && this.#remember({ app_id: last.appId, last_number: last.number, record: JSON.stringify(last) }, members)
    );
  }

  #remember(row: StoredRun["row"], members: readonly ContainerRecord[]): StoredRun {
    const run = { row, numbers: new Set<number>() };
    for (const { id, number } of members) {
      run.numbers.add(number);
      this.#runOf.set(id, run);
    }
    return run;
  }
}

/** Nothing in a container's record changes until it leaves this state. */
const isUntouched = ({ state }: ContainerRecord): boolean => state === "granted";

function membersOf({ record, numbers }: Row, after = 0, limit = Number.POSITIVE_INFINITY): ContainerRecord[] {
  const like: ContainerRecord = JSON.parse(record);
  const members: ContainerRecord[] = [];
  for (const [first, last] of JSON.parse(numbers) as Range[])
    for (let number = Math.max(first, after + 1); number <= last && members.length < limit; number++)
      members.push(inSameRun(like, number));
  return members;
}

/** An application's first containers above that number that are stored in runs. */
export async function findInRuns(
  db: Database,
  appId: string,
  after: number,
  limit: number,
): Promise<ContainerRecord[]> {
  const later = db.selectFrom("granted_runs").selectAll().where("app_id", "=", appId).where("last_number", ">", after);
  // All that is left of the first run may be below that number.
  const rows = await later
    .orderBy("last_number")
    .limit(limit + 1)
    .execute();
  const found: ContainerRecord[] = [];
  for (const row of rows) if (found.length < limit) found.push(...membersOf(row, after, limit - found.length));
  return found;
}

/** An application's last containers between these numbers that are stored in runs, the newest first. */
export async function findLastInRuns(
  db: Database,
  appId: string,
  after: number,
  before: number,
  limit: number,
): Promise<ContainerRecord[]> {
  const own = db.selectFrom("granted_runs").selectAll().where("app_id", "=", appId).where("last_number", ">", after);
  // One run may begin below `before` and end above it.
  const across = await own.where("last_number", ">=", before).orderBy("last_number").limit(1).execute();
  const below = await own.where("last_number", "<", before).orderBy("last_number", "desc").limit(limit).execute();
  const found: ContainerRecord[] = [];
  for (const row of [...across, ...below]) {
    if (found.length >= limit) break;
    found.push(
      ...membersOf(row, after)
        .filter(({ number }) => number < before)
        .reverse(),
    );
  }
  return found.slice(0, limit);
}

const putRuns = forRows<Row>((db, rows) =>
  db
    .insertInto("granted_runs")
    .values(rows)
    .onConflict((conflict) =>
      conflict.columns(["app_id", "last_number"]).doUpdateSet(({ ref }) => ({ numbers: ref("excluded.numbers") })),
    ),
);

const removeRun = forRow<{ appId: string; lastNumber: number }>((db, { appId, lastNumber }) =>
  db.deleteFrom("granted_runs").where("app_id", "=", appId).where("last_number", "=", lastNumber),
);
