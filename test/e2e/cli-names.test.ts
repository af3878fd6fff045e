import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { Sandbox } from "../support/sandbox.js";
import { deadAddress, scriptedServer } from "../support/scripted-server.ts";
import { setSecret, startWithTokens } from "../support/secrets.ts";

const box = new Sandbox();
let cluster;
let bo;
let client;
beforeAll(async () => {
  cluster = await startWithTokens(box);
  bo = await cluster.tokenOf("bo");
  client = new CreelClient({ url: box.url, token: box.token });
});
afterAll(() => box.close());

const resources = { cpus: 0.1, mem: 64 };
const idle = (name, token?) => box.submit({ name, type: "service", instances: 0, command: "true" }, token);

describe("a name", () => {
  test("means the caller's newest application of that name, live or not, wherever an id goes", async () => {
    const older = await idle("train");
    const { id } = await box.run({ name: "train", command: "echo newer" });
    const theirs = await idle("train", bo);
    expect((await box.api("GET", "/apps/train", undefined, bo)).id).toBe(theirs);
    expect(await box.creel(["logs", "train"])).toMatchObject({ code: 0, stdout: "newer\n" });
    expect((await client.why("train")).app.id).toBe(id);
    expect(await box.containers("train")).toEqual(await client.containers(id));
    expect(await box.api("GET", "/apps/train/stats")).toEqual({ containers: [] });
    expect(await client.kill("train")).toMatchObject({ id, state: "succeeded" });
    expect((await box.app(older)).finishedAt).toBeNull();
    // Not even an admin reaches another user's by name.
    await expect(box.api("POST", "/apps/train/kill", undefined, cluster.admin)).rejects.toThrow(
      /^404.*user admin has no application named/,
    );
  });

  test("holds and releases cache entries", async () => {
    const id = await idle("holder");
    const { key } = await client.cache.put(box.write("held.txt", "held"), { app: "holder" });
    const holders = async () => (await box.api("GET", `/cache/${key}`)).references.map(({ app }) => app);
    expect(await holders()).toEqual([id]);
    await box.api("POST", `/cache/${key}/release`, { app: "holder" });
    expect(await holders()).toEqual([]);
    await client.cache.use("holder", key);
    expect(await holders()).toEqual([id]);
  });

  test.each(["./bin/train.sh", "a b?c#d%41", "12a", "application_x", "é".repeat(1024)])(
    "may be odd: %#",
    async (name) => {
      const id = await idle(name);
      expect((await client.scale(name, 0)).id).toBe(id);
    },
  );

  test("is looked up once by a call that may make several requests", async () => {
    const id = "application_1_0007";
    const body = { id, revision: 1, finishedAt: "2025-03-14T09:30:00.000Z", containers: [] };
    const { url, requests } = await scriptedServer(() => ({ body }));
    const scripted = new CreelClient({ url });
    for (const call of ["kill", "containers", "stats", "scale", "restart"]) {
      // These two would look for a named job in the place of an application that has ended.
      if (call === "scale") body.finishedAt = null;
      await (call === "scale" ? scripted.scale("train", 1) : scripted[call]("train"));
      const paths = requests.splice(0).map((request) => request.url.replace(/^.*apps\/|\?.*/g, ""));
      expect(paths).toEqual(["train", `${id}/${call}`]);
    }
  });

  test("that looks like a number or an id is an id, and a submission takes no name", async () => {
    const id = await idle("first");
    for (const name of [id, id.split("_").at(-1)]) {
      await idle(name);
      expect((await client.get(name)).id).toBe(id);
    }
    await expect(box.api("PUT", "/apps/first", { command: "true" })).rejects.toThrow(/^400.*not an application id/);
  });
});

