import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/model/limits.ts";
import { openSqlite } from "../../src/storage/state/sqlite.ts";
import { Sandbox } from "../support/sandbox.js";
import { blobOf, WebHdfs } from "../support/webhdfs.ts";

const box = new Sandbox();
const ana = new WebHdfs(box, "ana");
let server;
beforeAll(async () => {
  server = await box.startServer();
});
afterAll(() => box.close());

const drafts = () => readdirSync(box.path("data/server/blobs/drafts"));
const missing = "404 FileNotFoundException";
const exists = "403 FileAlreadyExistsException";
const parentIsFile = "403 ParentNotDirectoryException";
const refused = "403 IOException";
const badParameter = "400 IllegalArgumentException";

/** A chunked upload that has sent its first bytes. */
async function startUpload(path: string, first: string, op = "CREATE") {
  const before = drafts().length;
  const upload = request(box.url + ana.url(op, path, { data: true }), { method: op === "CREATE" ? "PUT" : "POST" });
  upload.on("error", () => {}).write(first);
  await expect.poll(drafts).toHaveLength(before + 1);
  const finish = async (last = "") => (await once(upload.end(last), "response"))[0].resume().statusCode;
  return { finish, cut: () => upload.destroy() };
}

describe("a file", () => {
  test("is written after a redirect to the address that was asked, with its folders", async () => {
    const host = "localhost:4321";
    const path = ana.url("CREATE", "/new/a b/f", { permission: 640, replication: 3 });
    const { status, headers } = await box.request("PUT", path, { headers: { host } });
    expect([status, headers.location]).toEqual([307, `http://${host}${path}&data=true`]);
    expect((await ana.send("CREATE", "/new/f", { noredirect: true })).json).toEqual({
      Location: `${box.url}${ana.url("CREATE", "/new/f")}&data=true`,
    });
    expect(await ana.outcome("GETFILESTATUS", "/new")).toBe(missing);

    const before = Date.now();
    expect(await box.request("PUT", `${path}&data=true`, { body: "hello" })).toMatchObject({ status: 201, text: "" });
    const file = await ana.status("/new/a b/f");
    expect(file).toMatchObject({ type: "FILE", length: 5, owner: "ana", permission: "640", replication: 3 });
    expect(file.modificationTime).toBeGreaterThanOrEqual(before);
    expect(await ana.status("/new/a b")).toMatchObject({ type: "DIRECTORY", permission: "755", childrenNum: 1 });
    expect(await ana.names("/new/a b/f")).toEqual([""]);
  });

  test("is read whole, or from an offset and for a length", async () => {
    const content = randomBytes(1_500_000).toString("hex");
    await ana.write("/read/f", content);
    expect((await ana.read("/read/f")) === content).toBe(true);
    for (const [offset, length] of [
      [0, 3],
      [7, 0],
      [1_048_570, 20],
      [content.length - 2, "9223372036854775807"],
      [content.length, 1],
    ])
      expect(await ana.read("/read/f", { offset, length })).toBe(content.slice(offset, offset + Number(length)));
    expect(await ana.outcome("OPEN", "/read/f", { offset: content.length + 1 })).toBe(refused);
    await ana.write("/read/empty", "");
    expect(await ana.read("/read/empty")).toBe("");
  });

  test("keeps any name", async () => {
    const names = ["%41", "a b", "a+b", "a;b=c&d?e#f", "x".repeat(255), "żółć 中文 😀"];
    for (const name of names) await ana.write(`/names/${name}`, name);
    expect(await ana.names("/names")).toEqual(names);
    for (const name of names) {
      await ana.must("RENAME", `/names/${name}`, { destination: `/${name}` });
      expect(await ana.read(`/${name}`)).toBe(name);
    }
  });

  test("is found under a name in bare UTF-8, as Hadoop sends it, also on a connection that has been used", async () => {
    await ana.write("/raw/é中", "x");
    const socket = connect(Number(new URL(box.url).port), "127.0.0.1");
    const ask = (path) => socket.write(`GET /webhdfs/v1${path}?op=OPEN HTTP/1.1\r\nHost: localhost\r\n\r\n`);
    ask("/raw/none");
    await once(socket, "readable");
    ask("/raw/é中");
    expect(await text(socket)).toMatch(/^HTTP\S+ 404.*HTTP\S+ 307.*\/raw\/%C3%A9%E4%B8%AD\?/s);
  });

  test("gets a time that no other write has, and keeps it through a rename and a crash", async () => {
    const paths = Array.from({ length: 30 }, (_, index) => `/times/${index}`);
    await Promise.all(paths.map((path) => ana.write(path, path)));
    const times = await Promise.all(paths.map(async (path) => (await ana.status(path)).modificationTime));
    expect(new Set(times).size).toBe(paths.length);
    await ana.must("RENAME", "/times", { destination: "/times2" });
    await server.kill();
    server = await box.startServer();
    expect(await ana.status("/times2/0")).toMatchObject({ modificationTime: times[0] });
    expect(await ana.read("/times2/0")).toBe("/times/0");
  });

  test("has the attributes that are set", async () => {
    await ana.write("/set/f", "x", { blocksize: 2 ** 20 });
    await ana.must("SETPERMISSION", "/set/f", { permission: "0400" });
    await ana.must("SETOWNER", "/set/f", { owner: "bo", group: "lab" });
    await ana.must("SETTIMES", "/set/f", { modificationtime: 1234567890123, accesstime: 7 });
    await ana.must("SETTIMES", "/set/f", { modificationtime: -1, accesstime: -1 });
    await ana.must("SETREPLICATION", "/set/f", { replication: 10 });
    expect(await ana.status("/set/f")).toMatchObject({
      permission: "400",
      owner: "bo",
      group: "lab",
      modificationTime: 1234567890123,
      accessTime: 7,
      replication: 10,
      blockSize: 2 ** 20,
    });
    expect(await new WebHdfs(box, "cy").read("/set/f"), "without tokens no mode stops anybody").toBe("x");
  });

  test("is split into blocks", async () => {
    await ana.write("/blocks", Buffer.alloc(2 ** 21 + 5), { blocksize: 2 ** 20 });
    const blocks = async (query) =>
      (await ana.must("GETFILEBLOCKLOCATIONS", "/blocks", query)).json.BlockLocations.BlockLocation;
    expect((await blocks({})).map((block) => block.length)).toEqual([2 ** 20, 2 ** 20, 5]);
    expect(await blocks({ offset: 2 ** 20 + 1, length: 1 })).toMatchObject([{ offset: 2 ** 20 }]);
    expect(await blocks({ offset: 2 ** 21 + 5, length: 1 })).toEqual([]);

    const located = async (path, query) => (await ana.must("GET_BLOCK_LOCATIONS", path, query)).json.LocatedBlocks;
    expect(await located("/blocks", { offset: 2 ** 20 + 1, length: 1 })).toMatchObject({
      fileLength: 2 ** 21 + 5,
      locatedBlocks: [{ startOffset: 2 ** 20, block: { numBytes: 2 ** 20 }, locations: [{ hostName: "localhost" }] }],
      lastLocatedBlock: { startOffset: 2 ** 21, block: { numBytes: 5 } },
    });
    await ana.write("/no-blocks", "");
    expect(await located("/no-blocks", {})).toMatchObject({ fileLength: 0, locatedBlocks: [], lastLocatedBlock: null });
  });

  test("grows by an append, and of two at once the later is refused", async () => {
    await ana.write("/log", "one");
    const slow = await startUpload("/log", " slow", "APPEND");
    await ana.must("APPEND", "/log", {}, " two");
    expect(await slow.finish()).toBe(403);
    expect(await ana.read("/log")).toBe("one two");
    await expect.poll(() => ["one", "one slow"].some((bytes) => existsSync(blobOf(box, bytes)))).toBe(false);
  });
});

