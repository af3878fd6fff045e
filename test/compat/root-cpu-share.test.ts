import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { readProcFile } from "../../src/agent/node/processes.ts";
import { printedPids } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { startCluster, withImages } from "./support/image-jobs.ts";
import { installFromPyPI, runProgram } from "./support/install.js";
import { requireRoot } from "./support/root.ts";

const images = withImages();
const spin = "while ((SECONDS < 60)); do :; done";

async function start(settings = "", flags: string[] = [], options = {}) {
  requireRoot();
  const box = new Sandbox();
  onTestFinished(() => box.close());
  await box.startServer(["--config", box.write("creel.yaml", settings)]);
  const agent = await box.startAgent("ash", ["--isolation", "cgroup", ...flags], options);
  return { box, agent };
}

/** Once the job has printed something. */
async function cpuCgroupOf(box, id: string) {
  await expect.poll(() => box.log(id).catch(() => "")).not.toBe("");
  const [container] = await box.containers(id);
  const record = box.path("ash/agent/containers", container.id, "start.json");
  const { version, cpu } = JSON.parse(readFileSync(record, "utf8")).handle.cgroup;
  const read = (name: string) => readFileSync(join(cpu, name), "utf8");
  return {
    quotaUs: () => Number.parseInt(read(version === 1 ? "cpu.cfs_quota_us" : "cpu.max").replace("max", "-1"), 10),
    throttled: () => Number(/nr_throttled (\d+)/.exec(read("cpu.stat"))[1]),
    cpus: () => (version === 1 ? Number(read("cpu.shares")) / 1024 : Number(read("cpu.weight")) / 100),
  };
}

const ranMs = (pid: number) => Number(readProcFile(pid, "schedstat").split(" ")[0]) / 1e6;

describe.for([
  ["a process", []],
  ["a sandbox", ["--sandbox", "on", "--run-as", "nobody"]],
] as const)("in %s", ([, flags]) => {
  test("a container may use idle CPU", async () => {
    const { box } = await start("", [...flags]);
    const burn = "until read -r ran _ </proc/self/schedstat && ((ran > 300000000)); do :; done";
    const id = await box.submit({ command: `echo; ${burn}; echo done; sleep 60`, resources: { cpus: 0.25 } });
    const cgroup = await cpuCgroupOf(box, id);
    await expect.poll(() => box.log(id)).toContain("done");
    expect([cgroup.quotaUs(), cgroup.throttled(), cgroup.cpus()]).toEqual([-1, 0, 0.25]);
  });

  test("hardCpuLimits throttles it", async () => {
    const { box } = await start("hardCpuLimits: true", [...flags]);
    const cgroup = await cpuCgroupOf(box, await box.submit({ command: `echo; ${spin}`, resources: { cpus: 0.05 } }));
    expect(cgroup.quotaUs()).toBe(5000);
    await expect.poll(cgroup.throttled).toBeGreaterThan(2);
  });
});

test("a container in an image has a share, and its pools' size", async () => {
  const { box } = await startCluster(["--isolation", "cgroup"]);
  const command = "echo $OMP_NUM_THREADS $(nproc); sleep 60";
  const id = await box.submit({ image: images.debian, command, resources: { cpus: 0.5 } });
  const cgroup = await cpuCgroupOf(box, id);
  expect([cgroup.quotaUs(), cgroup.cpus(), await box.log(id)]).toEqual([-1, 0.5, "1 1\n"]);
});

test("on one CPU, containers get time by their sizes and not their threads, and the agent still gets its turn", async () => {
  const [cpu] = /Cpus_allowed_list:\s*(\d+)/.exec(readProcFile("self", "status")).slice(1);
  const { box } = await start("", [], { prefix: ["taskset", "-c", cpu] });
  const spinners = async (cpus: number, count: number) => {
    const command = `for _ in {1..${count}}; do ${spin} & echo $!; done; wait`;
    const pids = await printedPids(box, await box.submit({ command, resources: { cpus } }), count);
    return () => pids.map(ranMs).reduce((sum, each) => sum + each);
  };
  const [large, greedy] = [await spinners(0.75, 1), await spinners(0.25, 20)];
  const before = [large(), greedy()];
  await expect.poll(() => large() - before[0], { timeout: 40_000 }).toBeGreaterThan(1500);
  const ratio = (large() - before[0]) / (greedy() - before[1]);
  expect(ratio).toBeGreaterThan(2.4);
  expect(ratio).toBeLessThan(3.6);
  expect((await box.run({ command: "echo next" })).stdout).toBe("next\n");
});

