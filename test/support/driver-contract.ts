import { randomInt, randomUUID } from "node:crypto";
import { constants, mkdirSync, openSync, readdirSync, renameSync, statSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ContainerFolder } from "../../src/agent/containers/container-folder.ts";
import type { Driver, RuntimeContainer } from "../../src/agent/drivers/driver.ts";
import { enterCommand } from "../../src/agent/exec/entered-command.ts";
import { readAllProcesses, readProcess, readProcFile } from "../../src/agent/node/processes.ts";
import { findProgram } from "../../src/agent/node/run-as.ts";
import { newSandbox } from "./processes.ts";

const forever = "while :; do sleep 0.05; done";

/** Not at the top of the test's folder, where its clean-up would start an agent to take the containers back. */
function newAgentFolder(): string {
  const folder = newSandbox().path("node/data/agent");
  mkdirSync(join(folder, "containers"), { recursive: true });
  // A driver goes on making spare sandboxes there, which would race with the folder's removal.
  onTestFinished(() => renameSync(folder, `${folder}-ended`));
  return folder;
}

async function exec(runtime: RuntimeContainer, text: string, terminal?: object) {
  const entered = await enterCommand(
    { isLive: () => !runtime.hasExited, enter: (request) => runtime.enter(request) },
    { command: ["bash", "-c", text], terminal },
    { id: randomUUID(), bash: findProgram("bash", "commands run in it") },
  );
  onTestFinished(entered.close);
  const output = ["", ""];
  const reading = entered.outputs.map(async (bytes, index) => {
    for await (const chunk of bytes) output[index] += chunk;
  });
  const result = Promise.all([entered.exited, ...reading]).then(([code]) => [code, ...output]);
  return { ...entered, output, result };
}

