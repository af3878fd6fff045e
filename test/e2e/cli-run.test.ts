import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
let server;
beforeAll(async () => {
  server = await box.startServer();
  await box.startAgent("ash", ["--resources", "cpus:64;mem:65536", "--attributes", "disk:ssd"]);
});
afterAll(() => box.close());

const start = (flags, script, options?) => box.start(["run", ...flags, "--", "bash", "-c", script], options);
const run = (flags, script, options?) => start(flags, script, options).ended;
const idOf = async (process) => (await process.printed(/submitted (\S+)\n/))[1];
const inShell = (line) => ({ prefix: ["bash", "-o", "pipefail", "-c", line, "bash"] });
const lines = (text) => text.split("\n").slice(0, -1);
const numbers = (from, to) => Array.from({ length: to - from + 1 }, (_, n) => `${from + n}\n`).join("");

describe("a large job file", () => {
  const filled = (start, unit, end) => start + unit.repeat(4_100_000 / unit.length) + end;

  test.each([
    ["short words", filled("command: [", "a,", "]"), "line 1: is above the limit of 750000 YAML tokens"],
    ["bad escapes", filled('command: "', "\\q", '"'), "line 1: not valid YAML: Invalid escape"],
    ["stray brackets", filled("command: x\n", "]", ""), "line 2: not valid YAML"],
    ["values under a long key", filled("env:\n  ? ", "k", `\n  : [${"a,".repeat(5000)}]`), "must be text"],
  ])("of %s is refused within a heap of 512 MiB", async (_, text, message) => {
    const env = { NODE_OPTIONS: "--max-old-space-size=512" };
    expect(await box.creel(["run", "-f", box.write("large.yaml", text)], { env })).toMatchObject({
      code: 125,
      stderr: expect.stringContaining(message),
    });
  });

  test.each([
    [10_000, { code: 0, stdout: "9\n" }],
    [60_000, { code: 125, stderr: expect.stringContaining("has more than 10000 variables") }],
  ])("with %i variables runs, or is refused by name", async (count, result) => {
    const env = Object.fromEntries(Array.from({ length: count }, (_, n) => [`V${n}`, String(n % 10)]));
    const file = box.write("variables.yaml", JSON.stringify({ command: "printenv V9999", env }));
    expect(await box.creel(["run", "-q", "-f", file])).toMatchObject(result);
  });
});