test("a running container keeps its cap when the setting goes and its agent restarts", async () => {
  const { box, agent } = await start("hardCpuLimits: true");
  const job = { command: "echo; sleep 60", resources: { cpus: 0.5 } };
  const capped = await cpuCgroupOf(box, await box.submit(job));
  box.write("creel.yaml", "hardCpuLimits: false");
  expect((await box.creel(["config", "reload"])).code).toBe(0);
  await agent.kill();
  await box.startAgent("ash", ["--isolation", "cgroup"]);
  const later = await cpuCgroupOf(box, await box.submit(job));
  expect([capped.quotaUs(), later.quotaUs()]).toEqual([50_000, -1]);
});

describe("a runtime sizes its pools for its container, quietly, unless the job says otherwise", () => {
  const built = new Sandbox();
  let python;
  beforeAll(async () => {
    if (availableParallelism() < 2) throw new Error("this test needs two CPUs");
    const java =
      "class Size { public static void main(String[] a) { System.out.println(Runtime.getRuntime().availableProcessors()); } }";
    await runProgram("javac", [built.write("Size.java", java)]);
    const c = '#include <omp.h>\n#include <stdio.h>\nint main() { printf("%d\\n", omp_get_max_threads()); }';
    await runProgram("gcc", ["-fopenmp", "-o", built.path("openmp"), built.write("openmp.c", c)]);
    const go = 'package main\nimport ("fmt"; "runtime")\nfunc main() { fmt.Println(runtime.GOMAXPROCS(0)) }';
    await runProgram("go", ["build", "-o", built.path("go"), built.write("size.go", go)]);
    python = await installFromPyPI("numpy", ["numpy==2.2.6", "threadpoolctl==3.6.0"]);
    return () => built.close();
  });
  const blas = "import numpy, threadpoolctl; print(threadpoolctl.threadpool_info()[0]['num_threads'])";

  test.for([
    ["the JVM", () => `java -cp ${built.dir} Size`, { JAVA_TOOL_OPTIONS: "-XX:ActiveProcessorCount=2" }],
    ["OpenMP", () => [built.path("openmp")], { OMP_NUM_THREADS: "2" }],
    ["NumPy", () => [python, "-c", blas], { OMP_NUM_THREADS: "2" }],
    ["Go", () => [built.path("go")], { GOMAXPROCS: "2" }],
  ] as const)("%s", async ([, commandOf, env]) => {
    const { box } = await start();
    const command = commandOf();
    const small = await box.run({ command, resources: { cpus: 0.5 } });
    expect([small.stdout, await box.log(small.id, "stderr")]).toEqual(["1\n", ""]);
    expect((await box.run({ command, resources: { cpus: 1.5 } })).stdout).toBe("2\n");
    expect((await box.run({ command, env, resources: { cpus: 0.5 } })).stdout).toBe("2\n");
  });

  test("in a YARN container", async () => {
    const { box } = await start();
    const id = JSON.parse((await box.request("POST", "/ws/v1/cluster/apps/new-application")).text)["application-id"];
    const java = "{{JAVA_HOME}}/bin/java";
    const command = `${java} -cp ${built.dir} Size; ${java} -XX:ActiveProcessorCount=2 -cp ${built.dir} Size; nproc`;
    const body = JSON.stringify({ "application-id": id, "am-container-spec": { commands: { command } } });
    const headers = { "content-type": "application/json" };
    expect((await box.request("POST", "/ws/v1/cluster/apps", { body, headers })).status).toBe(202);
    await box.finished(id);
    expect([await box.log(id), await box.log(id, "stderr")]).toEqual(["1\n2\n1\n", ""]);
  });
});
