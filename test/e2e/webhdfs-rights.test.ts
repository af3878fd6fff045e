import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { sha256, WebHdfs } from "../support/webhdfs.ts";
import { startCluster } from "../support/yarn-rest.ts";

const box = new Sandbox();
const tokens: Record<string, string> = {};
const denied = "403 AccessControlException";
const missing = "404 FileNotFoundException";
let admin;
let ana;
let bo;

beforeAll(async () => {
  await startCluster(box, { auth: "token" });
  for (const user of ["ana", "bo"]) tokens[user] = (await box.api("POST", "/tokens", { user })).token;
  // With tokens, the name that a caller claims counts for nothing.
  [admin, ana, bo] = [box.token, tokens.ana, tokens.bo].map((token) => new WebHdfs(box, "admin", token));
  await ana.write("/user/ana/open", "open");
  await ana.must("SETPERMISSION", "/user/ana", { permission: 755 });
  await ana.write("/user/ana/secret", "secret", { permission: 660 });
  await ana.must("MKDIRS", "/user/ana/shut", { permission: 770 });
  await ana.write("/user/ana/shut/f", "inside", { permission: 666 });
  await bo.must("MKDIRS", "/user/bo");
});
afterAll(() => box.close());

async function runWith(source: string, token?: string) {
  const app = await box.finished(await box.submit({ command: "cat f", files: [{ source, as: "f" }] }, token));
  return app.state === "succeeded" ? box.log(app.id) : app.diagnostics;
}

test("the token names the caller, and Hadoop's client is told why it needs one", async () => {
  expect((await ana.must("GETHOMEDIRECTORY", "/")).json).toEqual({ Path: "/user/ana" });
  expect(await ana.status("/user/ana")).toMatchObject({ owner: "ana", permission: "755" });
  const nobody = new WebHdfs(box, "ana");
  expect(await nobody.send("LISTSTATUS", "/")).toMatchObject({
    outcome: denied,
    message: expect.stringMatching(/needs a token/),
  });
  expect((await nobody.send("LISTSTATUS", "/", { delegation: "x" })).message).toMatch(/delegation token is not/);
  expect(await nobody.outcome("OPEN", "/user/ana/open", { data: true })).toBe(denied);

  const path = "/webhdfs/v1/user/ana/secret?op=OPEN&data=true";
  const challenge = await box.request("GET", path, { token: null });
  expect(challenge).toMatchObject({ status: 401, text: expect.stringContaining("RemoteException") });
  const headers = { authorization: `Basic ${btoa(`x:${tokens.ana}`)}` };
  expect(await box.request("GET", path, { token: null, headers })).toMatchObject({ text: "secret" });
});

test.each([
  ["OPEN", "/user/ana/secret", {}],
  ["OPEN", "/user/ana/secret", { data: true }],
  ["OPEN", "/user/ana/shut/f", {}],
  ["GETFILESTATUS", "/user/ana/shut/none", {}],
  ["LISTSTATUS", "/user/ana/shut", {}],
  ["GETCONTENTSUMMARY", "/user/ana", {}],
  ["CHECKACCESS", "/user/ana/open", { fsaction: "rw-" }],
  ["CREATE", "/user/ana/new", { data: true }],
  ["CREATE", "/user/ana/open", { overwrite: true }],
  ["APPEND", "/user/ana/open", { data: true }],
  ["MKDIRS", "/user/ana/new/deep", {}],
  ["MKDIRS", "/user/cy", {}],
  ["MKDIRS", "/top", {}],
  ["RENAME", "/user/ana/open", { destination: "/user/bo" }],
  ["DELETE", "/user/ana/open", {}],
  ["DELETE", "/user/ana", { recursive: true }],
  ["SETPERMISSION", "/user/ana/secret", { permission: 777 }],
  ["SETOWNER", "/user/ana/secret", { owner: "bo" }],
  ["SETOWNER", "/user/bo", { owner: "ana" }],
  ["SETTIMES", "/user/ana/open", { modificationtime: 1 }],
  ["SETREPLICATION", "/user/ana/open", { replication: 2 }],
])("bo may not %s %s %j", async (op, path, query) => {
  expect(await bo.send(op, path, query)).toMatchObject({
    outcome: denied,
    message: expect.stringContaining("user bo"),
  });
});

test("others get what the last digit gives, and an admin gets everything", async () => {
  expect(await bo.read("/user/ana/open")).toBe("open");
  expect(await bo.names("/user/ana")).toEqual(["open", "secret", "shut"]);
  await bo.must("CHECKACCESS", "/user/ana/open", { fsaction: "r--" });
  expect(await admin.read("/user/ana/shut/f")).toBe("inside");
  await admin.must("MKDIRS", "/data", { permission: 700 });
  await admin.must("SETOWNER", "/data", { owner: "bo" });
  await bo.write("/data/f", "x");
  for (const path of ["/user", "/tmp", "/sharedcache"])
    expect(await admin.outcome("DELETE", path, { recursive: true })).toBe(denied);
});

