import { fork, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { removeTree } from "../../dist/system/remove-tree.js";
import { nvidiaSmi } from "./gpus.js";

// Plain JavaScript, so that the benchmarks can use it without a loader.

export const projectRoot = fileURLToPath(new URL("../..", import.meta.url));

/** One `creel` process, with all that it has printed so far. */
export class Process {
  stdout = "";
  stderr = "";

  constructor(args, { cwd, env, prefix = [], entry = "bin/creel.js" }) {
    const [program, ...rest] = [...prefix, process.execPath, join(projectRoot, entry), ...args];
    const outside = Object.entries(process.env).filter(([name]) => !name.startsWith("CREEL_"));
    this.child = spawn(program, rest, {
      cwd,
      env: { ...Object.fromEntries(outside), ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    for (const stream of ["stdout", "stderr"]) {
      this.child[stream].setEncoding("utf8").on("data", (text) => {
        this[stream] += text;
        this.child.emit("printed");
      });
    }
    this.ended = once(this.child, "close").then(([code, signal]) => ({
      code,
      signal,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
  }

  /** Waits until stdout or stderr matches, and fails if the process ends first. */
  async printed(pattern) {
    for (let ended = false; ; ) {
      const match = pattern.exec(this.stdout) ?? pattern.exec(this.stderr);
      if (match) return match;
      if (ended) throw new Error(`creel ended without printing ${pattern}:\n${this.stdout}${this.stderr}`);
      ended = await Promise.race([once(this.child, "printed").then(() => false), this.ended.then(() => true)]);
    }
  }

  kill(signal = "SIGKILL") {
    this.child.kill(signal);
    return this.ended;
  }
}

/** A temporary folder with real Creel processes in it. `close` ends them and their containers. */
export class Sandbox {
  dir = mkdtempSync(join(tmpdir(), "creel-test-"));
  /** The latest server's. */
  url;
  /** Sent by `api` and given to commands, when it is set. */
  token;
  /** More options for every request, such as `ca`. */
  connection = {};
  #processes = [];

  path(...parts) {
    return join(this.dir, ...parts);
  }

  write(name, content, options) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content, options);
    return this.path(name);
  }

  /** `prefix` is a command that runs the rest, such as `["prlimit", "--fsize=1000000"]`. */
  start(args, { env, cwd = this.dir, ...more } = {}) {
    // Without a server of its own, a command must fail rather than find one on the default port.
    const own = { XDG_STATE_HOME: this.path("state"), CREEL_SERVER: this.url ?? "none", CREEL_TOKEN: this.token };
    own.XDG_CACHE_HOME = this.path("cache-home");
    const started = new Process(args, { ...more, cwd, env: { ...own, ...env } });
    this.#processes.push(started);
    return started;
  }

  /** Runs a command to its end: `{ code, stdout, stderr }`. */
  creel(args, options) {
    return this.start(args, options).ended;
  }

  /** Started again, it has the same port and data. */
  async startServer(flags = [], { command = "server", ...options } = {}) {
    const port = this.url ? new URL(this.url).port : "0";
    const server = this.start([command, "--port", port, "--data", this.path("data"), ...flags], options);
    [, this.url] = await server.printed(/listening on (\S+)\n/);
    return server;
  }

  /** Each name has its own data folder. Later flags win over the defaults. There is no sandbox, so that jobs can see the test's files. */
  launchAgent(name = "ash", flags = [], options = {}) {
    // The last release lacks the flag. Without tokens it changes nothing, and tests give that release none.
    const noSandbox = options.entry ? [] : ["--sandbox", "off"];
    const cards = Number(/gpus:(\d+)/.exec(flags.join())?.[1]);
    return this.start(
      ["agent", "--name", name, "--data", this.path(name), "--resources", "cpus:4;mem:4096", ...noSandbox, ...flags],
      cards
        ? {
            ...options,
            env: { PATH: nvidiaSmi(this, name, { cards }), CUDA_VISIBLE_DEVICES: undefined, ...options.env },
          }
        : options,
    );
  }

  async startAgent(name, flags, options) {
    const agent = this.launchAgent(name, flags, options);
    await agent.printed(/joined/);
    return agent;
  }

  /** Any request, with any headers: `{ status, headers, text }`. A `token` of null sends none. */
  async request(method, path, { body, headers, token = this.token } = {}) {
    const client = this.url.startsWith("https:") ? https : http;
    const request = client.request(this.url, {
      ...this.connection,
      method,
      path,
      headers: { ...(token && { authorization: `Bearer ${token}` }), ...headers },
    });
    // A refusal can come, and the connection close, while the body is still being sent.
    const [response] = await once(request.on("error", () => {}).end(body), "response");
    return { status: response.statusCode, headers: response.headers, text: await readText(response) };
  }

  /** Calls Creel's own API, and throws unless the answer is 200. A Buffer is sent as it is. */
  async api(method, path, body, token = this.token) {
    const sent = Buffer.isBuffer(body) ? body : body && JSON.stringify(body);
    const { status, headers, text } = await this.request(method, `/creel/v1${path}`, { body: sent, token });
    if (status !== 200) throw Object.assign(new Error(`${status} ${text}`), { status });
    return headers["content-type"]?.includes("json") ? JSON.parse(text) : text;
  }

  /** Returns the `source` by which a job names these bytes. */
  async upload(content, token) {
    const sha256 = createHash("sha256").update(content).digest("hex");
    await this.api("PUT", `/cache/${sha256}`, Buffer.from(content), token);
    return `sha256:${sha256}`;
  }

  /** `wait` is shell text that returns once `open` is called, or the sandbox is gone. */
  gate() {
    const file = this.write(`gate-${randomUUID()}`, "");
    return { wait: `while [ -e '${file}' ]; do sleep 0.05; done`, open: () => rmSync(file) };
  }

  async submit(job, token) {
    const { id } = await this.api("POST", "/app-ids", undefined, token);
    await this.api("PUT", `/apps/${id}`, job, token);
    return id;
  }

  /** Runs a job to its end. Returns the application, with its first container's `exit` and `stdout`. */
  async run(job) {
    const app = await this.finished(await this.submit(job));
    return { ...app, exit: (await this.containers(app.id))[0].exit, stdout: await this.log(app.id) };
  }

  async kill(id) {
    await this.api("POST", `/apps/${id}/kill`);
    return this.finished(id);
  }

  async node(name = "ash") {
    return (await this.api("GET", "/nodes")).nodes.find((node) => node.name === name);
  }

  app(id) {
    return this.api("GET", `/apps/${id}`);
  }

  async containers(id) {
    return (await this.api("GET", `/apps/${id}/containers`)).containers;
  }

  async finished(id) {
    let app = await this.app(id);
    while (!app.finishedAt) app = await this.api("GET", `/apps/${id}?afterRevision=${app.revision}`);
    return app;
  }

  /** What the application's first container has written so far. */
  async log(id, file = "stdout") {
    const [container] = await this.containers(id);
    return container?.startedAt ? this.api("GET", `/containers/${container.id}/logs/${file}`) : "";
  }

  async close() {
    await Promise.all(this.#processes.map((each) => each.kill()));
    await Promise.all(readdirSync(this.dir).map((name) => endContainersIn(this.path(name))));
    await removeTree(this.dir);
  }
}

/** Containers outlive their agent, so one last agent takes them back and kills them, as that of `--local` does. */
async function endContainersIn(data) {
  const containers = join(data, "agent/containers");
  if (!existsSync(containers) || readdirSync(containers).length === 0) return;
  const nobody = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(nobody, "listening");
  const url = `http://127.0.0.1:${nobody.address().port}`;
  const options = {
    servers: [],
    data,
    name: "last",
    advertise: "127.0.0.1",
    resources: { counts: {} },
    attributes: {},
    isolation: "polling",
    sandbox: "off",
    cacheBytes: 0,
  };
  const agent = fork(join(projectRoot, "dist/bin/local-agent-main.js"), { execArgv: [], stdio: "ignore" });
  const exited = once(agent, "exit");
  agent.send({ options, hasTokens: false, temporary: true });
  agent.send({ url, publicUrl: url });
  await Promise.race([once(nobody, "connection"), exited]);
  if (agent.connected) agent.disconnect();
  await exited;
  nobody.close();
}
