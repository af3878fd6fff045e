import { afterAll, beforeAll, expect, test } from "vitest";
import { tarOf } from "../support/archives.ts";
import { Framework, task } from "../support/mesos.js";
import { mockHdfs } from "../support/mock-hdfs.ts";
import { Sandbox } from "../support/sandbox.js";
import { deadAddress, scriptedServer } from "../support/scripted-server.ts";
import { sha256 } from "../support/webhdfs.ts";
import { entries, job, YarnRest } from "../support/yarn-rest.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
let rest;
let rpc;
beforeAll(async () => {
  await box.startServer(["--config", box.write("creel.yaml", "{}")]);
  await box.startAgent();
  rest = new YarnRest(box.url);
  rpc = await YarnRpc.of(box, { user: "ana" });
});
afterAll(() => box.close());

async function configure(hdfs) {
  box.write("creel.yaml", JSON.stringify({ hdfs }));
  expect(await box.creel(["config", "reload"])).toMatchObject({ code: 0 });
}

async function corp(files) {
  const hdfs = await mockHdfs(files);
  await configure({ corp: hdfs.urls });
  return hdfs;
}

const run = (source: string, command = "cat f") => box.run({ command, files: [{ source, as: "f" }] });
const resource = (path: string, more = {}, host = "corp") => ({
  files: [{ path: "f", resource: { url: { scheme: "hdfs", host, port: 8020, path }, ...more } }],
});
const runAs = (user: string, source: string, command = "cat f") =>
  rest.run(
    job(command, { spec: { "local-resources": entries({ f: { resource: source, type: "FILE", timestamp: 1000 } }) } }),
    `?user.name=${user}`,
  );

test("every spelling of a name reaches the active NameNode, past one that is down and a standby", async () => {
  const hdfs = await mockHdfs({ "/a b+é": "read" });
  await configure({ Corp: [await deadAddress(), ...hdfs.urls], "nn1:8020": hdfs.urls[1], "nn1:9000": hdfs.urls[1] });
  for (const name of ["corp", "CORP:8020", "nn1", "nn1:8020", "nn1:9000"])
    expect(await run(`hdfs://${name}/a%20b+é`)).toMatchObject({ stdout: "read" });
  expect(hdfs.nameNodes[0].requests).toHaveLength(1);
  await expect(run("hdfs://nn1:9001/a")).rejects.toThrow(/add `\\"nn1:9001.": .http:..NAMENODE:9870.` under hdfs/);
  await expect(run("hdfs:///a")).rejects.toThrow("more than one HDFS; name one, as in hdfs://corp/path");
});

test("YARN's RPC and REST and a Mesos task name files there too, and `spec` gives the URL back", async () => {
  await corp({ "/app.jar": "jar" });
  const id = await rpc.submit("cat f", { launch: resource("/app.jar", { modifiedAt: 1000n }) });
  await box.finished(id);
  expect(await box.log(id)).toBe("jar");
  expect(await rest.log(await runAs("bo", "hdfs://corp/app.jar"))).toBe("jar");
  const own = await run("hdfs:///app.jar");
  expect([own.stdout, (await box.creel(["spec", own.id])).stdout]).toEqual([
    "jar",
    expect.stringContaining("hdfs:///app.jar"),
  ]);

  const framework = await Framework.subscribe(box);
  const command = { value: "grep -q jar app.jar", uris: [{ value: "hdfs://corp/app.jar" }] };
  await framework.launch(task("t", "", { command }));
  expect(await framework.end("t")).toMatchObject({ state: "TASK_FINISHED" });
  await box.kill(framework.id);
});

test("a name with no mapping is refused with the line to add, also when an AM starts a container", async () => {
  await configure({});
  const line = "add `hdfs: { corp: [http://NAMENODE:9870] }` in creel.yaml";
  await expect(run("hdfs://corp/a")).rejects.toThrow(line);
  await expect(rpc.submit("true", { launch: resource("/a") })).rejects.toThrow(line);
  const am = await rpc.unmanagedAm();
  const [container] = await am.ask(1);
  expect((await am.start(container, "true", resource("/a"))).failures[0].exception.message).toContain(line);
  expect(await box.finished(am.id)).toMatchObject({ state: "failed", diagnostics: expect.stringContaining(line) });
});

