import { appendFileSync, copyFileSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test, vi } from "vitest";
import { ownCgroups } from "../../src/agent/node/own-cgroup.ts";
import { readAllProcesses, readProcFile, readProcLink } from "../../src/agent/node/processes.ts";
import { findProgram } from "../../src/agent/node/run-as.ts";
import { execIn, startJob } from "../support/exec.ts";
import { isRunning, patience } from "../support/processes.ts";
import { scriptedServer } from "../support/scripted-server.ts";
import { startCluster, withImages } from "./support/image-jobs.ts";
import { busyboxImage, changeImage, deriveImage } from "./support/images.ts";

// What the image driver does before a container may start: the spare runc, and the run up to the gate.

const images = withImages();

const processesIn = (folder: string, command: RegExp) =>
  readAllProcesses()
    .filter(({ pid }) => command.test(readProcFile(pid, "cmdline")) && readProcLink(pid, "cwd")?.startsWith(folder))
    .map(({ pid }) => pid);
const sparesOf = (box) => processesIn(box.path("ash/agent/image-sandboxes"), /^[^\0]*runc\0/);

async function someOf(find: () => number[]) {
  await expect.poll(find).not.toEqual([]);
  return find();
}

/** The node's own, in every hierarchy. */
async function cgroupsOf(box) {
  const prefix = `creel-${(await box.node()).id.slice(0, 8)}`;
  const parents = ["memory", "cpu", "pids"].map((controller) => ownCgroups(controller)[0]);
  return () => parents.flatMap((parent) => readdirSync(parent)).filter((name) => name.startsWith(prefix));
}

test.for(["cgroup", "polling"])(
  "with %s, a spare runc serves one container, and is no job's to notice",
  async (isolation) => {
    const { box, run } = await startCluster(["--isolation", isolation]);
    const image = images.debian;
    await run({ image, command: "true" });
    const spares = await someOf(() => sparesOf(box));
    const jobs = await Promise.all([1, 2, 3].map((n) => startJob(box, { image, env: { N: `${n}` } })));
    for (const [index, { container }] of jobs.entries())
      expect((await execIn(box, container, "echo $N")).stdout).toBe(`${index + 1}\n`);
    const runcs = jobs.map(({ container }) =>
      processesIn(box.path("ash/agent/containers", container), /runc\0.*\0run\0/),
    );
    expect([runcs.map((own) => own.length), new Set(runcs.flat()).size]).toEqual([[1, 1, 1], 3]);
    expect(runcs.flat().filter((pid) => spares.includes(pid))).not.toEqual([]);
    await Promise.all(jobs.map(({ id }) => box.kill(id)));
    expect(runcs.flat().filter(isRunning)).toEqual([]);

    // This configuration is more than a pipe holds.
    const env = { A: "a".repeat(50_000), B: "b".repeat(50_000) };
    const command = "echo ${#A} ${#B} $(grep SigIgn /proc/self/status) $(ls /proc/self/fd) $(cat)";
    expect((await run({ image, env, command })).stdout).toBe("50000 50000 SigIgn: 0000000000000000 0 1 2 3\n");
    // Root in an image may signal these two.
    const meddler = "kill -INT 1; kill -STOP $PPID; sleep 0.2; kill -CONT $PPID; exit 5";
    expect((await run({ image, command: meddler })).exitCode).toBe(5);
  },
);

test("a job sees its own cgroup of each hierarchy, and can write to none", async () => {
  const { run } = await startCluster();
  const command = `cd /sys/fs/cgroup; echo *; grep -cx $$ memory/tasks; cat pids/pids.max
    for folder in . *; do mkdir $folder/x 2>/dev/null && echo $folder; done; grep -o 'creel-.*' /proc/self/cgroup | uniq`;
  const { stdout } = await run({ image: images.busybox, command });
  const hierarchies = readdirSync("/sys/fs/cgroup").filter((name) => name !== "unified");
  expect(stdout).toMatch(new RegExp(`^${hierarchies.sort().join(" ")}\n1\n4112\ncreel-\\w+-container_\\w+\n$`));
});

test("the mount points that a waiting sandbox makes follow an image's links only inside the image", async () => {
  const { box, run } = await startCluster();
  const outside = dirname(box.write("outside/kept", ""));
  const layout = await changeImage(await busyboxImage(), `mkdir -p etc; ln -sf ${outside}/hosts etc/hosts`);
  const { name: image } = await images.registry.push(layout, "linked:1");
  for (let turn = 0; turn < 3; turn++)
    expect((await run({ image, command: "cat /etc/hosts" })).stdout).toBe(readFileSync("/etc/hosts", "utf8"));
  expect(readdirSync(outside)).toEqual(["kept"]);
});

