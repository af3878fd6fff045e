import { execSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { accessTo } from "../../src/agent/link/server-access.ts";
import { OutputKeeper } from "../../src/agent/outputs/keeper.ts";
import { surveyOutputs } from "../../src/agent/outputs/survey.ts";
import { limits } from "../../src/model/limits.ts";
import { newSandbox } from "../support/processes.ts";

const plan = { declared: null, maxBytes: 1e6, uid: undefined, inputs: [] };

function folderAfter(command: string) {
  const box = newSandbox();
  const folder = { id: "c", work: box.path("work"), logs: box.path("logs") };
  mkdirSync(folder.work);
  execSync(command, { cwd: folder.work, shell: "bash" });
  return folder;
}

test("a folder with too many files is left out whole, and crowds out neither the checkpoint nor a result", async () => {
  const { outputFiles } = limits;
  limits.outputFiles = 10;
  onTestFinished(() => void Object.assign(limits, { outputFiles }));
  const folder = folderAfter(
    "mkdir -p a/b plots z/{big,ck}; touch a/b/{1..20} plots/1 scores z/big/{1..20} z/ck/state",
  );
  const { entries, notKept } = await surveyOutputs(folder, { ...plan, checkpoint: "z/ck" }, false);
  expect(entries.map(({ path }) => path)).toEqual(["plots/1", "scores", "z/ck/state"]);
  expect(notKept.map(({ path }) => path)).toEqual(["z/big", "a"]);
  const declared = await surveyOutputs(folder, { ...plan, declared: ["a/b"] }, true);
  expect(declared.problem).toMatch(/^its output "a.b" would pass the limit of \d+ files/);
});

test("a declared output may be a link only to another, and links stay good elsewhere", async () => {
  const folder = folderAfter("mkdir run; touch run/m; ln -s $PWD/run latest; ln -s ../run/m run/up; mkfifo pipe");
  const survey = (...declared) => surveyOutputs(folder, { ...plan, declared }, true);
  expect((await survey("latest")).problem).toBe('its output "latest" is a link to "run", which is no output');
  expect((await survey("pipe")).problem).toBe('it did not make its output "pipe"');
  const { problem, entries } = await survey("latest", "run");
  expect([problem, ...entries.map(({ target }) => target)]).toEqual([undefined, "run", undefined, "m"]);
});

test("nothing is taken from a folder that a job has linked in the place of its logs", async () => {
  const folder = folderAfter("mkdir -p ../volume/data; ln -s volume ../logs");
  expect((await surveyOutputs(folder, plan, true)).entries).toEqual([]);
  expect(readdirSync(folder.logs)).toEqual(["data"]);
});

test("a gang's member keeps its checkpoint when it succeeds", async () => {
  const folder = folderAfter("mkdir ck; touch ck/state result");
  const kept = async (more) =>
    (await surveyOutputs(folder, { ...plan, declared: ["result"], checkpoint: "ck", ...more }, true)).entries.length;
  expect([await kept({}), await kept({ isGang: true })]).toEqual([1, 2]);
});

test("a full disk on the server is waited out, until the container is told to stop", async () => {
  const stored = { manifest: "m", files: 1, bytes: 0 };
  const statuses = [507, 507, 200];
  const server = createServer(async (request, response) => {
    await buffer(request);
    response.writeHead(statuses.shift()).end(JSON.stringify({ ...stored, error: { message: "the disk is full" } }));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const keeper = new OutputKeeper(accessTo(`http://127.0.0.1:${server.address().port}`), { warn() {} });
  const keep = (isWanted) => keeper.keep(folderAfter("touch a"), plan, { cause: "exited", code: 0 }, true, isWanted);
  expect(await keep(() => false)).toMatchObject({ cause: "outputsFailed" });
  expect(await keep(() => true)).toMatchObject({ cause: "exited", outputs: stored });
});