test("a reload changes where a name leads", async () => {
  for (const text of ["old", "new"]) {
    await corp({ "/f": text });
    expect((await run("hdfs://corp/f")).stdout).toBe(text);
  }
});

test("a download goes on at the other NameNode after a failover", async () => {
  const hdfs = await corp({ "/f": "0123456789" });
  hdfs.onOpen = () => {
    if (hdfs.active === 0) return undefined;
    hdfs.active = 0;
    return { body: "0123" };
  };
  expect((await run("hdfs://corp/f")).stdout).toBe("0123456789");
  expect(hdfs.nameNodes[0].requests.map(({ url }) => url)).toContainEqual(expect.stringContaining("offset=4"));
});

test("a folder comes whole, by hdfs: or webhdfs:, and afresh once anything in it has changed", async () => {
  const hdfs = await corp({ "/d/a": "1", "/d/b & c": "22", "/d/empty": "", "/d/e/f/g": "x".repeat(513), "/d/z": "3" });
  const list = "cd f && find . -type f -printf '%P %s,' | tr , '\\n' | LC_ALL=C sort | paste -sd,";
  for (const source of ["hdfs://corp/d", "hdfs://corp/d", `${hdfs.urls[1].replace("http", "webhdfs")}/d/`])
    expect((await run(source, list)).stdout).toBe("a 1,b & c 2,e/f/g 513,empty 0,z 1\n");
  expect(hdfs.opened.filter((path) => path === "/d/a")).toHaveLength(2);
  hdfs.files["/d/e/f/g"] = "y";
  expect((await run("hdfs://corp/d", "cat f/e/f/g")).stdout).toBe("y");

  hdfs.files["/d/new"] = "n";
  hdfs.onOpen = () => void Object.assign(hdfs.files, { "/d/newer": "n" });
  expect((await run("hdfs://corp/d")).diagnostics).toContain("it changed while it was being read");
});

test("a job reads as its user, also when the node has another's copy", async () => {
  await corp({ "/d/open": "o", "/d/private": "p" });
  expect(await rest.log(await runAs("ana", "hdfs://corp/d", "cat f/private"))).toBe("p");
  expect(await rest.log(await runAs("ana", "hdfs://corp/d/private"))).toBe("p");
  expect((await runAs("bo", "hdfs://corp/d")).diagnostics).toContain('its member "private": user bo may not read it');
  expect((await runAs("bo", "hdfs://corp/d/private")).diagnostics).toContain("user bo may not read it");
});

test.each([
  ["/lib/open.jar", 1, true],
  ["/lib/open.tar", 1, true],
  ["/lib/unasked.jar", 2, false],
  ["/lib/private.jar", 1, false],
  ["/private/open.jar", 1, false],
])("%s with visibility %i enters the shared cache, public: %s", async (path, visibility, isPublic) => {
  const isArchive = path.endsWith(".tar");
  const content = isArchive ? tarOf([{ path: "member", text: "m" }]).toString() : path;
  await corp({ [path]: content });
  await rpc.submit("true", { launch: resource(path, { share: true, visibility, type: isArchive ? 1 : 2 }) });
  const entry = () => box.api("GET", `/cache/${sha256(content)}`).catch(() => undefined);
  await expect.poll(entry).toMatchObject({ public: isPublic });
});

test.each([
  ["asks for Kerberos", { status: 401, headers: { "www-authenticate": "Negotiate" } }],
  ["does not answer as WebHDFS does", { body: "<html>" }],
  ['says "Invalid value"', { status: 400, body: { RemoteException: { message: "Invalid value" } } }],
])("a NameNode that %s is named", async (cause, reply) => {
  await configure({ corp: (await scriptedServer(() => reply)).url });
  expect((await run("hdfs://corp/f")).diagnostics).toContain(cause);
});

test("a listing cannot lead out of its folder", async () => {
  const folder = { type: "DIRECTORY", length: 0, modificationTime: 1 };
  const partialListing = { FileStatuses: { FileStatus: [{ ...folder, pathSuffix: ".." }] } };
  const body = { FileStatus: folder, DirectoryListing: { partialListing } };
  await configure({ corp: (await scriptedServer(() => ({ body }))).url });
  expect((await run("hdfs://corp/d")).diagnostics).toContain("does not answer as WebHDFS does");
});
