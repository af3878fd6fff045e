import { readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readAllProcesses, readProcFile } from "../../src/agent/node/processes.ts";
import { tarOf } from "../support/archives.ts";
import { runScript } from "../support/commands.ts";
import { execIn, inTerminal, startJob } from "../support/exec.ts";
import { newSandbox, runningContainers } from "../support/processes.ts";
import { scriptedServer } from "../support/scripted-server.ts";
import { filesHolding, newValue, setSecret } from "../support/secrets.ts";
import { startCluster, withImages } from "./support/image-jobs.ts";
import { busyboxImage, deriveImage, startRegistry } from "./support/images.ts";
import { example } from "./support/manual/examples.ts";

const images = withImages();
const small = { cpus: 0.05, mem: 32 };
const forever = "while :; do sleep 0.05; done";

test("[quick] a Debian image, a busybox one and a single static program all run", async () => {
  const { box, run } = await startCluster();
  const debian = await run({ image: images.debian, command: "[[ $BASH ]] && cat /etc/debian_version; exit 7" });
  expect(debian).toMatchObject({ exitCode: 7, stdout: readFileSync("/etc/debian_version", "utf8"), stderr: "" });
  expect(debian.image).toEqual({ name: images.debian, digest: expect.stringMatching(/^sha256:/) });

  const busybox = await box.creel(["run", "--image", images.busybox, "--", "readlink", "/bin/ls"]);
  expect(busybox).toMatchObject({ code: 0, stdout: "/bin/busybox\n" });
  expect(busybox.stderr).toMatch(new RegExp(`(pulling|unpacking) ${images.busybox} on node ash`));

  const alone = await run({ image: images.static, env: { A: "it's $b" } });
  expect(alone).toMatchObject({ name: "static", state: "succeeded" });
  expect(alone.stdout).toMatch(/^hello from uid 0 in \S+\/work\n.*^env A=it's \$b$/ms);
  expect((await box.creel(["status", alone.id])).stdout).toContain(`${images.static}, ${alone.image.digest}`);
  expect((await box.creel(["nodes"])).stdout).toMatch(/IMAGES.*\nash .* yes/);

  const away = box.start(["run", "--image", "127.0.0.1:1/away"]);
  await away.printed(/node ash cannot get 127.0.0.1:1\/away yet: .*refused/i);
  await away.kill("SIGINT");

  const local = await box.creel([
    "run",
    "--local",
    "--image",
    images.busybox,
    "--mount",
    ".:/here:ro",
    "--",
    "ls",
    "/here",
  ]);
  expect(local.stdout).toMatch(/^ash$/m);
});

test("a job has the image's entry point, variables and folder, unless it has its own", async () => {
  const { run } = await startCluster();
  const image = await images.push("tool:1", {
    files: { "app/tool": { content: '#!/bin/sh\necho "$PWD $* $A $B $CREEL_INDEX"', mode: 0o755 }, "app/text": "" },
    entrypoint: ["/app/tool", "first"],
    cmd: ["default"],
    env: { A: "image", B: "image", CREEL_INDEX: "image" },
    workingDir: "/app",
  });
  expect((await run({ image })).stdout).toBe("/app first default image image 0\n");
  expect((await run({ image, command: ["--own"], env: { B: "job" } })).stdout).toBe("/app first --own image job 0\n");
  expect((await run({ image, command: ["/app/tool"], workdir: "/bin" })).stdout).toBe("/bin  image image 0\n");
  expect((await run({ image, command: '[ "$PWD" = "$CREEL_FILES" ]' })).state).toBe("succeeded");

  expect(await run({ image, command: ["nothing"] })).toMatchObject({ exitCode: 127, stderr: /"nothing".*not found/ });
  expect((await run({ image, command: ["train"] })).diagnostics).toContain(
    "takes the place of the image's entry point",
  );
  expect(await run({ image, command: ["/app/text"] })).toMatchObject({ exitCode: 126 });
  for (const [job, cause] of [
    [{ image, workdir: "/nowhere" }, /has no folder "\/nowhere"/],
    [{ image: images.static, command: "echo" }, /static:1 has no shell; write the command as a list/],
    [{ image: await images.push("long:1", { workingDir: `/${"w".repeat(300)}` }) }, /file name too long/],
    [{ image: images.busybox, command: ["-c"] }, /has no entry point/],
    [{ image: `${images.registry.host}/unknown` }, /unknown/],
  ])
    expect((await run(job)).exit).toMatchObject({ cause: "launchFailed", message: expect.stringMatching(cause) });
});

test("[quick] it has its files, secrets, ports and logs, and what it writes in the image is its own", async () => {
  const { box, run } = await startCluster(["--resources", "cpus:4;mem:4096;ports:[41000-41009]"]);
  const secret = newValue();
  await setSecret(box, "KEY", secret);
  const files = [
    { source: await box.upload("plain\n"), as: "plain" },
    { source: await box.upload(tarOf([{ path: "inside", text: "packed\n" }])), as: "archive", unpack: true },
  ];
  const command = `cat plain archive/inside; [ "$KEY" = "$(cat key)" ] && echo $PORT0 \${#KEY}; rm key
    echo more >$LOG_DIRS/extra; echo failed >/dev/stderr; echo changed >/bin/ls.new; rm /bin/vi; touch /tmp/x ~/x /dev/shm/x
    echo ready; ${forever}`;
  const job = { image: images.busybox, files, secrets: ["KEY"], resources: { ports: 1 } };
  const id = await box.submit({ ...job, command: `printf %s "$KEY" >key; ${command}` });
  await expect.poll(() => box.log(id)).toBe("plain\npacked\n41000 36\nready\n");
  expect([await box.log(id, "stderr"), await box.log(id, "extra")]).toEqual(["failed\n", "more\n"]);
  expect(filesHolding(box.path("ash"), secret)).toEqual([]);
  expect(readAllProcesses().filter(({ pid }) => readProcFile(pid, "cmdline").includes(secret))).toEqual([]);

  const next = await run({ image: images.busybox, command: "ls /bin/vi /bin/ls.new /tmp/x /dev/shm/x /usr/bin/node" });
  expect(next.stdout).toBe("/bin/vi\n");
  await box.kill(id);
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
});

test("a job has its own image and a clean root, whichever ran before it, and also if that has gone", async () => {
  const { box, run } = await startCluster();
  const named = {};
  for (const name of "ab") named[name] = await images.push(`turns:${name}`, { files: { [`only-${name}`]: "" } });
  const command = "echo /only-*; touch /only-made";
  const runInTurn = async (names: string) => {
    for (const name of names) expect((await run({ image: named[name], command })).stdout).toBe(`/only-${name}\n`);
  };
  await runInTurn("aaabbaba");
  const cache = box.path("ash/agent/cache");
  for (const entry of readdirSync(cache)) rmSync(`${cache}/${entry}`, { recursive: true });
  await runInTurn("aab");
});

test("root in an image reaches none of the folders that its sandbox holds open", async () => {
  const { run } = await startCluster();
  const command = "id -u; for path in /proc/[0-9]*/fd/*; do [ -d $path/. ] && echo $path; done; echo looked";
  expect((await run({ image: images.busybox, command })).stdout).toBe("0\nlooked\n");
});

test("a stop sends one SIGTERM and keeps the last lines, and leftovers do not keep a container", async () => {
  const { box, run } = await startCluster();
  const image = images.debian;
  const command = `trap 'echo term; n=1' TERM; exec > >(sed -u 's/^/> /'); echo ready
    until [ $n ]; do sleep 0.05; done 2>/dev/null; sleep 0.3; echo last`;
  const id = await box.submit({ image, command });
  await expect.poll(() => box.log(id)).toBe("> ready\n");
  await box.kill(id);
  expect(await box.log(id)).toBe("> ready\n> term\n> last\n");

  const deaf = await box.submit({ image, command: `trap '' TERM; echo ready; ${forever}`, stopTimeout: "0s" });
  await expect.poll(() => box.log(deaf)).toBe("ready\n");
  await box.kill(deaf);
  expect((await box.containers(deaf))[0].exit).toMatchObject({ cause: "killed", code: 137 });

  const asks = await images.push("asks:1", { stopSignal: "SIGWINCH" });
  const child = `(trap 'echo term; exit' TERM; echo ready; ${forever}) 2>/dev/null &`;
  const asked = await box.submit({ image: asks, command: `trap 'sleep 0.2; echo winch; exit' WINCH; ${child} wait` });
  await expect.poll(() => box.log(asked)).toBe("ready\n");
  await box.kill(asked);
  expect(await box.log(asked)).toBe("ready\nwinch\nterm\n");

  const left = await run({ image, command: "sleep 600 & exec > >(sleep 0.3; cat); seq 50000; exit 3" });
  expect([left.exitCode, left.stdout.split("\n").length, left.exit.missingOutput]).toEqual([3, 50001, null]);
});

test.for(["cgroup", "polling"])(
  "[quick] with %s, the limits on memory and disk hold in an image",
  async (isolation) => {
    const { run } = await startCluster(["--isolation", isolation]);
    const image = images.busybox;
    const hog = await run({ image, command: "{ head -c 300m /dev/zero; sleep 600; } | tail", resources: { mem: 64 } });
    expect(hog.exit).toMatchObject({ cause: "outOfMemory", message: expect.stringContaining("of 64 MB") });
    const filler = await run({ image, command: "head -c 20m /dev/zero >/bin/big; sleep 600", resources: { disk: 10 } });
    expect(filler.exit.cause).toBe("diskLimit");
    const tiny = await run({
      image,
      command: "cat /sys/fs/cgroup/memory*/memory.limit_in_bytes /sys/fs/cgroup/memory.max; :",
      resources: { mem: 4 },
    });
    expect(tiny.state).toBe("succeeded");
    if (isolation === "cgroup") expect(tiny.stdout).toBe(`${12 * 2 ** 20}\n`);
  },
);

test("[quick] fifty containers cause one pull, outlive a SIGKILL of the agent, and can be entered afterwards", async () => {
  const { box, agent, startAgent } = await startCluster(["--allow-mount", "/tmp"]);
  const registry = await startRegistry();
  onTestFinished(() => registry.close());
  const { name: image } = await registry.push(await busyboxImage(), "fifty:1");
  await setSecret(box, "KEY", "kept");
  const gate = box.write("gates/closed", "");
  const mounts = [`${box.path("gates")}:/gates`];
  const command = "echo $CREEL_INDEX >mine; while [ -e /gates/closed ]; do sleep 1; done; echo done";
  const id = await box.submit({
    image,
    command,
    mounts,
    instances: 50,
    secrets: ["KEY"],
    resources: { ...small, cpus: 0.08 },
  });
  await runningContainers(box, id, 50);
  const blobs = await registry.blobRequests();
  expect([blobs.length, new Set(blobs).size]).toEqual([2, 2]);
  expect((await registry.requests()).filter((each) => each.includes("/manifests/1 ")).length).toBeLessThan(10);

  await agent.kill("SIGKILL");
  expect((await startAgent()).stderr).toMatch(/took back 50 /);
  const entered = await box.creel([
    "exec",
    id,
    "-i",
    "7",
    "--",
    "sh",
    "-c",
    "cat mine; echo $KEY; readlink /bin/ls; exit 3",
  ]);
  expect(entered).toMatchObject({ code: 3, stdout: "7\nkept\n/bin/busybox\n" });
  rmSync(gate);
  await box.finished(id);
  expect((await box.containers(id)).map(({ exit }) => exit.message || exit.code)).toEqual(Array(50).fill(0));
  expect(await box.log(id)).toBe("done\n");
});

test("an exec in an image has a terminal or pipes, and takes its leftovers along", async () => {
  const { box } = await startCluster();
  const { id, container } = await startJob(box, { image: images.debian, workdir: "/usr" });
  const terminal = inTerminal(box, ["exec", id]);
  await terminal.shows(/# $/);
  terminal.type("echo $PWD $TERM $(stty size) >$(tty)\r");
  await terminal.shows("/usr xterm 30 100\r\n");
  terminal.resize(120, 40);
  terminal.type(
    "until [ \"$(stty size)\" = '40 120' ]; do sleep 0.02; done; sh -c 'echo $((6 * 7)); exec sleep 601'\r",
  );
  await terminal.shows("42\r\n");
  terminal.type("\x03");
  await terminal.shows(/\^C.*# $/s);
  terminal.type("code=$?; sleep 601 & exit $((code - 100))\r");
  await terminal.shows("code 30, restored");

  const piped = await execIn(box, container, "sleep 601 & cat; echo oops >/dev/stderr; kill -USR1 $$", {
    input: "typed",
  });
  expect(piped).toMatchObject({ code: 138, stdout: "typed", stderr: "oops\n" });
  expect((await box.creel(["exec", id, "--", "nothing"])).code).toBe(127);
  expect((await execIn(box, container, "cat /proc/*/cmdline | grep -ac '60[1]'")).stdout).toBe("0\n");
  expect((await box.app(id)).state).toBe("running");
});

test("an application keeps its digest when the tag moves, on another node and under another server", async () => {
  const { box, server, run } = await startCluster();
  const push = (text: string) => images.push("moving:1", { files: { version: text } });
  const image = await push("first");
  const job = { image, type: "service", command: `cat /version; ${forever}`, placement: { maxPerNode: 1 } };
  const id = await box.submit(job);
  await runningContainers(box, id);
  await push("second");
  await server.kill();
  await box.startServer();
  await box.startAgent("birch");
  await box.api("POST", `/apps/${id}/scale`, { instances: 2 });
  const [first, second] = await runningContainers(box, id, 2);
  expect(second).toMatchObject({ node: "birch", image: first.image });
  await expect.poll(() => box.api("GET", `/containers/${second.id}/logs/stdout`)).toBe("first");

  expect((await run({ image, command: "cat /version" })).stdout).toBe("second");
  expect((await run({ image: `${image}@${first.image.digest}`, command: "cat /version" })).stdout).toBe("first");
});

test("two nodes that have both images, and find a different one for a tag, run the same", async () => {
  const { box } = await startCluster();
  await box.startAgent("birch");
  const digests = [];
  for (const name of "ab") {
    const image = await deriveImage(await busyboxImage(), { files: { [`only-${name}`]: "" }, env: { NAME: name } });
    digests.push((await images.registry.push(image, `racing:${name}`)).digest);
  }
  let lookUps = 0;
  const front = await scriptedServer(({ url }) =>
    url.endsWith("/moving")
      ? { headers: { "docker-content-digest": digests[lookUps++ % 2] } }
      : { status: 307, headers: { location: `http://${images.registry.host}${url}` } },
  );
  async function runOnBoth(reference: string, command: string) {
    const image = `${new URL(front.url).host}/racing${reference}`;
    return box.run({ image, command, instances: 2, retries: 0, placement: { maxPerNode: 1 } });
  }
  for (const digest of digests) await runOnBoth(`@${digest}`, "true");
  const { id, state, image } = await runOnBoth(":moving", "echo $NAME /only-*");
  expect([state, lookUps]).toEqual(["succeeded", 2]);
  const name = "ab"[digests.indexOf(image.digest)];
  expect((await box.creel(["logs", id])).stdout.match(/\w \/only.*/g)).toEqual(Array(2).fill(`${name} /only-${name}`));
});

test("a job goes to a node that can run its image and has it, and `why` says what is missing", async () => {
  const { box, run } = await startCluster(["--allow-registry", "127.0.0.1:1"]);
  const id = await box.submit({ image: images.busybox, command: "true", mounts: ["/usr/share:/share"] });
  const why = async () => (await box.creel(["why", id])).stdout;
  expect(await why()).toContain(`node ash has no --allow-registry for ${images.registry.host}`);
  await box.startAgent("birch", ["--allow-mount", "/usr:ro"]);
  expect(await why()).toMatch(/image +1 of 2 +allows only read-only mounts of \/usr/);
  await box.startAgent("cedar", ["--allow-mount", "/usr/share", "--resources", "cpus:8;mem:8192"]);
  expect((await box.finished(id)).state).toBe("succeeded");

  // The tightest fit is birch.
  expect((await run({ image: images.busybox, command: "echo $CREEL_NODE" })).stdout).toBe("cedar\n");
  expect((await run({ image: images.static })).stdout).toContain("CREEL_NODE=birch\n");
});

test("[quick] a private image needs the user's own login, also once the node has it", async () => {
  const { box, run } = await startCluster();
  const registry = await startRegistry({ logins: ["ana:pass word"] });
  onTestFinished(() => registry.close());
  const { name: image, digest } = await registry.push(
    await deriveImage(await busyboxImage(), { cmd: ["env"] }),
    "private:1",
  );
  await expect(box.submit({ image, imageSecret: "LOGIN" })).rejects.toThrow(/has no secret LOGIN/);
  await setSecret(box, "LOGIN", "ana:pass word\n");
  const allowed = await run({ image, imageSecret: "LOGIN" });
  expect([allowed.state, allowed.stdout.includes("pass word")]).toEqual(["succeeded", false]);
  await setSecret(box, "WRONG", "ana:guess");
  for (const job of [{ image }, { image: `${image}@${digest}` }, { image: `${image}@${digest}`, imageSecret: "WRONG" }])
    expect((await run(job)).exit).toMatchObject({
      cause: "launchFailed",
      message: expect.stringMatching(/private.*login/),
    });
});

test("[quick] the manual's examples run", async () => {
  const box = newSandbox();
  const data = dirname(box.write("input/set", "rows\n"));
  await box.startServer();
  await box.startAgent("ash", ["--allow-mount", `${data}:ro`]);
  const [, ...words] = example.image.replace("debian:12", images.debian).trim().split(" ");
  expect(await box.creel(words)).toMatchObject({ code: 0, stdout: readFileSync("/etc/debian_version", "utf8") });
  const fetched = await runScript(box, [example.imageWithFiles.replace("debian:12", images.debian)]);
  expect(fetched).toBe(readFileSync("/etc/debian_version", "utf8"));

  await box.creel(["secret", "set", "REGISTRY_LOGIN"], { prefix: ["sh", "-c", 'echo ana:unused | "$@"', "sh"] });
  const image = await images.push("train:1.4", { entrypoint: ["sh", "-c", "cat /data/set; echo $*", "train"] });
  const job = example.imageJob.replace(/registry\S+/, image).replace("source: /data", `source: ${data}`);
  expect(await box.creel(["run", "-f", box.write("job.yaml", job)])).toMatchObject({
    code: 0,
    stdout: "rows\n--epochs 3\n",
  });
});

test("a job has its own GPUs, as their CDI file describes them", async () => {
  const { box, run } = await startCluster();
  const hook = box.write("hook", `#!/bin/sh\necho "$1$CREEL_APP_ID" >>${box.path("hooked")}`, { mode: 0o755 });
  const device = (card: number, hostPath: string) => ({
    name: card === 0 ? "0" : "GPU-1",
    containerEdits: { deviceNodes: [{ path: `/dev/nvidia${card}`, hostPath }] },
  });
  const spec = {
    cdiVersion: "0.5.0",
    kind: "nvidia.com/gpu",
    devices: [device(0, "/dev/zero"), device(1, "/dev/null")],
    containerEdits: {
      env: ["NVIDIA_VISIBLE_DEVICES=void"],
      mounts: [
        {
          hostPath: box.write("libcuda.so", "driver\n"),
          containerPath: "/usr/lib/libcuda.so",
          options: ["ro", "bind"],
        },
      ],
      hooks: [{ hookName: "createContainer", path: hook, args: ["hook", "links"] }],
    },
  };
  const flags = ["--resources", "cpus:4;mem:4096;gpus:2", "--cdi-spec-dir", box.path("cdi")];
  const without = await box.startAgent("birch", flags);
  const command = "cat /usr/lib/libcuda.so; echo /dev/nvidia* $CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES";
  const job = (gpus: number) => ({
    image: images.busybox,
    command,
    resources: { gpus },
    placement: { require: { node: "birch" } },
  });
  const id = await box.submit({ ...job(1), command: `${command} $(head -c3 /dev/nvidia0 | wc -c); ${forever}` });
  expect((await box.app(id)).diagnostics).toContain("node birch has no CDI file for its GPUs");

  await without.kill();
  box.write("cdi/nvidia.json", JSON.stringify(spec));
  await box.startAgent("birch", flags);
  await expect.poll(() => box.log(id)).toBe("driver\n/dev/nvidia0 GPU-0 void 3\n");
  expect((await run(job(1))).stdout).toBe("driver\n/dev/nvidia1 GPU-1 void\n");
  expect((await run(job(0))).stdout).toBe("/dev/nvidia*\n");
  expect(readFileSync(box.path("hooked"), "utf8")).toBe("links\nlinks\n");
});
