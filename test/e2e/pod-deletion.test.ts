import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { mockKubernetes } from "../support/mock-kubernetes.ts";
import { newSandbox, runningContainers } from "../support/processes.ts";
import { scriptedServer } from "../support/scripted-server.ts";
import { hadoopEnv, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const deleted = { cause: "lost", message: "its pod was deleted" };
const resources = { cpus: 0.1, mem: 64 };

/** A real server with one pool. No node is lost for its silence while a test lasts. */
async function startPool(spec = {}) {
  const box = newSandbox();
  const kubernetes = await mockKubernetes(box);
  const template = { spec: { containers: [{ image: "creel" }], ...spec } };
  const pools = { general: { size: { cpus: 1, mem: 1024 }, max: 2, template } };
  box.write("creel.yaml", JSON.stringify({ nodeTimeout: "1h", kubernetes: { kubeconfig: "kubeconfig" }, pools }));
  // Pools refuse a name that says loopback. The mock's agents dial the sandbox's address, and not this one.
  const startServer = () => box.startServer(["--auth", "token", "--config", "creel.yaml", "--advertise", "0.0.0.0"]);
  const server = await startServer();
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const { wait } = box.gate();

  /** Returns once the job is ready to run `handler` on SIGTERM. */
  async function run(handler: string, job = {}) {
    const id = await box.submit({ command: `trap "${handler}" TERM; echo ready; ${wait}`, resources, ...job });
    await expect.poll(() => box.log(id)).toBe("ready\n");
    const [{ node }] = await box.containers(id);
    return { id, pod: node, agent: kubernetes.agents.get(node) };
  }

  const exitOf = async (id: string) => (await box.containers(id))[0].exit;
  /** Whether the pod still has its node, and its token. */
  const remains = async (pod: string) => [
    (await box.node(pod)) !== undefined,
    (await box.api("GET", "/tokens")).tokens.some(({ user }) => user === `pod:${pod}`),
  ];
  return { box, kubernetes, server, startServer, run, exitOf, remains };
}

test("a deleted pod's containers save their work and end as lost, and its node goes after their logs are stored", async () => {
  const { box, kubernetes, run, exitOf, remains } = await startPool();
  const saving = box.gate();
  const handler = `echo saving; ${saving.wait}; echo saved; exit 0`;
  const { id: once, pod, agent } = await run(handler);
  const { id: again } = await run(handler, { retries: 1 });
  const { id: service } = await run(handler, { type: "service" });
  const { id: perNode } = await run(handler, { type: "service", instances: "per-node" });
  const { id: killed } = await run(handler);
  await box.api("POST", `/apps/${killed}/kill`);

  const web = await scriptedServer((_request, _response, count) => (count > 1 ? { body: "fetched" } : undefined));
  const unstarted = await box.submit({ command: "cat f", files: [`${web.url}/f`], resources });
  await expect.poll(() => web.requests.length).toBe(1);

  expect(kubernetes.pods.get(pod).spec.terminationGracePeriodSeconds).toBe(60);
  kubernetes.markDeleted(pod);
  await expect.poll(() => box.node(pod)).toMatchObject({ state: "draining" });
  agent.child.kill("SIGTERM");
  await expect.poll(() => box.log(once)).toBe("ready\nsaving\n");
  agent.child.kill("SIGTERM");

  // The service does not wait for its old instance, and the retry does, since it may need what is being saved.
  await expect.poll(async () => (await box.containers(service))[1]?.state).toBe("running");
  expect(await box.finished(unstarted)).toMatchObject({ state: "succeeded" });
  const { stdout } = await box.run({ command: "echo $CREEL_NODE", resources });
  expect(stdout).toMatch(new RegExp(`^(?!${pod})creel-general-`));
  expect([await box.containers(again), await remains(pod)]).toMatchObject([[{ state: "running" }], [true, true]]);

  saving.open();
  expect(await agent.ended).toMatchObject({ code: 0 });
  for (const id of [once, again, service, perNode]) {
    expect(await exitOf(id)).toMatchObject({ ...deleted, code: 0 });
    expect(await box.log(id)).toBe("ready\nsaving\nsaved\n");
  }
  expect(await exitOf(killed)).toMatchObject({ cause: "killed" });
  expect([await box.app(once), await box.containers(once)]).toMatchObject([{ state: "failed", exitCode: null }, [{}]]);
  await runningContainers(box, again);
  await runningContainers(box, service);
  kubernetes.remove(pod);
  await expect.poll(() => remains(pod)).toEqual([false, false]);
});

test("the template's grace period cuts a longer stopTimeout short, that of a stop under way too, in time to ship the logs", async () => {
  const { box, kubernetes, run, exitOf } = await startPool({ terminationGracePeriodSeconds: 12 });
  const { id, pod, agent } = await run("echo ignored", { stopTimeout: "1h" });
  const { id: killed } = await run("echo ignored", { stopTimeout: "1h" });
  await box.api("POST", `/apps/${killed}/kill`);
  await expect.poll(() => box.log(killed)).toBe("ready\nignored\n");

  // The signal may come before the server has heard of the deletion.
  agent.child.kill("SIGTERM");
  await expect.poll(() => box.node(pod)).toMatchObject({ state: "draining" });
  kubernetes.markDeleted(pod);
  await agent.ended;
  expect([await exitOf(id), await exitOf(killed)]).toMatchObject([{ ...deleted, code: 137 }, { cause: "killed" }]);
  expect([await box.log(id), await box.log(killed)]).toEqual(["ready\nignored\n", "ready\nignored\n"]);
});

test("an eviction that Kubernetes explains only afterwards is still the reason, and uses no retry", async () => {
  const { box, kubernetes, run, exitOf } = await startPool();
  const { id, pod, agent } = await run("echo saved; exit 0", { retries: 1 });
  const { id: once } = await run("exit 0");
  await agent.kill("SIGTERM");
  const status = { phase: "Failed", reason: "Evicted", message: "low on disk" };
  kubernetes.setState(pod, { terminated: { exitCode: 0 } }, status);

  expect(await box.finished(once)).toMatchObject({ state: "failed" });
  expect(await exitOf(id)).toMatchObject({ cause: "lost", code: 0, message: "its pod failed (Evicted: low on disk)" });
  expect(await box.log(id)).toBe("ready\nsaved\n");

  const [second] = await runningContainers(box, id);
  kubernetes.remove(second.node);
  await expect.poll(() => box.containers(id)).toMatchObject([{}, { exit: deleted }, {}]);
});

test("the logs reach a server that restarts during the grace period", async () => {
  const { box, kubernetes, server, startServer, run, exitOf } = await startPool();
  const saving = box.gate();
  const { id, pod, agent } = await run(`${saving.wait}; echo saved; exit 0`);
  await server.kill();
  kubernetes.markDeleted(pod);
  agent.child.kill("SIGTERM");
  await startServer();
  await expect.poll(() => box.node(pod)).toMatchObject({ state: "draining" });
  saving.open();
  expect(await agent.ended).toMatchObject({ code: 0 });
  await box.finished(id);
  expect([await exitOf(id), await box.log(id)]).toMatchObject([deleted, "ready\nsaved\n"]);
});

test.for([
  ["is deleted by force", ({ kubernetes, pod }) => kubernetes.remove(pod)],
  ["outlasts its grace period", ({ kubernetes, pod }) => kubernetes.markDeleted(pod, 1)],
  [
    "is deleted with a dead agent",
    ({ kubernetes, pod, agent }) => agent.kill().then(() => kubernetes.markDeleted(pod)),
  ],
])("a pod that %s is not waited for", async ([, end]) => {
  const { box, kubernetes, run, exitOf, remains } = await startPool({ terminationGracePeriodSeconds: 3600 });
  const { id, pod, agent } = await run("exit 0");
  await end({ kubernetes, pod, agent });
  await box.finished(id);
  expect([await exitOf(id), await remains(pod)]).toMatchObject([{ ...deleted, code: null }, [false, false]]);
});

test("a pool without pods stands in for them among YARN's running nodes, from which Flink takes its largest size", async () => {
  const { box, run } = await startPool();
  const { credentials } = await hadoopEnv(box, box.token);
  const rpc = await YarnRpc.of(box, { token: tokenOfKind(credentials, "RM_DELEGATION_TOKEN") });
  const [running, lost] = [2, 5];
  const nodes = async (state) => (await rpc.call("getClusterNodes", { states: [state] })).reports;
  const size = { memory: 1024n, cores: 1 };
  expect([await nodes(running), await nodes(lost)]).toMatchObject([
    [{ id: { host: "general.pool.invalid" }, size }],
    [],
  ]);
  await run("exit");
  expect(await nodes(running)).toMatchObject([{ containers: 1, size }]);
});
