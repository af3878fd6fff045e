import { cpSync, existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { afterEach, beforeEach, expect, test } from "vitest";
import { projectRoot, Sandbox } from "../support/sandbox.js";

let box;
beforeEach(() => {
  box = new Sandbox();
  mkdirSync(box.path("tmp"));
});
afterEach(() => box.close());

const start = (command, args, cwd?) =>
  box.start([command, "--local", ...args], { cwd, env: { TMPDIR: box.path("tmp") } });
const leftovers = () => readdirSync(box.path("tmp"));

test("the wordcount example runs with no cluster, and leaves nothing behind", async () => {
  const { code, stdout } = await start("run", ["-f", "examples/wordcount/job.yaml"], projectRoot).ended;
  expect(code).toBe(0);
  expect(stdout.trimEnd().split("\n").sort()).toEqual([
    "[0] texts/part-0.txt: 32 words; most often a (5), willow (3), the (3)",
    "[1] texts/part-1.txt: 29 words; most often the (6), tide (3), and (3)",
    "[2] texts/part-2.txt: 29 words; most often a (4), thread (4), is (2)",
  ]);
  expect(leftovers()).toEqual([]);
});

test("a job's queue needs no configuration, and its exit code is passed on", async () => {
  expect((await start("run", ["--queue", "analytics.etl", "--", "sh", "-c", "exit 9"]).ended).code).toBe(9);
  expect(leftovers()).toEqual([]);
});

test("a job that can never be placed fails at once", async () => {
  const { code, stderr } = await start("run", ["--require", "disk=tape", "--", "true"]).ended;
  expect(code).toBe(125);
  expect(stderr).toMatch(/cannot run on this machine alone: no node has disk=tape/);
  expect(leftovers()).toEqual([]);
});

test("a job with secrets is refused, and is told what can take their place", async () => {
  const { code, stderr } = await start("run", ["--secret", "KEY", "--", "true"]).ended;
  expect([code, stderr]).toEqual([125, expect.stringMatching(/has no secrets; .*--env or --upload/)]);
  box.write("job.yaml", "{ image: '127.0.0.1:1/private', imageSecret: LOGIN }");
  expect((await start("run", ["-f", "job.yaml"]).ended).stderr).toMatch(/has no secrets; run the job on `creel up`\n/);
});

test("output that was cut at the log limit is never passed off as a success", async () => {
  box.write("creel.yaml", "maxLogSize: 1M");
  const { code, stderr } = await start("run", ["--config", "creel.yaml", "--", "seq", "300000"]).ended;
  expect(code).not.toBe(0);
  expect(stderr).toMatch(/passed maxLogSize \(1 MiB\)/);
});

test("plan takes --local and --config as run does", async () => {
  box.write("creel.yaml", "queues: { default: { max: { mem: 64M } } }");
  const { stdout } = await start("plan", ["--config", "creel.yaml", "--json", "--", "true"]).ended;
  expect(JSON.parse(stdout)).toMatchObject({
    placements: [],
    waiting: { reason: "queueMaximum", waitingHelps: false },
  });
});

test("Ctrl-C ends the job and the cluster", async () => {
  const running = start("run", ["--", "sh", "-c", "echo pid $$; exec sleep 100"]);
  const [, pid] = await running.printed(/pid (\d+)\n/);
  expect((await running.kill("SIGINT")).code).toBe(130);
  expect(existsSync(`/proc/${pid}`)).toBe(false);
  expect(leftovers()).toEqual([]);
});

test("an install that has skipped SQLite's binary says how to get it", async () => {
  const sqlite = "node_modules/better-sqlite3";
  for (const name of ["bin", "dist/bin", "package.json", `${sqlite}/lib`, `${sqlite}/package.json`])
    cpSync(join(projectRoot, name), box.path("install", name), { recursive: true });
  for (const name of readdirSync(join(projectRoot, "node_modules")).filter((each) => each !== "better-sqlite3"))
    symlinkSync(join(projectRoot, "node_modules", name), box.path("install/node_modules", name));

  const entry = relative(projectRoot, box.path("install/bin/creel.js"));
  expect(await box.creel(["run", "--local", "--", "true"], { entry })).toMatchObject({
    code: 125,
    stderr: expect.stringMatching(/^creel: .*SQLite's binary; run `npm rebuild better-sqlite3 .*\n$/),
  });
});

test("a job that fails for lack of a file that was not uploaded is told so", async () => {
  box.write("count.sh", "echo 3");
  const { stderr } = await start("run", ["--", "sh", "count.sh"]).ended;
  expect(stderr).toMatch(/^creel: .*without your count.sh; if it needs that, add count.sh to its `files`/m);
});