describe("an upload", () => {
  test("that is cut short leaves nothing", async () => {
    (await startUpload("/cut/f", "half")).cut();
    await expect.poll(drafts).toEqual([]);
    expect(await ana.outcome("GETFILESTATUS", "/cut")).toBe(missing);
  });

  test("takes a mode that is set before its bytes arrive, or while they do", async () => {
    await ana.must("CREATE", "/open/f", { noredirect: true });
    await ana.must("SETPERMISSION", "/open/f", { permission: 600 });
    const upload = await startUpload("/open/f", "a");
    await ana.must("SETREPLICATION", "/open/f", { replication: 10 });
    expect(await upload.finish("b")).toBe(201);
    expect(await ana.status("/open/f")).toMatchObject({ permission: "600", replication: 10, length: 2 });
  });

  test("does not bring back a folder that was removed meanwhile", async () => {
    await ana.must("MKDIRS", "/out/_temporary");
    const upload = await startUpload("/out/_temporary/task/part", "late");
    await ana.must("DELETE", "/out/_temporary", { recursive: true });
    expect(await upload.finish()).toBe(404);
    expect(await ana.names("/out")).toEqual([]);
    expect(existsSync(blobOf(box, "late"))).toBe(false);
  });

  test("is called off by a removal before its bytes are sent, or before its folders exist", async () => {
    await ana.must("MKDIRS", "/early");
    await ana.must("CREATE", "/early/f", { noredirect: true });
    await ana.must("DELETE", "/early", { recursive: true });
    const uploads = [await startUpload("/early/f", "a"), await startUpload("/unmade/task/part", "b")];
    await ana.must("DELETE", "/unmade", { recursive: true });
    for (const upload of uploads) expect(await upload.finish()).toBe(404);
  });

  test("without overwrite loses to one that ends first", async () => {
    const slow = await startUpload("/race", "slow");
    await ana.write("/race", "fast");
    expect(await slow.finish()).toBe(403);
    expect(await ana.read("/race")).toBe("fast");
  });

  test("above the limit is refused before it is sent", async () => {
    const headers = { "content-length": limits.uploadBytes + 1, connection: "close" };
    const refusal = await box.request("PUT", ana.url("CREATE", "/huge", { data: true }), { headers });
    expect(refusal).toMatchObject({ status: 403, text: expect.stringContaining("64 GiB") });
  });
});

