import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdtemp, readFile, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { create as createTar } from "tar";
import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { YarnClient } from "../../src/client/index.ts";

/** Hadoop fails a command that never registered as an application master, whatever its exit code. */
const afterExitZero = {
  hadoop: { state: "FAILED", finalStatus: "FAILED" },
  creel: { state: "FINISHED", finalStatus: "SUCCEEDED" },
};

/**
 * What YarnClient must do against any ResourceManager. The cluster runs on this machine without authentication, and
 * has the queues `default` and `etl` and room for two containers of one core and 1 GB.
 */
export function yarnClientSuite(server: keyof typeof afterExitZero, getUrl: () => string | Promise<string>) {
  describe(`YarnClient against ${server}`, () => {
    let client: YarnClient;
    let folder: string;
    let tag: string;

    beforeEach(async () => {
      client = new YarnClient({ url: await getUrl(), user: "ana" });
      folder = await mkdtemp(join(tmpdir(), "creel-yarn-client-"));
      tag = randomUUID();
    });
    afterEach(async () => {
      for (const { id } of await client.list({ applicationTags: [tag] })) await client.kill(id);
      await rm(folder, { recursive: true, force: true });
    });

    const submit = (submission) => client.submit({ memoryMB: 256, maxAttempts: 1, tags: [tag], ...submission });
    const run = async (submission) => client.wait(await submit(submission));
    const written = (name) => readFile(join(folder, name), "utf8");
    const listed = async (filter) => (await client.list({ applicationTags: [tag], ...filter })).map(({ id }) => id);

    async function startSleeping(submission = {}) {
      const marker = join(folder, randomUUID());
      const id = await submit({ command: `touch ${marker}; sleep 300`, ...submission });
      await expect.poll(() => existsSync(marker)).toBe(true);
      return id;
    }

    async function describeFile(name) {
      const { size, mtimeMs } = await stat(join(folder, name));
      return { url: pathToFileURL(join(folder, name)).href, size, timestamp: Math.floor(mtimeMs) };
    }

    test("new ids differ, and name no application until they are submitted", async () => {
      const [first, second] = [await client.newApplicationId(), await client.newApplicationId()];
      expect(first).toMatch(/^application_\d+_\d{4,}$/);
      expect(second).not.toBe(first);
      await expect(client.get(first)).rejects.toMatchObject({ code: "notFound", status: 404 });
    });

    test("a command runs with its environment, and its report says what was submitted", async () => {
      const ended = await run({
        command: `echo $GREETING $CLASS_PATH > ${folder}/out`,
        env: { GREETING: "hello", CLASS_PATH: "a<CPS>b" },
        name: "größe & <count>",
        type: "REPORT",
        queue: "etl",
        priority: 7,
        tags: [tag, "Nightly"],
        acls: { view: "bo", modify: "bo" },
        credentials: { secrets: { key: btoa("secret") } },
        keepContainersAcrossAttempts: false,
      });
      expect(await written("out")).toBe("hello a:b\n");
      expect(ended).toMatchObject({
        ...afterExitZero[server],
        user: "ana",
        name: "größe & <count>",
        applicationType: "REPORT",
        queue: "root.etl",
        priority: 7,
      });
      expect(ended.applicationTags.split(",").sort()).toEqual([tag, "nightly"].sort());
      expect(ended.finishedTime).toBeGreaterThanOrEqual(ended.startedTime);
      expect(ended.startedTime).toBeGreaterThan(0);
    });

    test("files and archives arrive in the working folder", async () => {
      await writeFile(join(folder, "words.txt"), "one\n");
      await createTar({ file: join(folder, "all.tar.gz"), cwd: folder, gzip: true }, ["words.txt"]);
      await run({
        command: `cat input unpacked/words.txt > ${folder}/out`,
        localResources: {
          input: await describeFile("words.txt"),
          unpacked: { ...(await describeFile("all.tar.gz")), type: "ARCHIVE" },
        },
      });
      expect(await written("out")).toBe("one\none\n");
    });

    test("a failing command is tried as often as asked, and wait returns its report", async () => {
      const ended = await run({ command: `echo try >> ${folder}/out; exit 37`, maxAttempts: 2 });
      expect(ended).toMatchObject({ state: "FAILED", finalStatus: "FAILED" });
      expect(ended.diagnostics).toMatch(/\b37\b/);
      expect(await written("out")).toBe("try\ntry\n");
    });

    test("an id that is submitted twice runs once", async () => {
      const submission = { id: await client.newApplicationId(), command: `echo ran >> ${folder}/out` };
      expect([await submit(submission), await submit(submission)]).toEqual([submission.id, submission.id]);
      await client.wait(submission.id);
      expect(await written("out")).toBe("ran\n");
    });

    test("a running command stays ACCEPTED until it is killed, and a second kill changes nothing", async () => {
      const id = await startSleeping();
      expect(await client.wait(id, { until: "ACCEPTED" })).toMatchObject({
        state: "ACCEPTED",
        finalStatus: "UNDEFINED",
        runningContainers: 1,
        finishedTime: 0,
      });
      const [waited, killed] = await Promise.all([client.wait(id), client.kill(id)]);
      for (const report of [waited, killed, await client.kill(id)]) {
        expect(report).toMatchObject({ id, state: "KILLED", finalStatus: "KILLED" });
      }
    });

    test("killing what has ended leaves its result", async () => {
      const { id } = await run({ command: "true" });
      expect(await client.kill(id)).toMatchObject(afterExitZero[server]);
    });

    test("giving up a wait leaves the application running", async () => {
      const id = await startSleeping();
      const waiting = client.wait(id, { signal: AbortSignal.timeout(100) });
      await expect(waiting).rejects.toMatchObject({ name: "TimeoutError" });
      expect((await client.get(id)).state).toBe("ACCEPTED");
    });

    test("lists of none, one and many obey each filter", async () => {
      expect(await listed({})).toEqual([]);
      const failed = await run({ command: "false", name: "first", type: "ONE" });
      const live = await startSleeping({ name: "second", type: "TWO", queue: "etl" });

      expect((await listed({})).sort()).toEqual([failed.id, live]);
      expect(await listed({ states: ["ACCEPTED", "RUNNING"] })).toEqual([live]);
      expect(await listed({ finalStatus: "FAILED" })).toEqual([failed.id]);
      expect(await listed({ name: "first" })).toEqual([failed.id]);
      expect(await listed({ applicationTypes: ["TWO", "THREE"] })).toEqual([live]);
      expect(await listed({ queue: "root.etl" })).toEqual([live]);
      expect(await listed({ user: "bo" })).toEqual([]);
      expect(await listed({ startedTimeBegin: failed.startedTime + 1 })).toEqual([live]);
      expect(await listed({ startedTimeEnd: failed.startedTime })).toEqual([failed.id]);
      expect(await listed({ finishedTimeBegin: 1, finishedTimeEnd: failed.finishedTime })).toEqual([failed.id]);
      expect(await listed({ limit: 1 })).toHaveLength(1);
      expect((await client.list()).map(({ id }) => id)).toEqual(expect.arrayContaining([failed.id, live]));
    });

    test("a submission to an unknown queue is taken, and fails with the queue's name", async () => {
      const ended = await run({ command: "true", queue: "nosuch" });
      expect(ended).toMatchObject({ state: "FAILED", diagnostics: expect.stringContaining("nosuch") });
    });

    test("refusals have a code and a status", async () => {
      const unknown = "application_1_0001";
      for (const call of [() => client.get(unknown), () => client.wait(unknown), () => client.kill(unknown)]) {
        await expect(call()).rejects.toMatchObject({ name: "CreelError", code: "notFound", status: 404 });
      }
      await expect(submit({ command: "true", memoryMB: -1 })).rejects.toMatchObject({ code: "invalid", status: 400 });
      await expect(client.list({ limit: 0 })).rejects.toMatchObject({ code: "invalid", status: 400 });
      await expect(client.list({ queue: "nosuch" })).rejects.toMatchObject({ code: "unknownQueue", status: 400 });
    });
  });
}