describe("wait", () => {
  test("waits for all, and exits with the code of the first that is given and did not succeed", async () => {
    const gate = box.gate();
    const jobs = [{ command: "true" }, { command: `${gate.wait}; exit 3` }, { command: "exit 4" }];
    const [good, slow, bad] = await Promise.all(jobs.map((job) => box.submit({ ...job, resources })));
    const waiting = box.start(["wait", good, slow, bad]);
    await waiting.printed(new RegExp(`^${bad} failed: the command exited with code 4`, "m"));
    gate.open();
    const { code, stdout } = await waiting.ended;
    expect(code).toBe(3);
    expect(stdout).toMatch(new RegExp(`^${good} succeeded in `, "m"));
    expect(await box.creel(["wait", "-q", good])).toMatchObject({ code: 0, stdout: "", stderr: "" });
    const asJson = await box.creel(["wait", "--json", bad, good]);
    expect([asJson.code, JSON.parse(asJson.stdout).map(({ id }) => id)]).toEqual([4, [bad, good]]);
  });

  test("refuses a wrong name or address at once, with 125", async () => {
    await idle("endless");
    for (const [args, message] of [
      [["endless", "endles"], /no application named "endles"/],
      [["endless", "--server", await deadAddress()], /cannot reach a server/],
    ])
      expect(await box.creel(["wait", ...args])).toMatchObject({ code: 125, stderr: expect.stringMatching(message) });
  });

  test("keeps to its application through a restart of the server, and Ctrl-C leaves that alone", async () => {
    const job = { name: "stuck", command: "true", placement: { require: { disk: "none" } } };
    const id = await box.submit(job);
    const [waiting, leaving] = [box.start(["wait", "stuck"]), box.start(["wait", "stuck"])];
    for (const each of [waiting, leaving]) await each.printed(new RegExp(`${id} is waiting: .*disk`));
    await leaving.kill("SIGINT");
    await box.submit(job);
    await cluster.server.kill();
    await waiting.printed(/reconnecting/);
    await box.startServer(["--auth", "token"]);
    await waiting.printed(/reconnected/);
    expect((await box.app(id)).state).toBe("waiting");
    await box.kill(id);
    expect(await waiting.ended).toMatchObject({ code: 143, stdout: expect.stringMatching(`^${id} was killed`) });
  });
});

describe("spec", () => {
  test("prints a file that runs the same job again, with its uploads and secrets", async () => {
    await setSecret(box, "WORD", "hush");
    box.write("inputs/in put.txt", "one\n");
    const flags = ["-q", "--name", "again", "--upload", "inputs", "-e", "N=1.10", "--secret", "WORD"];
    const first = await box.creel(["run", ...flags, "--", "bash", "-c", 'cat inputs/*; echo "$N $WORD"']);
    expect(first).toMatchObject({ code: 0, stdout: "one\n1.10 hush\n" });
    const job = await client.spec("again");
    const { stdout } = await box.creel(["spec", "again"]);
    expect(stdout).toMatch(/^name: again\nqueue: default\ncommand: \[bash, -c, /);
    expect(stdout).not.toContain("hush");
    expect(await box.creel(["run", "-q", "-f", box.write("elsewhere/job.yaml", stdout)])).toEqual(first);
    expect(JSON.parse((await box.creel(["spec", "again", "--json"])).stdout)).toEqual(job);
  });

  test("has a service's present size, and is only for its owner and admins", async () => {
    const id = await box.submit({ type: "service", command: "true", placement: { require: { disk: "none" } } });
    await client.scale(id, 3);
    expect(await box.api("GET", `/apps/${id}/spec`, undefined, cluster.admin)).toMatchObject({ instances: 3 });
    await expect(box.api("GET", `/apps/${id}/spec`, undefined, bo)).rejects.toThrow(/^403.*may not read the spec/);
  });

  test("refuses a YARN application", async () => {
    const id = await client.newId();
    const spec = { commands: { command: "true" } };
    const body = JSON.stringify({
      "application-id": id,
      "am-container-spec": spec,
      resource: { memory: 64, vCores: 1 },
    });
    await box.request("POST", "/ws/v1/cluster/apps", { body, headers: { "content-type": "application/json" } });
    await expect(client.spec(id)).rejects.toThrow(`${id} is a YARN application`);
  });
});
