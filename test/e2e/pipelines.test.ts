import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { inTerminal } from "../support/exec.ts";
import { newSandbox, runningContainers } from "../support/processes.ts";

async function startCluster(agentFlags: string[] = [], serverFlags = (_box) => []) {
  const box = newSandbox();
  const server = await box.startServer(serverFlags(box));
  return { box, server, agent: await box.startAgent("ash", agentFlags) };
}

test("a sweep with bad rows runs 10 at a time, and once they are mended only those run", async () => {
  const { box } = await startCluster();
  const bad = [3, 50, 51, 120, 199];
  const table = (mended: boolean) =>
    Array.from({ length: 200 }, (_, row) => `${!mended && bad.includes(row) ? "x" : row};$(no)`);
  const writeRows = (mended: boolean) => box.write("params.csv", `\ufeffN;NOTE\r\n${table(mended).join("\r\n")}\r\n`);
  const job = {
    name: "sweep",
    each: "params.csv",
    maxRunning: 10,
    reuse: true,
    resources: { cpus: 0.2, mem: 64 },
    files: ["square.sh"],
  };
  box.write("square.sh", `[ $N != x ] || exit 9; echo $((N * N)) "$NOTE" >result; echo $N >>${box.path("runs")}`);
  box.write("job.yaml", JSON.stringify({ ...job, command: ". ./square.sh" }));
  writeRows(false);
  const first = await box.creel(["run", "-f", "job.yaml"]);
  expect([first.code, first.stderr]).toEqual([9, expect.stringMatching(/5 of 200 instances failed.*kept 195 files/s)]);
  const containers = await box.containers("1");
  const beside = ({ placedAt }) =>
    containers.filter((other) => other.placedAt <= placedAt && placedAt < other.finishedAt).length;
  expect(Math.max(...containers.map(beside))).toBe(10);
  expect((await box.creel(["status", "sweep"])).stdout).toMatch(
    /^5 instances exited with code 9\n {2}instance 3 on ash: N=x NOTE=\$\(no\)\n/,
  );

  writeRows(true);
  expect((await box.creel(["plan", "-f", "job.yaml"])).stdout).toContain(
    "195 would be reused from earlier runs, and 5 would run.",
  );
  const terminal = inTerminal(box, ["run", "-f", box.path("job.yaml")]);
  await terminal.shows(/195 of its 200 instances have succeeded before.*\[#{19}-\] 19\d of 200 done.*code 0/s);
  expect((await box.containers("2")).map(({ index }) => index)).toEqual(bad);
  await box.creel(["get", "2", "results"]);
  const results = readdirSync(box.path("results")).map((index) => [
    index,
    readFileSync(box.path("results", index, "result"), "utf8"),
  ]);
  expect(Object.fromEntries(results)).toEqual({ ...Array.from({ length: 200 }, (_, row) => `${row * row} $(no)\n`) });

  expect((await box.creel(["run", "-f", "job.yaml"])).code).toBe(0);
  expect(await box.app("3")).toMatchObject({ reused: 200, containers: 0, hasOutputs: true });
  box.write("square.sh", "true");
  expect(JSON.parse((await box.creel(["plan", "-f", "job.yaml", "--json"])).stdout).reused).toBe(0);
});

test("reuse takes another user, secret, variable or number of instances for other inputs", async () => {
  const { box } = await startCluster();
  const setKey = (value: string) => box.api("PUT", "/secrets/KEY", Buffer.from(value));
  await setKey("one");
  const job = { command: "true", reuse: true, secrets: ["KEY"], instances: 2, env: { A: "1", B: "2" } };
  await box.run(job);
  const reused = async (change: object, headers = {}) => {
    const { text } = await box.request("POST", "/creel/v1/plans", {
      body: JSON.stringify({ ...job, ...change }),
      headers,
    });
    return JSON.parse(text).reused;
  };
  expect(await reused({ env: { B: "2", A: "1" }, name: "other", resources: { mem: 100 } })).toBe(2);
  for (const change of [{ instances: 3 }, { env: { A: "1" } }, { command: ":" }, { outputs: ["x"] }])
    expect(await reused(change)).toBe(0);
  await box.run({ ...job, secrets: [] });
  expect([await reused({ secrets: [] }), await reused({ secrets: [] }, { "creel-user": "bo" })]).toEqual([2, 0]);
  await setKey("two");
  expect(await reused({})).toBe(0);
});

test("rerun --failed keeps the indexes and the others' outputs, and a rerun names a file that has gone", async () => {
  const { box } = await startCluster();
  const gate = box.write("broken", "");
  const command = `[ $((CREEL_INDEX % 2)) = 0 -o ! -e ${gate} ] && echo $CREEL_APP_ID >by`;
  await box.creel(["run", "--name", "odd", "-n", "4", "--upload", "broken", "--", "sh", "-c", command]);
  expect((await box.creel(["rerun", "odd", "--failed"])).code).toBe(1);
  await box.run({ command: `rm ${gate}` });
  expect((await box.creel(["rerun", "odd", "--failed", "--out", "all"])).code).toBe(0);
  expect((await box.containers("4")).map(({ index }) => index)).toEqual([1, 3]);
  expect([0, 1, 2, 3].map((index) => readFileSync(box.path(`all/${index}/by`), "utf8").slice(-2))).toEqual([
    "1\n",
    "4\n",
    "1\n",
    "4\n",
  ]);
  expect((await box.creel(["rerun", "odd", "--failed"])).stderr).toContain("nothing has failed");
  await box.creel(["cache", "clean", "--all"]);
  expect((await box.creel(["rerun", "odd"])).stderr).toMatch(/the cache has no sha256:\w+ \(for "broken"\)/);
});

test("a pipeline runs on two agents, across kills of the server and of an agent while outputs go up", async () => {
  const { box, server, agent } = await startCluster();
  await box.startAgent("birch");
  const gate = box.gate();
  const step = (name: string, node: string, command: string, more = {}) =>
    box.submit({
      name,
      command: `echo ${name} >>${box.path("runs")}; ${command}`,
      placement: { require: { node } },
      ...more,
    });
  const from = (name: string) => ({ files: [{ source: `output:${name}`, as: "in" }] });
  const make = `${gate.wait}; for n in $(seq 40); do seq $n 300000 >part-$n; done; sha256sum part-* >sums`;
  const first = await step("make", "ash", make);
  await step("check", "birch", "(cd in/0 && sha256sum -c sums) | grep -c OK >count", from("make"));
  const last = await step("report", "ash", "cat in/0/count", from("check"));
  expect((await box.creel(["why", last])).stdout).toContain("it starts when application 2 has succeeded");
  await runningContainers(box, first);
  const blobs = () =>
    readdirSync(box.path("data/server/blobs"), { recursive: true }).filter((name) => /[0-9a-f]{62}$/.test(name)).length;
  const untilBlobs = (count: number) => expect.poll(blobs, { interval: 5 }).toBeGreaterThan(count);
  gate.open();
  await untilBlobs(2);
  await server.kill();
  await box.startServer();
  await untilBlobs(blobs() + 2);
  await agent.kill();
  expect(await box.app(first)).toMatchObject({ state: "running", hasOutputs: false });
  await box.startAgent();
  expect([(await box.finished(last)).state, await box.log(last)]).toEqual(["succeeded", "40\n"]);
  expect(readFileSync(box.path("runs"), "utf8")).toBe("make\ncheck\nreport\n");

  const failed = await box.run({ command: "false" });
  expect(await box.finished(await box.submit({ command: "true", after: [failed.id] }))).toMatchObject({
    reason: "dependencyFailed",
    containers: 0,
  });
  await expect(box.submit({ command: "true", after: [999] })).rejects.toThrow(/there is no application/);
});

test("a preempted job goes on from its checkpoint on another node", async () => {
  const config = "preemptAfter: 0s\nqueues: { default: {}, urgent: { guaranteed: { cpus: 100% }, preempt: true } }";
  const { box } = await startCluster(["--resources", "cpus:1;mem:1024"], (box) => [
    "--config",
    box.write("creel.yaml", config),
  ]);
  const command = `[ ! -e ckpt/step ] || { echo resumed at $(cat ckpt/step) on $CREEL_NODE; exit; }
    trap 'echo 41 >ckpt/step; exit 143' TERM; echo ready; sleep 600 & wait`;
  const id = await box.submit({ command, checkpoint: "ckpt", outputs: [] });
  await expect.poll(() => box.log(id)).toBe("ready\n");
  await runningContainers(box, await box.submit({ command: "sleep 600", queue: "urgent" }));
  await box.startAgent("birch");
  expect((await box.finished(id)).state).toBe("succeeded");
  const [first, second] = await box.containers(id);
  expect([first.exit.cause, await box.api("GET", `/containers/${second.id}/logs/stdout`)]).toEqual([
    "preempted",
    "resumed at 41 on birch\n",
  ]);
});

test("in a gang with a leader, only the leader has to make the listed outputs", async () => {
  const { box } = await startCluster();
  const gate = box.gate();
  const command = `[ $CREEL_INDEX = 1 ] || { ${gate.wait}; touch result; }`;
  const job = { command, instances: 2, outputs: ["result"], placement: { gang: true, leader: true } };
  const id = await box.submit(job);
  await expect.poll(async () => (await box.containers(id))[1]?.exit?.cause).toBe("exited");
  gate.open();
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
  expect((await box.run({ ...job, command: "true" })).diagnostics).toMatch(/instance 0 .* did not make its output/);
});

test("a gang's members get each other's addresses", async () => {
  const { box } = await startCluster(["--resources", "cpus:4;mem:4096;ports:[41100-41199]"]);
  const command = "echo $CREEL_PEERS $MASTER_ADDR $MASTER_PORT; [ $CREEL_INDEX = 0 ] || sleep 600";
  const { id, state, stdout } = await box.run({
    command,
    instances: 2,
    resources: { ports: 1 },
    placement: { gang: true, leader: true },
  });
  const [a, b] = (await box.containers(id)).map(({ ports }) => ports[0]);
  expect([state, stdout]).toEqual(["succeeded", `127.0.0.1:${a},127.0.0.1:${b} 127.0.0.1 ${a}\n`]);
});
