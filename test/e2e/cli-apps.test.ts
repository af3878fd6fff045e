import { userInfo } from "node:os";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { Sandbox } from "../support/sandbox.js";
import { deadAddress } from "../support/scripted-server.ts";

const box = new Sandbox();
beforeAll(async () => {
  await box.startServer();
  await box.startAgent("ash", [
    "--resources",
    "cpus:4;mem:4096;ports:[31000-31009]",
    "--attributes",
    "rackid:r1;disk:ssd",
  ]);
  await box.startAgent("birch", ["--attributes", "rackid:r2"]);
});
afterAll(() => box.close());

async function printed(...args) {
  const { code, stdout, stderr } = await box.creel(args);
  expect(code, stderr).toBe(0);
  return stdout;
}
const json = async (...args) => JSON.parse(await printed(...args, "--json"));
const short = (id) => String(Number(id.split("_")[2]));
const cells = (line) => line.split(/ {2,}/);

describe("ls and status", () => {
  test("ls lists the newest first, and filters", async () => {
    const good = await box.run({ command: "true", name: "good", tags: ["listed"] });
    const bad = (await printed("run", "-d", "--name", "bad", "--tag", "listed", "--", "false")).trim();
    await box.finished(bad);
    const names = async (...flags) => (await json("ls", "--tag", "listed", ...flags)).map((app) => app.name);
    expect(await names()).toEqual(["bad", "good"]);
    expect(await names("--state", "succeeded,killed")).toEqual(["good"]);
    expect(await names("--user", userInfo().username, "--queue", "default")).toEqual(["bad"]);
    expect(await names("--since", "2 hours ago")).toEqual(["bad", "good"]);
    expect(await names("--since", (await box.app(bad)).submittedAt)).toEqual(["bad"]);

    const { stdout, stderr } = await box.creel(["ls", "--limit", "1"]);
    const [header, row, end] = stdout.split("\n");
    expect(cells(row).slice(0, 4)).toEqual([bad, "bad", "failed", userInfo().username]);
    expect([header.indexOf("STATE"), end]).toEqual([row.indexOf("failed"), ""]);
    expect(stderr).toMatch(/raise --limit/);
    expect(await printed("ls", "--name", "good")).toContain(good.id);
  });

  test("a table fits the terminal, and nobody's escape sequences reach it", async () => {
    const name = `\x1b[2J\u009b\u202e\n${"long ".repeat(50)}`;
    const { id } = await box.run({ command: "true", name, tags: ["\x1b]0;title\x07"] });
    const narrow = (await box.creel(["ls"], { env: { COLUMNS: "80" } })).stdout;
    expect(narrow).toMatch(new RegExp(`REASON\n${Number(id.split("_").at(-1))} `));
    expect(Math.max(...narrow.split("\n").map((line) => line.length))).toBe(80);
    const asJson = await printed("status", id, "--json");
    expect(JSON.parse(asJson).app.name).toBe(name);
    for (const text of [narrow, asJson, await printed("status", id)]) expect(text).not.toMatch(/(?!\n)[\p{Cc}\p{Cf}]/u);
  });

  test("on a real terminal a table fits, a log can only colour, and NO_COLOR stops that too", async () => {
    const { id } = await box.run({ name: "long ".repeat(50), command: "printf '\\e[31mred\\e[0m\\e]0;title\\a\\n'" });
    const onTerminal = async (line, env) => {
      const prefix = ["sh", "-c", `exec script -qec "stty cols 70; '$0' '$1' ${line}" /dev/null`];
      return (await box.creel([], { prefix, env: { COLUMNS: "", NO_COLOR: "", SHELL: "/bin/sh", ...env } })).stdout;
    };
    const shortId = Number(id.split("_").at(-1));
    const title = "\\u{1b}]0;title\\u{7}\r\n";
    expect(await onTerminal(`logs ${shortId}`, {})).toBe(`\x1b[31mred\x1b[0m${title}`);
    expect(await onTerminal(`logs ${shortId}`, { NO_COLOR: "1" })).toBe(`red${title}`);
    expect(await printed("logs", id)).toBe("\x1b[31mred\x1b[0m\x1b]0;title\x07\n");
    const lines = (await onTerminal("ls", {})).split("\r\n");
    expect(Math.max(...lines.map((line) => line.length))).toBe(70);
  });

  test("status shows each container's node, ports, exit and peak memory", async () => {
    const gate = box.gate();
    const resources = { ports: 2 };
    const id = await box.submit({
      command: `${gate.wait}; exit 3`,
      resources,
      placement: { require: { node: "ash" } },
    });
    expect(await printed("status", short(id))).toMatch(/^State +running/m);
    gate.open();
    await box.finished(id);
    const { app, containers } = await json("status", id);
    expect(app).toMatchObject({ id, state: "failed", exitCode: 3 });
    const [{ ports, exit }] = containers;
    const text = await printed("status", id);
    expect(text).toMatch(/^State +failed: the command exited with code 3 on node ash$/m);
    const row = cells(text.trimEnd().split("\n").at(-1)).slice(0, 7);
    expect(row).toEqual([
      "0",
      "1",
      "ended",
      "ash",
      ports.join(),
      "3",
      expect.stringMatching(`^${exit.peakMem ?? "-"}M?$`),
    ]);
  });

  test("status of a large job picks the failed containers", async () => {
    const { id } = await box.run({
      command: "[ $CREEL_INDEX != 0 ]",
      instances: 55,
      resources: { cpus: 0.1, mem: 16 },
    });
    const { stdout, stderr } = await box.creel(["status", id]);
    expect(stdout).toMatch(/^0 +1 +ended +\w+ +- +1 /m);
    expect(stderr).toMatch(/50 of 55; --all/);
    expect((await printed("status", id, "--all")).match(/container_/g)).toHaveLength(55);
  });
});

