import { Socket } from "node:net";
import { Kysely, sql } from "kysely";
import pg from "pg";
import { messageOf, Rejection } from "../../../core/model/errors.ts";
import { hostAndPort } from "../../../system/hosts.ts";
import type { Database, Tables } from "../tables.ts";
import { postgresDialect } from "./dialect.ts";
import { startFailure } from "./failures.ts";
import { types } from "./values.ts";

export interface PoolLimits {
  connections: number;
  /** For each statement. Without one, as for a migration or a copy, a statement may take any time. */
  timeoutMs?: number;
}

const longestConnectMs = 10_000;
const oldestVersion = 13;

/** One PostgreSQL database, and all of this process's connections to it. */
export class Postgres {
  /** Its address without the password, for messages. */
  readonly name: string;
  readonly #url: string;
  readonly #pools: Database[] = [];
  readonly #sockets = new Set<Socket>();

  private constructor(url: string) {
    const { user, host, port, database } = settingsIn(url);
    this.name = `postgres://${user}@${hostAndPort(host, port)}/${database}`;
    this.#url = url;
  }

  /** Whatever is wrong with the URL, the login or the database is named here, and no secret is. */
  static async connect(url: string): Promise<Postgres> {
    const postgres = new Postgres(url);
    try {
      await postgres.#check();
      return postgres;
    } catch (error) {
      await postgres.close();
      throw postgres.explain(error);
    }
  }

  /** A pool of its own, so that its queries never wait behind another's. */
  open({ connections, timeoutMs }: PoolLimits): Database {
    const pool = new pg.Pool({
      connectionString: this.#url,
      fallback_application_name: "creel",
      max: connections,
      // A login takes longer than a job's start, so a pool for serving never closes its last connection.
      min: timeoutMs === undefined ? 0 : 1,
      connectionTimeoutMillis: Math.min(timeoutMs ?? longestConnectMs, longestConnectMs),
      // PostgreSQL ends a slow statement itself, but only this side can notice a cut network.
      query_timeout: timeoutMs && timeoutMs + 1000,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
      pipeline: true,
      types,
      stream: () => this.#newSocket(),
    });
    // The pool has dropped that idle connection, and the next query opens another.
    pool.on("error", () => {});
    const db = new Kysely<Tables>({ dialect: postgresDialect(pool, timeoutMs) });
    this.#pools.push(db);
    return db;
  }

  /** Fails every query that is under way. Later ones connect afresh. */
  dropConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Words an error of this database's for whoever has just started a command. Any other comes back as it is. */
  explain(error: unknown): unknown {
    return startFailure(error, this.name);
  }

  /** It waits for no query. */
  async close(): Promise<void> {
    const closed = Promise.all(this.#pools.splice(0).map((db) => db.destroy()));
    await new Promise(setImmediate);
    this.dropConnections();
    await closed;
  }

  #newSocket(): Socket {
    const socket = new Socket();
    this.#sockets.add(socket);
    return socket.on("close", () => this.#sockets.delete(socket));
  }

  async #check(): Promise<void> {
    const setting = (name: string) => sql<string>`current_setting(${name})`;
    const db = this.open({ connections: 1, timeoutMs: longestConnectMs });
    const { encoding, version, readOnly } = await db
      .selectNoFrom([
        setting("server_encoding").as("encoding"),
        setting("server_version").as("version"),
        setting("transaction_read_only").as("readOnly"),
      ])
      .executeTakeFirstOrThrow();
    await db.destroy();
    const refuse = (problem: string) => new Rejection("invalid", `cannot use the database ${this.name}: ${problem}`);
    if (Number.parseInt(version, 10) < oldestVersion)
      throw refuse(`it runs PostgreSQL ${version}, and Creel needs ${oldestVersion} or later`);
    if (encoding !== "UTF8")
      throw refuse(`its encoding is ${encoding}; make one with \`createdb -E UTF8 -T template0\``);
    if (readOnly === "on") throw refuse("it is read-only; name the primary server, not a replica");
  }
}

/** A password with an unescaped "/", "?" or "#" would be read as a host or a database, and shown as one. */
const urlForm = /^postgres(ql)?:\/\/[^/?#]*([/?][^@#]*)?$/;

function settingsIn(url: string): pg.Client {
  const form = "postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";
  const refuse = (problem: string) => new Rejection("invalid", `--database or CREEL_DATABASE ${problem}`);
  if (!urlForm.test(url)) throw refuse(`must look like ${form}`);
  if (/^[^/]*\/\/([^/?]*@)?[^/?@]*,[^/?@]*([/?]|$)/.test(url))
    throw refuse("takes one host; use a name or a proxy that leads to the primary");
  try {
    // It only reads the URL and the PG variables, and connects to nothing.
    return new pg.Client({ connectionString: url });
  } catch (error) {
    throw refuse(
      error instanceof TypeError || error instanceof URIError
        ? `must look like ${form}`
        : `has a setting that cannot be used: ${messageOf(error)}`,
    );
  }
}
