import { chmodSync, existsSync } from "node:fs";
import { expect, test } from "vitest";
import { expectSame, printed, seq } from "../support/output.ts";
import { isRunning, newSandbox, printedPids } from "../support/processes.ts";
import { job, YarnRest } from "../support/yarn-rest.ts";
import { requireRoot } from "./support/root.ts";
import { smallDisk } from "./support/small-disk.ts";

async function startOnSmallDisk() {
  const box = newSandbox();
  const disk = await smallDisk(box.path("ash"));
  await box.startServer();
  const startAgent = () => box.startAgent("ash", [], { prefix: disk.prefix });
  return { box, disk, startAgent, agent: await startAgent() };
}

test.each([
  ["is there", false],
  ["is down", true],
])("[quick] a disk that is full for a while costs no output and no job, while the agent %s", async (_, isDown) => {
  const { box, disk, agent, startAgent } = await startOnSmallDisk();
  const [gate, reached] = [box.gate(), box.path("reached")];
  const loop = "for n in {1..15000}; do echo $n; done";
  const id = await box.submit({ command: `trap 'touch ${reached}' EXIT; echo 0; ${gate.wait}; ${loop}; ${loop} >&2` });
  await printed(box, id, "0");
  if (isDown) await agent.kill();
  disk.fill();
  gate.open();
  await expect.poll(() => existsSync(reached)).toBe(true);
  disk.free();
  if (isDown) await startAgent();
  expect(await box.finished(id)).toMatchObject({ exitCode: 0 });
  const { code, stdout, stderr } = await box.creel(["logs", id]);
  expectSame(stdout, seq(0, 15_000));
  expectSame(stderr, seq(1, 15_000));
  expect(code).toBe(0);
});

test("a disk that stays full holds no job for ever, and the log, `status` and `run` say what is lost", async () => {
  const { box, disk } = await startOnSmallDisk();
  const gate = box.gate();
  const run = box.start(["run", "--", "bash", "-c", `echo 0; ${gate.wait}; seq 2000000`]);
  await run.printed(/^0\n/);
  disk.fill();
  gate.open();
  const { code, stdout, stderr } = await run.ended;
  expect(stderr).toMatch(/stdout of instance 0 is not whole: output was lost because the node's disk was full/);
  expect([code, stdout.slice(-80)]).toEqual([
    125,
    expect.stringMatching(/\ncreel: output was lost because .* full\n$/),
  ]);
  const status = await box.creel(["status", /application_\w+/.exec(stderr)[0]]);
  expect(status.stdout).toMatch(/succeeded.*Missing output:\n.*stdout: output was lost/s);
});

test("[quick] an exit code outlasts a full disk and an absent agent together", async () => {
  const { box, disk, agent, startAgent } = await startOnSmallDisk();
  const gate = box.gate();
  const id = await box.submit({ command: `echo $PPID; ${gate.wait}; exit 5` });
  const [supervisor] = await printedPids(box, id);
  await agent.kill();
  disk.fill();
  gate.open();
  await expect.poll(() => isRunning(supervisor)).toBe(false);
  await startAgent();
  expect(await box.finished(id)).toMatchObject({ exitCode: 5, containers: 1 });
  expect(await box.log(id)).toBe(`${supervisor}\n`);
});

test("[quick] the readers of a file that a command writes itself are told that the disk was full", async () => {
  const { box, disk } = await startOnSmallDisk();
  const gate = box.gate();
  const work = `{ echo 0; ${gate.wait}; seq 15000; true; }`;
  const yarn = new YarnRest(box.url);
  const logs = [
    [await yarn.submit(job(`${work} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr`)), "stdout"],
    [await yarn.submit(job(`bash ${box.write("job.sh", `${work} >$LOG_DIRS/stdout`)}`)), "stdout"],
    [await box.submit({ command: `${work} >$LOG_DIRS/own.log` }), "own.log"],
  ];
  for (const [id, file] of logs) await expect.poll(() => box.log(id, file)).toBe("0\n");
  disk.fill();
  gate.open();
  for (const [id] of logs) await box.finished(id);
  disk.free();
  for (const [id, file] of logs) {
    expect(await box.creel(["logs", id, "--file", file])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(`${file} .* may have been lost because the node's disk was full`),
    });
  }
});

test("[quick] under --run-as, a job may open /dev/stderr, its filter finishes, and a service's log rotates", async () => {
  requireRoot();
  const box = newSandbox();
  chmodSync(box.dir, 0o755);
  await box.startServer(["--config", box.write("creel.yaml", "maxLogSize: 1M")]);
  await box.startAgent("ash", ["--run-as", "nobody"]);
  const command = "id -un >/dev/stderr; echo b >/dev/stderr; exec > >(sleep 0.2; tee /dev/stderr); echo c";
  for (let round = 0; round < 2; round++) {
    const { id, stdout } = await box.run({ command });
    expect([stdout, await box.log(id, "stderr")]).toEqual(["c\n", "nobody\nb\nc\n"]);
  }
  const id = await box.submit({ type: "service", command: "seq 500000; sleep 1000" });
  await expect.poll(async () => (await box.creel(["logs", id])).stderr).toMatch(/now begins at byte/);
  expect(await box.containers(id)).toMatchObject([{ state: "running" }]);
});
