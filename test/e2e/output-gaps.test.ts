import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { expectSame, pathOnNode, printed, seq } from "../support/output.ts";
import { newSandbox, patience } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { WebHdfs } from "../support/webhdfs.ts";

const limit = 1024 ** 2;
const resources = { cpus: 0.25, mem: 64 };
const eventually = (check) => vi.waitFor(check, patience);

async function startCluster(box, agentOptions = {}) {
  await box.startServer(["--config", box.write("creel.yaml", "maxLogSize: 1M")]);
  return box.startAgent("ash", [], agentOptions);
}

async function fileOf(box, id, name = "stdout") {
  const [container] = await box.containers(id);
  return (await box.api("GET", `/containers/${container?.id}/logs`)).files.find((file) => file.name === name);
}

/** Waits until the file has this size, and its oldest part is dropped. */
function rotated(box, id, size, name = "stdout") {
  return eventually(async () => {
    expect(await box.containers(id)).toMatchObject([{ state: "running" }]);
    const file = await fileOf(box, id, name);
    expect([file.size, file.size - file.start <= limit]).toEqual([size, true]);
    return file;
  });
}

/** What the cluster tells those who read a container's stdout with YARN's tools. */
async function asYarnSeesIt(box, id) {
  const [{ id: container }, { user }] = [(await box.containers(id))[0], await box.app(id)];
  const store = new WebHdfs(box, user);
  const folder = `/app-logs/${user}/bucket-logs-tfile/${id.slice(-4)}/${id}`;
  const routes = [`/node/containerlogs/${container}/${user}/stdout`, `/ws/v1/node/containers/${container}/logs/stdout`];
  return [
    await store.read(`${folder}/${(await store.names(folder))[0]}`),
    ...(await Promise.all(routes.map(async (route) => (await box.request("GET", route)).text))),
  ];
}