describe("bytes", () => {
  test("that are equal are stored once, and go with their last name", async () => {
    await ana.write("/twins/a/f", "twin");
    await ana.write("/twins/b", "twin");
    await ana.write("/twins/a/only", "only");
    await ana.must("DELETE", "/twins/a", { recursive: true });
    await expect.poll(() => existsSync(blobOf(box, "only"))).toBe(false);
    expect(await ana.read("/twins/b")).toBe("twin");
    await ana.write("/twins/b", "other", { overwrite: true });
    await expect.poll(() => existsSync(blobOf(box, "twin"))).toBe(false);
  });

  test("stay when the cache drops the same ones", async () => {
    await box.upload("in both");
    await ana.write("/both", "in both");
    expect(await box.api("POST", "/cache/clean?all=true")).toMatchObject({ entries: 1 });
    expect(await ana.read("/both")).toBe("in both");
  });

  test.each(["shows", "does not show"])("are not served after damage that %s in the blob's time", async (shows) => {
    const blob = blobOf(box, "good");
    await ana.write("/damaged", "good", { overwrite: true });
    const { atime, mtime } = statSync(blob);
    writeFileSync(blob, "evil");
    if (shows !== "shows") utimesSync(blob, atime, mtime);
    const reply = await ana.send("OPEN", "/damaged");
    expect(reply).toMatchObject({
      outcome: refused,
      message: expect.stringMatching(/\/damaged.*write the file again/),
    });
  });

  test("that turn out to be damaged midway end the reply short", async () => {
    const content = Buffer.alloc(3 * 2 ** 20, "a");
    await ana.write("/long", content);
    const { atime, mtime } = statSync(blobOf(box, content));
    writeFileSync(blobOf(box, content), Buffer.from(content).fill("b", 2 ** 21));
    utimesSync(blobOf(box, content), atime, mtime);
    await expect(ana.send("OPEN", "/long")).rejects.toThrow(/aborted/);
  });
});