describe("output", () => {
  test("one instance's streams arrive byte for byte, through a slow reader too", async () => {
    const [out, err] = [randomBytes(3_000_000), randomBytes(70_000)];
    box.write("out.bin", out);
    box.write("err.bin", err);
    const flags = ["--quiet", "--upload", "out.bin", "--upload", "err.bin"];
    const pipeline = inShell('"$@" 2>got.err | dd bs=100 status=none >got.out');
    expect((await run(flags, "cat out.bin; cat err.bin >&2", pipeline)).code).toBe(0);
    expect(readFileSync(box.path("got.out")).equals(out)).toBe(true);
    expect(readFileSync(box.path("got.err")).equals(err)).toBe(true);
  });

  test("output comes as it is written, and Creel's own notes start on a line of their own", async () => {
    const gate = box.gate();
    const running = start([], `printf early; printf unfinished >&2; ${gate.wait}; printf ' late'`);
    await running.printed(/early/);
    gate.open();
    const { code, stdout, stderr } = await running.ended;
    expect({ code, stdout }).toEqual({ code: 0, stdout: "early late" });
    expect(stderr).toMatch(/^creel: submitted (\S+)\nunfinished\ncreel: \1 succeeded in \S+\n$/);
  });

  test("several instances' lines stay whole, each with its index", async () => {
    const gate = box.gate();
    const script = `printf "a$CREEL_INDEX"; echo "e$CREEL_INDEX" >&2; ${gate.wait}; printf 'b\\n\\nlast'`;
    const running = start(["-q", "-n", "2"], script);
    await Promise.all([running.printed(/e0/), running.printed(/e1/)]);
    gate.open();
    const { stdout, stderr } = await running.ended;
    expect(lines(stdout).sort()).toEqual(["[0] ", "[0] a0b", "[0] last", "[1] ", "[1] a1b", "[1] last"]);
    expect(lines(stderr).sort()).toEqual(["[0] e0", "[1] e1"]);
  });

  test("long-running instances do not hide those beyond the open streams", async () => {
    const script = `echo "up $CREEL_INDEX"; if [ $CREEL_INDEX -lt 40 ]; then trap 'echo down; exit' TERM; sleep 100 & wait; fi`;
    const running = start(["-n", "150", "--mem", "16"], script);
    const id = await idOf(running);
    const ups = Array.from({ length: 150 }, (_, n) => `[${n}] up ${n}`);
    await expect.poll(() => lines(running.stdout).sort()).toEqual(ups.sort());
    await box.kill(id);
    const { stdout } = await running.ended;
    const downs = Array.from({ length: 40 }, (_, n) => `[${n}] down`);
    expect(lines(stdout).sort()).toEqual([...ups, ...downs].sort());
  });

  test("attempts are printed in order, with the reason for each retry", async () => {
    const { code, stdout, stderr } = await run(
      ["--retries", "2"],
      "seq 30000; echo try $CREEL_ATTEMPT; [ $CREEL_ATTEMPT = 3 ]",
    );
    expect(code).toBe(0);
    expect(stdout).toBe([1, 2, 3].map((attempt) => `${numbers(1, 30000)}try ${attempt}\n`).join(""));
    expect(stderr).toMatch(/exited with code 1 on node ash; attempt 2 is on node ash\n.*attempt 3 is on/);
  });

  test("a service is followed through restarts and scaling", async () => {
    const running = start(["--type", "service"], "echo up $CREEL_ATTEMPT; [ $CREEL_ATTEMPT = 1 ] || sleep 100");
    const id = await idOf(running);
    await running.printed(/up 2\n/);
    await box.creel(["scale", id, "2"]);
    await running.printed(/\[1\] up 2\n/);
    expect(await running.kill("SIGINT")).toMatchObject({ code: 130, stdout: "up 1\nup 2\n[1] up 1\n[1] up 2\n" });
  });

  test("a closed stdout is no error, and the job's own code still counts", async () => {
    const { code, stdout, stderr } = await run([], "seq 1000000; exit 4", inShell('"$@" | head -1'));
    expect({ code, stdout }).toEqual({ code: 4, stdout: "1\n" });
    expect(stderr).not.toMatch(/EPIPE/);
  });

  test("output that cannot be written is a failure", async () => {
    const { code, stderr } = await run([], "echo lost", inShell('"$@" >/dev/full'));
    expect(code).toBe(125);
    expect(stderr).toMatch(/cannot write to stdout: ENOSPC/);
  });
});

