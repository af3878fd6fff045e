import { existsSync, statSync, utimesSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { tarOf } from "../support/archives.ts";
import { expectLaunchFailure, halfCopies, nodeCopies, outputOf, sha256 } from "../support/caches.ts";
import { Sandbox } from "../support/sandbox.js";
import { scriptedServer } from "../support/scripted-server.ts";
import { entries, job, YarnRest } from "../support/yarn-rest.ts";

const box = new Sandbox();
let rest: YarnRest;
beforeAll(async () => {
  await box.startServer();
  await box.startAgent("ash", ["--resources", "cpus:64;mem:65536"]);
  rest = new YarnRest(box.url);
});
afterAll(() => box.close());

const lastModified = (time: number) => ({ "last-modified": new Date(time).toUTCString() });
const validators = {
  "an ETag": ({ text, time }) => ({ etag: `"${sha256(text)}"`, ...lastModified(time) }),
  "a modification time": ({ time }) => lastModified(time),
  "no validator": () => ({}),
};

/** Serves `file` at every path, and answers conditions as web servers do. */
async function webServer(headersOf, file = { text: "", time: 0 }) {
  const served = { downloads: 0 };
  const { url } = await scriptedServer(({ method, headers: asked }) => {
    const headers = { ...headersOf(file), "content-length": file.text.length };
    const isCurrent = asked["if-none-match"]
      ? asked["if-none-match"] === headers.etag
      : Date.parse(headers["last-modified"]) <= Date.parse(asked["if-modified-since"]);
    if (isCurrent) return { status: 304 };
    if (method === "GET") served.downloads++;
    return { headers, body: file.text };
  });
  const publish = (name: string, text: string, time: number) => Object.assign(file, { text, time }) && `${url}/${name}`;
  return Object.assign(served, { publish });
}

/** Sends each download's first byte at once, and the rest when `finish` is called. */
async function slowServer(textOf: () => string | Buffer, headers = () => ({})) {
  const { promise: finished, resolve: finish } = withResolvers();
  const served = await scriptedServer((_, response) => {
    const bytes = Buffer.from(textOf());
    response.writeHead(200, { "content-length": bytes.length, ...headers() }).write(bytes.subarray(0, 1));
    void finished.then(() => response.end(bytes.subarray(1)));
  });
  return { ...served, finish };
}

function withResolvers() {
  let resolve = () => {};
  const promise = new Promise<void>((done) => {
    resolve = done;
  });
  return { promise, resolve };
}

async function waitingContainers(id: string, count = 1) {
  const hasFolder = (container) => existsSync(box.path("ash/agent/containers", container.id));
  await expect.poll(async () => (await box.containers(id)).filter(hasFolder)).toHaveLength(count);
}

const yarnJob = (resource: string, timestamp: number, query = "") =>
  rest.run(job("cat app.jar", { spec: { "local-resources": entries({ "app.jar": { resource, timestamp } }) } }), query);

function publishFile(name: string, text: string, time: number) {
  utimesSync(box.write(name, text), time / 1000, time / 1000);
  return `file://${box.path(name)}`;
}

describe.each(["file:", ...Object.keys(validators)])("an address that gets new bytes (%s)", (kind) => {
  const start = async () => (kind === "file:" ? { publish: publishFile } : webServer(validators[kind]));
  const [earlier, later] = [1_700_000_000_000, 1_700_000_060_000];

  test("is fetched once for eight containers, never serves old bytes, and is stored once under any name", async () => {
    const [source, before] = [await start(), nodeCopies(box).length];
    const [v1, v2] = [`v1 ${kind}`, `v2 ${kind}`];
    const files = [source.publish("app.jar", v1, earlier)];
    const command = `[ "$(cat app.jar)" = '${v1}' ]`;
    expect(await box.run({ command, files, instances: 8 })).toMatchObject({ state: "succeeded", containers: 8 });
    if (kind !== "file:") expect(source.downloads).toBe(1);
    expect(await outputOf(box, "cat app.jar", ...files)).toBe(v1);
    if (kind !== "file:") expect(source.downloads).toBe(kind === "no validator" ? 2 : 1);

    expect(await outputOf(box, "cat app.jar", source.publish("app.jar", v2, later))).toBe(v2);
    expect(await outputOf(box, "cat copy.jar", source.publish("copy.jar", v2, later))).toBe(v2);
    // A rollback brings an older time back with the older bytes.
    expect(await outputOf(box, "cat app.jar", source.publish("app.jar", v1, earlier))).toBe(v1);
    expect(nodeCopies(box)).toHaveLength(before + 2);
  });

  test("fails a YARN submission that has the old timestamp, on a cold node and on a warm one", async () => {
    const url = (await start()).publish("stamped.jar", `stamped ${kind}`, later);
    const hasTime = kind !== "no validator";
    const expectFailure = async () => {
      const { state, diagnostics } = await yarnJob(url, earlier);
      expect(state).toBe("FAILED");
      for (const part of [url, earlier, hasTime ? later : "timestamp 0"]) expect(diagnostics).toContain(String(part));
    };
    await expectFailure();
    expect(await rest.log(await yarnJob(url, hasTime ? later : 0))).toBe(`stamped ${kind}`);
    await expectFailure();
  });
});

describe("an http: source", () => {
  test("is downloaded once and unpacked once for fifty containers, which report the time that it took", async () => {
    const web = await slowServer(() => tarOf([{ path: "member", text: "fifty" }]));
    const before = nodeCopies(box);
    const files = [{ source: `${web.url}/env.tar`, as: "env", unpack: true }];
    const id = await box.submit({ command: "grep -q fifty env/member", files, instances: 50 });
    await waitingContainers(id, 50);
    await expect.poll(() => halfCopies(box)).toHaveLength(1);
    const [filling, waitingSince] = [halfCopies(box), Date.now()];
    expect(await box.containers(id)).toMatchObject(Array(50).fill({ filesSeconds: null }));
    const waitedSeconds = (Date.now() - waitingSince) / 1000;
    web.finish();
    expect(await box.finished(id)).toMatchObject({ state: "succeeded", containers: 50 });
    expect(web.requests).toHaveLength(1);
    expect(nodeCopies(box).sort()).toEqual([...before, ...filling].sort());
    for (const { filesSeconds } of await box.containers(id)) expect(filesSeconds).toBeGreaterThan(waitedSeconds);
    expect(await box.containers((await box.run({ command: "true" })).id)).toMatchObject([{ filesSeconds: 0 }]);
  });

  test("that changes during one job's download gives a later job the new bytes", async () => {
    let text = "old";
    const web = await slowServer(() => text);
    const submit = () => box.submit({ command: "cat f", files: [`${web.url}/f`] });
    const first = await submit();
    await expect.poll(() => halfCopies(box)).toHaveLength(1);
    text = "new";
    const second = await submit();
    await waitingContainers(second);
    web.finish();
    for (const id of [first, second]) await box.finished(id);
    expect([await box.log(first), await box.log(second)]).toEqual(["old", "new"]);
  });

  test("is not taken for unchanged by an ETag that was made from the present second", async () => {
    const etagOf = ({ text, time }) => `"${(time / 1000).toString(16)}-${text.length.toString(16)}"`;
    const now = Math.floor(Date.now() / 1000) * 1000;
    const date = new Date(now).toUTCString();
    const { publish } = await webServer((file) => ({ etag: etagOf(file), date, ...lastModified(file.time) }));
    for (const text of ["one", "two"]) expect(await outputOf(box, "cat f", publish("f", text, now))).toBe(text);
  });

  test("follows a redirect to wherever it now leads", async () => {
    let location = "/v1";
    const { url } = await scriptedServer((request) => {
      if (request.url === "/latest") return { status: 302, headers: { location } };
      // An ETag says nothing about another address.
      return request.headers["if-none-match"] ? { status: 304 } : { headers: { etag: '"1"' }, body: request.url };
    });
    expect(await outputOf(box, "cat latest", `${url}/latest`)).toBe("/v1");
    location = "/v2";
    expect(await outputOf(box, "cat latest", `${url}/latest`)).toBe("/v2");
  });

  test("goes on for the others when one who waits for it is killed, and stops when the last one is", async () => {
    const web = await slowServer(() => "wanted by two");
    const files = [{ source: `${web.url}/f`, sha256: sha256("wanted by two") }];
    const [first, second] = [
      await box.submit({ command: "cat f", files }),
      await box.submit({ command: "cat f", files }),
    ];
    const alone = await box.submit({ command: "cat g", files: [`${web.url}/g`] });
    for (const id of [first, second, alone]) await waitingContainers(id);
    await expect.poll(() => halfCopies(box)).toHaveLength(2);
    for (const id of [first, alone]) expect(await box.kill(id)).toMatchObject({ state: "killed" });
    await expect.poll(() => halfCopies(box)).toHaveLength(1);
    web.finish();
    await box.finished(second);
    expect(await box.log(second)).toBe("wanted by two");
    expect(web.requests.map(({ url }) => url).sort()).toEqual(["/f", "/g"]);
  });

  test("must have the checksum that the job gives, also when the node has a copy", async () => {
    const source = (await webServer(validators["an ETag"])).publish("f", "right", 0);
    expect(await outputOf(box, "cat f", { source, sha256: sha256("right") })).toBe("right");
    const app = await box.run({ command: "cat f", files: [{ source, sha256: sha256("other") }] });
    expectLaunchFailure(app, new RegExp(`"f".*${sha256("right")}, and ${sha256("other")} was expected`));
  });

  test.each([
    ["its server answered 403", () => ({ status: 403 })],
    ["it redirects more than 5 times", ({ url }) => ({ status: 302, headers: { location: url } })],
    ["it redirects from http: to file:", () => ({ status: 302, headers: { location: "file:///data?sig=hush" } })],
    ["it redirects to something that is not a URL", () => ({ status: 302, headers: { location: "http://[hush" } })],
  ])("fails with '%s', leaves nothing and never shows its query or password", async (cause, answer) => {
    const [{ url }, before] = [await scriptedServer(answer), nodeCopies(box)];
    const app = await box.run({ command: "true", files: [`${url.replace("//", "//ana:hush@")}/f.bin?sig=hush`] });
    expectLaunchFailure(app, new RegExp(`could not get "f.bin" from ${url}/f.bin: ${cause}`));
    expect(JSON.stringify([app, await rest.app(app.id)])).not.toContain("hush");
    expect(nodeCopies(box)).toEqual(before);
  });
});

describe("another cluster's WebHDFS", () => {
  /** One file, which only ana may read. As in HDFS, its status is open to all, and a read is redirected. */
  async function nameNode(name: string) {
    const file = { text: `${name} 1`, time: 1000, reads: 0, extra: "" };
    const { url } = await scriptedServer((request) => {
      const { pathname, searchParams: query } = new URL(request.url, url);
      if (pathname === "/datanode") return { body: file.text + file.extra };
      if (decodeURIComponent(pathname) !== "/webhdfs/v1/a b+ü/app.jar") return { status: 404 };
      const FileStatus = { type: "FILE", length: file.text.length, modificationTime: file.time, fileId: 7 };
      if (query.get("op") === "GETFILESTATUS") return { body: { FileStatus } };
      if (query.get("user.name") !== "ana") return { status: 403 };
      file.reads++;
      return { status: 307, headers: { location: "/datanode" } };
    });
    const source = `${url.replace("http", "webhdfs")}/a%20b+ü/app.jar`;
    return { file, source, run: (time: number, user = "ana") => yarnJob(source, time, `?user.name=${user}`) };
  }

  test("is read once for each version, and must have the declared time", async () => {
    const { file, run } = await nameNode("versions");
    for (const _ of [1, 2]) expect(await rest.log(await run(1000))).toBe("versions 1");
    expect(file.reads).toBe(1);
    Object.assign(file, { text: "versions 2", time: 2000 });
    expect((await run(1000)).diagnostics).toMatch(/time is 2000, and 1000 was expected/);
    expect(await rest.log(await run(2000))).toBe("versions 2");
  });

  test("decides who may read, also when the node has a copy", async () => {
    const { run } = await nameNode("private");
    expect(await run(1000)).toMatchObject({ finalStatus: "SUCCEEDED" });
    expect((await run(1000, "bo")).diagnostics).toMatch(/app.jar: user bo may not read it/);
  });

  test("is named when it lacks the file, or sends too much", async () => {
    const { file, source, run } = await nameNode("short");
    expect((await yarnJob(`${source}.old`, 1000)).diagnostics).toMatch(/app.jar.old: it is not there/);
    file.extra = "!";
    expect((await run(1000)).diagnostics).toMatch(/app.jar: its server sent more than the file's 7 bytes/);
    expect(halfCopies(box)).toEqual([]);
  });
});

test("a folder on the node is read afresh for each application", async () => {
  for (const text of ["one", "two"]) {
    box.write("folder/deep/file", text);
    expect(await outputOf(box, "cat folder/deep/file", `file://${box.path("folder")}`)).toBe(text);
  }
});

test("a file: source that is rewritten with its old size and time is read again", async () => {
  for (const text of ["one", "two"]) {
    expect(await outputOf(box, "cat same", publishFile("same", text, 5000))).toBe(text);
    expect(statSync(box.path("same")).mtimeMs).toBe(5000);
  }
});

test.each([
  ["viewfs://all/a.jar", /viewfs: sources are not supported.*hdfs:\/\/corp/],
  ["wasb://box@account.example/a.jar", /wasb: sources are not supported.*https: URL with a SAS token/],
])("%s is refused by name, with the alternative", async (resource, message) => {
  await expect(box.submit({ command: "true", files: [resource] })).rejects.toThrow(message);
  const offer = await rest.offer(job("true", { spec: { "local-resources": entries({ f: { resource } }) } }));
  expect(offer).toMatchObject({ status: 400, message: expect.stringMatching(message) });
});