test.each([
  ["di", (own) => own.must("MKDIRS", "/user/di", { permission: 755 })],
  ["ed", (own) => own.must("MKDIRS", "/user/ed/.sparkStaging/1", { permission: 777 })],
  ["flo", (own) => own.write("/user/flo/out/part-0", "x")],
  [
    "gus",
    (own) =>
      own
        .must("MKDIRS", "/tmp/gus", { permission: 777 })
        .then(() => own.must("RENAME", "/tmp/gus", { destination: "/user/gus" })),
  ],
])("the home of %s is closed, however it is made, until its owner opens it", async (user, make) => {
  const { token } = await box.api("POST", "/tokens", { user });
  const own = new WebHdfs(box, user, token);
  await make(own);
  const path = `/user/${user}/login`;
  await own.write(path, "hush", { permission: 644 });
  expect(await own.status(`/user/${user}`)).toMatchObject({ permission: "700" });
  expect(await bo.outcome("OPEN", path)).toBe(denied);
  expect(await runWith(`webhdfs://${path}`, token)).toBe("hush");
  await own.must("SETPERMISSION", `/user/${user}`, { permission: 755 });
  expect(await bo.read(path)).toBe("hush");
});

test("what is made in /tmp or moved there is closed, unless it is made for others to write to", async () => {
  await ana.write("/tmp/file", "x", { permission: 644 });
  await ana.write("/tmp/out/part-0", "x");
  await bo.write("/user/bo/moved", "x");
  await bo.must("RENAME", "/user/bo/moved", { destination: "/tmp" });
  for (const path of ["/tmp/file", "/tmp/out/part-0"]) expect(await bo.outcome("OPEN", path)).toBe(denied);
  expect(await ana.outcome("OPEN", "/tmp/moved")).toBe(denied);
  await ana.must("SETPERMISSION", "/tmp/file", { permission: 644 });
  await ana.must("RENAME", "/tmp/file", { destination: "/tmp/renamed" });
  expect(await bo.read("/tmp/renamed")).toBe("x");
  await ana.must("MKDIRS", "/tmp/hive", { permission: 733 });
  expect(await bo.status("/tmp/hive")).toMatchObject({ permission: "733" });
});

test("in /tmp anybody writes, and nobody removes or replaces another's file", async () => {
  expect(await ana.status("/tmp")).toMatchObject({ permission: "1777" });
  await ana.write("/tmp/a", "ana's", { permission: 666 });
  await bo.write("/tmp/b", "bo's");
  expect(await bo.outcome("DELETE", "/tmp/a")).toBe(denied);
  expect(await bo.outcome("CREATE", "/tmp/a", { overwrite: true })).toBe(denied);
  expect(await bo.outcome("RENAME", "/tmp/a", { destination: "/tmp/c" })).toBe(denied);
  expect(await bo.outcome("RENAME", "/tmp/b", { destination: "/tmp/a", renameoptions: "OVERWRITE" })).toBe(denied);
  expect(await bo.outcome("RENAME", "/tmp/b", { destination: "/user/cy" })).toBe(denied);
  await ana.must("DELETE", "/tmp/a");
});

test("MapReduce's first user neither locks the next out, nor reads or takes their staging folder", async () => {
  const staging = "/tmp/hadoop-yarn/staging";
  const done = `${staging}/history/done_intermediate`;
  await bo.must("MKDIRS", "/tmp/planted/staging/ana", { permission: 777 });
  expect(await bo.outcome("RENAME", "/tmp/planted", { destination: "/tmp/hadoop-yarn" })).toBe(denied);
  for (const path of ["/tmp/hadoop-yarn", staging, `${staging}/bo`])
    expect(await bo.outcome("CREATE", path, { data: true })).toBe(denied);
  for (const path of [`${staging}/ana/.staging`, `${done}/ana`, `${staging}/history/done`, "/tmp/hadoop-yarn/x"])
    expect(await bo.outcome("MKDIRS", path)).toBe(denied);

  await bo.must("MKDIRS", `${staging}/bo/.staging`, { permission: 700 });
  await bo.must("MKDIRS", done, { permission: 1755 });
  for (const path of [staging, done])
    expect(await bo.status(path)).toMatchObject({ owner: "admin", permission: "1777" });
  for (const folder of [staging, done]) {
    expect(await bo.outcome("MKDIRS", `${folder}/ana`)).toBe(denied);
    await ana.write(`${folder}/ana/job.xml`, "hers");
    expect(await bo.outcome("OPEN", `${folder}/ana/job.xml`)).toBe(denied);
    expect(await bo.outcome("SETPERMISSION", folder, { permission: 700 })).toBe(denied);
  }
  expect(await bo.outcome("RENAME", `${staging}/bo`, { destination: `${staging}/cy` })).toBe(denied);
  expect(await bo.outcome("RENAME", "/tmp/hadoop-yarn", { destination: "/tmp/his" })).toBe(denied);
});