describe("logs", () => {
  let id;
  beforeAll(async () => {
    const command = `echo out $CREEL_INDEX.$CREEL_ATTEMPT; echo err $CREEL_INDEX >&2; seq 100000 > $LOG_DIRS/gc.log
      [ $CREEL_INDEX.$CREEL_ATTEMPT != 0.1 ]`;
    ({ id } = await box.run({ command, instances: 2, retries: 1 }));
  });

  test("by default, each instance's latest attempt, each stream to its own", async () => {
    const expected = { code: 0, stdout: "[0] out 0.2\n[1] out 1.1\n", stderr: "[0] err 0\n[1] err 1\n" };
    expect(await box.creel(["logs", id])).toMatchObject(expected);
    expect(await box.creel(["logs", "-f", id])).toMatchObject(expected);
  });

  test("an instance, an attempt, a file or a tail", async () => {
    expect(await printed("logs", id, "-i", "0", "--attempt", "1")).toBe("out 0.1\n");
    expect(await printed("logs", id, "-i", "1", "--file", "stderr")).toBe("err 1\n");
    expect(await printed("logs", id, "--file", "gc.log", "--tail", "1")).toBe("[0] 100000\n[1] 100000\n");
    const tail = await printed("logs", id, "-i", "1", "--file", "gc.log", "--tail", "50000");
    expect([tail.slice(0, 6), tail.length]).toEqual(["50001\n", 50000 * 6 + 1]);
    expect(await printed("logs", id, "-i", "1", "--tail", "5")).toBe("out 1.1\n");
  });

  test("as JSON lines, or as a list of files", async () => {
    const line = await json("logs", id, "-i", "1", "--file", "stderr");
    expect(line).toEqual({
      container: expect.stringMatching(/^container_/),
      index: 1,
      attempt: 1,
      file: "stderr",
      line: "err 1",
    });
    const files = await json("logs", id, "-i", "1", "--list");
    expect(files.map(({ file, size }) => [file, size])).toEqual([
      ["stderr", 6],
      ["stdout", 8],
      ["gc.log", 588895],
    ]);
  });

  test("a file that only some instances have", async () => {
    const { id } = await box.run({ command: "echo mine > $LOG_DIRS/$CREEL_INDEX.log", instances: 3 });
    expect(await box.creel(["logs", id, "--file", "1.log"])).toMatchObject({
      code: 0,
      stdout: "[1] mine\n",
      stderr: "",
    });
  });

  test("-f goes on past an instance without the file, and ends with an error only if none had it", async () => {
    const gate = box.gate();
    const command = `[ $CREEL_INDEX = 0 ] && exit; echo mine > $LOG_DIRS/1.log; ${gate.wait}`;
    const id = await box.submit({ command, instances: 2 });
    await expect.poll(async () => (await box.containers(id)).filter(({ exit }) => exit)).toHaveLength(1);
    const [wrong, right] = ["x", "1.log"].map((file) => box.start(["logs", "-f", id, "--file", file]));
    await right.printed(/mine/);
    gate.open();
    expect(await right.ended).toMatchObject({ code: 0, stdout: "[1] mine\n", stderr: "" });
    expect(await wrong.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("stdout, 1.log") });
  });

  test("what is not there is named", async () => {
    const refusal = (message) => ({ code: 1, stderr: expect.stringMatching(message) });
    expect(await box.creel(["logs", id, "-i", "2"])).toMatchObject(
      refusal(/has not run instance 2; it has 2 instances/),
    );
    expect(await box.creel(["logs", id, "--file", "x"])).toMatchObject(
      refusal(/no log file "x"; it has stderr, stdout, gc.log/),
    );
  });

  test("-f goes on from a tail, into the next attempt, until the end", async () => {
    const gate = box.gate();
    const live = await box.submit({ command: `echo a; echo b; ${gate.wait}; echo c$CREEL_ATTEMPT; false`, retries: 1 });
    await expect.poll(() => box.log(live)).toBe("a\nb\n");
    const following = box.start(["logs", "-f", "--tail", "1", live]);
    await following.printed(/b\n/);
    gate.open();
    expect(await following.ended).toMatchObject({ code: 0, stdout: "b\nc1\na\nb\nc2\n" });
  });

  test("a reader that leaves ends it quietly, and not the job", async () => {
    const live = await box.submit({ command: "seq 1000000; sleep 100" });
    await expect.poll(async () => (await box.log(live)).length).toBeGreaterThan(1_000_000);
    const prefix = ["bash", "-o", "pipefail", "-c", '"$@" | head -1', "bash"];
    for (const flags of [[], ["-f"]]) {
      expect(await box.creel(["logs", live, ...flags], { prefix })).toMatchObject({
        code: 0,
        stdout: "1\n",
        stderr: "",
      });
    }
    expect((await box.kill(live)).state).toBe("killed");
  });
});

