import { execFile } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { YarnRpc } from "../support/yarn-rpc.ts";

const env = { NODE_OPTIONS: `--require ${JSON.stringify(join(projectRoot, "test/support/loaded-bundles.cjs"))}` };
const loadedIn = (stderr: string, how = "\\w+") =>
  stderr.match(new RegExp(`(?<=^loaded )\\S+(?= ${how}$)`, "gm")) ?? [];

function copyInstall(box) {
  for (const name of ["package.json", "bin", "dist/bin"])
    cpSync(join(projectRoot, name), box.path("install", name), { recursive: true });
  symlinkSync(join(projectRoot, "node_modules"), box.path("install/node_modules"));
  const fileIn = (folder, name) => {
    const found = readdirSync(box.path("install", folder)).find((each) => new RegExp(`^${name}-.{8}\\.cjs`).test(each));
    return box.path("install", folder, found);
  };
  return {
    entry: relative(projectRoot, box.path("install/bin/creel.js")),
    sourceOf: (name) => fileIn("dist/bin", name),
    cacheOf: (name) => fileIn("dist/bin/code-cache", name),
    makeCache: () => promisify(execFile)(process.execPath, [box.path("install/bin/make-code-cache.js")]),
  };
}

test("a server starts from the cache, and loads the dear parts only when they are used", async () => {
  const box = newSandbox();
  const server = await box.startServer([], { env });
  await server.printed(/Hadoop's RPC is on port/);
  const atStart = loadedIn(server.stderr);
  // On Node 20 the cache no longer serves after the first second, which a busy machine may need for less than this.
  expect(loadedIn(server.stderr, "cached")).toEqual(expect.arrayContaining(["main", "server"]));
  const dear = [
    "settings-file",
    "job-of",
    "job-keys",
    "croner",
    "re2js",
    "tokens_pb",
    "hadoop-rpc",
    "proxy",
    "native",
    "mesos",
  ];
  expect(atStart.filter((name) => dear.includes(name) || name.endsWith("_pb"))).toEqual([]);

  await Promise.all([box.api("GET", "/apps"), box.api("GET", "/nodes"), box.request("GET", "/master/state")]);
  await (await YarnRpc.of(box)).newId();
  await server.printed(/loaded hadoop-rpc/);
  const later = loadedIn(server.stderr).filter((name) => ["native", "mesos", "hadoop-rpc"].includes(name));
  expect(later.sort()).toEqual(["hadoop-rpc", "mesos", "native"]);
});

test("`creel run` loads the cron library only for a schedule", async () => {
  const box = newSandbox();
  const loadedFor = async (job) =>
    loadedIn((await box.creel(["run", "--local", "-f", box.write("job.yaml", job)], { env })).stderr);
  const plain = await loadedFor("command: 'true'");
  expect([plain.includes("job"), plain.includes("croner")]).toEqual([true, false]);
  expect(await loadedFor("{ name: a, command: 'true', schedule: { cron: '0 * * * *' } }")).toContain("croner");
});

test("a cache that is damaged, cut short, stale or missing is passed over, and only the install's script makes a new one", async () => {
  const box = newSandbox();
  const { entry, sourceOf, cacheOf, makeCache } = copyInstall(box);
  const run = () => box.creel(["run", "--local", "--", "echo", "hi"], { entry, env });
  const damaged = readFileSync(cacheOf("main"));
  writeFileSync(cacheOf("main"), damaged.fill(7, damaged.length >> 1, (damaged.length >> 1) + 1000));
  truncateSync(cacheOf("run"), 2);
  rmSync(cacheOf("rolldown-runtime"));
  // V8 itself would notice only a change of length.
  const source = readFileSync(sourceOf("local-cluster"), "utf8");
  writeFileSync(sourceOf("local-cluster"), source.replace("agent has ended", "AGENT has ended"));
  const spoilt = ["main", "run", "rolldown-runtime", "local-cluster"];

  const first = await run();
  expect(first).toMatchObject({ code: 0, stdout: "hi\n" });
  expect(loadedIn(first.stderr, "compiled")).toEqual(expect.arrayContaining(spoilt));
  expect(statSync(cacheOf("run")).size).toBe(2);

  await makeCache();
  expect(loadedIn((await run()).stderr, "cached")).toEqual(expect.arrayContaining(spoilt));
});

test("an install that cannot take the cache still succeeds, and says so", async () => {
  const box = newSandbox();
  const { entry, makeCache } = copyInstall(box);
  rmSync(box.path("install/dist/bin/code-cache"), { recursive: true });
  box.write("install/dist/bin/code-cache", "");
  expect((await makeCache()).stderr).toMatch(/start more slowly/);
  expect(await box.creel(["run", "--local", "--", "echo", "hi"], { entry })).toMatchObject({ code: 0, stdout: "hi\n" });
});
