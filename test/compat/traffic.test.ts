import { readFileSync } from "node:fs";
import { Agent } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/ports.js";
import { isRunning, liveContainers, newSandbox } from "../support/processes.ts";
import { agentWithOwnPorts, anyPort, ask, deployed, rolledOut, webService } from "../support/traffic.ts";
import { example } from "./support/manual/examples.ts";
import { startTraefik } from "./support/traefik.ts";

async function startCluster(...nodes: string[]) {
  const box = newSandbox();
  const startServer = () => box.startServer(["--auth", "token", ...anyPort(box)]);
  const server = await startServer();
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const tokenOf = async (user: string, role = "user") => (await box.api("POST", "/tokens", { user, role })).token;
  for (const name of nodes)
    await agentWithOwnPorts(box, name, [], { env: { CREEL_TOKEN: await tokenOf(name, "agent") } });
  return { box, server, startServer, traefik: await startTraefik(box, box.url, await tokenOf("traefik")) };
}

/** Five requests a second, however long the earlier ones take. */
function steadyLoad(send: () => Promise<{ version: string; port: number }>) {
  const [sent, answers, failures] = [[], [], []];
  const fail = (error) => failures.push(`${new Date().toISOString()} ${error.message}`);
  const timer = setInterval(() => sent.push(send().then((answer) => answers.push(answer), fail)), 200);
  onTestFinished(() => clearInterval(timer));
  const stop = async () => {
    clearInterval(timer);
    await Promise.all(sent);
  };
  const answersMore = (count: number) => expect.poll(() => answers.length).toBeGreaterThan(answers.length + count);
  return { answers, failures, stop, answersMore };
}

test("no request fails in a deploy, a broken deploy, a restart or a drain, nor through Traefik when the server dies", {
  timeout: 1_200_000,
}, async () => {
  const { box, server, startServer, traefik } = await startCluster("ash", "elm");
  const expose = await freePort();
  const usual = { instances: 3, expose, tags: ["web"], health: { http: "/healthz" }, update: undefined };
  const shop = (env: object) => webService({ ...usual, env: { START_MS: "8000", ...env } }, example.onSigterm);
  const id = await deployed(box, "shop", shop({ VERSION: "1" }));
  await expect.poll(() => traefik.ask("shop")).toMatchObject({ version: "1" });

  const [agent, ms] = [new Agent({ keepAlive: true }), 5000];
  onTestFinished(() => agent.destroy());
  const loads = {
    "expose, a connection each": steadyLoad(() => ask(expose, { ms })),
    "expose, kept alive": steadyLoad(() => ask(expose, { ms, agent })),
    Traefik: steadyLoad(() => traefik.ask("shop", { ms, agent })),
  };
  /** Each of the live instances answers on each way, and no request has failed so far. */
  const expectServing = async (step: string) => {
    const ports = (await liveContainers(box, id)).map((container) => container.ports[0]);
    expect(ports, step).toHaveLength(3);
    for (const [way, { answers, failures }] of Object.entries(loads)) {
      const answering = () => answers.map(({ port }) => port);
      await expect.poll(answering, { message: `${step}: ${way}` }).toEqual(expect.arrayContaining(ports));
      expect(failures, `${step}: ${way}`).toEqual([]);
    }
    return ports;
  };
  const rollOut = async (method: string, path: string, body: object) => {
    await box.api(method, path, body);
    return rolledOut(box, "shop", 300_000);
  };

  const first = await expectServing("start");
  expect(await rollOut("PUT", "/jobs/shop", shop({ VERSION: "2" }))).toBe("succeeded");
  const second = await expectServing("deploy");
  expect(await rollOut("PUT", "/jobs/shop", shop({ VERSION: "3", IS_BROKEN: "1" }))).toBe("rolledBack");
  await expect.poll(() => liveContainers(box, id)).toHaveLength(3);
  expect(await expectServing("broken deploy")).toEqual(second);
  expect(await rollOut("POST", `/apps/${id}/restart`, {})).toBe("succeeded");
  expect(new Set([...first, ...second, ...(await expectServing("restart"))]).size).toBe(9);
  const [{ node: drained }] = await liveContainers(box, id);
  await box.api("POST", `/nodes/${drained}/drain`);
  await expect.poll(async () => (await box.node(drained)).state).toBe("drained");
  await expectServing("drain");

  const { Traefik, ...exposed } = loads;
  await Promise.all(Object.values(exposed).map(({ stop }) => stop()));
  await server.kill();
  await expect.poll(() => traefik.log).toContain("connection refused");
  await Traefik.answersMore(100);
  await startServer();
  await Traefik.answersMore(100);
  await Traefik.stop();
  expect(await ask(expose)).toMatchObject({ version: "2" });

  for (const [way, { answers, failures }] of Object.entries(loads)) {
    console.log(`${way}: ${answers.length} requests answered, ${failures.length} failed`);
    expect([failures, new Set(answers.map(({ version }) => version))], way).toEqual([[], new Set(["1", "2"])]);
  }
});

test("Traefik takes any job's name, a service without instances, a crash, and the removal of the last service", async () => {
  const { box, traefik } = await startCluster("ash");
  const names = ["Shop", "api.v2", "a_b-", "true", "1.5", "creel-retry", "trailing."];
  const tagged = (VERSION: string, more = {}) =>
    webService({ tags: ["web"], env: { VERSION }, resources: { cpus: 0.1, mem: 256, ports: 1 }, ...more });
  await box.api("PUT", "/jobs/silent", tagged("", { command: box.gate().wait }));
  await Promise.all(names.map((name, index) => deployed(box, name, tagged(name, { instances: index ? 1 : 2 }))));
  for (const name of names)
    await expect.poll(() => traefik.ask(name), { message: name }).toMatchObject({ version: name });
  await expect(traefik.ask("silent")).rejects.toThrow(/^503/);
  expect(await traefik.ask("shop", { body: "x".repeat(20_000_000) })).toMatchObject({ length: 20_000_000 });

  // Traefik hears of a crash only at its next poll, and sends the requests to the other instance meanwhile.
  const answering = async () => new Set([(await traefik.ask("shop")).pid, (await traefik.ask("shop")).pid]);
  await expect.poll(async () => (await answering()).size).toBe(2);
  const [crashed, other] = await answering();
  process.kill(crashed, "SIGKILL");
  await expect.poll(() => isRunning(crashed)).toBe(false);
  expect(await answering()).toContain(other);

  for (const name of ["silent", ...names]) await box.api("DELETE", `/jobs/${name}`);
  await expect.poll(() => traefik.ask("shop").catch(({ message }) => message)).toMatch(/^404/);
  expect(traefik.log).not.toContain("ERR");
});
