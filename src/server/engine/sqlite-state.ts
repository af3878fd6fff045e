import { execFile } from "node:child_process";
import { existsSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import type { Logger } from "pino";
import { Rejection } from "../../model/errors.ts";
import { findDamage, requireLog } from "../../storage/state/integrity.ts";
import { formatOf, migrations } from "../../storage/state/migrations.ts";
import { type DamageWatch, lookAtSqlite, openSqlite } from "../../storage/state/sqlite.ts";
import type { Database } from "../../storage/state/tables.ts";
import { DamagedState } from "../../system/errors.ts";
import { Reserve } from "./reserve.ts";

/** A larger state is checked while the server is already serving. */
const checkedAtStartBytes = 32 * 1024 ** 2;
const refillEveryMs = 60_000;

/** Looks at a state before anything is written to it, and throws if a server must not start on it. */
export interface Inspection {
  /** `state` says what is in its place, such as "FILE is missing". */
  ofNone(state: string): Promise<void>;
  of(db: Database): Promise<void>;
}

/** The SQLite file in a server's folder, with its checks for damage and its reserve of disk space. */
export class SqliteState implements DamageWatch {
  readonly reserve: Reserve;
  damage: DamagedState | undefined;
  /** False until every page has been read once. */
  isChecked = false;
  readonly #path: string;
  /** Left by a server that met damage, so that the next one checks even a large state before it starts. */
  readonly #marker: string;
  readonly #log: Logger;
  readonly #closing = new AbortController();
  readonly #giveReserveBack: () => void;
  #refill: NodeJS.Timeout | undefined;
  #db: Database | undefined;

  constructor(folder: string, log: Logger) {
    this.#path = join(folder, "state.sqlite");
    this.#marker = join(folder, "state.damaged");
    this.#log = log;
    this.reserve = new Reserve(folder);
    this.#giveReserveBack = this.reserve.borrow(true);
  }

  /** A state that is refused stays as it was, so that whatever is missing can be put back. */
  async open(inspection: Inspection): Promise<Database> {
    const path = this.#path;
    const [size, logSize] = [path, `${path}-wal`].map((file) => statSync(file, { throwIfNoEntry: false })?.size);
    if (size) {
      requireLog(path);
      await this.#inspect(inspection, size);
    } else {
      const state = `${path} is ${size === 0 ? "empty" : "missing"}`;
      await inspection.ofNone(state);
      // SQLite would delete the log.
      if (logSize)
        throw refusal(
          `${state}, but its -wal is there`,
          "Put it back, or use creel restore; for a new cluster, choose another --data",
        );
      this.isChecked = true;
      this.reserve.makeMeanwhile();
    }
    rmSync(this.#marker, { force: true });
    this.#db = openSqlite(path, this);
    return this.#db;
  }

  /** Once the server serves. */
  started(): void {
    this.#giveReserveBack();
    this.reserve.fill();
    this.#refill = setInterval(() => this.reserve.fill(), refillEveryMs).unref();
    if (!this.isChecked) void this.#checkApart();
  }

  report(finding: string): DamagedState {
    if (this.damage) return this.damage;
    this.damage = new DamagedState(this.#path, finding);
    if (this.#refill) this.#log.error(`${this.damage.message}. Until then the server changes and removes nothing`);
    try {
      writeFileSync(this.#marker, finding);
    } catch {
      // The next server then finds the damage a little later.
    }
    return this.damage;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    clearInterval(this.#refill);
    await this.#db?.destroy();
    this.#giveReserveBack();
  }

  async #inspect(inspection: Inspection, size: number): Promise<void> {
    const path = this.#path;
    const watch = { damage: undefined, report: (finding: string) => new DamagedState(path, finding) };
    const check = (): void => {
      const finding = this.isChecked ? undefined : findDamage(path);
      if (finding !== undefined) throw watch.report(finding);
      this.isChecked = true;
    };
    if (size <= checkedAtStartBytes || existsSync(this.#marker)) check();
    const db = lookAtSqlite(path, watch);
    try {
      const format = await formatOf(db);
      if (format === undefined && (await db.introspection.getTables()).length > 0)
        throw refusal(
          `${path} is another program's database`,
          "Put the cluster's state back, or choose another --data",
        );
      await inspection.of(db);
      // A migration writes all over the file.
      if (format !== migrations.length) check();
    } finally {
      await db.destroy();
    }
  }

  async #checkApart(): Promise<void> {
    const program = fileURLToPath(new URL("./integrity-main.js", import.meta.url));
    const { signal } = this.#closing;
    try {
      const { stdout } = await promisify(execFile)(process.execPath, [program, this.#path], { signal });
      if (stdout) this.report(stdout);
    } catch (err) {
      if (!signal.aborted) this.#log.warn({ err }, "could not check the state for damage");
    }
    this.isChecked = true;
  }
}

function refusal(problem: string, fix: string): Rejection {
  return new Rejection("invalid", `${problem}. Nothing has been changed. ${fix}`);
}
