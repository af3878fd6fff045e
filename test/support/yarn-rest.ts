import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { expect, vi } from "vitest";

/** Unlike `expect.poll`, it works in hooks. */
export const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 25 });

/** A submission's body without its id. `spec` adds to `am-container-spec`. */
export function job(command, { spec = {}, ...members } = {}) {
  return {
    resource: { memory: 256, vCores: 1 },
    "am-container-spec": { commands: { command }, ...spec },
    ...members,
  };
}

export const entries = (map) => ({ entry: Object.entries(map).map(([key, value]) => ({ key, value })) });

/** YARN's variables for an image, from the ends of their names. */
export const runtimeVariables = (settings) =>
  Object.fromEntries(Object.entries(settings).map(([name, value]) => [`YARN_CONTAINER_RUNTIME_${name}`, value]));

export const attemptId = (id, attempt = 1) => `${id.replace("application", "appattempt")}_00000${attempt}`;

/** Bare requests to any ResourceManager's REST API, for what YarnClient would refuse to send or would hide. */
export class YarnRest {
  #url;
  #headers;

  constructor(url: string, headers = {}) {
    this.#url = url;
    this.#headers = headers;
  }

  /** A string goes as JSON text, and bytes go with no Content-Type. */
  async send(method, path, body?, headers = {}) {
    const isRaw = body instanceof Uint8Array;
    const response = await fetch(`${this.#url}/ws/v1/cluster${path}`, {
      method,
      headers: {
        ...(body !== undefined && !isRaw && { "content-type": "application/json" }),
        ...this.#headers,
        ...headers,
      },
      body: isRaw || typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const json = /^\s*\{/.test(text) ? JSON.parse(text) : undefined;
    return { status: response.status, headers: response.headers, text, json, message: json?.RemoteException?.message };
  }

  async get(path) {
    const { status, text, json } = await this.send("GET", path);
    expect(status, text).toBe(200);
    return json;
  }

  async newId() {
    return (await this.send("POST", "/apps/new-application")).json["application-id"];
  }

  /** Submits under a new id, and gives the reply whatever it is. */
  async offer(body, query = "") {
    const id = await this.newId();
    return { id, ...(await this.send("POST", `/apps${query}`, { "application-id": id, ...body })) };
  }

  async submit(body, query = "") {
    const { id, status, text } = await this.offer(body, query);
    expect(status, text).toBe(202);
    return id;
  }

  async app(id) {
    return (await this.get(`/apps/${id}`)).app;
  }

  async ids(query) {
    return (await this.get(`/apps?${query}`)).apps?.app?.map(({ id }) => id) ?? [];
  }

  async attempts(id) {
    return (await this.get(`/apps/${id}/appattempts`)).appAttempts.appAttempt ?? [];
  }

  async ended(id) {
    await eventually(async () => expect((await this.app(id)).finalStatus).not.toBe("UNDEFINED"));
    return this.app(id);
  }

  async run(body, query = "") {
    return this.ended(await this.submit(body, query));
  }

  /** Submits, and waits until the command has been started. */
  async launch(body, query = "") {
    const id = await this.submit(body, query);
    await eventually(async () => expect((await this.attempts(id))[0]?.appAttemptState).toBe("LAUNCHED"));
    return id;
  }

  async kill(...ids) {
    for (const id of ids) await this.send("PUT", `/apps/${id}/state`, { state: "KILLED" });
    for (const id of ids) await this.ended(id);
  }

  async killAll() {
    await this.kill(...(await this.ids("states=ACCEPTED,RUNNING")));
  }

  async log({ amContainerLogs }, file = "stdout") {
    return (await fetch(`${amContainerLogs}/${file}`, { headers: this.#headers })).text();
  }
}

/** A server with the queues `default` and `etl`, and one node of 4 CPUs and 4096 MiB. With tokens, `rest` is an admin's. */
export async function startCluster(sandbox, { auth = "none", queues = "{ default: {}, etl: {} }", agent = [] } = {}) {
  const flags = ["--auth", auth, "--config", sandbox.write("creel.yaml", `queues: ${queues}`)];
  const server = await sandbox.startServer(flags);
  if (auth === "none") {
    await sandbox.startAgent("ash", agent);
    return { server, flags, rest: new YarnRest(sandbox.url) };
  }
  sandbox.token = readFileSync(sandbox.path("data/admin.token"), "utf8").trim();
  const { token } = await sandbox.api("POST", "/tokens", { user: "ash", role: "agent" });
  await sandbox.startAgent("ash", ["--run-as", userInfo().username, ...agent], { env: { CREEL_TOKEN: token } });
  return { server, flags, rest: new YarnRest(sandbox.url, { authorization: `Bearer ${sandbox.token}` }) };
}
