import { spawn } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { expectSame, pathOnNode, seq } from "../support/output.ts";
import { expectRefusal, isRunning, newSandbox, printedPids } from "../support/processes.ts";

/** A job that runs while its agent is gone. */
async function orphanedJob(flags = []) {
  const box = newSandbox();
  await box.startServer();
  const agent = await box.startAgent("ash", flags);
  const gate = box.gate();
  const id = await box.submit({ command: `echo $$; setsid sleep 100 & echo $!; ${gate.wait}; echo done; exit 3` });
  const pids = await printedPids(box, id, 2);
  const folder = await pathOnNode(box, id);
  await agent.kill();
  return { box, id, pids, gate, folder };
}

const cutShort = (path) => writeFileSync(path, existsSync(path) ? readFileSync(path).subarray(0, 20) : '{"cau');

describe.each(["auto", "polling"])("with --isolation %s", (isolation) => {
  const flags = ["--isolation", isolation];

  test.each([[["start.json"]], [["pid"]], [["start.json", "pid", "stop.json", "end.json"]]])(
    "a container whose %j is cut short is named, keeps its logs, and can be killed",
    async (names) => {
      const { box, id, pids, folder } = await orphanedJob(flags);
      for (const name of names) cutShort(join(folder, name));
      const agent = await box.startAgent("ash", flags);
      for (const name of names)
        expect(agent.stderr).toMatch(new RegExp(`${join(folder, name)} is damaged.*creel kill`));
      expect([pids.filter(isRunning), (await box.app(id)).state]).toEqual([pids, "running"]);
      expect(await box.creel(["kill", id])).toMatchObject({ code: 0 });
      expect([pids.filter(isRunning), await box.log(id)]).toEqual([[], `${pids.join("\n")}\n`]);
    },
  );
});

test.each([
  ["has no members", (path) => writeFileSync(path, "{}")],
  ["is gone", (path) => rmSync(path)],
])("a container whose start.json %s still runs to its own end", async (_, damage) => {
  const { box, id, pids, gate, folder } = await orphanedJob();
  damage(join(folder, "start.json"));
  await box.startAgent();
  gate.open();
  expect(await box.finished(id)).toMatchObject({ exitCode: 3, containers: 1 });
  expect([pids.filter(isRunning), await box.log(id)]).toEqual([[], `${pids.join("\n")}\ndone\n`]);
});

test("an instance whose outputs are lost with its start.json does not pass for a success", async () => {
  const box = newSandbox();
  await box.startServer();
  const [agent, gate] = [await box.startAgent(), box.gate()];
  const id = await box.submit({ command: `echo $$; ${gate.wait}; touch result` });
  await printedPids(box, id, 1);
  const folder = await pathOnNode(box, id);
  await agent.kill();
  cutShort(join(folder, "start.json"));
  await box.startAgent();
  gate.open();
  expect(await box.finished(id)).toMatchObject({
    state: "failed",
    diagnostics: expect.stringMatching(/outputs could not be stored: its start record on the node is damaged/),
  });
});

test("a damaged node.json is named with the way out, which keeps the node's containers", async () => {
  const { box, id, pids } = await orphanedJob();
  const path = box.path("ash/agent/node.json");
  writeFileSync(path, '{"format":1}');
  const ended = await box.launchAgent().ended;
  expectRefusal(ended, /node.json is damaged.*copy \S+ over it/);
  expect(pids.filter(isRunning)).toEqual(pids);
  copyFileSync(/copy (\S+) over it/.exec(ended.stderr)[1], path);
  await box.startAgent();
  expect([(await box.kill(id)).state, pids.filter(isRunning)]).toEqual(["killed", []]);
});

test("with no copy of node.json, the way out still ends the processes", async () => {
  const { box, pids } = await orphanedJob();
  const path = box.path("ash/agent/node.json");
  cutShort(path);
  rmSync(box.path("ash/agent/node-copy.json"), { force: true });
  expectRefusal(await box.launchAgent().ended, /node.json is damaged.*move it aside.*another --name/);
  renameSync(path, `${path}.damaged`);
  await box.startAgent("ash", ["--name", "birch"]);
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});

test("a container that the first release started, with its own copiers, is taken back whole", async () => {
  const flags = ["--isolation", "polling"];
  const { box, id, pids, gate, folder } = await orphanedJob(flags);
  const { collector, bootId } = JSON.parse(readFileSync(join(folder, "start.json"), "utf8"));
  for (const pid of pids) process.kill(pid, "SIGKILL");
  await expect.poll(() => isRunning(collector.pid)).toBe(false);

  // The same container, as that release would have left it.
  rmSync(folder, { recursive: true });
  for (const name of ["work", "logs"]) mkdirSync(join(folder, name), { recursive: true });
  const start = { cacheEntries: [], filesMs: 0, bootId, startedAt: Date.now(), memoryMiB: 512, cgroup: null };
  writeFileSync(join(folder, "start.json"), JSON.stringify({ ...start, maxLogBytes: 2 ** 30 }));
  const supervisor = fileURLToPath(new URL("../fixtures/container-v1.sh", import.meta.url));
  const command = `echo 0; ${gate.wait}; seq 100000; echo oops >/dev/stderr; exit 4`;
  spawn("bash", [supervisor, folder, command], { detached: true, stdio: "ignore" });
  await expect.poll(() => readFileSync(join(folder, "logs/stdout"), "utf8")).toBe("0\n");

  const agent = await box.startAgent("ash", flags);
  gate.open();
  expect(await box.finished(id)).toMatchObject({ exitCode: 4, containers: 1 });
  expectSame(await box.log(id), seq(0, 100_000));
  expect([await box.log(id, "stderr"), agent.stderr.includes("damaged")]).toEqual(["oops\n", false]);
});
