import { afterAll, beforeAll, expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { everyCommand } from "../support/commands.ts";
import { expectDone, service, startDeploy } from "../support/jobs.ts";
import { Sandbox } from "../support/sandbox.js";
import { startWithTokens } from "../support/secrets.ts";

/** These print no result of their own. */
const withoutJson = [
  "",
  "config",
  "cache",
  "outputs",
  "secret",
  "token",
  "exec",
  "completion",
  "up",
  "server",
  "agent",
];
/** Other files run these, which need a stopped cluster or agent. */
const triedElsewhere = ["restore", "copy-cluster", "nodes remove"];

const key = expect.stringMatching(/^[0-9a-f]{64}$/);
const list = expect.any(Array);
/** Each command's other words, and a part of what it prints. They run in this order. */
const trials = {
  run: ["-d --name idle --type service -n 0 -- true", { app: { name: "idle" } }],
  ls: ["", [{ name: "idle" }, { name: "web" }, { name: "done" }]],
  status: ["idle", { app: { name: "idle" }, containers: [] }],
  logs: ["done", { file: "stdout", line: "hello" }],
  wait: ["done", [{ state: "succeeded" }]],
  get: ["done", { files: 0 }],
  "outputs rm": ["done", [{ files: 0 }]],
  space: ["", { users: expect.arrayContaining([expect.objectContaining({ user: "admin" })]) }],
  rerun: ["-d done", { app: { name: "done" } }],
  spec: ["idle", { type: "service", command: ["true"] }],
  scale: ["idle 0", { instances: { total: 0 } }],
  why: ["idle", { waiting: null }],
  plan: ["-- true", { placements: [{ node: "ash" }] }],
  nodes: ["", [{ name: "ash" }]],
  "nodes freeze": ["ash", { state: "frozen" }],
  "nodes drain": ["ash", { name: "ash" }],
  "nodes activate": ["ash", { state: "active" }],
  queues: ["", [{ name: "default" }]],
  usage: ["", { by: "user", groups: list, oversized: list }],
  "config check": ["creel.yaml", { queues: list }],
  "config reload": ["", [{ name: "default" }]],
  "config import": ["conf", { yaml: expect.stringContaining("etl"), leftOut: list, warnings: list }],
  "cache put": ["creel.yaml", { key }],
  "cache ls": ["", { entries: [{ key }] }],
  "cache use": ["idle creel.yaml", { path: expect.stringMatching(/creel.yaml$/) }],
  "cache release": ["idle creel.yaml", {}],
  "cache clean": ["--all", { entries: 1 }],
  kill: ["idle 1", [{ state: "killed" }, { state: "succeeded" }]],
  deploy: ["--name daily --cron @yearly -- true", { job: { name: "daily" }, changed: true, result: null }],
  jobs: ["", [{ name: "daily" }, { name: "web" }]],
  "jobs run": ["daily", { runs: [{ outcome: "started" }] }],
  "jobs pause": ["daily", { paused: true }],
  "jobs resume": ["daily", { paused: false }],
  "jobs rm": ["daily", { name: "daily" }],
  promote: ["web", { job: { version: 2 }, result: "succeeded" }],
  rollback: ["web", { job: { version: 1 }, changed: true, result: "succeeded" }],
  restart: ["web", { app: { rollout: { kind: "restart" } }, result: "succeeded" }],
  "secret set": ["WORD", { name: "WORD" }],
  "secret ls": ["", [{ name: "WORD" }]],
  "secret rm": ["WORD", { name: "WORD" }],
  "token create": ["--user bo", { user: "bo", token: expect.stringMatching(/^creel_/) }],
  "token ls": ["", expect.arrayContaining([expect.objectContaining({ user: "bo" })])],
  "token revoke": ["SPARE", { id: expect.any(String) }],
  env: ["", { HADOOP_CONF_DIR: expect.any(String) }],
  backup: ["--data data copy", { folder: expect.stringMatching(/copy$/) }],
};

const box = new Sandbox();
let spare;
beforeAll(async () => {
  box.write("conf/fair-scheduler.xml", '<allocations><queue name="etl"/></allocations>');
  const { admin, tokenOf } = await startWithTokens(box, [
    "--config",
    box.write("creel.yaml", "queues: { default: {} }"),
  ]);
  box.token = admin;
  spare = await tokenOf("cy");
});
afterAll(() => box.close());

test("run prints its job's lines, and then the application", async () => {
  const { code, stdout } = await box.creel(["run", "--json", "--name", "done", "--", "printf", "hello"]);
  const lines = stdout
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([code, ...lines]).toMatchObject([0, { index: 0, line: "hello" }, { app: { state: "succeeded" } }]);
});

test("deploy returns when its canaries are ready", async () => {
  await expectDone(startDeploy(box, service()));
  const stdout = await expectDone(startDeploy(box, service(), ["--json", "--canary", "1", "-e", "WORD=2"]));
  expect(JSON.parse(stdout)).toMatchObject({ job: { app: { ready: 1 } }, result: "awaitingPromotion" });
});

test("every command that prints a result takes --json, and is tried here", () => {
  const commands = everyCommand(createProgram()).map(([path, { options }]) => ({
    path: path.slice("creel ".length),
    hasJson: options.some(({ long }) => long === "--json"),
  }));
  const paths = (wanted) => commands.flatMap(({ path, hasJson }) => (hasJson === wanted ? path : [])).sort();
  expect(paths(false)).toEqual(withoutJson.sort());
  expect(paths(true)).toEqual([...Object.keys(trials), ...triedElsewhere].sort());
});

test.each(Object.entries(trials))("%s prints JSON alone", async (path, [words, expected]) => {
  const args = `${path} --json ${words.replace("SPARE", spare)}`.trim().split(" ");
  const { code, stdout, stderr } = await box.creel(args, { prefix: ["sh", "-c", 'echo hush | "$@"', "sh"] });
  expect(code, stderr).toBe(0);
  expect([JSON.parse(stdout)]).toMatchObject([expected]);
});