describe("kill and scale", () => {
  test("kill waits for each application, and a wrong id spares none", async () => {
    const { id: done } = await box.run({ command: "true" });
    const slow = await box.submit({ command: "trap 'sleep 0.5; exit' TERM; echo up; sleep 100 & wait" });
    const waiting = await box.submit({ command: "true", resources: { cpus: 99 } });
    await expect.poll(() => box.log(slow)).toBe("up\n");
    const { code, stdout, stderr } = await box.creel(["kill", "99999", short(slow), waiting, done]);
    expect(code).toBe(1);
    expect(stdout.trimEnd().split("\n").sort()).toEqual([
      `${done} had already succeeded`,
      `${slow} killed`,
      `${waiting} killed`,
    ]);
    expect(stderr).toMatch(/^creel: there is no application \S+_99999\n$/);
    expect((await box.app(slow)).state).toBe("killed");
  });

  test("scale resizes a service", async () => {
    const id = await box.submit({ command: "sleep 100", type: "service" });
    expect(await printed("scale", id, "3")).toBe(`${id} scaled to 3 instances\n`);
    await expect.poll(async () => (await box.app(id)).instances.running).toBe(3);
    await box.kill(id);
  });
});

describe("why and plan", () => {
  test("why gives the sentence, whether waiting helps, and the counts", async () => {
    const id = await box.submit({ command: "true", resources: { mem: "8G" }, placement: { require: { disk: "ssd" } } });
    const text = await printed("why", id);
    expect(text).toContain(`${id} waits: needs 8 GiB; the most on the one node with disk=ssd is 4 GiB`);
    expect(text).toMatch(/^Waiting cannot help/m);
    expect(text).toMatch(/^require +1 of 2 +disk=ssd .*\ntooSmall +1 of 2 +mem/m);
    expect(await json("why", id)).toEqual(await new CreelClient({ url: box.url }).why(id));
    await box.kill(id);
    expect(await printed("why", id)).toMatch(/does not wait \(killed/);
  });

  test("plan says where instances would land, and runs nothing", async () => {
    const before = await json("ls");
    box.write("wide.yaml", "command: ls\ninstances: 2\nresources: { cpus: 3 }\nfiles: [not-there-yet]");
    expect(await json("plan", "-f", "wide.yaml")).toMatchObject({
      placements: [{ instances: 1 }, { instances: 1 }],
      waiting: null,
    });
    const text = await printed("plan", "-f", "wide.yaml", "-n", "3", "--require", "rack=r2");
    expect(text).toMatch(/^1 of 3 instances would start now.*^birch +r2 +1$.*The rest would wait: needs 3 CPUs/ms);
    expect(await json("ls")).toEqual(before);
  });
});

describe("the command line", () => {
  test("an unreachable server gets one line with the fix, and the next address is tried", async () => {
    const dead = await deadAddress();
    const stderr = expect.stringMatching(/^creel: cannot reach a server: .*`creel up`.*CREEL_SERVER\n$/);
    expect(await box.creel(["ls", "--server", dead])).toMatchObject({ code: 1, stderr });
    expect(await box.creel(["run", "--server", dead, "--", "true"])).toMatchObject({ code: 125, stderr });
    expect(await box.creel(["rerun", "1", "--server", dead])).toMatchObject({ code: 125, stderr });
    expect((await box.creel(["ls"], { env: { CREEL_SERVER: `${dead},${box.url}` } })).code).toBe(0);
  });

  test.each([
    ["lss", /unknown command 'lss' \(did you mean ls\?\)/],
    ["ls --jsn", /did you mean --json\?\); see `creel ls --help`/],
    ["ls --state done", /"done" is not one of waiting/],
    ["ls --since 01/02/2025", /is ambiguous; write 2025-02-01 or 2025-01-02/],
    ["nodes drain", /missing required argument 'name'; see `creel nodes drain --help`/],
    ["jobs run", /missing required argument 'job'/],
    ["scale 1 many", /Give a whole number/],
    ["status ..", /is not an application id/],
    ["cache put x", /x": there is no such file/],
    ["env --dir /dev/null/conf", /could not write to .* choose another folder with --dir/],
    ["config import conf", /conf: does not exist/],
    ["config import .", /: has no yarn-site.xml/],
  ])("creel %s fails with one line", async (line, message) => {
    const { code, stdout, stderr } = await box.creel(line.split(" "));
    expect({ code, stdout, lines: stderr.split("\n") }).toEqual({
      code: 1,
      stdout: "",
      lines: [expect.stringMatching(message), ""],
    });
  });

  test("reading commands load none of the heavy libraries", async () => {
    // p-limit and string-width, with what they need. They are small, and the bundles put off the latter's set-up.
    const light = ["p-limit", "yocto-queue", "string-width", "strip-ansi", "ansi-regex", "get-east-asian-width"];
    const libraries = async (...args) => {
      const { stderr } = await box.creel(args, { entry: "dist/cli/main.js", env: { NODE_DEBUG: "esm" } });
      return [...new Set(stderr.match(/(?<=Storing file:\S*node_modules\/)[\w-]+/g))]
        .filter((name) => !light.includes(name))
        .sort();
    };
    for (const args of [["ls"], ["logs", "1"], ["why", "1"], ["nodes"]])
      expect(await libraries(...args)).toEqual(["commander"]);
    expect(await libraries("run", "--", "true")).toEqual(["commander", "croner", "zod"]);
  });
});
