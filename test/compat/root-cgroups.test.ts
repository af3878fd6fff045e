import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { isRunning, memoryHog, printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { requireRoot } from "./support/root.ts";

const box = new Sandbox();
const startAgent = () => box.startAgent("ash", ["--isolation", "cgroup"]);
let agent;
beforeAll(async () => {
  requireRoot();
  await box.startServer();
  agent = await startAgent();
});
afterAll(() => box.close());

async function cgroupOf(id: string) {
  const [container] = await box.containers(id);
  return JSON.parse(readFileSync(box.path("ash/agent/containers", container.id, "start.json"), "utf8")).handle.cgroup;
}

test("[quick] CPU is a share, and the cgroup goes with the container", async () => {
  const id = await box.submit({ command: "echo $$; exec sleep 60", resources: { cpus: 0.1 } });
  const [pid] = await printedPids(box, id);
  const { version, cpu, memory, pids } = await cgroupOf(id);
  const read = (name: string) => readFileSync(join(cpu, name), "utf8");
  expect(read("cgroup.procs").split("\n")).toContain(String(pid));
  expect(read(version === 1 ? "cpu.cfs_quota_us" : "cpu.max")).toMatch(/^(-1|max)\s/);
  expect(read(version === 1 ? "cpu.shares" : "cpu.weight")).toBe(version === 1 ? "103\n" : "10\n");
  expect(readFileSync(join(pids, "pids.max"), "utf8")).toBe("4096\n");
  await box.kill(id);
  expect([cpu, memory, pids].filter(existsSync)).toEqual([]);
});

test("[quick] when the kernel kills a child for memory, the whole container ends at its limit", async () => {
  const command = ["sh", "-c", '"$@"; sleep 100', "sh", ...memoryHog(300)];
  expect((await box.run({ command, resources: { mem: 100 } })).exit).toMatchObject({
    cause: "outOfMemory",
    peakMem: expect.toBeOneOf([100, 101]),
  });
});

test("writing more than the memory limit to files is no memory kill", async () => {
  const command = "for n in 1 2 3 4 5 6 7 8; do dd if=/dev/zero of=$n bs=1M count=16 conv=fsync; done";
  expect(await box.run({ command, resources: { mem: 64 } })).toMatchObject({ state: "succeeded" });
});

test("a process that sheds its parent, session and environment is still ended", async () => {
  const { id } = await box.run({ command: "(env -i setsid sleep 100 & echo $!); sleep 0.2" });
  expect((await printedPids(box, id)).filter(isRunning)).toEqual([]);
});

test("a memory kill while the agent is away is reported, and no cgroup of any container is left", async () => {
  const gate = box.gate();
  const command = ["sh", "-c", `echo $$; ${gate.wait}; exec "$@"`, "sh", ...memoryHog(300)];
  const id = await box.submit({ command, resources: { mem: 100 } });
  const [pid] = await printedPids(box, id);
  const { cpu, memory } = await cgroupOf(id);
  await agent.kill();
  gate.open();
  await expect.poll(() => isRunning(pid)).toBe(false);
  agent = await startAgent();
  expect((await box.finished(id)).diagnostics).toMatch(/out of memory/);

  const ours = `creel-${(await box.node()).id.slice(0, 8)}`;
  expect(cpu).toContain(ours);
  expect([cpu, memory].flatMap((each) => readdirSync(dirname(each))).filter((name) => name.startsWith(ours))).toEqual(
    [],
  );
});
