import { once } from "node:events";
import { cpSync, mkdirSync, symlinkSync, utimesSync } from "node:fs";
import { createServer, request } from "node:http";
import { userInfo } from "node:os";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import * as published from "../../dist/client/index.js";
import { CreelClient, CreelError } from "../../src/client/index.ts";
import { Sandbox } from "../support/sandbox.js";
import { deadAddress, scriptedServer } from "../support/scripted-server.ts";

const box = new Sandbox();
let server;
let client: CreelClient;
beforeAll(async () => {
  server = await box.startServer();
  await box.startAgent();
  client = new CreelClient({ url: box.url });
});
afterAll(() => box.close());

async function outputOf(job, options?) {
  const { id } = await client.submit(job, options);
  expect(await client.wait(id)).toMatchObject({ state: "succeeded" });
  const [container] = await client.containers(id);
  return text(client.logs(container.id));
}

test("the package exports exactly three names", () => {
  expect(Object.keys(published).sort()).toEqual(["CreelClient", "CreelError", "YarnClient"]);
});

test("a job runs as the system's user, or as the one given", async () => {
  expect(await outputOf({ command: "echo $USER" })).toBe(`${userInfo().username}\n`);
  const app = await new CreelClient({ url: box.url, user: "zoë" }).submit({ command: "true" });
  expect(await client.list({ user: "zoë" })).toMatchObject([{ id: app.id }]);
});

test("files and folders arrive executable, with their links and long names", async () => {
  const deep = `${"long-name/".repeat(30)}naïve.txt`;
  box.write("job/tool.sh", "#!/bin/sh\necho tool\n", { mode: 0o755 });
  box.write("job/plain.txt", "");
  box.write("job/lib/bin/go", "#!/bin/sh\necho go\n", { mode: 0o700 });
  box.write(`job/lib/${deep}`, "deep\n");
  symlinkSync("bin/go", box.path("job/lib/link"));
  mkdirSync(box.path("job/empty"));
  const files = ["tool.sh", { source: "plain.txt", as: "in/renamed" }, "lib/", "empty"];
  const command = `set -e; ./tool.sh; test -f in/renamed -a -x in/renamed -a -d empty; lib/link; readlink lib/link; cat lib/${deep}`;
  expect(await outputOf({ command, files }, { baseDir: box.path("job") })).toBe("tool\ngo\nbin/go\ndeep\n");
});

test("only what the server lacks is uploaded, whatever a folder's times or place", async () => {
  const uploaded = async (files) => {
    const sources = [];
    const onProgress = ({ source, step, bytes }) => step === "uploading" && bytes === 0 && sources.push(source);
    await client.upload(await client.newId(), { command: "true", files }, { baseDir: box.dir, onProgress });
    return sources.sort();
  };
  box.write("once.txt", "once");
  box.write("tree/a/b.txt", "b");
  expect(await uploaded(["once.txt", "tree"])).toEqual(["once.txt", "tree"]);
  cpSync(box.path("tree"), box.path("copy"), { recursive: true });
  utimesSync(box.path("copy/a/b.txt"), 1, 1);
  expect(await uploaded(["once.txt", "copy"])).toEqual([]);
  box.write("copy/a/b.txt", "c");
  await expect(uploaded(["copy", "absent"])).rejects.toThrow(/^files\[1\]: .*absent": there is no such file/);
  expect(await uploaded(["copy"])).toEqual(["copy"]);
});

test("a submission whose answers are lost starts once", async () => {
  let lost = 0;
  const proxy = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    const onward = request(box.url + url, { method, headers }, (reply) => {
      if (method === "PUT" && lost++ < 3) outgoing.destroy();
      reply.pipe(outgoing.writeHead(reply.statusCode));
    });
    incoming.pipe(onward);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => proxy.close().closeAllConnections());
  await once(proxy, "listening");
  const job = { command: "true", name: "only-once" };
  const { id } = await new CreelClient({ url: `http://127.0.0.1:${proxy.address().port}` }).submit(job);
  expect(lost).toBe(4);
  await client.submit(job, { id });
  expect(await client.list({ name: job.name })).toMatchObject([{ id }]);
});

test("a service is scaled, watched and killed", async () => {
  const { id } = await client.submit({ command: "sleep 100", type: "service" });
  await client.scale(id, 3);
  for await (const app of client.watch(id)) if (app.instances.running === 3) break;
  expect(await client.containers(id, { after: 1, live: true, limit: 1 })).toMatchObject([{ number: 2 }]);
  expect(await client.kill(id)).toMatchObject({ state: "killed", instances: { running: 0 } });
});

test("wait and a followed log ride out a restart", async () => {
  const gate = box.gate();
  const { id } = await client.submit({ command: `printf abcdef; ${gate.wait}; printf ghi` });
  const [ending, impatient] = [client.wait(id), client.wait(id, { maxOutageMs: 0 }).catch((error) => error)];
  await expect.poll(() => box.log(id)).toBe("abcdef");
  const [container] = await client.containers(id);
  let got = "";
  for await (const bytes of client.logs(container.id, { offset: -2, follow: true })) {
    got += bytes;
    if (got !== "ef") continue;
    await server.kill();
    gate.open();
    server = await box.startServer();
  }
  expect(got).toBe("efghi");
  expect((await ending).state).toBe("succeeded");
  expect((await impatient).code).toBe("unreachable");
});

test("an abort rejects with its reason, and leaves the job alone", async () => {
  const { id } = await client.submit({ command: "echo up; sleep 100" });
  const [container] = await client.containers(id);
  const controller = new AbortController();
  const { signal } = controller;
  const reason = new Error("enough");
  const waiting = client.wait(id, { signal }).catch((error) => error);
  const read = async () => {
    for await (const _ of client.logs(container.id, { follow: true, signal })) controller.abort(reason);
  };
  await expect(read()).rejects.toBe(reason);
  expect(await waiting).toBe(reason);
  await expect(client.submit({ command: "true" }, { signal })).rejects.toBe(reason);
  await expect(client.kill(id, { signal })).rejects.toBe(reason);
  expect((await client.get(id)).state).toBe("running");
  await client.kill(id);
});

test.each([
  ["notFound", /no application/, () => client.get("99999")],
  ["unknownQueue", /nowhere/, () => client.submit({ command: "true", queue: "nowhere" })],
  ["invalid", /resources.mem/, () => client.plan({ command: "true", resources: { mem: "lots" } })],
  ["invalid", /since: must be a time/, () => client.list({ since: new Date("soon") })],
  ["invalid", /no member "state"/, () => client.list({ state: "running" })],
  ["notFound", /no application named "..\/nodes"/, () => client.get("../nodes")],
  ["invalid", /does not use tokens/, () => client.tokens()],
  ["unreachable", /cannot reach/, async () => new CreelClient({ url: await deadAddress() }).wait("1")],
  [
    "badResponse",
    /check the address/,
    async () => new CreelClient({ url: (await scriptedServer(() => ({ body: {} }))).url }).nodes(),
  ],
])("a failure is a CreelError: %s, %s", async (code, message, call) => {
  const error = await call().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(CreelError);
  expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
});