describe("as in HDFS", () => {
  beforeAll(async () => {
    for (const path of ["/c/f", "/c/full/f"]) await ana.write(path, path);
    await ana.must("MKDIRS", "/c/d/empty");
  });
  const to = (destination, renameoptions = "") => ({ destination, renameoptions });

  test.each([
    ["CREATE", "/c/f", {}, exists],
    ["CREATE", "/c/d", { overwrite: true }, exists],
    ["CREATE", "/", { overwrite: true }, exists],
    ["CREATE", "/c/f/x/y", {}, parentIsFile],
    ["CREATE", "/c/no/x", { createparent: false, createflag: "create" }, missing],
    ["APPEND", "/c/no", {}, missing],
    ["APPEND", "/c/d", {}, exists],
    ["MKDIRS", "/c/d", {}, true],
    ["MKDIRS", "/c/f", {}, exists],
    ["MKDIRS", "/c/f/x", {}, parentIsFile],
    ["MKDIRS", "/c/a:b", {}, "400 InvalidPathException"],
    ["OPEN", "/c/d", {}, missing],
    ["OPEN", "/c/f", { offset: -1 }, badParameter],
    ["LISTSTATUS", "/c/no", {}, missing],
    ["GETFILESTATUS", "/c/f/x", {}, missing],
    ["RENAME", "/c/no", to("/c/z"), false],
    ["RENAME", "/", to("/c/z"), false],
    ["RENAME", "/c/f", to("/c/f"), true],
    ["RENAME", "/c/d", to("/c"), true],
    ["RENAME", "/c/d", to("/c/d"), false],
    ["RENAME", "/c/d", to("/c/d/empty/x"), false],
    ["RENAME", "/c/f", to("/c/full"), false],
    ["RENAME", "/c/f", to("/c/no/x"), false],
    ["RENAME", "/c/f", to("/c/full/f/x"), parentIsFile],
    ["RENAME", "/c/f", {}, badParameter],
    ["RENAME", "/c/no", to("/c/z", "NONE"), missing],
    ["RENAME", "/c/f", to("/c/no/x", "NONE"), missing],
    ["RENAME", "/c/f", to("/c/f", "OVERWRITE"), exists],
    ["RENAME", "/c/f", to("/c/full/f", "NONE"), exists],
    ["RENAME", "/c/d", to("/c/d/empty/x", "NONE"), refused],
    ["RENAME", "/c/f", to("/c/d/empty", "OVERWRITE"), refused],
    ["RENAME", "/c/d", to("/c/full", "OVERWRITE"), refused],
    ["RENAME", "/c/d", to("/", "OVERWRITE"), refused],
    ["DELETE", "/c/no", {}, false],
    ["DELETE", "/c/full", {}, "403 PathIsNotEmptyDirectoryException"],
    ["DELETE", "/", { recursive: true }, false],
    ["SETPERMISSION", "/c/no", { permission: 700 }, missing],
    ["SETPERMISSION", "/c/f", { permission: 4777 }, badParameter],
    ["SETOWNER", "/c/f", {}, badParameter],
    ["SETREPLICATION", "/c/d", { replication: 2 }, false],
  ])("%s %s %j gives %s, and changes nothing", async (op, path, query, outcome) => {
    const state = () =>
      Promise.all(["/c", "/c/d", "/c/full"].map(async (at) => (await ana.must("LISTSTATUS", at)).text));
    const before = await state();
    expect(await ana.outcome(op, path, query)).toBe(outcome);
    expect(await state()).toEqual(before);
  });

  test("a rename moves a whole folder into another, and with OVERWRITE replaces a file or an empty folder", async () => {
    for (const path of ["/mv/a/deep/f", "/mv/old"]) await ana.write(path, path);
    await ana.must("MKDIRS", "/mv/b/empty");
    await ana.must("RENAME", "/mv/a", to("/mv/b"));
    await ana.must("RENAME", "/mv/b/a", to("/mv/b/empty", "OVERWRITE"));
    await ana.must("RENAME", "/mv/b/empty/deep/f", to("/mv/old", "OVERWRITE"));
    expect(await ana.read("/mv/old")).toBe("/mv/a/deep/f");
    const { ContentSummary } = (await ana.must("GETCONTENTSUMMARY", "/mv")).json;
    expect(ContentSummary).toMatchObject({ fileCount: 1, directoryCount: 4, length: 12 });
    await expect.poll(() => existsSync(blobOf(box, "/mv/old"))).toBe(false);
  });
});

