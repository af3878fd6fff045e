import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { selfSigned } from "../support/self-signed.ts";
import { sha256, WebHdfs } from "../support/webhdfs.ts";
import { startFsShell } from "./support/fs-shell.ts";
import { runProgram } from "./support/install.js";

async function start(flags = [], version?: string) {
  const box = newSandbox();
  await box.startServer(flags);
  box.write("local", "hello\n");
  return { box, fs: await startFsShell(box, version), store: new WebHdfs(box, "ana") };
}

test("FsShell shows a user's quota, and says that a file would pass it", async () => {
  const config = newSandbox().write("creel.yaml", "fileStore: { maxPerUser: 1M }");
  const { box, fs, store } = await start(["--config", config]);
  await fs("-mkdir", "-p", "/user/ana");
  await fs("-put", "local", "/user/ana/small");
  expect(await fs("-count", "-q", "/user/ana")).toMatch(/none +inf +1048576 +1048570 +1 +1 +6 /);
  box.write("large", randomBytes(20 * 1024 ** 2));
  await expect(fs("-put", "large", "/user/ana/large")).rejects.toThrow(
    /would pass fileStore.maxPerUser, which is 1 MiB/,
  );
  expect(await store.names("/user/ana")).toEqual(["small"]);
});

test("FsShell puts, lists, reads, renames and removes files, whatever their names", async () => {
  const { box, fs, store } = await start();
  const folder = `${box.url.replace("http:", "webhdfs:")}/user/ana/my files`;
  await fs("-mkdir", "-p", folder);
  for (const name of ["plain", "a b", "a+b", "żółć 中文+😀", "day=1%3A2;x&y"]) {
    await fs("-put", "local", `${folder}/${name}`);
    expect(await store.names("/user/ana/my files")).toEqual([name]);
    expect(await fs("-ls", folder)).toMatch(/^Found 1 items\n-rw-r--r-- +3 ana supergroup +6 /);
    expect(await fs("-ls", "-C", folder)).toBe(`${folder}/${name}\n`);
    await fs("-mv", `${folder}/${name}`, `${folder}/new ${name}`);
    expect(await fs("-cat", `${folder}/new ${name}`)).toBe("hello\n");
    await fs("-rm", `${folder}/new ${name}`);
    expect(await fs("-ls", folder)).toBe("");
  }
});

/** Spark 4 has the first, and Spark 3.5 the second. */
const versions = ["3.4.2", "3.3.4", "2.10.2"];

test.each(versions)("FsShell's other commands work in Hadoop %s", async (version) => {
  const { box, fs, store } = await start([], version);
  const large = randomBytes(20_000_000);
  box.write("tree/deep/large", large);
  await fs("-mkdir", "-p", "/job");
  await fs("-put", "tree", "local", "/job");
  await fs("-cp", "-p", "/job/tree", "/job/copy");
  await fs("-get", "/job/copy/deep/large", "back");
  expect(sha256(readFileSync(box.path("back")))).toBe(sha256(large));
  expect(await fs("-count", "/job")).toMatch(/^ +5 +3 +40000006 \/job\n$/);
  expect(await fs("-count", "-u", "/job")).toMatch(/none +inf +none +inf \/job/);
  expect(await fs("-du", "-s", "/job/tree")).toMatch(/^20000000 /);
  expect(await fs("-find", "/job", "-name", "lar*")).toBe("/job/copy/deep/large\n/job/tree/deep/large\n");

  await fs("-put", "-f", "local", "/job");
  await fs("-appendToFile", "local", "/job/local");
  expect(await fs("-tail", "/job/local")).toBe("hello\nhello\n");
  await fs("-chmod", "600", "/job/local");
  await fs("-chown", "bo:lab", "/job/local");
  await fs("-setrep", "2", "/job/local");
  expect(await fs("-stat", "%a %u %g %r", "/job/local")).toBe("600 bo lab 2\n");
  await fs("-touchz", "/job/empty");
  expect(await fs("-cat", "/job/empty")).toBe("");

  await fs("-D", "fs.trash.interval=10", "-rm", "-r", "/job/copy");
  expect(await store.names("/user/ana/.Trash/Current/job")).toEqual(["copy"]);
  const { path } = await box.api("PUT", `/cache/${sha256("jar")}?name=lib.jar`, Buffer.from("jar"));
  expect(await fs("-cat", "/sharedcache/*/*/*/*/*")).toBe("jar");

  await expect(fs("-rm", path)).rejects.toThrow(/read-only/);
  await expect(fs("-cat", "/job/none")).rejects.toThrow(/No such file/);
  await expect(fs("-put", "local", "/job")).rejects.toThrow(/File exists/);
  await expect(fs("-checksum", "/job/local")).rejects.toThrow(/not support.*GETFILECHECKSUM/);
});

for (const version of versions) {
  const mark = version === "3.3.4" ? "[quick] " : "";
  test(`${mark}the library of Hadoop ${version} sets the mode of a file that is still open, seeks, and finds blocks`, async () => {
    const { fs, store } = await start([], version);
    expect(await fs("library", "/staging/é/job.split")).toMatch(/(^|\n)729 \[0,10,localhost\]\n$/);
    expect(await store.status("/staging/é/job.split")).toMatchObject({ permission: "600", replication: 10 });
  });
}

test("swebhdfs: works over TLS, with non-ASCII names too", async () => {
  const box = newSandbox();
  const { cert, key } = selfSigned();
  await box.startServer(["--tls-cert", box.write("cert.pem", cert), "--tls-key", box.write("key.pem", key)]);
  const trust = ["-importcert", "-noprompt", "-file", "cert.pem", "-keystore", "trust.jks", "-storetype", "jks"];
  await runProgram("keytool", [...trust, "-storepass", "unused"], box.dir);
  const property = "<property><name>ssl.client.truststore.location</name><value>trust.jks</value></property>";
  box.write("conf/ssl-client.xml", `<configuration>${property}</configuration>`);
  const fs = await startFsShell(box);
  await fs("-put", box.write("local", "hello\n"), "/tmp/é");
  expect(await fs("-cat", "/tmp/é")).toBe("hello\n");
});

test("with tokens on, FsShell shows why it is refused", async () => {
  const { fs } = await start(["--auth", "token"]);
  await expect(fs("-ls", "/")).rejects.toThrow(/needs a token/);
});