test("a folder is removed only by one who may empty every folder in it", async () => {
  await bo.must("MKDIRS", "/tmp/shared", { permission: 777 });
  await ana.write("/tmp/shared/hers/f", "x");
  expect(await bo.outcome("DELETE", "/tmp/shared", { recursive: true })).toBe(denied);
  await ana.must("SETPERMISSION", "/tmp/shared/hers", { permission: 1777 });
  expect(await bo.outcome("DELETE", "/tmp/shared", { recursive: true })).toBe(denied);
  await ana.must("SETPERMISSION", "/tmp/shared/hers", { permission: 777 });
  await bo.must("DELETE", "/tmp/shared", { recursive: true });
});

test("opening a file gives no right over the one that it would replace", async () => {
  await ana.must("MKDIRS", "/tmp/drop", { permission: 777 });
  await ana.write("/tmp/drop/f", "x", { permission: 602 });
  await bo.must("CREATE", "/tmp/drop/f", { overwrite: true, noredirect: true });
  await bo.must("SETPERMISSION", "/tmp/drop/f", { permission: 666 });
  expect(await bo.outcome("SETOWNER", "/tmp/drop/f", { owner: "ana" })).toBe(denied);
  expect(await ana.status("/tmp/drop/f")).toMatchObject({ permission: "602" });
});

test("a job reads files with its user's rights", async () => {
  expect(await runWith("webhdfs:///user/ana/secret", tokens.ana)).toBe("secret");
  expect(await runWith("webhdfs:///user/ana/open", tokens.bo)).toBe("open");
  expect(await runWith("webhdfs:///user/ana/secret", tokens.bo)).toMatch(/user bo may not read \/user\/ana\/secret/);
  expect(await runWith("webhdfs:///user/ana/shut/f", tokens.bo)).toMatch(/user bo may not enter \/user\/ana\/shut/);
});

describe("/sharedcache", () => {
  const put = (content, query) =>
    box.api("PUT", `/cache/${sha256(content)}?${query}`, Buffer.from(content), tokens.ana);
  let hers;
  let shared;
  beforeAll(async () => {
    hers = await put("private", "name=a%20b.jar");
    shared = await put("public", "name=lib.jar&public=true");
  });

  test("shows entries in YARN's layout", async () => {
    expect(await ana.names("/")).toContain("sharedcache");
    expect(await ana.names("/sharedcache")).toEqual([hers.key[0], shared.key[0]].sort());
    const names = hers.path.split("/");
    for (let depth = 3; depth < names.length; depth++) {
      const folder = names.slice(0, depth).join("/");
      expect(await ana.names(folder)).toEqual([names[depth]]);
      expect(await ana.status(folder)).toMatchObject({ type: "DIRECTORY", permission: "755" });
    }
    const modificationTime = new Date(hers.createdAt).getTime();
    expect(await ana.status(hers.path)).toMatchObject({ type: "FILE", permission: "555", length: 7, modificationTime });
    expect(await ana.read(hers.path, { offset: 3 })).toBe("vate");
    const { ContentSummary } = (await ana.must("GETCONTENTSUMMARY", "/sharedcache")).json;
    expect(ContentSummary).toMatchObject({ fileCount: 2, directoryCount: 9, length: 13 });
    for (const path of [
      `${hers.path}x`,
      `${hers.path}/x`,
      `/sharedcache/${hers.key}`,
      `/sharedcache/0/0/0/${hers.key}`,
    ])
      expect(await ana.outcome("GETFILESTATUS", path)).toBe(missing);
  });

  test("shows a private entry to nobody else, nor to their jobs", async () => {
    expect(await bo.names("/sharedcache")).toEqual([shared.key[0]]);
    expect(await bo.read(shared.path)).toBe("public");
    for (const path of [hers.path, `/sharedcache/${hers.key[0]}`])
      expect(await bo.outcome("GETFILESTATUS", path)).toBe(missing);
    expect(await admin.read(hers.path)).toBe("private");
    const source = `webhdfs://${encodeURI(hers.path)}`;
    expect(await runWith(source, tokens.ana)).toBe("private");
    for (const token of [tokens.bo, box.token]) expect(await runWith(source, token)).toMatch(/is not there/);
  });

  test("shows no other blob, and cannot be changed", async () => {
    const key = sha256("open");
    expect(await admin.outcome("LISTSTATUS", `/sharedcache/${[...key.slice(0, 3)].join("/")}/${key}`)).toBe(missing);
    for (const [op, path, query] of [
      ["DELETE", hers.path],
      ["CREATE", "/sharedcache/x"],
      ["SETPERMISSION", hers.path],
      ["RENAME", hers.path, { destination: "/tmp" }],
      ["RENAME", "/user/ana/open", { destination: "/sharedcache" }],
    ])
      expect(await admin.send(op, path, query)).toMatchObject({
        outcome: denied,
        message: expect.stringMatching(/read-only/),
      });
  });
});