test.for(["SIGKILL", "SIGTERM"])("a spare runc and its cgroup go when the agent gets %s", async (signal) => {
  const { box, agent, run } = await startCluster();
  const cgroups = await cgroupsOf(box);
  await run({ image: images.busybox, command: "true" });
  const spares = await someOf(() => sparesOf(box));
  expect(cgroups().join()).toContain("spare");
  await agent.kill(signal);
  await expect.poll(() => [spares.filter(isRunning), sparesOf(box), cgroups()]).toEqual([[], [], []]);
});

test("a spare runc that was killed or is out of date costs no job", async () => {
  const { box, agent } = await startCluster();
  await agent.kill();
  mkdirSync(box.path("bin"));
  const install = (padding: number) => {
    copyFileSync(findProgram("runc", ""), box.path("bin/new"));
    appendFileSync(box.path("bin/new"), Buffer.alloc(padding));
    renameSync(box.path("bin/new"), box.path("bin/runc"));
    return statSync(box.path("bin/runc")).size;
  };
  install(0);
  await box.startAgent("ash", [], { env: { PATH: `${box.path("bin")}:${process.env.PATH}` } });
  const job = { image: images.debian, retries: 0, resources: { mem: 64 } };
  await box.run({ ...job, command: "true" });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);

  for (const pid of await someOf(() => sparesOf(box))) process.kill(pid, "SIGKILL");
  expect((await box.run({ ...job, command: "tail /dev/zero" })).exit.cause).toBe("outOfMemory");

  await someOf(() => sparesOf(box));
  const size = install(1000);
  const { container } = await startJob(box, job);
  await execIn(box, container, "true");
  const [runc] = processesIn(box.path("ash/agent/containers", container), /runc\0.*\0run\0/);
  expect([readProcLink(runc, "exe"), statSync(`/proc/${runc}/exe`).size]).toEqual(["/memfd:runc (deleted)", size]);
});

test("while a tag is looked up, runc waits before the image's first instruction, and only the answer's image runs", async () => {
  const { box, agent, run } = await startCluster(["--allow-mount", "/tmp"]);
  const cgroups = await cgroupsOf(box);
  const digests = {};
  for (const name of "ab") {
    const image = await deriveImage(await busyboxImage(), { files: { name } });
    digests[name] = (await images.registry.push(image, `held:${name}`)).digest;
  }
  const lookUps = [];
  const front = await scriptedServer(({ url }, response) =>
    url.endsWith("/moving")
      ? void lookUps.push(response)
      : { status: 307, headers: { location: `http://${images.registry.host}${url}` } },
  );
  const nextLookUp = () => vi.waitUntil(() => lookUps.shift(), patience);
  const answer = async (name: string) =>
    (await nextLookUp()).writeHead(200, { "docker-content-digest": digests[name] }).end();
  const runs = box.write("out/runs", "");
  const image = `${new URL(front.url).host}/held:moving`;
  const job = { image, command: "cat /name >>/out/runs", mounts: [`${box.path("out")}:/out`], retries: 0 };
  const gates = () => processesIn(box.path("ash/agent/containers"), /^sh\0-c\0while read/);
  const submitHeld = async () => {
    const id = await box.submit(job);
    await someOf(gates);
    return id;
  };
  const hasContainersCgroup = () => cgroups().some((name) => name.includes("container_"));

  await Promise.all([run(job), answer("a")]);
  for (const name of "abb") {
    const before = readFileSync(runs, "utf8");
    const id = await submitHeld();
    expect(readFileSync(runs, "utf8")).toBe(before);
    await answer(name);
    expect(await box.finished(id)).toMatchObject({ state: "succeeded", image: { digest: digests[name] } });
  }

  const deleted = await submitHeld();
  for (const _method of ["HEAD", "GET"]) (await nextLookUp()).writeHead(404).end();
  expect((await box.finished(deleted)).diagnostics).toContain("the registry has no such image or tag");
  expect(hasContainersCgroup()).toBe(false);

  await box.kill(await submitHeld());
  expect([gates(), hasContainersCgroup()]).toEqual([[], false]);

  await submitHeld();
  expect(hasContainersCgroup()).toBe(true);
  await agent.kill("SIGKILL");
  await expect.poll(() => [processesIn(box.path("ash/agent/containers"), /runc|^sh\0/), cgroups()]).toEqual([[], []]);
  expect(readFileSync(runs, "utf8")).toBe("aabb");
});