test("what is not supported is refused by name", async () => {
  expect(await ana.outcome("GETFILECHECKSUM", "/")).toBe("403 IOException");
  expect(await ana.send("GETXATTRS", "/")).toMatchObject({
    outcome: "400 UnsupportedOperationException",
    message: expect.stringContaining("GETXATTRS"),
  });
  expect(await ana.send("LISTSTATUS", "/", { delegation: "bo" })).toMatchObject({
    outcome: "403 AccessControlException",
    message: expect.stringContaining("delegation"),
  });
  expect((await box.request("GET", ana.url("DELETE", "/tmp"))).text).toContain("needs the method DELETE");
  expect((await ana.send("CREATE", "/f", { createflag: "append" })).message).toContain("createflag");
});

test("a path has limits", async () => {
  const deepest = "/d".repeat(limits.pathDepth);
  const longest = `/${"n".repeat(255)}`.repeat(16);
  for (const path of [deepest, longest]) await ana.write(path, "fits");
  for (const [path, limit] of [
    [`/${"é".repeat(128)}`, "255 bytes"],
    [`${deepest}/d`, "256 names deep"],
    [`${longest}/n`, "4096 bytes"],
    ["/tmp/../x", '".."'],
    ["/a\nb", "control character"],
  ])
    expect(await ana.send("MKDIRS", path)).toMatchObject({ status: 400, message: expect.stringContaining(limit) });
});

test("a folder that is too large for one listing is read in batches, renamed and removed", async () => {
  await ana.write("/many/first", "x");
  const { fileId } = await ana.status("/many/first");
  await server.kill("SIGTERM");
  const db = openSqlite(box.path("data/server/state.sqlite"));
  const first = await db.selectFrom("files").selectAll().where("id", "=", fileId).executeTakeFirstOrThrow();
  for (let from = 1; from <= limits.listedFiles; from += 2000) {
    const rows = Array.from({ length: 2000 }, (_, i) => ({
      ...first,
      id: fileId + from + i,
      name: `p${1e6 + from + i}`,
    }));
    await db.insertInto("files").values(rows).execute();
  }
  await db.destroy();
  server = await box.startServer();

  await ana.must("RENAME", "/many", { destination: "/more" });
  expect((await ana.send("LISTSTATUS", "/more")).message).toMatch(/100000.*LISTSTATUS_BATCH/);
  const batch = async (startafter) => {
    const { partialListing, remainingEntries } = (await ana.must("LISTSTATUS_BATCH", "/more", { startafter })).json
      .DirectoryListing;
    const names = partialListing.FileStatuses.FileStatus.map((each) => each.pathSuffix);
    return [names[0], names.at(-1), remainingEntries];
  };
  expect(await batch("")).toEqual(["first", "p1000999", 99_001]);
  expect(await batch("p1099990")).toEqual(["p1099991", "p1100000", 0]);
  await ana.must("DELETE", "/more", { recursive: true });
  expect(await ana.outcome("GETFILESTATUS", "/more")).toBe(missing);
});

test("Hadoop's own client is given whole paths, which it needs for a relative one, and can page by them", async () => {
  for (const name of ["a", "b"]) await ana.write(`/whole/${name}`, name);
  const suffixes = async (op: string, path: string, query = {}) => {
    const { text } = await box.request("GET", ana.url(op, path, query), { headers: { "X-Hadoop-Accept-EZ": "true" } });
    return [...text.matchAll(/"pathSuffix":"(.*?)"/g)].map(([, suffix]) => suffix);
  };
  expect(await suffixes("GETFILESTATUS", "/whole")).toEqual(["/whole"]);
  expect(await suffixes("LISTSTATUS", "/whole/a")).toEqual(["/whole/a"]);
  expect(await suffixes("LISTSTATUS", "/whole")).toEqual(["/whole/a", "/whole/b"]);
  expect(await suffixes("LISTSTATUS_BATCH", "/whole", { startafter: "/whole/a" })).toEqual(["/whole/b"]);
  expect(await ana.names("/whole")).toEqual(["a", "b"]);
});
