import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { collectorOf, expectSame, pathOnNode, printed, seq } from "../support/output.ts";
import { isRunning, newSandbox, patience, printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { job, YarnRest } from "../support/yarn-rest.ts";

const resources = { cpus: 0.25, mem: 64 };
const stamping = 'while read -r line; do echo "$(date +%Y) $line"; done';
const unstamped = (text) => text.replace(/^\d{4} /gm, "");

describe.each(["auto", "polling"])("with --isolation %s", (isolation) => {
  const box = new Sandbox();
  beforeAll(async () => {
    await box.startServer();
    // Node keeps a descriptor with a high number open for its children, and a shell's `<(…)` leaves such a one.
    await box.startAgent("ash", ["--isolation", isolation], { prefix: ["bash", "-c", 'exec "$@" 63</dev/null', "-"] });
  });
  afterAll(() => box.close());

  describe.concurrent("a script that logs through a filter", () => {
    test.each([
      ["tee", "exec > >(tee -a run.log) 2>&1; seq 50", seq(1, 50)],
      ["a loop that adds the time", `exec > >(${stamping}) 2>&1; seq 50`, seq(1, 50)],
      ["a chain of them", `exec > >(sort -n | tee copy | ${stamping}) 2>&1; seq 50 | tac`, seq(1, 50)],
      ["one that needs seconds", "exec > >(while read -r n; do sleep 0.1; echo $n; done); seq 50", seq(1, 50)],
      ["one on a named pipe", "mkfifo p; while read -r n; do sleep 0.05; echo $n; done <p & seq 50 >p", seq(1, 50)],
      ["one that pauses", 'exec > >(sleep 4; all=$(cat); sleep 3; echo "$all"); seq 50', seq(1, 50)],
      ["a background command that is a little late", "(sleep 0.2; echo late) &", "late\n"],
    ])("loses no line to its own end: %s", async (_, command, lines) => {
      const { state, stdout } = await box.run({ command, resources });
      expect([state, unstamped(stdout)]).toEqual(["succeeded", lines]);
    });

    test.each([
      ["a process substitution", (work) => `exec > >(tee run.log) 2>&1; ${work}`],
      ["a pipeline", (work) => `(${work}) 2>&1 | tee run.log | ${stamping}`],
    ])("keeps what its SIGTERM handler prints through %s", async (_, through) => {
      const work = "trap 'sleep 3; echo saved; exit' TERM; echo ready; sleep 100 & wait";
      const id = await box.submit({ command: through(work), resources });
      await printed(box, id, "ready");
      await box.kill(id);
      expect(unstamped(await box.log(id))).toMatch(/^ready\n.*saved\n$/s);
    });

    test.each([
      ["has input left", "while read -r n; do echo $n; sleep 100; done"],
      ["still prints what it has read", "for n in $(cat); do echo $n; sleep 0.05; done"],
    ])("tells its readers when the time is over, and the filter %s", async (_, filter) => {
      const flags = ["--cpus=0.25", "--mem=64M", "--stop-timeout=8s"];
      expect(await box.creel(["run", ...flags, "--", "bash", "-c", `exec > >(${filter}); seq 1000`])).toMatchObject({
        code: 125,
        stderr: expect.stringMatching(/stdout .* not whole: .*a filter was stopped before it had finished/),
      });
    });

    test("is not confused with a quiet server that reads a pipe, and is left behind", async () => {
      const command =
        "echo settings | { read -r line; touch ready; while sleep 0.1; do :; done; } & until [ -e ready ]; do sleep 0.05; done";
      expect(await box.run({ command, resources, stopTimeout: "4s" })).toMatchObject({ exit: { missingOutput: null } });
    });

    test("still ends when another process that it left behind feeds the filter", async () => {
      const command = "exec > >(tee run.log); sleep 1000 & echo done";
      expect(await box.run({ command, resources, stopTimeout: "1h" })).toMatchObject({ stdout: "done\n" });
    });

    test("gets SIGTERM where the reader of a pipe is the real work", async () => {
      const work = "trap 'echo saved; exit' TERM; echo ready; while :; do sleep 0.1; done";
      const id = await box.submit({ command: `echo data | (${work})`, resources, stopTimeout: "1h" });
      await printed(box, id, "ready");
      await box.kill(id);
      expect(await box.log(id)).toBe("ready\nsaved\n");
    });
  });

  test.concurrent.each([
    ["no log file", "echo a; echo b >/dev/stdout", "a\nb\n"],
    ["its stdout", "echo a; echo b >><LOG_DIR>/stdout; echo c", "a\nb\nc\n"],
    ["its stdout by the variable", "echo gone; echo a >$LOG_DIRS/stdout", "a\n"],
  ])("a YARN command that names %s keeps its order, and may open /dev/stderr", async (_, command, stdout) => {
    const id = await new YarnRest(box.url).submit(job(`${command}; echo 1 >&2; echo 2 >/dev/stderr`));
    await box.finished(id);
    expect([await box.log(id), await box.log(id, "stderr")]).toEqual([stdout, "1\n2\n"]);
  });

  test("a command has none of its agent's or its supervisor's descriptors, and no process beside it", async () => {
    const command =
      "for fd in {0..99}; do [ -e /proc/$$/fd/$fd ] && echo $fd; done; for pid in $(</proc/$PPID/task/$PPID/children); do echo $((pid - $$)); done";
    expect((await box.run({ command })).stdout).toBe("0\n1\n2\n0\n");
  });
});

async function startCluster(flags = []) {
  const box = newSandbox();
  await box.startServer();
  return { box, agent: await box.startAgent("ash", flags) };
}

test("a job that prints a lot goes on, and ends, while its agent is down", async () => {
  const { box, agent } = await startCluster();
  const [gate, done] = [box.gate(), box.path("done")];
  const id = await box.submit({ command: `echo 0; ${gate.wait}; seq 2000000; echo oops >/dev/stderr; touch ${done}` });
  await printed(box, id, "0");
  const collector = await collectorOf(box, id);
  await agent.kill();
  gate.open();
  await expect.poll(() => existsSync(done)).toBe(true);
  await expect.poll(() => isRunning(collector)).toBe(false);
  await box.startAgent();
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
  expectSame(await box.log(id), seq(0, 2_000_000));
  expect([await box.log(id, "stderr"), (await box.containers(id))[0].exit.missingOutput]).toEqual(["oops\n", null]);
});

test("no byte is lost when agents are killed while a job prints without a pause", async () => {
  let { box, agent } = await startCluster();
  const stop = box.path("stop");
  const command = `for ((n = 1; ; n++)); do echo $n; [ -e ${stop} ] && break; done; echo $n >&2`;
  const id = await box.submit({ command, resources: { cpus: 0.1 } });
  await printed(box, id, "1");
  for (let kills = 0; kills < 3; kills++) {
    await agent.kill();
    agent = await box.startAgent();
  }
  box.write("stop", "");
  await box.finished(id);
  expectSame(await box.log(id), seq(1, Number(await box.log(id, "stderr"))));
  expect((await box.containers(id))[0].exit).toMatchObject({ code: 0, missingOutput: null });
});

test.each([
  ["by itself", false],
  ["with its agent", true],
])("a job outlives a log collector that is killed %s, and is told of a possible gap", async (_, withAgent) => {
  const { box, agent } = await startCluster();
  const gate = box.gate();
  const id = await box.submit({ command: `echo 0; ${gate.wait}; seq 5000` });
  await printed(box, id, "0");
  const [collector, records] = [await collectorOf(box, id), await pathOnNode(box, id, "pid")];
  if (withAgent) await agent.kill();
  process.kill(collector, "SIGKILL");
  gate.open();
  if (withAgent) await expect.poll(() => readFileSync(records, "utf8")).toMatch(/^exit 0/m);
  if (withAgent) await box.startAgent();
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
  expect(await box.creel(["logs", id])).toMatchObject({
    code: 1,
    stdout: seq(0, 5000),
    stderr: expect.stringMatching(/stdout of instance 0 is not whole: .*may have been lost.*collector was killed/),
  });
  expect(await box.run({ command: "echo next" })).toMatchObject({ stdout: "next\n", exit: { missingOutput: null } });
});

test("an idle node has no log collector, and the next job's output is kept all the same", async () => {
  const { box } = await startCluster();
  const gate = box.gate();
  const id = await box.submit({ command: `echo 0; ${gate.wait}` });
  await printed(box, id, "0");
  const collector = await collectorOf(box, id);
  gate.open();
  await expect.poll(() => isRunning(collector)).toBe(false);
  const next = await box.run({ command: "seq 100000" });
  expectSame(next.stdout, seq(1, 100_000));
  expect(next.exit.missingOutput).toBe(null);
});

test("a job that kills its process group while the log collector is still starting keeps its output", async () => {
  const { box } = await startCluster();
  expect(await box.run({ command: "echo last words; kill -9 0" })).toMatchObject({
    stdout: "last words\n",
    exit: { code: 137, missingOutput: null },
  });
});

test("a log collector that ends before a command starts casts no doubt on its output", async () => {
  const box = newSandbox();
  const gate = box.gate();
  box.write("bash", `#!/bin/sh\n[ "$4" != creel-supervisor ] || ${gate.wait}\nexec /bin/bash "$@"\n`, { mode: 0o755 });
  await box.startServer();
  await box.startAgent("ash", [], { env: { PATH: `${box.path("")}:${process.env.PATH}` } });
  const id = await box.submit({ command: ["echo", "whole"] });
  const collector = await vi.waitFor(() => collectorOf(box, id), patience);
  process.kill(collector, "SIGKILL");
  await expect.poll(() => existsSync(`/proc/${collector}`)).toBe(false);
  gate.open();
  await box.finished(id);
  expect([await box.log(id), (await box.containers(id))[0].exit.missingOutput]).toEqual(["whole\n", null]);
});

test("a command's end has the time at which it came, though its agent was stopped then", async () => {
  const { box, agent } = await startCluster();
  const gate = box.gate();
  const id = await box.submit({ command: `echo 0; ${gate.wait}` });
  await printed(box, id, "0");
  const records = await pathOnNode(box, id, "pid");
  agent.child.kill("SIGSTOP");
  gate.open();
  await expect.poll(() => readFileSync(records, "utf8")).toMatch(/^output /m);
  const seenAt = Date.now();
  await expect.poll(() => Date.now()).toBeGreaterThan(seenAt + 300);
  agent.child.kill("SIGCONT");
  await box.finished(id);
  expect(new Date((await box.containers(id))[0].finishedAt).getTime()).toBeLessThan(seenAt + 300);
});

test("output waits for a disk that refuses it for a while", async () => {
  const { box } = await startCluster();
  const [gate, reached] = [box.gate(), box.path("reached")];
  const id = await box.submit({ command: `echo 0; ${gate.wait}; seq 300000; touch ${reached}; seq 300001 1500000` });
  await printed(box, id, "0");
  const pid = String(await collectorOf(box, id));
  execFileSync("prlimit", ["--pid", pid, "--fsize=100000:"]);
  gate.open();
  await expect.poll(() => existsSync(reached)).toBe(true);
  expect((await box.log(id)).length).toBeLessThanOrEqual(100_000);
  execFileSync("prlimit", ["--pid", pid, "--fsize=unlimited:"]);
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
  expectSame(await box.log(id), seq(0, 1_500_000));
});

test("a job's output waits for a log collector that has no descriptors left", async () => {
  const { box } = await startCluster();
  const [gate, reached] = [box.gate(), box.path("reached")];
  const first = await box.submit({ command: `echo 0; ${gate.wait}` });
  await printed(box, first, "0");
  const pid = String(await collectorOf(box, first));
  const limit = (count) => execFileSync("prlimit", ["--pid", pid, `--nofile=${count}:`]);
  limit(readdirSync(`/proc/${pid}/fd`).length);
  const id = await box.submit({ command: `touch ${reached}; seq 100000` });
  await expect.poll(() => existsSync(reached)).toBe(true);
  gate.open();
  await box.finished(first);
  limit(100);
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
  expectSame(await box.log(id), seq(1, 100_000));
});

test("a process that has escaped with a job's output holds up nothing, and cannot write to a later job's log", async () => {
  const { box } = await startCluster(["--isolation", "polling"]);
  const [gate, pidFile] = [box.gate(), box.path("pid")];
  const escapee = box.write("escapee", `trap '' PIPE; echo $$ >${pidFile}; ${gate.wait}; echo intruder`);
  const command = `echo $PPID; env -i setsid --fork /bin/bash ${escapee}; until [ -s ${pidFile} ]; do sleep 0.01; done`;
  const first = await box.run({ command });
  const pid = Number(readFileSync(pidFile, "utf8"));
  onTestFinished(() => void (isRunning(pid) && process.kill(pid, "SIGKILL")));
  const later = box.gate();
  const id = await box.submit({ command: `echo $PPID; ${later.wait}` });
  const [supervisor] = await printedPids(box, id);
  gate.open();
  await expect.poll(() => isRunning(pid)).toBe(false);
  later.open();
  await box.finished(id);
  expect([first.state, await box.log(id)]).toEqual(["succeeded", `${supervisor}\n`]);
});