describe("exit codes", () => {
  test.each([
    [7, ["-n", "3"], "[ $CREEL_INDEX != 1 ] || exit 7", /failed: instance 1 exited with code 7/],
    [137, [], "kill -KILL $$", /exited with code 137/],
    [124, ["--timeout", "200ms"], "trap 'exit 0' TERM; sleep 100 & wait", /failed: stopped at its timeout/],
  ])("%i for %j %s", async (expected, flags, script, message) => {
    const { code, stderr } = await run(flags, script);
    expect(code).toBe(expected);
    expect(stderr).toMatch(message);
  });

  test("125 for a job that could not start", async () => {
    box.write("lacking.yaml", `command: "true"\nfiles: ["file://${box.path("absent")}"]`);
    const { code, stderr } = await box.creel(["run", "-f", "lacking.yaml"]);
    expect(code).toBe(125);
    expect(lines(stderr)).toEqual([
      expect.stringMatching(/submitted/),
      expect.stringMatching(/could not start.*absent/),
    ]);
  });

  test("143 when somebody else kills it", async () => {
    const running = start([], "echo up; sleep 100");
    await running.printed(/up\n/);
    await box.kill(await idOf(running));
    expect(await running.ended).toMatchObject({ code: 143, stderr: expect.stringMatching(/was killed by user/) });
  });

  test.each([
    ["SIGINT", 130],
    ["SIGTERM", 143],
  ])("%s kills the job and waits for its last words", async (signal, code) => {
    const running = start([], "trap 'echo bye; exit' TERM; echo up; sleep 100 & wait");
    await running.printed(/up\n/);
    expect(await running.kill(signal)).toMatchObject({ code, stdout: "up\nbye\n" });
    expect((await box.app(await idOf(running))).state).toBe("killed");
  });

  test.each([
    [[], /give a job file with -f/],
    [["job.yaml"], /"job.yaml" stands alone; put a job file after -f, or a command after --/],
    [["echo", "--", "hi"], /"echo" stands alone/],
    [["--cpu", "2", "--", "true"], /unknown option '--cpu' \(did you mean --cpus\?\); see `creel run --help`/],
    [["--mem", "lots", "--", "true"], /--mem: .*"lots" is not a size/],
    [["--max-per-node", "0", "--", "true"], /--max-per-node: .*from 1 to/],
    [["-e", "NOVALUE", "--", "true"], /--env.*Write NAME=VALUE/],
    [["--queue", "nowhere", "--", "true"], /nowhere/],
    [["--upload", "absent.txt", "--", "true"], /absent.txt": there is no such file/],
    [["-f", "typo.yaml"], /typo.yaml line 2: instance: unknown key; did you mean "instances"/],
    [["--local", "--detach", "--", "true"], /cannot go with --detach/],
    [["--local", "--server", "http://127.0.0.1:1", "--", "true"], /cannot go with --server/],
    [["--config", "creel.yaml", "--", "true"], /only with --local/],
  ])("125 and one line for %j, with nothing submitted", async (args, message) => {
    box.write("typo.yaml", "command: ls\ninstance: 2\n");
    const newest = async () => (await box.api("GET", "/apps?limit=1")).apps[0]?.id;
    const before = await newest();
    const { code, stdout, stderr } = await box.creel(["run", ...args]);
    expect({ code, stdout, stderr: lines(stderr) }).toEqual({
      code: 125,
      stdout: "",
      stderr: [expect.stringMatching(message)],
    });
    expect(await newest()).toBe(before);
  });
});

describe("the job", () => {
  test("flags override the file, whose paths are relative to it", async () => {
    box.write("jobs/show.sh", '#!/bin/sh\necho "$A $B $(cat extra.txt)"\n', { mode: 0o755 });
    box.write("extra.txt", "uploaded");
    box.write(
      "jobs/job.yaml",
      `{ name: filed, command: ./show.sh, files: [show.sh], env: { A: 5.10, B: old }, tags: [one],
         resources: { cpus: 2, mem: 64M }, placement: { require: { disk: hdd } } }`,
    );
    const flags = "--name flagged -e B=x=y --tag two --cpus .5 --priority -3 --upload extra.txt --require disk=ssd";
    const running = box.start(["run", "-f", "jobs/job.yaml", ...flags.split(" ")]);
    expect(await running.ended).toMatchObject({ code: 0, stdout: "5.10 x=y uploaded\n" });
    expect(await box.app(await idOf(running))).toMatchObject({
      name: "flagged",
      tags: ["one", "two"],
      priority: -3,
      resources: { cpus: 0.5, mem: 64 },
    });
  });

  test("the words after -- are run as given", async () => {
    const { stdout } = await box.creel([
      "run",
      "--",
      "printf",
      "%s|",
      "$HOME",
      "a b",
      "--",
      "--local",
      "",
      "--version",
    ]);
    expect(stdout).toBe("$HOME|a b|--|--local||--version|");
  });

  test("--detach prints the id alone, and leaves the job running", async () => {
    const { code, stdout, stderr } = await run(["--detach"], "sleep 100");
    expect({ code, stdout, stderr }).toEqual({
      code: 0,
      stdout: expect.stringMatching(/^application_\d+_\d+\n$/),
      stderr: "",
    });
    expect((await box.kill(stdout.trim())).state).toBe("killed");
  });

  test("it says why the job waits, once for each reason, and names no other application", async () => {
    const blocker = await box.submit({ command: "sleep 100", resources: { cpus: 64 } });
    const running = start([], "echo ran");
    await running.printed(/waiting: needs 1 CPU; the most free/);
    await box.api("POST", "/nodes/ash/freeze");
    await running.printed(/waiting: no node that it could use takes work.*waiting alone cannot help/);
    await box.kill(blocker);
    await box.api("POST", "/nodes/ash/activate");
    const { code, stdout, stderr } = await running.ended;
    expect({ code, stdout }).toEqual({ code: 0, stdout: "ran\n" });
    expect(stderr.match(/waiting:/g)).toHaveLength(2);
    expect(new Set(stderr.match(/application_\w+/g))).toEqual(new Set([await idOf(running)]));
  });
});

describe("a lost server", () => {
  test("run and logs -f resume with nothing lost or repeated", async () => {
    const gates = [box.gate(), box.gate()];
    const script = `seq 20000; printf 20; ${gates[0].wait}; echo 001; seq 20002 40000; ${gates[1].wait}; seq 40001 60000`;
    const [one, two] = [start([], script), start(["-n", "2"], script)];
    const following = box.start(["logs", "-f", await idOf(one)]);
    const all = [one, two, following];
    await Promise.all(all.map((each) => each.printed(/20000\n/)));
    for (const [turn, signal] of ["SIGKILL", "SIGTERM"].entries()) {
      await server.kill(signal);
      await Promise.all(all.map((each) => each.printed(new RegExp(`(reconnecting.*){${turn + 1}}`, "s"))));
      gates[turn].open();
      server = await box.startServer();
      await Promise.all(all.map((each) => each.printed(new RegExp(`(reconnected.*){${turn + 1}}`, "s"))));
    }
    expect(await one.ended).toMatchObject({ code: 0, stdout: numbers(1, 60000) });
    expect(await following.ended).toMatchObject({ code: 0, stdout: numbers(1, 60000) });
    const mixed = lines((await two.ended).stdout);
    for (const prefix of ["[0] ", "[1] "]) {
      const own = mixed.filter((line) => line.startsWith(prefix));
      expect(own.map((line) => `${line.slice(4)}\n`).join("")).toBe(numbers(1, 60000));
    }
  });

  test("Ctrl-C kills the job once the server is back, and a second one leaves at once", async () => {
    const [patient, hasty] = [start([], "echo up; sleep 100"), start([], "echo up; sleep 100")];
    await Promise.all([patient.printed(/up\n/), hasty.printed(/up\n/)]);
    await server.kill();
    patient.child.kill("SIGINT");
    await expect.poll(() => (hasty.child.kill("SIGINT") ? undefined : hasty.child.exitCode)).toBe(130);
    expect((await hasty.ended).stderr).toMatch(/may still be running/);

    server = await box.startServer();
    expect((await patient.ended).code).toBe(130);
    expect((await box.app(await idOf(patient))).state).toBe("killed");
    expect((await box.app(await idOf(hasty))).state).toBe("running");
  });
});

test("a lost node's attempt is reported, and its retry is followed", async () => {
  const own = new Sandbox();
  onTestFinished(() => own.close());
  await own.startServer(["--config", own.write("creel.yaml", "nodeTimeout: 3s")]);
  const ash = await own.startAgent("ash");
  const script = "echo on $CREEL_NODE; [ $CREEL_NODE = birch ] || sleep 100";
  const running = own.start(["run", "--retries", "1", "--", "sh", "-c", script]);
  await running.printed(/on ash\n/);
  await Promise.all([ash.kill(), own.startAgent("birch")]);
  const { code, stdout, stderr } = await running.ended;
  expect({ code, stdout }).toEqual({ code: 0, stdout: "on ash\non birch\n" });
  expect(stderr).toMatch(/output may be missing: .*node ash, which was lost.*attempt 2 is on node birch/s);
});
