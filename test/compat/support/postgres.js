import { execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  chownSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { freePort } from "../../support/ports.js";

// Plain JavaScript, so that the benchmarks can use it without a loader.

/** The folder with PostgreSQL's programs. Debian keeps them off the PATH. */
export function postgresPrograms() {
  const debian = existsSync("/usr/lib/postgresql") ? readdirSync("/usr/lib/postgresql") : [];
  const folders = [...process.env.PATH.split(delimiter), ...debian.map((each) => `/usr/lib/postgresql/${each}/bin`)];
  const found = folders.map((folder) => join(folder, "postgres")).find(existsSync);
  return found && dirname(realpathSync(found));
}

/** A real PostgreSQL in a temporary folder. It ends with this process, however that ends. */
export class TestPostgres {
  dir = mkdtempSync(join(tmpdir(), "creel-postgres-"));
  password = `s3cret-${randomBytes(6).toString("hex")}`;
  log = "";
  #databases = 0;

  /** With `prefix`, such as that of a network namespace, it listens on `host` there. */
  static async start({ host = "127.0.0.1", prefix = [] } = {}) {
    const bin = postgresPrograms();
    if (!bin) throw new Error("this needs PostgreSQL's server programs, such as Debian's package postgresql");
    const server = Object.assign(new TestPostgres(), { bin, host, prefix, port: await freePort() });
    const id = (flag) => Number(execFileSync("id", [flag, "nobody"]));
    // PostgreSQL refuses to run as root.
    server.account = process.getuid() === 0 ? [`--reuid=${id("-u")}`, `--regid=${id("-g")}`, "--clear-groups"] : [];
    if (server.account.length > 0) chownSync(server.dir, id("-u"), id("-g"));
    const initdb = [join(bin, "initdb"), "-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"];
    execFileSync("setpriv", [...server.account, ...initdb], { cwd: server.dir, stdio: "pipe" });
    writeFileSync(
      join(server.dir, "data/pg_hba.conf"),
      "local all,replication all trust\nhost all all all scram-sha-256\n",
    );
    server.version = Number(readFileSync(join(server.dir, "data/PG_VERSION"), "utf8"));
    await server.resume();
    await server.query(
      `set password_encryption = 'scram-sha-256'; create role creel login password '${server.password}'`,
    );
    return server;
  }

  /** A streaming replica, whose name for `synchronous_standby_names` is `replica`. */
  async startStandby() {
    const { bin, host, prefix, account, password, version } = this;
    const standby = Object.assign(new TestPostgres(), { bin, host, prefix, account, password, version });
    standby.port = await freePort();
    const { uid, gid } = statSync(this.dir);
    chownSync(standby.dir, uid, gid);
    const source = `host=${this.dir} port=${this.port} user=postgres application_name=replica`;
    const copy = [join(bin, "pg_basebackup"), "-d", source, "-D", "data", "-R", "--checkpoint=fast", "--no-sync"];
    await promisify(execFile)("setpriv", [...account, ...copy], { cwd: standby.dir });
    await standby.resume();
    return standby;
  }

  /** Writes files into the data folder and changes settings, and waits until new sessions have them. */
  async configure(settings, files = {}) {
    const { uid, gid } = statSync(this.dir);
    for (const [name, text] of Object.entries(files)) {
      writeFileSync(join(this.dir, "data", name), text, { mode: 0o600 });
      chownSync(join(this.dir, "data", name), uid, gid);
    }
    for (const [name, value] of Object.entries(settings)) await this.query(`alter system set ${name} = '${value}'`);
    const loadedAt = async () => (await this.query("select pg_conf_load_time()::text as at"))[0].at;
    const before = await loadedAt();
    await this.query("select pg_reload_conf()");
    while ((await loadedAt()) === before);
  }

  /** Also after `stop`, with the same data and port. */
  async resume() {
    const postgres = [join(this.bin, "postgres"), "-D", "data", "-h", this.host, "-p", this.port, "-k", this.dir];
    const [program, ...args] = [...this.prefix, "setpriv", ...this.account, "--pdeathsig=QUIT", ...postgres];
    this.child = spawn(program, args, { cwd: this.dir, stdio: ["ignore", "ignore", "pipe"] });
    this.exited = once(this.child, "exit");
    const from = this.log.length;
    await new Promise((resolve, reject) => {
      this.child.stderr.setEncoding("utf8").on("data", (text) => {
        this.log += text;
        if (/ready to accept (read.only )?connections/.test(this.log.slice(from))) resolve();
      });
      this.exited.then(() => reject(new Error(`PostgreSQL ended:\n${this.log.slice(from)}`)));
    });
  }

  /** A crash skips the checkpoint, so the next start recovers from the log. */
  async stop({ crash = false } = {}) {
    this.child.kill(crash ? "SIGQUIT" : "SIGINT");
    await this.exited;
  }

  /** The URL of an empty database. By default its locale sorts text as people do, and not by bytes. */
  async newDatabase(options = this.version >= 15 ? "locale_provider icu icu_locale 'en-US'" : "") {
    const name = `creel_${++this.#databases}`;
    await this.query(`create database ${name} owner creel template template0 ${options}`);
    return `postgres://creel:${this.password}@${this.host}:${this.port}/${name}`;
  }

  /** As the superuser, over the socket in the file system, which every network namespace reaches. */
  async connect(url) {
    const database = url ? new URL(url).pathname.slice(1) : "postgres";
    const client = new pg.Client({ host: this.dir, port: this.port, user: "postgres", database });
    await client.on("error", () => {}).connect();
    return client;
  }

  async query(text, url) {
    const client = await this.connect(url);
    return (await client.query(text).finally(() => client.end())).rows;
  }

  async close() {
    await this.stop({ crash: true });
    rmSync(this.dir, { recursive: true, force: true });
  }
}
