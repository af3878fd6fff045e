import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/ports.js";
import { expectRefusal, newSandbox } from "../support/processes.ts";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { agentWithOwnPorts, anyPort, ask, deployed, webService } from "../support/traffic.ts";
import { failure, YarnRpc } from "../support/yarn-rpc.ts";
import { requireRoot } from "./support/root.ts";

const [owner, stranger, nobody] = [61_001, 61_002, 65_534];
/** It may still read the project, wherever that is. */
const as = (uid: number) => [
  ...["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"],
  ...["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"],
];
const howToShare = /answers only the account that started it.*--auth token/;

/** A port from which connections go on to that one as this account. They are made from IPv6 sockets, as Java's are. */
async function portAs(uid: number, port: number) {
  const script = `
    process.setuid(${uid});
    process.stdin.on("end", process.exit).resume();
    net.createServer((near) => stream.pipeline(near, net.connect(${port}, "::ffff:127.0.0.1"), near, () => {}))
      .listen(0, "127.0.0.1", function () { console.log(String(this.address().port)); })`;
  const relay = spawn(process.execPath, ["-e", script]);
  onTestFinished(() => void relay.kill());
  return Number(await once(relay.stdout, "data"));
}

async function getAs(uid: number, address: string) {
  const url = new URL(address);
  url.port = String(await portAs(uid, Number(url.port)));
  const response = await fetch(url, { redirect: "manual" });
  return `${response.status} ${await response.text()}`;
}

test("without tokens, an exposed port is closed to other accounts", async () => {
  requireRoot();
  const [box, expose] = [newSandbox(), await freePort()];
  const server = await box.startServer(anyPort(box));
  await agentWithOwnPorts(box);
  await deployed(box, "shop", webService({ expose }));
  expect(await ask(await portAs(0, expose))).toMatchObject({ version: "1" });
  await expect(ask(await portAs(stranger, expose))).rejects.toThrow();
  await server.printed(new RegExp(`exposed port ${expose} refused a connection.*belongs to uid ${stranger}`));
});