/** What the agent relies on, in every driver. Each call of `driverFor` stands for another agent on the same node. */
export function driverContract(driverFor: (agentFolder: string) => Driver): void {
  async function prepare(text: string, { env = {}, secrets = {}, memoryMiB = 256, stopTimeoutMs = 600_000 } = {}) {
    const id = `container_1_0001_01_${randomInt(1e9)}`;
    const agentFolder = newAgentFolder();
    const newDriver = () => driverFor(agentFolder);
    const launch = { command: { kind: "shell", text }, env, files: [] };
    const order = {
      id,
      user: "contract",
      uid: 70_000,
      launch,
      resources: { milliCpu: 1000, memoryMiB, counts: {} },
      stopTimeoutMs,
    };
    const driver = newDriver();
    const identity = await driver.identify(order);
    const folder = new ContainerFolder(join(agentFolder, "containers", id));
    folder.create(false, identity.account);
    folder.openToJob();
    const given = { secrets, sharedFolders: { readOnly: [], writable: [] }, closedDevices: [] };
    const variables = { OWN: "Creel's", BOTH: "Creel's", CONTAINER_ID: id };
    const config = { order, folder, identity, variables, ...given };
    const prepared = await driver.prepare(config, new AbortController().signal);
    const output = { stdout: "", stderr: "" };
    const attach = async ({ paths }) => {
      for (const name of ["stdout", "stderr"]) {
        const pipe = new Socket({ fd: openSync(paths[name], constants.O_RDONLY | constants.O_NONBLOCK) });
        pipe.on("data", (bytes) => {
          output[name] += bytes;
        });
        onTestFinished(() => void pipe.destroy());
      }
    };
    const start = () => {
      const runtime = prepared.start({ collector: readProcess(process.pid), attach });
      onTestFinished(async () => {
        runtime.signal(0);
        await runtime.wait(() => {});
        await runtime.destroy(false);
      });
      return runtime;
    };
    const handle = JSON.parse(JSON.stringify(prepared.handle));
    const recover = (changes = {}) =>
      newDriver().recover({ folder, handle, memoryMiB, stopTimeoutMs, isSameBoot: true, hasOutput: false, ...changes });
    return { folder, output, start, recover, newDriver };
  }

  /** Resolves once the command has printed something. */
  async function run(text: string, options?: Parameters<typeof prepare>[1]) {
    const container = await prepare(text, options);
    const runtime = container.start();
    await expect.poll(() => container.output.stdout).not.toBe("");
    return { ...container, runtime };
  }

  const end = (runtime: RuntimeContainer) => runtime.wait((cause) => expect.unreachable(cause));

  test("a command runs in its working folder with its variables, and gives its output and exit code", async () => {
    const { runtime, output, folder } = await run('echo "$OWN, $BOTH"; touch made; echo oops >&2; exit 3', {
      env: { BOTH: "the job's" },
    });
    expect(await end(runtime)).toMatchObject({ code: 3, brokenLimit: undefined, failure: undefined });
    await expect.poll(() => output).toEqual({ stdout: "Creel's, the job's\n", stderr: "oops\n" });
    expect([runtime.hasExited, readdirSync(folder.work)]).toEqual([true, ["made", "tmp"]]);
  });

  test("a command starts with no signal ignored, and no descriptor but its streams", async () => {
    const { output } = await run("echo $(grep ^SigIgn /proc/self/status; ls /proc/self/fd)");
    expect(output.stdout).toBe("SigIgn: 0000000000000000 0 1 2 3\n");
  });

  test("a secret reaches the command, and neither its folder nor any command line", async () => {
    const mark = randomUUID();
    const secrets = { CREEL_SECRET_1: `${mark} '$(é)\n`, KEY: "second" };
    const { output, folder } = await run(`printf %s "$CREEL_SECRET_1|$KEY|$CREEL_SECRET_0"; ${forever}`, { secrets });
    expect(output.stdout).toBe(`${secrets.CREEL_SECRET_1}|second|`);
    const files = readdirSync(folder.path).map((name) => folder.text(name));
    const commands = readAllProcesses().map(({ pid }) => readProcFile(pid, "cmdline"));
    expect([...files, ...commands].filter((text) => text.includes(mark))).toEqual([]);
  });

  test("what a command leaves behind has gone when the wait is over", async () => {
    const { runtime } = await run("setsid sleep 600 &>/dev/null & echo started");
    expect(await end(runtime)).toMatchObject({ code: 0 });
    await expect.poll(() => runtime.stats().residentBytes).toBe(0);
  });

  test.each([
    ["lets a handler finish", "exit 7", {}, undefined, 7],
    ["kills at the stop timeout", "", { stopTimeoutMs: 50 }, undefined, 137],
    ["kills sooner when the node cannot wait", "", {}, 0, 137],
  ])("a signal %s", async (_, handler, options, killAt, code) => {
    const { runtime } = await run(`trap '${handler}' TERM; echo ready; ${forever}`, options);
    expect(runtime.hasExited).toBe(false);
    runtime.signal(killAt);
    expect(await end(runtime)).toMatchObject({ code });
  });

  test("the stats show the use of CPU and memory", async () => {
    const { runtime } = await run("echo ready; while :; do :; done");
    await expect.poll(() => runtime.stats().cpuMs).toBeGreaterThan(0);
    expect(runtime.stats().residentBytes).toBeGreaterThan(0);
  });

  test("a container that passes its memory limit is known to have", async () => {
    const { runtime } = await run(`echo ready; printf -v large %030000000d 0; ${forever}`, { memoryMiB: 16 });
    await expect.poll(() => runtime.brokenLimit).toBe("outOfMemory");
    runtime.signal();
    expect(await end(runtime)).toMatchObject({ brokenLimit: "outOfMemory" });
  });

  test("a running container keeps no copy of a large env on disk", async () => {
    const env = { A: "a".repeat(100_000) };
    const { folder, output } = await run(`printf %s "$A" | wc -c; ${forever}`, { env });
    const sizes = readdirSync(folder.path).map((name) => statSync(join(folder.path, name)).size);
    expect(output.stdout).toBe("100000\n");
    expect(Math.max(...sizes)).toBeLessThan(100_000);
  });

  test.each([
    ["by its handle", {}],
    ["without a handle", { handle: undefined, memoryMiB: null }],
  ])("another agent takes a container back %s, and can stop it", async (_, changes) => {
    const { recover, folder, newDriver } = await run(`trap 'exit 7' TERM; echo ready; ${forever}`);
    expect(await newDriver().isRunningIn(folder)).toBe(true);
    const { runtime, pipes, damaged } = await recover(changes);
    expect([runtime.hasExited, Object.keys(pipes.paths), damaged]).toEqual([false, ["stdout", "stderr"], []]);
    runtime.signal();
    expect(await end(runtime)).toMatchObject({ code: 7 });
  });

  test("a command that had not started when another agent came never starts", async () => {
    const { recover, start, folder, newDriver } = await prepare("touch made");
    expect([await newDriver().isRunningIn(folder), await recover()]).toEqual([false, undefined]);
    expect(await end(start())).toMatchObject({ failure: { cause: "nodeFault" } });
    expect(readdirSync(folder.work)).toEqual(["tmp"]);
  });

  test("after a restart of the machine, a container is lost and no process is touched", async () => {
    const { recover, runtime: bystander } = await run(`echo ready; ${forever}`);
    const { runtime } = await recover({ isSameBoot: false });
    runtime.signal(0);
    expect(await end(runtime)).toMatchObject({ code: null, failure: { cause: "lost" } });
    await runtime.destroy(false);
    expect(bystander.hasExited).toBe(false);
  });

  const describeSelf = `echo $KEY $BOTH $HOME $PWD $(id -u; id -G; umask; grep -E '^(NoNewPrivs|CapEff|SigIgn)' /proc/self/status
    cat /proc/self/cgroup; readlink /proc/self/ns/*; ulimit -u; ls /proc/self/fd)`;

  test.each(["the same", "another"])("under %s agent, an exec has all that the job has", async (agent) => {
    const given = { env: { BOTH: "the job's é" }, secrets: { KEY: "it's $(secret)" } };
    const { runtime, recover, output } = await run(`${describeSelf}; ${forever}`, given);
    const entered = agent === "another" ? (await recover()).runtime : runtime;
    const { stdin, result } = await exec(entered, `${describeSelf}; cat /dev/stdin >/dev/stderr; exit 3`);
    stdin.end("typed");
    expect(await result).toEqual([3, output.stdout, "typed"]);
    expect(output.stdout).toContain("it's $(secret) the job's é");
  });

  test("an exec has the variables that the job has dropped, and says so if a later agent cannot know them", async () => {
    const text = `exec -c bash -c 'echo ready; ${forever}'`;
    const { runtime, recover } = await run(text, { secrets: { KEY: "kept" } });
    expect(await (await exec(runtime, "echo $KEY")).result).toEqual([0, "kept\n", ""]);
    const later = await exec((await recover()).runtime, "echo $KEY");
    expect(await later.result).toEqual([0, "\n", expect.stringContaining("lacks the job's variables")]);
  });

  test("an exec's terminal can be reopened and resized, and its Ctrl-C reaches only the command", async () => {
    const { runtime } = await run(`echo ready; ${forever}`);
    const text = `trap 'stty size' WINCH; trap 'echo caught; kill $$' INT; echo $TERM >/dev/tty; stty size >/dev/stdout; ${forever}`;
    const { stdin, output, resize, result } = await exec(runtime, text, { columns: 90, rows: 30, type: "vt100" });
    await expect.poll(() => output[0]).toBe("vt100\r\n30 90\r\n");
    resize({ columns: 100, rows: 40 });
    await expect.poll(() => output[0]).toContain("40 100");
    stdin.write("\x03");
    expect(await result).toEqual([143, expect.stringContaining("caught"), ""]);
    expect(runtime.hasExited).toBe(false);
  });

  test("an exec neither keeps a container alive nor changes its exit code", async () => {
    const { runtime } = await run("echo ready; until [ -e go ]; do sleep 0.02; done; exit 4");
    const { result } = await exec(runtime, "trap '' TERM HUP; setsid sleep 600 & touch go; sleep 600");
    expect(await end(runtime)).toMatchObject({ code: 4 });
    expect((await result)[0]).toBe(null);
  });

  test("the self-test passes in a sound folder, and names a missing one", async () => {
    const folder = newAgentFolder();
    await driverFor(folder).selfTest(folder);
    await expect(driverFor(folder).selfTest(join(folder, "missing"))).rejects.toThrow(/missing/);
  });
}