describe.concurrent("at maxLogSize", () => {
  const box = new Sandbox();
  beforeAll(() => startCluster(box));
  afterAll(() => box.close());
  const serve = (command) => box.submit({ type: "service", command: `${command}; sleep 1000`, resources });
  const all = seq(1, 500_000);

  test("nothing is dropped from a folder that a service has linked in place of its own", async () => {
    const data = box.write("volume/data", all);
    const id = await serve(
      `echo 0; mv $LOG_DIRS old; ln -s ${box.path("volume")} $LOG_DIRS; touch ${box.path("linked")}`,
    );
    await eventually(() => statSync(box.path("linked")));
    // By then the agent has looked at both.
    await rotated(box, await serve("seq 500000"), all.length);
    await box.kill(id);
    expectSame(readFileSync(data, "utf8"), all);
  });

  test("a stdout that a service has replaced takes no more of the disk, and its readers are told", async () => {
    const gate = box.gate();
    const replace = "exec 7<$LOG_DIRS/stdout; rm $LOG_DIRS/stdout; touch $LOG_DIRS/stdout";
    const id = await serve(`echo 0; ${gate.wait}; ${replace}; seq 500000; echo size $(wc -c <&7) >&2`);
    await printed(box, id, "0");
    gate.open();
    await eventually(async () => expect(await box.log(id, "stderr")).toBe("size 2\n"));
    await box.kill(id);
    expect(await box.creel(["logs", id])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/removed or replaced/),
    });
  });

  test("a service goes on, its oldest output is dropped, and every reader hears where the log begins", async () => {
    const id = await serve("echo started >&2; seq 500000");
    const { start } = await rotated(box, id, all.length);
    const [path, [container]] = [await pathOnNode(box, id, "logs/stdout"), await box.containers(id)];
    await eventually(() => expect(statSync(path).blocks * 512).toBeLessThan(1.1 * limit));
    expect(all[start - 1]).toBe("\n");
    const route = `/containers/${container.id}/logs/stdout`;

    for (const where of ["on the node", "on the server"]) {
      const { code, stdout, stderr } = await box.creel(["logs", id]);
      expectSame(stdout, all.slice(start));
      expect([code, stderr], where).toEqual([0, expect.stringMatching(`now begins at byte ${start};.*\nstarted\n$`)]);
      expect(await box.creel(["logs", id, "--file=stdout", "--tail=1"])).toMatchObject({
        stdout: "500000\n",
        stderr: "",
      });
      expect((await box.creel(["logs", id, "--tail=400000"])).stderr).toMatch(/now begins at byte/);
      expect((await box.creel(["status", id])).stdout).toMatch(/Missing output:\n.*stdout.*dropped at maxLogSize/);
      const head = await box.request("GET", `/creel/v1${route}?length=20`);
      expect([head.headers["creel-log-offset"], head.text]).toEqual([String(start), all.slice(start, start + 20)]);
      const offset = all.indexOf("499999");
      expect(await box.api("GET", `${route}?offset=${offset}&length=6`)).toBe("499999");
      expect(await box.api("GET", `${route}/matches?search=499999`)).toMatchObject({ start, matches: [{ offset }] });
      await box.kill(id);
      await eventually(() => expect(() => statSync(path)).toThrow());
    }
    for (const text of await asYarnSeesIt(box, id))
      expect(text.includes(`dropped at maxLogSize\n${all.slice(start)}`)).toBe(true);
  });

  test("the library delivers each byte that is kept at its own offset, and tells of those that it skips", async () => {
    const id = await serve("seq 3000000");
    const expected = seq(1, 3_000_000);
    await printed(box, id, "\n");
    let [offset, gaps] = [0, 0];
    const onGap = (gap) => {
      offset = gap.offset;
      gaps++;
    };
    const [container] = await box.containers(id);
    await rotated(box, id, expected.length);
    for await (const bytes of new CreelClient({ url: box.url }).logs(container.id, { follow: true, onGap })) {
      expectSame(String(bytes), expected.slice(offset, offset + bytes.length));
      offset += bytes.length;
      if (offset === expected.length) break;
    }
    expect(gaps).toBe(1);
  });

  test("`logs -f` goes on through many rotations", async () => {
    const gate = box.gate();
    const id = await serve(`echo 0; ${gate.wait}; seq 5000000; echo last`);
    const follower = box.start(["logs", "-f", id]);
    await follower.printed(/^0\n/);
    gate.open();
    await eventually(() => expect(follower.stdout.slice(-13)).toBe("5000000\nlast\n"));
    await box.kill(id);
    const { code, stdout, stderr } = await follower.ended;
    const isWhole = stdout.length === `${seq(0, 5_000_000)}last\n`.length;
    expect([code, stdout.includes("\0"), /now begins at byte/.test(stderr)]).toEqual([0, false, !isWhole]);
  });

  test("a service's own files rotate too, also after it renames them, but not one with a name elsewhere", async () => {
    const gate = box.gate();
    const data = "seq 500000 >data; ln data $LOG_DIRS/linked";
    const id = await serve(`${data}; cd $LOG_DIRS; seq 500000 >app.log; ${gate.wait}; mv app.log old.log`);
    const { start } = await rotated(box, id, all.length, "app.log");
    gate.open();
    await rotated(box, id, all.length, "old.log");
    expectSame((await box.creel(["logs", id, "--file=old.log"])).stdout, all.slice(start));
    expectSame(readFileSync(await pathOnNode(box, id, "work/data"), "utf8"), all);
  });

  test("a service with too many log files loses the oldest, and goes on", async () => {
    const id = await serve("cd $LOG_DIRS; touch -d yesterday old{1..600}; touch new{1..600}; echo made");
    await printed(box, id, "made");
    await eventually(async () => expect(await box.log(id, "stderr")).toMatch(/creel: removed the \d+ oldest files/));
    const names = readdirSync(await pathOnNode(box, id, "logs"));
    expect([names.length <= 1000, names.filter((name) => name.startsWith("new")).length]).toEqual([true, 600]);
    await box.kill(id);
    expect(await box.containers(id)).toMatchObject([
      { exit: { missingOutput: expect.stringMatching(/oldest log files/) } },
    ]);
  });

  test("a batch job's file that was cut does not pass for whole", async () => {
    const ran = await box.creel(["run", "--cpus=0.25", "--", "bash", "-c", "echo fine; truncate -s 2M $LOG_DIRS/big"]);
    expect(ran.stderr).toMatch(/output is missing: instance 0: big: the log was cut/);
    const [id] = /application_\w+/.exec(ran.stderr);
    for (const flags of [[], ["--tail=1"], ["-f"]]) {
      const { code, stderr } = await box.creel(["logs", id, "--file=big", ...flags]);
      expect([code, stderr]).toEqual([1, expect.stringMatching(/big of instance 0 is not whole: .*maxLogSize/)]);
    }
    expect(await box.creel(["logs", id])).toMatchObject({ code: 0, stdout: "fine\n", stderr: "" });
    expect((await box.creel(["logs", id, "--list"])).stdout).toMatch(/MISSING.*big .*cut/s);
    expect((await box.creel(["status", id])).stdout).toMatch(/Missing output:\n.*big: the log was cut/);
  });

  test("a cut stdout says so itself, and to a follower, the library, a search and YARN's tools", async () => {
    const gate = box.gate();
    const id = await box.submit({ command: `echo 0; ${gate.wait}; seq 500000; sleep 1000`, resources });
    const follower = box.start(["logs", "-f", id]);
    await follower.printed(/^0\n/);
    gate.open();
    const { code, stderr } = await follower.ended;
    expect([code, stderr]).toEqual([1, expect.stringMatching(/stdout of instance 0 is not whole: the log was cut/)]);
    expect((await box.log(id)).slice(limit)).toMatch(/^\ncreel: the log was cut .*\n$/);
    const [container] = await box.containers(id);
    const found = await box.api("GET", `/containers/${container.id}/logs/stdout/matches?search=499999`);
    expect(found).toMatchObject({ matches: [], missing: expect.stringMatching(/was cut/) });
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    for await (const _ of new CreelClient({ url: box.url }).logs(container.id));
    expect(warn).toHaveBeenCalledWith(expect.stringMatching(/stdout of container_.*was cut/), "CreelWarning");
    warn.mockRestore();
    for (const text of await asYarnSeesIt(box, id))
      expect(/this log is not whole: the log was cut/.test(text)).toBe(true);
  });

  test("a job that removes its own stdout is told so", async () => {
    const id = await box.submit({ command: "rm $LOG_DIRS/stdout; seq 100000", resources });
    expect(await box.finished(id)).toMatchObject({ state: "succeeded" });
    expect((await box.containers(id))[0].exit.missingOutput).toMatch(/stdout: the job removed it/);
  });
});

