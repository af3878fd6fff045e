import { mkdirSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { setSecret, startWithTokens } from "../support/secrets.ts";

const box = new Sandbox();
let cluster;
beforeAll(async () => {
  cluster = await startWithTokens(box, ["--config", box.write("creel.yaml", "maxOutputSize: 1M")]);
});
afterAll(() => box.close());

const listing = (id: string, index = 0) => box.api("GET", `/apps/${id}/outputs/${index}`);
const pathsOf = async (id: string) => (await listing(id)).entries.map(({ path }) => path);
const text = (...path: string[]) => readFileSync(box.path(...path), "utf8");

test("what a command makes is kept however it ends, and its files and secrets are not", async () => {
  await setSecret(box, "KEY", "hidden");
  box.write("given.txt", "given");
  const command = `echo 0.93 >scores.csv; mkdir -p a/b empty $LOG_DIRS/tb; seq 50000 >'a/b/é ?#.txt'; : >a/none; echo x >$LOG_DIRS/tb/events
    printf '#!/bin/sh' >run; chmod +x run; ln -s ../run a/link; ln -s /etc/passwd out; mkfifo pipe; exit 3`;
  const ran = await box.creel([
    "run",
    "--name",
    "made",
    "--upload",
    "given.txt",
    "--secret",
    "KEY:key",
    "--",
    "bash",
    "-c",
    command,
  ]);
  expect([ran.code, ran.stderr]).toEqual([
    3,
    expect.stringMatching(/kept 5 files \(282.*`creel get application_\S+ DIR`/),
  ]);
  expect(await pathsOf("made")).toEqual([
    "LOG_DIRS.tb/events",
    "a/b/é ?#.txt",
    "a/link",
    "a/none",
    "empty",
    "out",
    "run",
    "scores.csv",
  ]);

  const got = await box.creel(["get", "made", "got"]);
  expect([got.code, got.stderr]).toEqual([
    0,
    expect.stringContaining('left out "out", which is a link to "/etc/passwd"'),
  ]);
  expect([text("got/scores.csv"), text("got/a/b/é ?#.txt").length, readlinkSync(box.path("got/a/link"))]).toEqual([
    "0.93\n",
    288894,
    "../run",
  ]);
  expect([statSync(box.path("got/run")).mode & 0o100, readdirSync(box.path("got/empty"))]).toEqual([0o100, []]);
  expect((await box.creel(["get", "made", "--list"])).stdout).toMatch(/^0 +5 B\w* +scores.csv$/m);
});

test("a job submits another with its own token, waits for it and fetches its outputs", async () => {
  const command = `creel() { "${process.execPath}" "${projectRoot}/bin/creel.js" "$@"; }
    id=$(creel run -d --cpus 0.1 -- bash -c 'echo 42 >answer') && creel wait -q $id && creel get $id >&2 && cat answer`;
  expect(await box.run({ command, resources: { cpus: 0.9 } })).toMatchObject({ state: "succeeded", stdout: "42\n" });
});

test("get overwrites nothing in silence, and writes through no link", async () => {
  const { id } = await box.run({ command: "echo $CREEL_INDEX >x; echo same >y", instances: 2 });
  box.write("twice/1/x", "mine");
  const refused = await box.creel(["get", id, "twice"]);
  expect([refused.code, refused.stderr, readdirSync(box.path("twice"))]).toEqual([
    1,
    expect.stringMatching(/1\/x" would be overwritten/),
    ["1"],
  ]);
  expect((await box.creel(["get", id, "twice", "--overwrite"])).code).toBe(0);
  expect([text("twice/0/x"), text("twice/1/x"), (await box.creel(["get", id, "twice"])).code]).toEqual([
    "0\n",
    "1\n",
    0,
  ]);
  await box.creel(["get", id, "-i", "1", "one"]);
  expect(text("one/x")).toBe("1\n");

  for (const name of ["linked", "elsewhere"]) mkdirSync(box.path(name));
  symlinkSync("../elsewhere", box.path("linked/0"));
  expect((await box.creel(["get", id, "linked", "--overwrite"])).stderr).toContain("is not a folder");
  expect(readdirSync(box.path("elsewhere"))).toEqual([]);
});

test("outputs narrows what is kept, and one that is missing or too large fails the instance", async () => {
  const narrowed = await box.run({
    command: "mkdir -p plots/a; touch model plots/a/1 scratch",
    outputs: ["model", "./plots/"],
  });
  expect(await pathsOf(narrowed.id)).toEqual(["model", "plots/a/1"]);
  expect(await box.run({ command: "touch x", outputs: [] })).toMatchObject({ state: "succeeded", hasOutputs: false });
  expect(await box.run({ command: "true" })).toMatchObject({ state: "succeeded", hasOutputs: false });

  expect(await box.run({ command: "true", outputs: ["model"] })).toMatchObject({
    state: "failed",
    exit: { cause: "outputsFailed", message: 'it did not make its output "model"' },
  });
  const large = "head -c 2000000 /dev/zero >big; echo 1 >small";
  expect((await box.run({ command: large, outputs: ["big"] })).diagnostics).toMatch(
    /"big" would pass maxOutputSize, which is 1 MiB/,
  );
  const undeclared = await box.creel(["run", "--name", "large", "--", "sh", "-c", large]);
  expect([undeclared.code, undeclared.stderr]).toEqual([
    0,
    expect.stringContaining("a file was not kept, because it would pass"),
  ]);
  expect(JSON.stringify(await box.app("large"))).not.toContain("big");
  expect(await listing("large")).toMatchObject({ entries: [{ path: "small" }], notKept: [{ path: "big" }] });
});

test("a later attempt's files take the place of an earlier one's, and its checkpoint comes along", async () => {
  const command = "echo $CREEL_ATTEMPT >>ckpt/steps; touch attempt-$CREEL_ATTEMPT; [ $CREEL_ATTEMPT = 2 ]";
  const { id, state } = await box.run({ command, retries: 1, checkpoint: "ckpt/" });
  expect([state, await pathsOf(id)]).toEqual(["succeeded", ["attempt-2", "ckpt/steps"]]);
  expect(await box.api("GET", `/apps/${id}/outputs/0/content?path=ckpt/steps`)).toBe("1\n2\n");
  const cleared = await box.run({ command: "[ $CREEL_ATTEMPT = 2 ] || ! touch stale", retries: 1 });
  expect([cleared.state, await pathsOf(cleared.id)]).toEqual(["succeeded", []]);
});

test("outputs are in the file store, and only their owner and admins read them, by any way", async () => {
  const { id } = await box.run({ command: "mkdir d; echo -n abcdef >d/x; echo -n 12 >y" });
  const store = async (path: string, query: string, token?: string, method = "GET") => {
    const first = await box.request(method, `/webhdfs/v1/app-outputs/${id}${path}?op=${query}`, { token });
    const next = first.headers.location && new URL(first.headers.location);
    return next ? box.request(method, next.pathname + next.search, { token }) : first;
  };
  const namesIn = async (path: string) =>
    JSON.parse((await store(path, "LISTSTATUS")).text).FileStatuses.FileStatus.map((each) => each.pathSuffix);
  expect([await namesIn(""), await namesIn("/0"), await namesIn("/0/d")]).toEqual([["0"], ["d", "y"], ["x"]]);
  expect((await store("/0/d/x", "OPEN&offset=2&length=3")).text).toBe("cde");
  expect(JSON.parse((await store("/0", "GETCONTENTSUMMARY")).text).ContentSummary).toMatchObject({
    fileCount: 2,
    directoryCount: 2,
    length: 8,
  });
  expect([
    (await store("/0/z", "GETFILESTATUS")).status,
    (await store("/0/z", "MKDIRS", cluster.admin, "PUT")).status,
  ]).toEqual([404, 403]);

  const bo = await cluster.tokenOf("bo");
  expect((await store("/0/y", "OPEN", bo)).status).toBe(403);
  for (const path of ["", "/0", "/0/content?path=y"]) {
    await expect(box.api("GET", `/apps/${id}/outputs${path}`, undefined, bo)).rejects.toMatchObject({ status: 403 });
    await box.api("GET", `/apps/${id}/outputs${path}`, undefined, cluster.admin);
  }
  for (const token of [bo, cluster.admin])
    await expect(
      box.submit({ command: "true", files: [{ source: `output:${id}`, as: "in" }] }, token),
    ).rejects.toMatchObject({ status: 403 });
});

test("the file store lists a job's instances and their files from any name on", async () => {
  const command = "[ $CREEL_INDEX = 10 ] || { mkdir -p d/empty; touch a d/b z; ln -s a link; }";
  const { id } = await box.run({ command, instances: 12, resources: { cpus: 0.1, mem: 32 } });
  const namesAfter = async (path: string, name: string) => {
    const url = `/webhdfs/v1/app-outputs/${id}${path}?op=LISTSTATUS_BATCH&startafter=${name}`;
    const { partialListing, remainingEntries } = JSON.parse((await box.request("GET", url)).text).DirectoryListing;
    expect(remainingEntries).toBe(0);
    return partialListing.FileStatuses.FileStatus.map((each) => `${each.pathSuffix} ${each.type}`);
  };
  expect(await namesAfter("", "8")).toEqual(["9 DIRECTORY", "11 DIRECTORY"]);
  expect(await namesAfter("/11", "a")).toEqual(["d DIRECTORY", "z FILE"]);
  expect(await namesAfter("/11/d", "b")).toEqual(["empty DIRECTORY"]);
  expect(await namesAfter("/11", "z")).toEqual([]);
});

test("--local copies the outputs to a new folder, also when --out is in the way", async () => {
  const local = (...flags: string[]) =>
    box.creel(["run", "--local", ...flags, "--", "sh", "-c", "echo new >x"], { env: { CREEL_TOKEN: undefined } });
  expect((await local()).stderr).toContain("copied 1 file (4 B) to sh-outputs\n");
  box.write("taken/x", "old");
  expect((await local("--out", "taken")).stderr).toMatch(/would be overwritten.*\n.*to sh-outputs-2\n/);
  expect([text("sh-outputs/x"), text("sh-outputs-2/x"), text("taken/x")]).toEqual(["new\n", "new\n", "old"]);
});

test("equal outputs are stored once, and retention removes them only when no live job needs them", async () => {
  const own = newSandbox();
  await own.startServer(["--config", own.write("creel.yaml", "retention: { outputs: 1s }")]);
  await own.startAgent();
  const gate = own.gate();
  const made = await own.submit({ command: `${gate.wait}; seq 30000 >x`, instances: 2 });
  const held = own.gate();
  const reader = { command: "cat in/*/x | wc -l", files: [{ source: `output:${made}`, as: "in" }] };
  const later = await own.submit({ ...reader, after: [await own.submit({ command: held.wait })] });
  gate.open();
  await own.finished(made);
  const isLarge = (name: string) =>
    statSync(own.path("data/server/blobs", name), { throwIfNoEntry: false })?.size === 168_894;
  const copies = () => readdirSync(own.path("data/server/blobs"), { recursive: true }).filter(isLarge).length;
  expect(copies()).toBe(1);

  const unneeded = await own.run({ command: "touch x" });
  const statusOf = async (id: string) => (await own.request("GET", `/creel/v1/apps/${id}/outputs`)).status;
  await expect.poll(() => statusOf(unneeded.id)).toBe(404);
  held.open();
  await own.finished(later);
  expect(await own.log(later)).toBe("60000\n");
  await expect.poll(copies).toBe(0);
  await expect(own.submit(reader)).rejects.toThrow(/have been removed/);
});
