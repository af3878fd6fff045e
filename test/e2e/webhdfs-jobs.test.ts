import { afterAll, beforeAll, expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { sha256, WebHdfs } from "../support/webhdfs.ts";
import { entries, job, startCluster } from "../support/yarn-rest.ts";

const box = new Sandbox();
const ana = new WebHdfs(box, "ana");
let rest;
beforeAll(async () => {
  ({ rest } = await startCluster(box));
  await ana.write("/in/a b+é", "stored", { permission: 600 });
});
afterAll(() => box.close());

const runWith = (source: string) => box.run({ command: "cat f", files: [{ source, as: "f" }] });
const runOnYarn = (resource: string, timestamp: number, user = "dr.who") =>
  rest.run(
    job("cat f", { spec: { "local-resources": entries({ f: { resource, type: "FILE", timestamp } }) } }),
    `?user.name=${user}`,
  );

test("a job names a stored file by its path, with or without the server's address", async () => {
  const { host, port } = new URL(box.url);
  for (const authority of ["", host, `localhost:${port}`]) {
    expect(await runWith(`webhdfs://${authority}/in/a%20b+é`)).toMatchObject({ stdout: "stored" });
    const query = new URLSearchParams({ user: "bo", path: "/in/a b+é", ...(authority && { authority }) });
    expect(JSON.parse((await box.request("GET", `/agent/lookup?${query}`)).text).sha256).toBe(sha256("stored"));
  }
});

test("another address is another store", async () => {
  const other = newSandbox();
  await other.startServer();
  await new WebHdfs(other, "ana").write("/in/a b+é", "foreign");
  expect(await runWith(`webhdfs://${new URL(other.url).host}/in/a%20b+é`)).toMatchObject({ stdout: "foreign" });
});

test("a job whose file is missing says so", async () => {
  expect((await runWith("webhdfs:///in/none")).diagnostics).toContain("/in/none is not there");
});

test("a folder comes whole, and afresh once anything in it has changed", async () => {
  const longName = `é${"x".repeat(200)}`;
  await ana.write(`/tree/deep/${longName}`, "a".repeat(513));
  await ana.write("/tree/deep/empty", "");
  await ana.must("MKDIRS", "/tree/bare");
  const command = "cd f && LC_ALL=C find . -mindepth 1 | LC_ALL=C sort && cat deep/* | wc -c";
  const run = async () => (await box.run({ command, files: [{ source: "webhdfs:///tree", as: "f" }] })).stdout;
  const names = `./bare\n./deep\n./deep/empty\n./deep/${longName}\n`;
  expect(await run()).toBe(`${names}513\n`);
  await ana.must("APPEND", "/tree/deep/empty", {}, "more");
  expect(await run()).toBe(`${names}517\n`);
  const bare = await box.run({ command: "ls f/ && echo none", files: [{ source: "webhdfs:///tree/bare", as: "f" }] });
  expect(bare.stdout).toBe("none\n");
});

test("a local resource must have the time that was submitted", async () => {
  await ana.write("/app.jar", "first");
  const first = (await ana.status("/app.jar")).modificationTime;
  expect(await rest.log(await runOnYarn("webhdfs:///app.jar", first))).toBe("first");
  await ana.write("/app.jar", "second", { overwrite: true });
  const second = (await ana.status("/app.jar")).modificationTime;
  expect(await runOnYarn("webhdfs:///app.jar", first)).toMatchObject({
    finalStatus: "FAILED",
    diagnostics: expect.stringMatching(new RegExp(`${second}.*${first}`)),
  });
  expect(await rest.log(await runOnYarn("webhdfs:///app.jar", second))).toBe("second");
});

test("a local resource can be the bare path that the shared cache gives, for the entry's owner", async () => {
  const { path } = await box.api("PUT", `/cache/${sha256("cached")}?name=lib.jar`, Buffer.from("cached"));
  const { modificationTime } = await ana.status(path);
  expect(await rest.log(await runOnYarn(path, modificationTime))).toBe("cached");
  expect((await runOnYarn(path, modificationTime, "bo")).diagnostics).toContain("is not there");
});
