import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { CopyObjectCommand } from "@aws-sdk/client-s3";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { CreelClient, YarnClient } from "../../src/client/index.ts";
import { freePort } from "../support/ports.js";
import { expectRefusal, newSandbox, printedPids } from "../support/processes.ts";
import { scriptedServer } from "../support/scripted-server.ts";
import { ask as askService, deployed, webService } from "../support/traffic.ts";
import { TestPostgres } from "./support/postgres.js";
import { startS3 } from "./support/s3.ts";
import { startTraefik } from "./support/traefik.ts";
import { compileYarnTools, startYarnTools } from "./support/yarn-tools.ts";

let postgres;
let s3;
beforeAll(async () => {
  [postgres, s3] = await Promise.all([TestPostgres.start(), startS3()]);
});
afterAll(() => Promise.all([postgres?.close(), s3?.close()]));

/** Two servers with tokens on. The sandbox's own requests go to `box.url`, at first the leader's. */
async function startPair(flags: string[] = []) {
  const box = newSandbox();
  const env = { ...s3.env, CREEL_DATABASE: await postgres.newDatabase() };
  const shared = ["--auth", "token", "--blobs", `s3://creel${new URL(env.CREEL_DATABASE).pathname}`, ...flags];
  const launch = (name: string, command = "server", ...more) =>
    box.start([command, "--port", "0", "--data", box.path(name), ...shared, ...more], { env });
  const start = async (name: string) => {
    const server = launch(name);
    return Object.assign(server, { url: (await server.printed(/listening on (\S+)\n/))[1] });
  };
  const [first, second] = [await start("first"), await start("second")];
  box.url = first.url;
  box.token = readFileSync(box.path("first/admin.token"), "utf8").trim();
  const ask = (server, path: string, { token = box.token, headers = {}, method = "GET" } = {}) =>
    fetch(server.url + path, { method, redirect: "manual", headers: { authorization: `Bearer ${token}`, ...headers } });
  const untilLeads = async (server) => {
    await expect.poll(async () => (await ask(server, "/readyz")).status).toBe(200);
    box.url = server.url;
  };
  const startAgent = async (urls: string[]) => {
    const { token } = await box.api("POST", "/tokens", { user: "ash", role: "agent" });
    const account = process.getuid() === 0 ? ["--run-as", "nobody"] : [];
    chmodSync(box.dir, 0o755);
    return box.startAgent("ash", ["--server", urls.join(), ...account], { env: { CREEL_TOKEN: token } });
  };
  return { box, database: env.CREEL_DATABASE, first, second, launch, ask, untilLeads, startAgent };
}