test("a rotated log begins where it did after its agent restarts", async () => {
  const box = newSandbox();
  const agent = await startCluster(box);
  const id = await box.submit({ type: "service", command: "seq 500000; sleep 1000" });
  const { start, size } = await rotated(box, id, seq(1, 500_000).length);
  await agent.kill();
  await box.startAgent();
  expect(await fileOf(box, id)).toMatchObject({ start, size });
});

test("where the file system makes no holes, a rotation empties the file, and offsets still hold", async () => {
  const box = newSandbox();
  const refusal = "#!/bin/sh\necho 'fallocate: fallocate failed: keep size mode is unsupported' >&2; exit 1";
  chmodSync(box.write("bin/fallocate", refusal), 0o755);
  await startCluster(box, { env: { PATH: `${box.path("bin")}:${process.env.PATH}` } });
  const gate = box.gate();
  const id = await box.submit({
    type: "service",
    command: `truncate -s 2M $LOG_DIRS/stdout; ${gate.wait}; echo later; sleep 1000`,
  });
  await expect.poll(() => fileOf(box, id)).toMatchObject({ start: 2 * limit, size: 2 * limit });
  gate.open();
  await expect.poll(() => box.log(id)).toBe("later\n");
  expect(await box.containers(id)).toMatchObject([{ state: "running" }]);
});

test("`status` says that the logs of a lost node have not arrived, and those of a machine that restarted may be short", async () => {
  const box = newSandbox();
  await box.startServer(["--config", box.write("creel.yaml", "nodeTimeout: 3s")]);
  const agent = await box.startAgent("ash", ["--isolation", "polling"]);
  const gate = box.gate();
  const id = await box.submit({ command: `echo some; ${gate.wait}` });
  await printed(box, id, "some");
  await agent.kill();
  gate.open();
  await box.finished(id);
  expect((await box.creel(["status", id])).stdout).toMatch(/Missing output:\n.*on node ash, which was lost/);

  const path = await pathOnNode(box, id, "start.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), bootId: "earlier" }));
  await box.startAgent();
  await printed(box, id, "some");
  expect(await box.creel(["logs", id])).toMatchObject({ code: 1, stderr: expect.stringMatching(/machine restarted/) });
});

test("a stored log that is damaged is refused at once, with the reason", async () => {
  const box = newSandbox();
  await startCluster(box);
  const { id } = await box.run({ command: "yes precious | head -n 1000" });
  await expect.poll(() => readdirSync(box.path("ash/agent/containers"))).toEqual([]);
  const blobs = box.path("data/server/blobs");
  const blob = `${blobs}/${readdirSync(blobs, { recursive: true }).find((path) => /[\da-f]{64}$/.test(path))}`;
  chmodSync(blob, 0o600);
  writeFileSync(blob, "rubbish!\n".repeat(1000));
  expect(await box.creel(["logs", id])).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/damaged/),
  });
});
