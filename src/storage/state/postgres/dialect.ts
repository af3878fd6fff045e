import {
  type ColumnDefinitionNode,
  type CompiledQuery,
  type DatabaseConnection,
  DataTypeNode,
  type Dialect,
  type Driver,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
  RawNode,
  type TransactionSettings,
} from "kysely";
import type pg from "pg";
import { needsNoAnswer } from "../batches.ts";
import { classify, DatabaseOutage } from "./failures.ts";
import { toParameter } from "./values.ts";

/** Makes PostgreSQL answer Creel's queries as SQLite does. */
export function postgresDialect(pool: pg.Pool, timeoutMs: number | undefined): Dialect {
  return {
    createAdapter: () => new PostgresAdapter(),
    createIntrospector: (db) => new PostgresIntrospector(db),
    createQueryCompiler: () => new BytewiseCompiler(),
    createDriver: () => driverOf(pool, sessionSetup + timeLimits(timeoutMs)),
  };
}

/** Text columns compare and sort by their bytes, whatever the database's locale. */
class BytewiseCompiler extends PostgresQueryCompiler {
  protected override visitColumnDefinition(node: ColumnDefinitionNode): void {
    const isText = DataTypeNode.is(node.dataType) && node.dataType.dataType === "text";
    super.visitColumnDefinition(isText ? { ...node, dataType: RawNode.createWithSql('text collate "C"') } : node);
  }
}

/**
 * A durable commit whatever the server's defaults, and plans like SQLite's: every query has its index, but PostgreSQL
 * overrates the size of a subtree, and would read all files to remove a small folder.
 */
const sessionSetup = `
  select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';
  set default_transaction_isolation = 'read committed';
  set enable_seqscan = off; set enable_hashjoin = off; set enable_mergejoin = off; set jit = off`;

/** For a slow statement and an abandoned transaction. PgBouncer refuses a login that carries these. */
function timeLimits(ms: number | undefined): string {
  return ms === undefined ? "" : `; set statement_timeout = ${ms}; set idle_in_transaction_session_timeout = ${ms}`;
}

function driverOf(pool: pg.Pool, setup: string): Driver {
  const known = new WeakSet<pg.PoolClient>();
  return {
    async init() {},
    async acquireConnection() {
      const client = await pool.connect().catch((error) => Promise.reject(new DatabaseOutage(error)));
      const connection = new Pipeline(client);
      if (!known.has(client)) {
        known.add(client);
        // Its queries fail too, and that is where the error is dealt with.
        client.on("error", () => {});
        connection.post(setup);
      }
      return connection;
    },
    beginTransaction: async (connection: Pipeline, settings) => connection.begin(settings),
    commitTransaction: (connection: Pipeline) => connection.commit(),
    rollbackTransaction: (connection: Pipeline) => connection.rollBack(),
    releaseConnection: async (connection: Pipeline) => connection.release(),
    destroy: () => pool.end(),
  };
}

/** One use of a connection. Statements whose answers are not needed travel with the next one whose answer is. */
class Pipeline implements DatabaseConnection {
  readonly #client: pg.PoolClient;
  /** The first. PostgreSQL refuses the rest of the transaction, in words that say nothing of the cause. */
  #failure: unknown;

  constructor(client: pg.PoolClient) {
    this.#client = client;
  }

  async executeQuery<Row>(query: CompiledQuery): Promise<QueryResult<Row>> {
    const parameters = query.parameters.map(toParameter);
    if (needsNoAnswer(query)) {
      this.post(query.sql, parameters);
      return { rows: [] };
    }
    const { rows, rowCount } = await this.#ask(query.sql, parameters);
    return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
  }

  streamQuery(): never {
    throw new Error("queries are not streamed; read in pages");
  }

  post(text: string, parameters?: unknown[]): void {
    void this.#send(text, parameters);
  }

  /** As in SQLite, a transaction sees one state throughout, unless it asks otherwise. */
  begin({ isolationLevel = "repeatable read", accessMode }: TransactionSettings): void {
    this.post(`begin isolation level ${isolationLevel} ${accessMode ?? ""}`);
  }

  async commit(): Promise<void> {
    await this.#ask("commit");
  }

  /** After a failure the connection is closed instead, which rolls back and cannot hang. */
  async rollBack(): Promise<void> {
    if (this.#failure === undefined) await this.#send("rollback");
  }

  release(): void {
    if (this.#failure !== undefined) this.#client.connection.stream.destroy();
    this.#client.release(this.#failure !== undefined);
  }

  async #ask(text: string, parameters?: unknown[]): Promise<pg.QueryResult> {
    const result = this.#failure === undefined ? await this.#send(text, parameters) : undefined;
    if (!result || this.#failure !== undefined) throw this.#failure;
    return result;
  }

  #send(text: string, values?: unknown[]): Promise<pg.QueryResult | undefined> {
    // All that is sent in one turn of the event loop leaves in one write.
    const { stream } = this.#client.connection;
    stream.cork();
    process.nextTick(() => stream.uncork());
    return new Promise((resolve) => {
      this.#client.query({ text, values }, (error, result) => {
        if (error) this.#failure ??= classify(error);
        resolve(error ? undefined : result);
      });
    });
  }
}
