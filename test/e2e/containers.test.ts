import { spawn } from "node:child_process";
import { chmodSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { isRunning, memoryHog, newSandbox, patience, printedPids, runningContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";

/** Prints three pids: one in a session of its own, one orphan and one plain child. */
const scatter = "setsid sleep 101 & echo $!; (sleep 102 & echo $!); sleep 103 & echo $!";

describe.each(["auto", "polling"])("with --isolation %s", (isolation) => {
  const box = new Sandbox();
  let agent;
  const startAgent = async () => {
    const resources = "cpus:16;mem:16384;gpus:4;ports:[31000-31003,31500-31503];seat:1";
    const flags = ["--isolation", isolation, "--resources", resources, "--attributes", "rackid:r1"];
    agent = await box.startAgent("ash", flags, { env: { AGENTS_SECRET: "hush" } });
  };
  const stdoutOf = (container) => box.api("GET", `/containers/${container.id}/logs/stdout`);

  beforeAll(async () => {
    await box.startServer(["--config", box.write("creel.yaml", "maxLogSize: 1M")]);
    await startAgent();
  });
  afterAll(() => box.close());

  describe.concurrent("a container", () => {
    test("is limited in the way that the agent says at its start", async () => {
      const used = (await box.node()).isolation;
      expect(used).toMatch(isolation === "polling" ? "polling" : /polling|cgroup/);
      expect(agent.stderr).toMatch(used === "polling" ? "memory is polled" : "limited by cgroup");
    });

    test("has its own folder and logs, and the folder goes when it ends", async () => {
      const command = 'pwd; echo $CREEL_INDEX >>mine; cat mine; echo "err $CREEL_INDEX" >&2; echo gc >$LOG_DIRS/gc.log';
      const { id } = await box.run({ command, instances: 3 });
      const folders = new Set<string>();
      for (const container of await box.containers(id)) {
        const [folder, ...rest] = (await stdoutOf(container)).split("\n");
        folders.add(folder);
        expect(rest).toEqual([String(container.index), ""]);
        expect(await box.api("GET", `/containers/${container.id}/logs/stderr`)).toBe(`err ${container.index}\n`);
        await vi.waitFor(() => expect(existsSync(folder)).toBe(false), patience);
        expect(await box.api("GET", `/containers/${container.id}/logs/gc.log`)).toBe("gc\n");
      }
      expect(folders.size).toBe(3);
    });

    test("gets the documented environment, and nothing else of the agent's", async () => {
      const { id, stdout } = await box.run({ command: ["env"], instances: 2, env: { MODE: "fast" } });
      const [container] = await box.containers(id);
      expect(Object.fromEntries(stdout.split("\n").map((line) => line.split("=")))).toMatchObject({
        CREEL_APP_ID: id,
        CREEL_INDEX: String(container.index),
        CREEL_INSTANCES: "2",
        CREEL_ATTEMPT: "1",
        CREEL_NODE: "ash",
        CREEL_RACK: "r1",
        CREEL_SERVER: box.url,
        CUDA_VISIBLE_DEVICES: "",
        CONTAINER_ID: container.id,
        NM_HOST: "127.0.0.1",
        MODE: "fast",
      });
      expect(stdout).not.toMatch(/hush|CREEL_TOKEN|PORT0/);
    });

    test("gets arguments and variables exactly as they were written", async () => {
      const texts = [
        "",
        " a  b ",
        "it's",
        '"$HOME"',
        "$(echo x)`echo y`",
        "a\nb\n",
        "\\n\\",
        "*",
        "{{X}}<LOG_DIR>",
        "ü🐟",
      ];
      const env = Object.fromEntries(texts.map((text, n) => [`V${n}`, text]));
      const script = "console.log(JSON.stringify({ argv: process.argv.slice(1), env: process.env }))";
      const { stdout } = await box.run({ command: [process.execPath, "-e", script, ...texts], env });
      expect(JSON.parse(stdout)).toMatchObject({ argv: texts, env });
    });

    test.each([
      ["exit 0", 0],
      ["exit 3", 3],
      ["exit 125", 125],
      ["kill -TERM $$", 143],
      ["kill -KILL $$", 137],
      ["kill -TERM 0", 143],
      ["read line; exit $?", 1],
      [["./no-such-program"], 127],
    ])("that runs %j ends with code %i", async (command, code) => {
      expect(await box.run({ command })).toMatchObject({
        state: code === 0 ? "succeeded" : "failed",
        exitCode: code,
        exit: { cause: "exited", code },
      });
    });

    test("is retried as often as its job allows, and no more", async () => {
      const command = "echo $CREEL_ATTEMPT; [ $CREEL_ATTEMPT = 3 ]";
      expect(await box.run({ command, retries: 1 })).toMatchObject({ state: "failed", containers: 2 });
      const { id, state } = await box.run({ command, retries: 5 });
      expect(state).toBe("succeeded");
      expect(await Promise.all((await box.containers(id)).map(stdoutOf))).toEqual(["1\n", "2\n", "3\n"]);
    });

    test("is stopped at its job's timeout", async () => {
      expect(await box.run({ command: "sleep 100", timeout: "1s", retries: 2 })).toMatchObject({
        state: "failed",
        reason: "timeout",
        exitCode: 124,
        containers: 1,
      });
    });

    test("may clean up after SIGTERM", async () => {
      const id = await box.submit({ command: "trap 'sleep 0.3; echo tidy; exit 9' TERM; sleep 100 & echo $!; wait" });
      await printedPids(box, id);
      expect(await box.kill(id)).toMatchObject({ state: "killed" });
      expect(await box.log(id)).toMatch(/tidy/);
      expect(await box.containers(id)).toMatchObject([{ exit: { cause: "killed", code: 9 } }]);
    });

    test("that ignores SIGTERM gets SIGKILL", async () => {
      const id = await box.submit({ command: "trap '' TERM; echo $$; sleep 100", stopTimeout: "1s" });
      const [pid] = await printedPids(box, id);
      await box.kill(id);
      expect(await box.containers(id)).toMatchObject([{ exit: { cause: "killed", code: 137 } }]);
      expect(isRunning(pid)).toBe(false);
    });

    test("is killed for real memory, with its peak and limit", async () => {
      const { state, exit, diagnostics } = await box.run({ command: memoryHog(300), resources: { mem: 100 } });
      expect([state, exit.cause]).toEqual(["failed", "outOfMemory"]);
      expect(exit.peakMem).toBeGreaterThanOrEqual(100);
      expect(diagnostics).toContain(`${exit.peakMem} MB of 100 MB`);
    });

    test("may map far more memory than it touches", async () => {
      const script = `const held = new ArrayBuffer(2 ** 31);
        setTimeout(() => console.log(/VmSize:\\s+(\\d+)/.exec(fs.readFileSync("/proc/self/status"))[1], held.byteLength), 700)`;
      const { state, stdout } = await box.run({ command: [process.execPath, "-e", script], resources: { mem: 200 } });
      expect(state).toBe("succeeded");
      expect(Number.parseInt(stdout, 10)).toBeGreaterThan(2 * 1024 ** 2);
    });

    test("is stopped when its logs pass the limit", async () => {
      const { id, exit, diagnostics } = await box.run({ command: "yes | head -c 3000000; sleep 100" });
      expect(exit.cause).toBe("logLimit");
      expect(diagnostics).toMatch(/limit of 1 MiB.*maxLogSize/);
      expect((await box.log(id)).slice(1024 ** 2 - 2)).toMatch(
        /^y\n\ncreel: the log was cut .*maxLogSize \(1 MiB\)\n$/,
      );
    });

    test("that passes the log limit just before it ends is told so too", async () => {
      expect((await box.run({ command: "yes | head -c 1100000" })).exit.message).toMatch(/limit of 1 MiB/);
    });

    test.each([
      ["a folder below its logs", "mkdir sub; head -c 2M /dev/zero >sub/big", /limit of 1 MiB/],
      ["more than a thousand log files", "touch f{1..1000}", /limit of 1000 files/],
    ])("is stopped for %s", async (_, command, message) => {
      expect((await box.run({ command: `cd $LOG_DIRS; ${command}; sleep 100` })).diagnostics).toMatch(message);
    });

    test("has no more than the limit stored of all its logs together, and the small ones whole", async () => {
      const { id } = await box.run({ command: "echo why >&2; cd $LOG_DIRS; truncate -s 1G a b c" });
      const [container] = await box.containers(id);
      const stored = async () =>
        (await box.api("GET", `/containers/${container.id}/logs`)).files.reduce((sum, { size }) => sum + size, 0);
      await vi.waitFor(async () => expect(await stored()).toBe(1024 ** 2), patience);
      expect(await box.log(id, "stderr")).toBe("why\n");
    });

    test("loses no output when it opens /dev/stdout or /dev/stderr", async () => {
      const { id, stdout } = await box.run({
        command: "echo a; echo b >/dev/stdout; echo c >&2; echo d | tee /dev/stderr",
      });
      expect([stdout, await box.log(id, "stderr")]).toEqual(["a\nb\nd\n", "c\nd\n"]);
    });

    test("starts with no child process, and no signal ignored", async () => {
      const command = [
        "sh",
        "-c",
        "read -r children </proc/$$/task/$$/children; echo [$children]; exec grep SigIgn /proc/self/status",
      ];
      expect((await box.run({ command })).stdout).toMatch(/^\[\]\nSigIgn:\s+\w{12}0000\n$/);
    });

    test.each(["mkdir ../exit", "mkfifo ../stop.json; rm ../pid"])(
      "is reported truly after `%s` among its records",
      async (command) => {
        expect(await box.run({ command: `${command}; exit 4` })).toMatchObject({ exitCode: 4 });
      },
    );

    test("can be killed after it has removed its own records", async () => {
      const id = await box.submit({ command: "rm ../pid ../start.json; echo $$; exec sleep 100" });
      await printedPids(box, id);
      await box.api("POST", `/apps/${id}/kill`);
      expect((await box.finished(id)).state).toBe("killed");
    });

    test("shares no port or GPU with another", async () => {
      const gate = box.gate();
      const command = `echo $PORT0 $PORT1 $CUDA_VISIBLE_DEVICES; ${gate.wait}`;
      const id = await box.submit({ command, instances: 5, resources: { cpus: 0.1, ports: 2, gpus: 1 } });
      const four = await runningContainers(box, id, 4);
      expect(four.flatMap(({ ports }) => ports).sort()).toEqual([
        31000, 31001, 31002, 31003, 31500, 31501, 31502, 31503,
      ]);
      expect(four.flatMap(({ gpus }) => gpus).sort()).toEqual([0, 1, 2, 3]);
      gate.open();
      expect(await box.finished(id)).toMatchObject({ state: "succeeded", containers: 5 });
      for (const each of await box.containers(id))
        expect(await stdoutOf(each)).toBe(`${[...each.ports, ...each.gpus].join(" ")}\n`);
    });

    test("leaves no process behind when its command ends", async () => {
      const { id, state } = await box.run({ command: scatter });
      expect(state).toBe("succeeded");
      expect((await printedPids(box, id, 3)).filter(isRunning)).toEqual([]);
    });

    test("keeps its room until its last process has gone", async () => {
      const resources = { custom: { seat: 1 } };
      const pidFile = box.path("stubborn");
      const first = await box.submit({
        command: `trap '' TERM; setsid sleep 100 & echo $! >${pidFile}`,
        resources,
        stopTimeout: "2s",
      });
      const second = await box.run({ command: `! grep -s '(sleep) [^Z]' /proc/$(cat ${pidFile})/stat`, resources });
      expect(await box.app(first)).toMatchObject({ state: "succeeded" });
      expect(second).toMatchObject({ state: "succeeded", stdout: "" });
    });
  });

  describe("an agent that was killed", () => {
    test("takes its containers back, and still ends all of their processes", async () => {
      const [early, late] = [box.gate(), box.gate()];
      const ids = await Promise.all(
        ["wait", `${early.wait}; exit 4`, late.wait].map((rest) =>
          box.submit({ command: `echo $$; ${scatter}; ${rest}` }),
        ),
      );
      const pids = await Promise.all(ids.map((id) => printedPids(box, id, 4)));
      await agent.kill();
      early.open();
      await expect.poll(() => isRunning(pids[1][0])).toBe(false);
      await startAgent();

      expect(await box.finished(ids[1])).toMatchObject({ exitCode: 4, containers: 1 });
      expect(pids.map((each) => each.filter(isRunning).length)).toEqual([4, 0, 4]);
      late.open();
      expect(await box.finished(ids[2])).toMatchObject({ state: "succeeded", containers: 1 });
      expect(await box.kill(ids[0])).toMatchObject({ state: "killed", containers: 1 });
      expect(pids.flat().filter(isRunning)).toEqual([]);
    });

    test("leaves alone a process that has since got a container's pid", async () => {
      const id = await box.submit({ command: "echo $PPID; echo $$; exec sleep 100" });
      const [supervisor, command] = await printedPids(box, id, 2);
      const [container] = await box.containers(id);
      await agent.kill();
      process.kill(supervisor, "SIGKILL");
      const stranger = spawn("sleep", ["100"], { detached: true, stdio: "ignore" });
      onTestFinished(() => void stranger.kill());
      // A pid can't be asked for, so the record is made to name the stranger's.
      const record = box.path("ash/agent/containers", container.id, "pid");
      writeFileSync(record, readFileSync(record, "utf8").replace(/^\d+/, String(stranger.pid)));
      await startAgent();

      await box.finished(id);
      expect(await box.containers(id)).toMatchObject([{ exit: { cause: "lost" } }]);
      expect([command, stranger.pid].map(isRunning)).toEqual([false, true]);
    });
  });

  describe("a supervisor", () => {
    const probe = "echo $PPID $(nice) $(cut -d' ' -f6 /proc/$$/stat) $LEFT";
    const look = async (before = "", more = {}) =>
      (await box.run({ command: `${before}\n${probe}`, ...more })).stdout.trim().split(" ");

    test("serves one container after another, and passes nothing on", async () => {
      const [pid, niceness, session] = await look("", { env: { LEFT: "over" } });
      expect(session).toBe(pid);
      const later = [await look(), await look(), await look()];
      expect(later).toContainEqual([pid, niceness, session]);
      const [reniced] = await look("renice -n 15 -g $PPID >/dev/null");
      expect((await look())[1]).toBe(niceness);
      await expect.poll(() => isRunning(Number(reniced))).toBe(false);
    });

    test("is never shared by two that run together", async () => {
      const gate = box.gate();
      const id = await box.submit({ command: `echo $PPID; ${gate.wait}`, instances: 5 });
      const containers = await runningContainers(box, id, 5);
      const parents = async () => new Set((await Promise.all(containers.map(stdoutOf))).filter(Boolean)).size;
      await expect.poll(parents).toBe(5);
      gate.open();
      await box.finished(id);
    });

    test.each(["SIGKILL", "SIGSTOP"])("that got %s while idle holds up no job", async (signal) => {
      const pid = Number((await look())[0]);
      process.kill(pid, signal);
      await expect.poll(() => existsSync(`/proc/${pid}`)).toBe(signal === "SIGSTOP");
      expect(await box.run({ command: "echo fine" })).toMatchObject({ state: "succeeded", stdout: "fine\n" });
    });

    test("ends with its agent when it is idle", async () => {
      const pid = Number((await look())[0]);
      await agent.kill();
      await expect.poll(() => isRunning(pid)).toBe(false);
      await startAgent();
    });
  });

  test("nothing is left on the node", async () => {
    await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
    expect(await box.node()).toMatchObject({ containers: 0, used: { cpus: 0, mem: 0, ports: 0, gpus: 0 } });
  });
});

test("a supervisor that ends without taking its order is the node's fault, and does not pass for the command", async () => {
  const box = newSandbox();
  await box.startServer();
  chmodSync(box.write("bash", "#!/bin/sh\nhead -c 1 >/dev/null\n"), 0o755);
  await box.startAgent("ash", [], { env: { PATH: `${box.path("")}:${process.env.PATH}` } });
  const id = await box.submit({ command: ["true"] });
  await expect.poll(() => box.node()).toMatchObject({ state: "unhealthy" });
  await expect
    .poll(async () => (await box.containers(id))[0].exit)
    .toMatchObject({ cause: "nodeFault", code: null, message: expect.stringMatching(/its supervisor ended first/) });
  expect((await box.app(id)).finishedAt).toBeNull();
});
