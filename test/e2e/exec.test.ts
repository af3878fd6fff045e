import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { clientOf, execIn, inTerminal, startJob } from "../support/exec.ts";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { task } from "../support/mesos.js";
import { isRunning, newSandbox, runningContainers } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { entries, job, YarnRest } from "../support/yarn-rest.ts";

const { box, subscribe } = clusterForFrameworks(["--isolation", "polling"]);
const stubborn = "trap '' HUP TERM; setsid sleep 600 & echo $$ $!; sleep 600";

/** The script's first output is pids. */
async function start(container: string, script: string, options = {}, on = box) {
  const running = await clientOf(on).exec(container, { command: ["bash", "-c", script], ...options });
  const [line] = await once(running.stdout, "data");
  return { ...running, pids: String(line).trim().split(" ").map(Number) };
}

test("in a terminal, a shell gets keys, Ctrl-C and resizes, and its exit code is the command's", async () => {
  const { id } = await startJob(box, { env: { GREETING: "héllo" } });
  const terminal = inTerminal(box, ["exec", id]);
  await terminal.shows(/[$#] $/);
  terminal.type("echo $GREETING $TERM $(stty size) >$(tty)\r");
  await terminal.shows("héllo xterm 30 100\r\n");
  terminal.type("stty -opost; printf 'a\\nb'; stty opost\r");
  await terminal.shows("a\nb");
  terminal.resize(120, 40);
  terminal.type(
    "until [ \"$(stty size)\" = '40 120' ]; do sleep 0.02; done; sh -c 'echo $((6 * 7)); exec sleep 600'\r",
  );
  await terminal.shows("42\r\n");
  terminal.type("\x03");
  await terminal.shows(/\^C.*[$#] $/s);
  terminal.type("exit $(($? - 100))\r");
  await terminal.shows("code 30, restored");
  expect((await box.app(id)).state).toBe("running");
});

test.for([
  ["Ctrl-C ends the command", ({ type }) => type("\x03"), "code 130, restored"],
  ["creel gets SIGHUP", ({ signal }) => signal("SIGHUP"), "code 129, restored"],
  ["the job is killed", (_, id) => box.kill(id), /creel: the container has ended.*\r\ncode 125, restored/],
])("the terminal is restored when %s", async ([, end, last]) => {
  const { id } = await startJob(box);
  const terminal = inTerminal(box, ["exec", id, "--", "sh", "-c", "echo ready; exec sleep 600"]);
  await terminal.shows("ready");
  await end(terminal, id);
  await terminal.shows(last);
});

test("without a terminal, any bytes pass, the streams stay apart, and the input ends", async () => {
  const { id } = await startJob(box);
  const words = ["exec", id, "--server", box.url, "--", "sh", "-c", "cat; echo oops >/dev/stderr; kill -USR1 $$"];
  const child = spawn(process.execPath, [join(projectRoot, "bin/creel.js"), ...words]);
  const bytes = randomBytes(5_000_000);
  child.stdin.end(bytes);
  const [stdout, stderr, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, "exit")]);
  expect([stdout.equals(bytes), stderr, code]).toEqual([true, "oops\n", 138]);
  const missing = await box.creel(["exec", id, "--", "no-such-program"]);
  expect(missing).toMatchObject({ code: 127, stderr: expect.stringContaining("no-such-program: not found") });
});

test.for([undefined, { columns: 80, rows: 24 }])(
  "a reader that waits holds the command back, and loses nothing, with the terminal %j",
  async (terminal) => {
    const { container } = await startJob(box);
    const command = ["bash", "-c", "echo $$ >pid; exec head -c 3000000 /dev/zero"];
    const running = await clientOf(box).exec(container, { command, terminal });
    await expect.poll(() => running.stdout.readableLength).toBeGreaterThan(900_000);
    expect((await execIn(box, container, "kill -0 $(cat pid)")).code).toBe(0);
    expect(running.stdout.readableLength).toBeLessThan(1_200_000);
    expect([(await buffer(running.stdout)).length, await running.exitCode]).toEqual([3_000_000, 0]);
  },
);

test.for([undefined, { columns: 80, rows: 24 }])(
  "a caller that leaves behind unread input takes all its processes along, with the terminal %j",
  async (terminal) => {
    const { container } = await startJob(box);
    const leaving = new AbortController();
    const script = `stty raw -echo 2>/dev/null; ${stubborn}`;
    const { stdin, pids, exitCode } = await start(container, script, { terminal, signal: leaving.signal });
    stdin.write(Buffer.alloc(4_000_000));
    // The agent still serves, and the second command has nothing of the first.
    expect((await execIn(box, container, "ls /proc/self/fd")).stdout).toBe("0\n1\n2\n3\n");
    expect(stdin.writableLength).toBe(4_000_000);
    leaving.abort(new Error("enough"));
    await expect(exitCode).rejects.toThrow("enough");
    await expect.poll(() => pids.filter(isRunning)).toEqual([]);
  },
);

test("a job ends with its own code, and at once, whatever an exec does", async () => {
  const gate = box.gate();
  const { id, container } = await startJob(box, { command: `${gate.wait}; exit 3`, stopTimeout: "10m" });
  const { exitCode, pids } = await start(container, stubborn);
  gate.open();
  await expect(exitCode).rejects.toMatchObject({
    code: "conflict",
    message: expect.stringMatching(/the container has ended/),
  });
  expect([(await box.finished(id)).exitCode, pids.filter(isRunning)]).toEqual([3, []]);
  await expect(execIn(box, container, "true")).rejects.toThrow("is not running; its state is ended");
  const late = await box.creel(["exec", id, "--", "true"]);
  expect(late).toMatchObject({ code: 125, stderr: expect.stringMatching(/no running container; its state is failed/) });
});

test("of several instances it enters the lowest, and says so, unless one is named", async () => {
  const { id, containers } = await startJob(box, { instances: 3 });
  const index = (...words) => box.creel(["exec", ...words, "--", "printenv", "CREEL_INDEX"]);
  expect(
    await Promise.all([index(id), index(id, "-i", "2"), index(containers[1].id), index(id, "-i", "3")]),
  ).toMatchObject([
    { stdout: "0\n", stderr: "creel: entering instance 0, of 3 that run; -i chooses another\n" },
    { stdout: "2\n", stderr: "" },
    { stdout: "1\n", stderr: "" },
    { code: 125, stderr: expect.stringMatching(/instance 3 of .* is not running/) },
  ]);
});

test("a YARN container has its expanded variables, and a Mesos task is found by its id", async () => {
  const spec = { environment: entries({ WHERE: "{{PWD}}/lib<CPS>x" }) };
  const id = await new YarnRest(box.url).launch(job("sleep 600", { spec }));
  onTestFinished(() => box.kill(id));
  const [{ id: container }] = await runningContainers(box, id);
  expect((await execIn(box, container, "echo $WHERE")).stdout).toMatch(`/${container}/work/lib:x\n`);

  const framework = await subscribe();
  await framework.launch(task("web", "sleep 600"));
  const [{ id: ofTask }] = await runningContainers(box, framework.id);
  const { stdout } = await box.creel(["exec", framework.id, "--task", "web", "--", "printenv", "CONTAINER_ID"]);
  expect(stdout).toBe(`${ofTask}\n`);
});

test("an exec ends with its agent or its server, works under the next, and leaves no descriptor behind", async () => {
  const own = newSandbox();
  const server = await own.startServer();
  const agent = await own.startAgent();
  const { container } = await startJob(own, { env: { KEPT: "yes" } });
  const first = await start(container, stubborn, {}, own);
  await agent.kill();
  await expect(first.exitCode).rejects.toMatchObject({ code: "unavailable" });
  await expect.poll(async () => (await own.node()).state).toBe("disconnected");
  await expect(execIn(own, container, "true")).rejects.toThrow("node ash is disconnected");

  const next = await own.startAgent();
  expect(first.pids.filter(isRunning)).toEqual([]);
  const both = async () => {
    for (const terminal of [undefined, { columns: 80, rows: 24 }])
      expect((await execIn(own, container, "printf $KEPT", { terminal })).stdout).toBe("yes");
  };
  const descriptors = () => readdirSync(`/proc/${next.child.pid}/fd`).length;
  await both();
  const before = descriptors();
  for (let round = 0; round < 5; round++) await both();
  await expect.poll(descriptors).toBeLessThanOrEqual(before);

  const last = await start(container, stubborn, {}, own);
  expect((await server.kill("SIGTERM")).code).toBe(0);
  await expect(last.exitCode).rejects.toMatchObject({ code: "unavailable" });
  await expect.poll(() => last.pids.filter(isRunning)).toEqual([]);
});

test("without node-pty, a terminal is refused by name and pipes work", async () => {
  const own = newSandbox();
  await own.startServer();
  const hiding = own.write(
    "hide.cjs",
    `const Module = require("node:module"), resolve = Module._resolveFilename;
    Module._resolveFilename = (name, ...rest) => resolve(name.replace("@lydell/", "@missing/"), ...rest);`,
  );
  await own.startAgent("ash", [], { env: { NODE_OPTIONS: `--require ${hiding}` } });
  const { container } = await startJob(own);
  const terminal = { columns: 80, rows: 24 };
  await expect(execIn(own, container, "true", { terminal })).rejects.toThrow("optional package @lydell/node-pty");
  expect((await execIn(own, container, "echo fine")).stdout).toBe("fine\n");
});
