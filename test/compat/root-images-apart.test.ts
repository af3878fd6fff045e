import { readdirSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { attemptsThatGetThrough } from "../support/attempts.ts";
import { newAccountsMachine } from "./support/accounts-machine.ts";
import { withImages } from "./support/image-jobs.ts";
import { changeImage, debianImage } from "./support/images.ts";

const images = withImages();
const agents = [
  ["a root agent", "root", []],
  ["a root agent with --run-as", "root", ["--run-as", "cy"]],
  ["an unprivileged agent", "cy", []],
];

async function startMachine(account: string, flags: string[]) {
  const machine = await newAccountsMachine();
  await machine.startServer(account);
  return { ...machine, agent: await machine.startAgent(account, flags) };
}

test.for(agents)("[quick] under %s, an image gets nobody into another user's job", async ([, account, flags]) => {
  const { box, creelsFiles } = await startMachine(account, flags);
  const image = { image: images.debian };
  // In an image, that file is in the job's own overlay.
  const inOverlay = account === "cy" ? ["rewrites her own records"] : [];
  expect(await attemptsThatGetThrough(box, creelsFiles, { attacker: image })).toEqual(inOverlay);
  expect(await attemptsThatGetThrough(box, creelsFiles, { victim: image })).toEqual([]);
});

test.for(agents)("under %s, a job and an exec in an image have no privilege", async ([, account, flags]) => {
  const { box, agent, startAgent } = await startMachine(account, flags);
  const { name: withClosedFolder } = await images.registry.push(
    await changeImage(await debianImage(), "mkdir -pm 555 opt/closed"),
    "closed:1",
  );
  const describeSelf = `echo $(id -un) $(grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status) $PWD $(cat /proc/self/cgroup; readlink /proc/self/ns/*; ulimit -u)
    for attempt in 'unshare --user true' 'ls /proc/1/root/' 'ls /proc/1/fd/3/' "ls /proc/$$/fd/3/" 'mkdir /sys/fs/cgroup/memory/x' 'chown 12 /tmp'; do
      $attempt 2>/dev/null && echo $attempt; done; touch /usr/bin/made /opt/closed/made ~/made /tmp/made && echo ready`;
  const token = (await box.api("POST", "/tokens", { user: "ana" })).token;
  const id = await box.submit({ image: withClosedFolder, command: `${describeSelf}; sleep 600` }, token);
  await expect.poll(() => box.log(id)).toMatch(/ready\n/);
  const login = account === "cy" ? "root" : (flags[1] ?? "ana");
  const log = await box.log(id);
  expect(log).toMatch(new RegExp(`^${login} CapEff: 0+ CapBnd: 0+ NoNewPrivs: 1 Seccomp: 2 /.*/work .*\nready\n$`));

  await agent.kill("SIGKILL");
  await startAgent(account, flags);
  expect(await box.creel(["exec", id, "--", "bash", "-c", describeSelf])).toMatchObject({
    code: 0,
    stdout: log,
    stderr: "",
  });
  const alone = await box.submit({ image: images.static, command: ["/hello", "wait"] }, token);
  await expect.poll(() => box.log(alone)).toMatch(/hello/);
  expect((await box.creel(["exec", alone, "--", "/hello"])).stdout).toMatch(/^hello from uid \d+ in \S+\/work\n/);
  expect((await box.creel(["exec", alone])).stderr).toMatch(/its image has no shell/);
  await Promise.all([box.kill(id), box.kill(alone)]);
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
});

test("[quick] a mount is checked after its links are resolved, and gives no more than the job's account has", async () => {
  const allowed = ["/mnt/data", "/mnt/data/reference:ro", "/mnt/box"].flatMap((path) => ["--allow-mount", path]);
  const machine = await newAccountsMachine();
  const { box, sh, runAs } = machine;
  sh(`mkdir -p /mnt/data/open /mnt/data/reference/below /mnt/data/private/inner; cd /mnt/data; chmod 1777 open reference
    mount -t tmpfs -o mode=1777 below reference/below; echo hidden >private/inner/file; chown cy private; chmod 700 private
    mkdir fixed; mount -t tmpfs -o mode=1777 fixed fixed; cp /bin/busybox fixed/true; mount -o remount,bind,ro,noexec fixed
    echo one >open/file; ln -s /etc open/etc; ln -s ../private/inner open/inner; ln -s ../reference open/reference`);
  await machine.startServer();
  await machine.startAgent("root", allowed);
  const run = (user: string, mounts: string[], more = {}) =>
    runAs(user, { image: images.busybox, command: "cat /m/file", mounts, ...more });

  const shared = await run("cy", ["/mnt/box/shared:/m", "/mnt/data/open/file:/etc/one"], {
    command: "cp /etc/one /m; id -un",
  });
  expect([shared.stdout, statSync(box.path("shared/one")).uid]).toEqual(["cy\n", 4321]);
  expect((await run("cy", ["/mnt/data/private/inner:/m"])).stdout).toBe("hidden\n");
  const closed = await run("ana", ["/mnt/data/reference:/m:ro"], { command: "touch /m/x /m/below/x" });
  expect(closed.stderr.match(/Read-only/g)).toHaveLength(2);

  const fixed = await run("ana", ["/mnt/data/fixed:/m"], { command: "touch /m/x; /m/true" });
  expect(fixed.stderr).toMatch(/Read-only.*\n.*Permission denied/);

  for (const [mounts, cause] of [
    [["/mnt/data/open/etc:/m"], /it leads to "\/etc", and the agent has no --allow-mount/],
    [["/mnt/data/open/reference:/m"], /allows only read-only mounts of \/mnt\/data\/reference/],
    [["/mnt/data/private/inner:/m"], /no such path that the job's account may reach/],
    [["/mnt/data/open/inner:/m"], /no such path that the job's account may reach/],
    [["/mnt/box:/m"], /Creel's own files/],
    [["/mnt/data/open:/m", "/mnt/box/shared:/m/made"], /lies in the mount on "\/m"/],
    [["/mnt/data/open:/mnt"], /lies in the mount on "\/mnt"/],
  ])
    expect((await run("ana", mounts)).exit).toMatchObject({
      cause: "launchFailed",
      message: expect.stringMatching(cause),
    });

  // runc would enter these as root, and make them if they were missing.
  const linked = await images.push("linked:1", {
    files: { start: { link: "/m/private/inner" } },
    workingDir: "/start",
    cmd: ["cat", "file"],
  });
  for (const job of [
    { workdir: "/m/private/inner", command: "cat file" },
    { image: linked, command: undefined },
    { workdir: "/m/private/new" },
  ])
    expect(await run("ana", ["/mnt/data:/m:ro"], job)).toMatchObject({
      state: "failed",
      stdout: "",
      stderr: expect.stringMatching(/can't cd/),
    });
  expect((await run("cy", ["/mnt/data:/m:ro"], { image: linked, command: undefined })).stdout).toBe("hidden\n");
});

test("users who take turns with one image each own its folders", async () => {
  const { box } = await startMachine("root", []);
  for (const user of ["ana", "ana", "bo", "bo", "ana"]) {
    const { token } = await box.api("POST", "/tokens", { user });
    const id = await box.submit({ image: images.debian, command: "echo $(stat -c %U / /usr/bin)" }, token);
    await expect.poll(() => box.log(id)).toBe(`${user} ${user}\n`);
  }
});

test("under an unprivileged agent, runc enters no folder that the job could not", async () => {
  const { runAs } = await startMachine("cy", []);
  const { exit } = await runAs("ana", { image: images.static, workdir: "/proc/1/root/mnt/box" });
  expect(exit).toMatchObject({ cause: "launchFailed", message: expect.stringContaining("has no shell") });
});

test("an image's links lead nowhere on the node", async () => {
  const { runAs } = await startMachine("root", ["--allow-mount", "/mnt/box/shared"]);
  const image = await images.push("links:3", { files: { x: { link: "/dev/pts" } } });
  expect((await runAs("ana", { image, mounts: ["/mnt/box/shared:/x"] })).exit.message).toContain("leads into /dev");
  const files = { "etc/passwd": { link: "/../../etc/shadow" }, "etc/group": { link: "/mnt/box/agent.token" } };
  const linked = await runAs("ana", {
    image: await images.push("links:1", { files }),
    command: "cat /etc/passwd /etc/group",
  });
  expect(linked.stdout).toMatch(/^ana:x:\d+:[^\n]*\ncreel-\d+:x:\d+:\n$/);
  const misled = await runAs("ana", {
    image: await images.push("links:2", { files: { mnt: { link: "/proc/sys" } } }),
    command: "true",
  });
  expect(misled.exit).toMatchObject({ cause: "launchFailed", message: expect.stringContaining("leads into /proc") });
});

test("an agent that may not mount says so, and gets no job with an image", async () => {
  const machine = await newAccountsMachine();
  await machine.startServer();
  const before = ["setpriv", "--bounding-set=-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid"];
  await machine.startAgent("root", [], { before, env: { KUBERNETES_SERVICE_HOST: "127.0.0.1" } });
  const id = await machine.box.submit({ image: images.busybox });
  expect((await machine.box.app(id)).diagnostics).toMatch(/node ash runs no images \(.*unshare.*not permitted/);
});
