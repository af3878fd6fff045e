import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { ports, scalar, task } from "../support/mesos.js";
import { freePort } from "../support/ports.js";
import { patience } from "../support/processes.ts";

const port = await freePort();
const { box, subscribe } = clusterForFrameworks(["--resources", `cpus:4;mem:4096;ports:[${port}-${port}]`]);

const grace = (seconds: number) => ({ kill_policy: { grace_period: { nanoseconds: seconds * 1e9 } } });

/** Launches a task that outlasts SIGTERM until the gate opens, and sends a KILL with this policy. */
async function killStubborn(own: object, ofKill: object) {
  const [framework, gate] = [await subscribe(), box.gate()];
  await framework.launch(task("t", `trap 'echo term' TERM; echo up; ${gate.wait}; exit 7`, own));
  await framework.update("t");
  await expect.poll(() => box.log(framework.id), patience).toBe("up\n");
  const kill = (policy: object) => framework.call("KILL", { task_id: { value: "t" }, ...policy });
  await kill(ofKill);
  const exitCode = async () => {
    expect(await framework.end("t")).toMatchObject({ state: "TASK_KILLED" });
    return (await box.containers(framework.id))[0].exit.code;
  };
  const warned = () => expect.poll(() => box.log(framework.id), patience).toContain("term");
  return { kill, warned, gate, exitCode };
}

test("a KILL's grace period takes the place of the task's, and may be longer", async () => {
  const { warned, gate, exitCode } = await killStubborn(grace(0), grace(3600));
  await warned();
  gate.open();
  expect(await exitCode()).toBe(7);
});

test("a second KILL cuts a task's own grace period short", async () => {
  const { warned, kill, exitCode } = await killStubborn(grace(3600), {});
  await warned();
  await kill(grace(0));
  expect(await exitCode()).toBe(137);
});

const eager = { delay_seconds: 0, interval_seconds: 0.1, grace_period_seconds: 3600 };
const healthNews = (healthy: boolean) => ({
  state: "TASK_RUNNING",
  reason: "REASON_TASK_HEALTH_CHECK_STATUS_UPDATED",
  healthy,
});

test("failures in the grace period are not told, and each change of health after it is", async () => {
  const framework = await subscribe();
  const [well, tried] = [box.path("well"), box.path("tried")];
  const command = { value: `test -e ${well} || { touch ${tried}; false; }` };
  const health_check = { type: "COMMAND", command, ...eager, consecutive_failures: 1e6 };
  await framework.launch(
    task("t", `until [ -e ${tried} ]; do sleep 0.05; done; touch ${well}; sleep 600`, { health_check }),
  );
  expect(await framework.update("t")).not.toHaveProperty("healthy");
  expect(await framework.update("t")).toMatchObject(healthNews(true));
  rmSync(well);
  expect(await framework.update("t")).toMatchObject({ ...healthNews(false), message: expect.stringMatching(/code 1/) });
  await framework.call("RECONCILE", { tasks: [] });
  expect(await framework.update("t")).toMatchObject({ reason: "REASON_RECONCILIATION", healthy: false });
  box.write("well", "");
  expect(await framework.update("t")).toMatchObject(healthNews(true));
});

test("a task that never passes is killed after its grace period and its consecutive failures", async () => {
  const framework = await subscribe();
  const command = { shell: false, value: "sh", arguments: ["sh", "-c", `echo >> ${box.path("probes")}; false`] };
  const health_check = { type: "COMMAND", command, ...eager, grace_period_seconds: 0, consecutive_failures: 4 };
  await framework.launch(task("t", "sleep 600", { health_check }));
  const message = expect.stringMatching(/failed 4 times in a row/);
  expect(await framework.end("t")).toMatchObject({ state: "TASK_KILLED", healthy: false, message });
  expect(readFileSync(box.path("probes"), "utf8")).toHaveLength(4);
});

test.each([
  { type: "HTTP", http: { port, path: "/ok" } },
  { type: "TCP", tcp: { port } },
])("a $type check dials the task's port", async (probe) => {
  const framework = await subscribe();
  const serve = `http.createServer(({ url }, reply) => reply.writeHead(url === "/ok" ? 200 : 500).end()).listen(${port}, "127.0.0.1")`;
  const resources = [scalar("cpus", 1), scalar("mem", 256), ports(port)];
  await framework.launch(
    task("t", `exec ${process.execPath} -e '${serve}'`, { resources, health_check: { ...probe, ...eager } }),
  );
  await framework.update("t");
  expect(await framework.update("t")).toMatchObject(healthNews(true));
});
