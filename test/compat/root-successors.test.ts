import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { memoryHog, printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { requireRoot } from "./support/root.ts";

// A job's instances pass their folder, cgroup and supervisor on to each other.

const box = new Sandbox();
const startAgent = () => box.startAgent("ash", ["--isolation", "cgroup"]);
let agent;
beforeAll(async () => {
  requireRoot();
  await box.startServer();
  agent = await startAgent();
});
afterAll(() => box.close());

/** Runs the commands as the instances of one job, one after another. */
async function inTurn(commands, { before = "", ...job } = {}) {
  const cases = commands.map((command, index) => `${index}) ${command};;`).join("\n");
  const command = `${before}\ncase $CREEL_INDEX in ${cases} esac`;
  const id = await box.submit({ command, instances: commands.length, maxRunning: 1, ...job });
  await box.finished(id);
  const containers = (await box.containers(id)).toSorted((a, b) => a.index - b.index);
  const logOf = ({ id }) => box.api("GET", `/containers/${id}/logs/stdout`);
  return Promise.all(containers.map(async (each) => ({ ...each, stdout: await logOf(each) })));
}

test("[quick] an instance finds nothing of an earlier one, whatever that left", async () => {
  const litter = [
    "touch made tmp/made $TMPDIR/made $LOG_DIRS/extra ../beside",
    "mkdir -p deep/er; touch deep/er/file",
    "rmdir tmp",
    `rmdir $TMPDIR; ln -s ${box.path("kept")} $TMPDIR`,
    `ln $LOG_DIRS/stdout ${box.path("linked")}`,
    "echo noise >&2",
  ];
  mkdirSync(box.path("kept"));
  box.write("kept/file", "precious");
  const before = `echo $CREEL_INDEX $(ls -A . tmp $TMPDIR/ $LOG_DIRS | grep -v :) $(stat -c %s $LOG_DIRS/stderr) $([ -e ../beside ] && echo beside)
    stat -c %w . >>${box.path("births")}`;
  const ended = await inTurn([...litter.flatMap((command) => [command, ":"]), ":", ":"], { before });
  for (const { index, stdout, exit } of ended) {
    expect(stdout.trim().split(" ").sort()).toEqual([`${index}`, "0", "stderr", "stdout", "tmp"].sort());
    expect(exit).toMatchObject({ code: 0, missingOutput: null });
  }
  expect(readFileSync(box.path("kept/file"), "utf8")).toBe("precious");
  expect(readFileSync(box.path("linked"), "utf8")).toBe(ended[8].stdout);
  expect(new Set(readFileSync(box.path("births"), "utf8").trim().split("\n")).size).toBeLessThan(ended.length);
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
});

test("[quick] each instance has a cgroup of its own name, its own peak, and all of its limit", async () => {
  const shared = `/dev/shm/creel-test-${process.pid}`;
  onTestFinished(() => rmSync(shared, { force: true }));
  const hold = (size) => `head -c ${size}M /dev/zero | tail -c ${size}M >/dev/null`;
  const hog = memoryHog(300).map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  const ended = await inTurn([hold(60), ":", `head -c 70M /dev/zero >${shared}`, hold(60), ":", hog.join(" ")], {
    before: "grep -c $CONTAINER_ID /proc/self/cgroup",
    resources: { mem: 100 },
  });
  expect(ended.map(({ exit }) => exit.cause)).toEqual([...Array(5).fill("exited"), "outOfMemory"]);
  expect(ended.map(({ exit }) => exit.peakMem > 30)).toEqual([true, false, true, true, false, true]);
  expect(new Set(ended.map(({ stdout }) => stdout))).toEqual(new Set([expect.stringMatching(/^[1-9]\n$/)]));
});

test("the page cache that an instance leaves does not hide the next one's peak", async () => {
  const hold = "head -c 60M /dev/zero | tail -c 60M >/dev/null";
  const fill = `dd if=/dev/zero of=${box.path("cached")} bs=1M count=90 2>/dev/null`;
  const pair = [fill, `rm ${box.path("cached")}; ${hold}`];
  // The agent's own readings may catch one of the peaks by chance.
  const ended = await inTurn([...pair, ...pair, ...pair], { resources: { mem: 100 } });
  expect(ended.map(({ exit }) => exit.peakMem > 55)).toEqual([false, true, false, true, false, true]);
});

test("[quick] each instance gets a file named tmp, though the last has put a folder in its place", async () => {
  const files = [{ source: await box.upload("given\n"), as: "tmp" }];
  const ended = await inTurn([":", ":", ":"], { before: "cat tmp; rm tmp; mkdir tmp", files });
  expect(ended.map(({ stdout }) => stdout)).toEqual(Array(3).fill("given\n"));
});

test("an instance that somebody has entered passes nothing on, since a late command could still arrive", async () => {
  const gate = box.gate();
  const command = `echo $$; stat -c %w . >>${box.path("entered")}; ${gate.wait}`;
  const id = await box.submit({ command, instances: 2, maxRunning: 1 });
  await printedPids(box, id);
  expect(await box.creel(["exec", id, "--", "true"])).toMatchObject({ code: 0 });
  gate.open();
  await box.finished(id);
  expect(new Set(readFileSync(box.path("entered"), "utf8").trim().split("\n")).size).toBe(2);
});

test("[quick] only a short task passes its folder on", async () => {
  const ended = await inTurn(Array(4).fill("stat -c %w .; sleep 0.15"));
  expect(new Set(ended.map(({ stdout }) => stdout)).size).toBe(4);
});

test("[quick] the next agent removes a cgroup that a killed one had kept", async () => {
  const id = await box.submit({ command: "echo $$; exec sleep 60" });
  await printedPids(box, id);
  const [container] = await box.containers(id);
  const record = readFileSync(box.path("ash/agent/containers", container.id, "start.json"), "utf8");
  const { memory } = JSON.parse(record).handle.cgroup;
  const left = memory.replace(/\d+$/, "999999");
  await agent.kill();
  mkdirSync(left);
  agent = await startAgent();
  expect([existsSync(left), existsSync(memory)]).toEqual([false, true]);
  await box.kill(id);
});