describe("[quick] without tokens", () => {
  const box = new Sandbox();
  const startServer = () => box.startServer([], { prefix: as(owner) });
  let server, agent, rpc, nodePort;
  beforeAll(async () => {
    requireRoot();
    chmodSync(box.dir, 0o755);
    mkdirSync(box.path("data"));
    chownSync(box.path("data"), owner, owner);
    server = await startServer();
    rpc = await YarnRpc.of(box);
  });
  afterAll(() => box.close());

  test("the server answers its own account and root, and a --run-as account once its agent has joined", async () => {
    const nodes = `${box.url}/creel/v1/nodes`;
    expect([await getAs(owner, nodes), await getAs(0, nodes)]).toEqual(Array(2).fill('200 {"nodes":[]}'));
    expect(await getAs(nobody, nodes)).toMatch(/^403 .*belongs to uid 65534/);
    agent = await box.startAgent("ash", ["--run-as", "nobody", "--advertise", "127.0.0.1"]);
    nodePort = JSON.parse(readFileSync(box.path("ash/agent/node.json"), "utf8")).port;
    expect(await getAs(nobody, nodes)).toMatch(/^200 .*"ash"/);
  });

  test("another account is told how to share the cluster, in each protocol's own form", async () => {
    const { proxyPort } = (await box.api("GET", "/hadoop-access")).servers[0];
    const forms = {
      [`${box.url}/creel/v1/apps`]: /^403 {"error":{"code":"forbidden"/,
      [`${box.url}/healthz`]: /^403 /,
      [`${box.url}/ws/v1/cluster/apps`]: /^403 {"RemoteException":{"exception":"ForbiddenException"/,
      [`${box.url}/webhdfs/v1/?op=LISTSTATUS`]: /^403 {"RemoteException":{"exception":"AccessControlException"/,
      [`http://127.0.0.1:${proxyPort}/proxy/1/`]: /^403 without/,
      [`http://127.0.0.1:${nodePort}/ws/v1/node/containers/1/logs`]: /^403 without/,
    };
    for (const [url, form] of Object.entries(forms)) {
      const answer = await getAs(stranger, url);
      expect(answer, url).toMatch(form);
      expect(answer, url).toMatch(howToShare);
    }
    for (const port of [rpc.port, nodePort]) {
      const call = rpc.as({}, await portAs(stranger, port)).call("getClusterMetrics");
      await expect(call).rejects.toMatchObject(failure("AccessControlException", howToShare));
    }
  });

  test("another account can neither run a job nor join as an agent", async () => {
    expectRefusal(await box.creel(["run", "--", "id"], { prefix: as(stranger) }), howToShare);
    const server = `http://127.0.0.1:${await portAs(stranger, Number(new URL(box.url).port))}`;
    expectRefusal(await box.launchAgent("elm", ["--server", server]).ended, howToShare);
    expect((await box.api("GET", "/apps")).apps).toEqual([]);
  });

  test("a node's port serves the server's account and its jobs'", async () => {
    const [{ id }] = await box.containers((await box.run({ command: "echo hello" })).id);
    for (const uid of [owner, nobody])
      expect(await getAs(uid, `http://127.0.0.1:${nodePort}/ws/v1/node/containerlogs/${id}/stdout`)).toMatch(/hello/);
  });

  test("jobs are still answered while their agent is away, also by the next server", async () => {
    await Promise.all([agent.kill(), server.kill()]);
    await startServer();
    const metrics = await rpc.as({}, await portAs(nobody, rpc.port)).call("getClusterMetrics");
    expect(metrics.$typeName).toMatch(/NodeCounts/);
  });
});

test("[quick] a server in a user namespace does not take unmapped accounts for the one that they are shown as", async () => {
  requireRoot();
  const box = newSandbox();
  await box.startServer([], { prefix: ["unshare", `--map-user=${nobody}`] });
  expect(await getAs(stranger, `${box.url}/healthz`)).toMatch(/^403 .*no account that it can see/);
});

const koffi = join(projectRoot, "node_modules/koffi");
const hiding = (...folders: string[]) => {
  const mounts = folders.map((folder) => `mount -t tmpfs none ${folder}`).join("; ");
  return ["unshare", "--mount", "sh", "-ec", `${mounts}; exec "$@"`, "sh"];
};

test("[quick] without the optional package, the owner is found in /proc", async () => {
  requireRoot();
  const box = newSandbox();
  await box.startServer([], { prefix: hiding(koffi) });
  expect(await getAs(0, `${box.url}/healthz`)).toMatch(/^200/);
  expect(await getAs(stranger, `${box.url}/healthz`)).toMatch(/^403 .*--auth token/);
});

test("[quick] without /proc the server starts, and refuses what it cannot check", async () => {
  requireRoot();
  const box = newSandbox();
  // A system without /proc has no sock_diag either.
  const prefix = hiding(koffi, "/proc");
  const server = await box.startServer([], { prefix });
  await server.printed(/no \/proc\/net\/tcp.*add --auth token/);
  expect(await getAs(0, `${box.url}/healthz`)).toMatch(/^403 .*no \/proc\/net\/tcp.*--auth token/);
  await server.kill();
  await box.startServer(["--auth", "token"], { prefix });
  expect(await getAs(stranger, `${box.url}/healthz`)).toMatch(/^200/);
});

test("without tokens, an agent's Mesos port answers no stranger", async () => {
  const box = newSandbox();
  await box.startServer();
  const agent = await box.startAgent("ash", ["--mesos-port", "0"]);
  const url = `http://127.0.0.1:${(await agent.printed(/agent API on port (\d+)/))[1]}/state`;
  expect(await getAs(0, url)).toMatch(/^200 /);
  expect(await getAs(stranger, url)).toMatch(howToShare);
});
