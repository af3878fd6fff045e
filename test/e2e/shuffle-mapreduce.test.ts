import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, renameSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { buffer, text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { fetchLimits } from "../../src/agent/hadoop/shuffle/mapreduce/service.ts";
import { containerIdOf } from "../../src/hadoop/wire/ids.ts";
import { WritableReader } from "../../src/hadoop/wire/writable.ts";
import { fetchMapOutput, indexOf, jobToken, mapOutputPath, sign, writeMapOutput } from "../support/map-output.js";
import { expectRefusal } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
const disks = ["disk1", "disk2"].map((name) => box.path(name));
const flags = ["--local-dir", disks.join()];
let rpc;
let agent;
let server;

beforeAll(async () => {
  for (const disk of disks) mkdirSync(disk);
  server = await box.startServer();
  agent = await box.startAgent("ash", flags);
  rpc = await YarnRpc.of(box);
});
afterAll(() => box.close());

/** A job with one task, which has ended. */
async function startJob(key = "the key") {
  const am = await rpc.unmanagedAm();
  const [container] = await am.ask(1);
  const services = [{ name: "mapreduce_shuffle", data: jobToken(key) }];
  const started = await am.start(container, "echo $LOCAL_DIRS $NM_AUX_SERVICE_mapreduce_shuffle", { services });
  await am.nextEnd();
  const [folders, announced] = (await box.api("GET", `/containers/${containerIdOf(container.id)}/logs/stdout`)).split(
    " ",
  );
  const { port } = container.node;
  const fetch = (reduce, maps, more?) => fetchMapOutput(port, mapOutputPath(am.id, reduce, maps), key, more);
  return { id: am.id, am, key, port, started, announced, folders: folders.split(","), fetch };
}

async function partsIn(response) {
  expect(response.statusCode).toBe(200);
  const reader = new WritableReader(await buffer(response), "the reply");
  const parts = [];
  while (reader.rest.length > 0) {
    const [map, length, rawLength, reduce] = [reader.text(), reader.vint(), reader.vint(), reader.vint()];
    expect(rawLength).toBe(length + 1000);
    parts.push([map, reduce, reader.take(length).toString()]);
  }
  return parts;
}

const outcomeOf = async (response) => `${response.statusCode} ${await text(response)}`;

test("a reducer gets its part of each map, from whichever disk has it, at the port that its AM was told", async () => {
  const job = await startJob();
  expect(job.started.services).toMatchObject([{ name: "mapreduce_shuffle" }]);
  const told = [job.started.services[0].data, Buffer.from(job.announced, "base64")];
  expect(told.map((bytes) => Buffer.from(bytes).readInt32BE())).toEqual([job.port, job.port]);
  expect(job.folders).toEqual(disks.map((disk) => expect.stringMatching(`^${disk}/`)));

  const large = "x".repeat(700_000);
  writeMapOutput(job.folders, "m0", ["a0", large]);
  writeMapOutput([job.folders[1]], "m1", ["b0", ""]);
  const response = await job.fetch(1, "m0,m1&dag=1");
  const hash = sign(job.key, `${job.port}${mapOutputPath(job.id, 1, "m0,m1&dag=1")}`);
  expect(response.headers).toMatchObject({ name: "mapreduce", version: "1.0.0", replyhash: sign(job.key, hash) });
  expect(await partsIn(response)).toEqual([
    ["m0", 1, large],
    ["m1", 1, ""],
  ]);
  expect(await partsIn(await job.fetch(0, "m1"))).toEqual([["m1", 0, "b0"]]);
});

test("a wrong request gets the status that Hadoop gives, and one job's key opens nothing of another's", async () => {
  const [job, other] = [await startJob(), await startJob("another key")];
  writeMapOutput(job.folders, "m0", ["mine"]);
  writeMapOutput(other.folders, "his", ["secret"]);
  const at = (path: string) => fetchMapOutput(job.port, path, job.key);
  const cases = [
    [/^405/, job.fetch(0, "m0", { method: "POST" })],
    [/^400/, job.fetch(0, "m0", { headers: { version: "2.0.0" } })],
    [/^400 .*reduce/, job.fetch("0-3", "m0")],
    [/^400 .*more than once/, job.fetch("0&reduce=1", "m0")],
    [/^400 .*job/, at("/mapOutput?reduce=0&map=m0")],
    [/^400 .*map/, at(mapOutputPath(job.id, 0, "").replace("&map=", ""))],
    [/^401/, job.fetch(0, "m0", { headers: { UrlHash: sign("a guess", "") } })],
    [/^401/, job.fetch(0, "m0", { headers: { UrlHash: "" } })],
    [/^401/, at(mapOutputPath(other.id, 0, "his"))],
    [/^401/, at(mapOutputPath("application_1_0001", 0, "m0"))],
    [/^500 .*does not have it/, job.fetch(0, "m0,m9")],
    [/^500 .*no such reducer/, job.fetch(1, "m0")],
    [/^500 .*no such reducer/, job.fetch(-1, "m0")],
    [/^500 .*not the id/, job.fetch(0, `../../${other.id}/output/his`)],
  ] as const;
  for (const [expected, response] of cases) expect(await outcomeOf(await response)).toMatch(expected);
  await agent.printed(new RegExp(`a reducer of ${job.id} has failed to fetch`));
});

test("a link or a pipe that a job plants opens nothing, and a damaged index is not believed", async () => {
  const job = await startJob();
  const [folder] = job.folders;
  writeMapOutput([box.path("private")], "m", ["secret"]);
  const plants = {
    data: (path) => symlinkSync(box.path("private/output/m/file.out"), path),
    pipe: (path) => execFileSync("mkfifo", [path]),
  };
  for (const [map, plant] of Object.entries(plants)) {
    writeMapOutput([folder], map, ["secret"]);
    rmSync(`${folder}/output/${map}/file.out`);
    plant(`${folder}/output/${map}/file.out`);
  }
  symlinkSync(box.path("private/output/m"), `${folder}/output/folder`);
  const indexes = { past: indexOf([[2, 9]]), negative: indexOf([[-1, 2]]), cut: indexOf([[0, 2]]).subarray(1) };
  for (const [map, index] of Object.entries(indexes)) {
    writeMapOutput([folder], map, ["secret"]);
    writeFileSync(`${folder}/output/${map}/file.out.index`, index);
  }
  for (const map of [...Object.keys({ ...plants, ...indexes }), "folder"])
    expect(await outcomeOf(await job.fetch(0, map)), map).toMatch(/^500 /);

  renameSync(`${folder}/output`, `${folder}/moved`);
  symlinkSync(box.path("private/output"), `${folder}/output`);
  expect(await outcomeOf(await job.fetch(0, "m"))).toMatch(/^500 /);
});

test("a job whose reducers stall waits and is then told to back off, while another job is served", async () => {
  const [slow, other] = [await startJob(), await startJob()];
  writeMapOutput(other.folders, "m", ["free"]);
  const size = 1024 ** 3;
  writeMapOutput([slow.folders[0]], "m", [""]);
  writeFileSync(`${slow.folders[0]}/output/m/file.out.index`, indexOf([[0, size]]));
  truncateSync(`${slow.folders[0]}/output/m/file.out`, size);

  const stop = new AbortController();
  const stall = () =>
    slow.fetch(0, "m", { signal: AbortSignal.any([stop.signal]) }).then((reply) => reply.on("error", () => {}));
  await Promise.all(Array.from({ length: fetchLimits.transfersOfJob }, stall));
  const waiting = Array.from({ length: fetchLimits.waitingOfJob + 1 }, stall);
  expect(await Promise.any(waiting)).toMatchObject({ statusCode: 429, headers: { "retry-after": "1000" } });
  expect(await partsIn(await other.fetch(0, "m"))).toEqual([["m", 0, "free"]]);

  stop.abort();
  writeMapOutput(slow.folders, "next", ["served"]);
  await expect.poll(async () => outcomeOf(await slow.fetch(0, "next"))).toMatch(/^200 .*served/s);
  const open = () => execFileSync("ls", ["-l", `/proc/${agent.child.pid}/fd`], { encoding: "utf8" });
  await expect.poll(open).not.toContain(slow.id);
});

test("the output is served without the server, by a new agent with other disks, and goes when the job ends", async () => {
  const job = await startJob();
  writeMapOutput(job.folders, "m", ["kept"]);
  await Promise.all([agent.kill(), server.kill()]);
  agent = box.launchAgent("ash");
  await agent.printed(/no connection/);
  expect(await partsIn(await job.fetch(0, "m"))).toEqual([["m", 0, "kept"]]);

  server = await box.startServer();
  await agent.printed(/joined/);
  const drain = await box.creel(["nodes", "drain", "ash"]);
  expect(drain.stdout + drain.stderr).toMatch(/ash is draining.*waits for the end of application_.*shuffle data/s);
  expect((await job.am.allocate()).changedNodes).toMatchObject([{ id: { port: job.port }, state: 7, update: 2 }]);
  for (const id of (await box.node()).shuffleApps) await box.kill(id);
  expect(await box.node()).toMatchObject({ state: "drained", shuffleApps: [] });
  await expect.poll(async () => (await job.fetch(0, "m")).resume().statusCode).toBe(401);
  const roots = [box.path("ash/agent/shuffle"), ...disks.map((disk) => `${disk}/${readdirSync(disk)[0]}`)];
  await expect.poll(() => roots.flatMap((root) => readdirSync(root))).toEqual([]);
});

test("a disk that is missing at the start is refused by name, and one that fails later is left out", async () => {
  const missing = box.launchAgent("birch", ["--local-dir", box.path("absent")]);
  expectRefusal(await missing.ended, /--local-dir: cannot use .*absent/);

  const own = ["disk3", "disk4"].map((name) => box.path(name));
  for (const disk of own) mkdirSync(disk);
  await box.api("POST", "/nodes/ash/drain");
  await box.startAgent(
    "birch",
    own.flatMap((disk) => ["--local-dir", disk]),
  );
  rmSync(own[0], { recursive: true });
  expect((await startJob()).folders).toEqual([expect.stringContaining(own[1])]);
  rmSync(own[1], { recursive: true });
  await expect
    .poll(() => box.node("birch"))
    .toMatchObject({ state: "unhealthy", problem: expect.stringMatching(/--local-dir/) });
});