describe("a standby server", () => {
  test("sends Traefik on to the leader, and opens an exposed port when it takes over", async () => {
    const config = newSandbox().write("creel.yaml", "exposePorts: 1024-65535");
    const { box, first, second, untilLeads, startAgent } = await startPair(["--config", config]);
    await startAgent([first.url, second.url]);
    const expose = await freePort();
    await deployed(box, "shop", webService({ expose, tags: ["web"] }));
    // Under another host name than the leader's, as on another machine.
    const traefik = await startTraefik(box, second.url.replace("127.0.0.1", "localhost"), box.token);
    await expect.poll(() => traefik.ask("shop")).toMatchObject({ version: "1" });

    // A frozen leader still holds the port, and gives it up when it wakes and finds that it is deposed.
    first.child.kill("SIGSTOP");
    await untilLeads(second);
    await second.printed(/expose: port \d+ on 127.0.0.1 is taken/);
    expect(await traefik.ask("shop")).toMatchObject({ version: "1" });
    first.child.kill("SIGCONT");
    await second.printed(/exposed port \d+ is open now/);
    expect(await askService(expose)).toMatchObject({ version: "1" });
  });

  test("carries on the leader's usage record and the overview's history", async () => {
    const { box, first, second, untilLeads, startAgent } = await startPair();
    await startAgent([first.url, second.url]);
    const since = new Date().toISOString();
    const id = await box.submit({ command: "sleep 600" });
    const busySteps = async () => (await box.api("GET", "/usage")).steps.filter(({ containers }) => containers > 0);
    await expect.poll(busySteps, { timeout: 30_000 }).not.toEqual([]);
    const [step] = await busySteps();

    await first.kill();
    await untilLeads(second);
    expect((await busySteps())[0]).toEqual(step);
    await box.kill(id);
    const [{ placedAt, finishedAt }] = await box.containers(id);
    const { allocated, measured } = (await box.api("GET", `/usage/report?since=${since}`)).total.cpuHours;
    expect(allocated * 3600).toBeCloseTo((Date.parse(finishedAt) - Date.parse(placedAt)) / 1000, 0);
    expect(measured / allocated).toBeGreaterThan(0.5);
  });

  test("delivers the notifications that the leader had not, and none before it leads", async () => {
    let isUp = false;
    const hook = await scriptedServer(() => (isUp ? {} : undefined));
    const config = newSandbox().write("creel.yaml", `notifications: { chat: { url: "${hook.url}" } }`);
    const { box, first, second, untilLeads } = await startPair(["--config", config]);
    const tell = async () =>
      (await box.kill(await box.submit({ command: "true", notify: { to: "chat", on: ["finished"] } }))).id;
    const ids = [await tell(), await tell()];
    await expect.poll(() => hook.requests.length).toBeGreaterThan(0);
    await first.kill("SIGKILL");
    isUp = true;
    await untilLeads(second);
    ids.push(await tell());
    const from = ({ url }) =>
      hook.requests.map(({ body }) => JSON.parse(body)).filter((each) => each.url.startsWith(`${url}/`));
    await expect.poll(() => from(second).map(({ appId }) => appId)).toEqual(ids);
    expect(from(second)[0].id).toBe(from(first)[0].id);
  });

  test("tells probes that it is one, and sends every other caller to the leader", async () => {
    const { box, first, second, launch, ask, startAgent } = await startPair();
    const haStateOf = async (server) => (await (await ask(server, "/ws/v1/cluster/info")).json()).clusterInfo?.haState;
    expect(await haStateOf(first)).toBe("ACTIVE");
    await expect.poll(() => haStateOf(second)).toBe("STANDBY");
    expect((await ask(second, "/ws/v1/cluster/info", { token: "unknown" })).status).toBe(503);
    expect((await fetch(`${second.url}/ws/v1/cluster/info`)).status).toBe(401);
    expect((await ask(second, "/healthz")).status).toBe(200);
    expect(await (await ask(second, "/metrics")).text()).toMatch(/^creel_serving 0$/m);
    const unready = await ask(second, "/readyz");
    expect([unready.status, (await unready.json()).error.code]).toEqual([503, "standby"]);
    for (const path of [
      "/creel/v1/apps?limit=1",
      "/ws/v1/cluster/apps",
      "/webhdfs/v1/a%20b?op=OPEN",
      "/nothing",
      "/api/v1/scheduler",
    ]) {
      const { status, headers } = await ask(second, path);
      expect([status, headers.get("location")]).toEqual([307, first.url + path]);
    }
    const fromJava = await ask(second, "/webhdfs/v1/?op=LISTSTATUS", { headers: { "user-agent": "Java/17" } });
    expect((await fromJava.json()).RemoteException.exception).toBe("StandbyException");

    // Each of these knows only the standby.
    await startAgent([second.url]);
    box.write("note", "by way of a standby");
    const ran = await box.creel([
      "run",
      "--server",
      second.url,
      "-f",
      box.write("job.yaml", "{ command: cat note, files: [note] }"),
    ]);
    expect(ran).toMatchObject({ code: 0, stdout: expect.stringContaining("by way of a standby") });
    expect(await new YarnClient({ url: second.url, token: box.token }).list()).toHaveLength(1);

    expectRefusal(await launch("third", "up").ended, /is `creel up`, which has no standby/);
  });

  test("is refused with a copy of the leader's prefix, which would lack all that is stored later", async () => {
    const { box, database } = await startPair();
    const prefix = new URL(database).pathname.slice(1);
    const [CopySource, Key] = [`creel/${prefix}/creel-cluster.json`, `${prefix}-copy/creel-cluster.json`];
    await s3.client.send(new CopyObjectCommand({ Bucket: "creel", CopySource, Key }));
    const flags = ["--port", "0", "--data", box.path("third"), "--blobs", `s3://creel/${prefix}-copy`];
    const ended = await box.creel(["server", ...flags], { env: { ...s3.env, CREEL_DATABASE: database } });
    expectRefusal(ended, new RegExp(`which a leader has used .*add --blobs s3://creel/${prefix}$`, "m"));
  });

  test("takes over at a clean stop, with the tokens, files, containers and settings as they are then", async () => {
    const config = newSandbox().write("creel.yaml", "queues: { default: {} }");
    const { box, database, first, second, ask, untilLeads, startAgent } = await startPair(["--config", config]);
    await startAgent([second.url]);
    const [kept, revoked] = [
      await box.api("POST", "/tokens", { user: "ana" }),
      await box.api("POST", "/tokens", { user: "bo" }),
    ];
    await expect.poll(async () => (await ask(second, "/ws/v1/cluster/info", revoked)).status).toBe(200);
    const gate = box.gate();
    const source = await box.upload("shared bytes");
    await box.request("PUT", "/webhdfs/v1/tmp/more?op=CREATE&data=true", { body: ", and more" });
    const id = await box.submit({ command: `echo $$; ${gate.wait}; echo done` });
    const [pid] = await printedPids(box, id);
    writeFileSync(config, "queues: { default: {}, later: {} }");
    await box.api("DELETE", `/tokens/${revoked.id}`);

    // The lock holds the new leader in the middle of its load, where no token may yet be judged.
    const hold = await postgres.connect(database);
    await hold.query("begin; lock app_specs");
    expect((await first.kill("SIGTERM")).code).toBe(0);
    const holders = await postgres.query("select url from lease join servers on id = holder", database);
    expect(holders).not.toContainEqual({ url: first.url });
    await second.printed(/leading the cluster/);
    for (const holder of [kept, revoked])
      expect((await ask(second, "/webhdfs/v1/?op=LISTSTATUS", holder)).status).toBe(503);
    await hold.end();
    await untilLeads(second);
    expect((await ask(second, "/creel/v1/apps", kept)).status).toBe(200);
    expect((await ask(second, "/creel/v1/apps", revoked)).status).toBe(401);
    gate.open();
    expect(await box.finished(id)).toMatchObject({ state: "succeeded", containers: 1 });
    await expect.poll(() => box.log(id)).toBe(`${pid}\ndone\n`);
    const named = `${first.url.replace("http", "webhdfs")}/tmp/more`;
    const job = { queue: "later", command: "cat note more", files: [{ source, as: "note" }, named] };
    expect((await box.run(job)).stdout).toBe("shared bytes, and more");
  });

  test("gives the lease up when its creel.yaml lacks a queue in use, and leads once the file is mended", async () => {
    const config = newSandbox().write("creel.yaml", "queues: { default: {}, team: {} }");
    const { box, first, second, launch, ask, untilLeads } = await startPair(["--config", config]);
    const id = await box.submit({ command: "true", queue: "team" });
    writeFileSync(config, "queues: { default: {} }");
    await first.kill("SIGTERM");
    await expect.poll(async () => (await ask(second, "/readyz")).text()).toMatch(/cannot lead: queue team still has/);

    const right = launch("first", "server", "--config", box.write("right.yaml", "queues: { default: {}, team: {} }"));
    await untilLeads(Object.assign(right, { url: (await right.printed(/listening on (\S+)\n/))[1] }));
    expect(await box.app(id)).toMatchObject({ state: "waiting" });

    writeFileSync(config, "queues: { default: {}, team: {} }");
    await right.kill("SIGTERM");
    await untilLeads(second);
    expect(await box.app(id)).toMatchObject({ state: "waiting" });
  });

  test("replaces a dead leader in time although the database's date has been set back", async () => {
    const { database, first, second, untilLeads } = await startPair();
    await first.kill();
    await postgres.query("update lease set expires_at = expires_at + 3600000", database);
    await untilLeads(second);
    expect(second.stderr).toMatch(/leading the cluster/);
  });

  test("replaces a frozen leader, whose callers move over, and which serves nothing when it thaws", async () => {
    const { box, first, second, ask, untilLeads, startAgent } = await startPair();
    const urls = [first.url, second.url];
    await startAgent(urls);
    const gate = box.gate();
    const run = box.start(["run", "--server", urls.join(), "--", "sh", "-c", `echo before; ${gate.wait}; echo after`]);
    await run.printed(/before/);
    const client = new CreelClient({ url: urls, token: box.token, timeoutMs: 3_600_000 });
    const [{ id }] = await client.list();

    first.child.kill("SIGSTOP");
    // It waits in the frozen server's socket, and so is the first thing that this handles.
    const stale = ask(first, `/creel/v1/apps/${id}`);
    const submitted = client.submit({ command: "true" });
    await untilLeads(second);
    gate.open();
    expect(await run.ended).toMatchObject({ code: 0, stdout: "before\nafter\n" });
    expect(await client.wait((await submitted).id)).toMatchObject({ state: "succeeded" });

    first.child.kill("SIGCONT");
    expect((await stale).status).toBeOneOf([307, 503]);
    await first.printed(/no longer leading[\s\S]*standing by for/);
    await second.kill("SIGTERM");
    await untilLeads(first);
    expect(await box.app(id)).toMatchObject({ state: "succeeded", containers: 1 });
  });
});

test("`creel env` takes several addresses, and Hadoop's client moves on from a standby that answers its RPC", async () => {
  const { box, first, second, untilLeads } = await startPair();
  const id = await box.submit({ command: "true" });
  await expect.poll(async () => (await box.api("GET", "/hadoop-access")).servers, { timeout: 30_000 }).toHaveLength(2);
  const classPath = await compileYarnTools(box);
  box.url = [second.url, first.url].join();
  const java = await startYarnTools(box, classPath, box.token);
  onTestFinished(() => java.stop());

  // The configuration names the leader of its time first, which now becomes a standby on the same ports.
  first.child.kill("SIGSTOP");
  await untilLeads(second);
  first.child.kill("SIGCONT");
  await first.printed(/standing by for/);
  expect(await java.run("application", "-list")).toContain(id);
});
