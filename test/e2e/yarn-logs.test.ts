import { userInfo } from "node:os";
import { afterAll, beforeAll, expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { WebHdfs } from "../support/webhdfs.ts";
import { job, startCluster, YarnRest } from "../support/yarn-rest.ts";

const box = new Sandbox();
const tokens: Record<string, string> = {};
const stores: Record<string, WebHdfs> = {};
let rest;
beforeAll(async () => {
  await startCluster(box, { auth: "token" });
  for (const user of ["ana", "bo", "cy"]) {
    tokens[user] = (await box.api("POST", "/tokens", { user, role: "user" })).token;
    stores[user] = new WebHdfs(box, user, tokens[user]);
  }
  stores.admin = new WebHdfs(box, "admin", box.token);
  rest = new YarnRest(box.url, { authorization: `Bearer ${tokens.ana}` });
});
afterAll(() => box.close());

const folderOf = (id: string, user = "ana") => `/app-logs/${user}/bucket-logs-tfile/${id.slice(-4)}/${id}`;

async function bytesOf(path: string, query = {}) {
  const url = box.url + stores.ana.url("OPEN", path, query);
  return Buffer.from(await (await fetch(url, { headers: { authorization: `Bearer ${tokens.ana}` } })).arrayBuffer());
}

/** Every node's file, as text. */
async function aggregated(id: string) {
  const names = await stores.ana.names(folderOf(id));
  return Buffer.concat(await Promise.all(names.map((name) => bytesOf(`${folderOf(id)}/${name}`)))).toString("latin1");
}

test("a node's port leads to a running container's list of logs, and to their heads and tails", async () => {
  const box = newSandbox();
  const { rest } = await startCluster(box);
  const id = await rest.launch(job(`printf 0123456789; ${box.gate().wait}`));
  await expect.poll(() => box.log(id)).toBe("0123456789");
  const [{ containerId, nodeHttpAddress }] = await rest.attempts(id);
  const logs = `http://${nodeHttpAddress}/ws/v1/node/containers/${containerId}/logs`;
  for (const url of [logs, `${logs}/stdout`, `${box.url}/ws/v1/cluster/apps/${id}/appattempts`])
    expect((await fetch(url, { method: "OPTIONS", redirect: "manual" })).status).toBe(200);
  const [{ containerLogInfo }] = (await (await fetch(logs, { redirect: "error" })).json()).containerLogsInfo;
  expect(containerLogInfo).toMatchObject([
    { fileName: "stderr", fileSize: "0" },
    { fileName: "stdout", fileSize: "10" },
  ]);
  const sizes = {
    "": "0123456789",
    3: "012",
    "-3": "789",
    0: "",
    "-99": "0123456789",
    [`${2n ** 63n - 1n}`]: "0123456789",
  };
  for (const [size, text] of Object.entries(sizes)) {
    const reply = await (await fetch(`${logs}/stdout?size=${size}`)).text();
    expect(reply).toContain(`LogLength:10\nLogContents:\n${text}\nEnd of LogType:stdout\n`);
  }
  expect([(await fetch(`${logs}/none`)).status, (await fetch(`${logs}/stdout?size=x`)).status]).toEqual([404, 400]);
});

test("with tokens on, the status line tells Hadoop's tools what to use instead", async () => {
  const id = await rest.launch(job(box.gate().wait));
  const [{ containerId, nodeHttpAddress }] = await rest.attempts(id);
  const reply = await fetch(`http://${nodeHttpAddress}/ws/v1/node/containers/${containerId}/logs`, {
    method: "OPTIONS",
  });
  expect([reply.status, reply.statusText]).toEqual([401, expect.stringContaining("use `creel logs ID`")]);
  const statusAs = async (user: string) =>
    (await fetch(reply.url, { headers: { authorization: `Bearer ${tokens[user]}` } })).status;
  expect([await statusAs("ana"), await statusAs("bo")]).toEqual([200, 403]);
  expect((await rest.app(id)).logAggregationStatus).toBe("NOT_START");
  expect((await stores.ana.send("LISTSTATUS", folderOf(id))).message).toContain("when it has ended");
  await rest.kill(id);
  expect((await rest.app(id)).logAggregationStatus).toBe("SUCCEEDED");
});

test("a node's file holds all logs as soon as the job has ended, and any range of it can be read", async () => {
  const id = await box.submit({ command: "seq 500000; echo end $CREEL_INDEX >&2", instances: 2 }, tokens.ana);
  await box.finished(id);
  const [name, ...others] = await stores.ana.names(folderOf(id));
  expect([name, others]).toEqual([expect.stringMatching(/^[\w.-]+_\d+$/), []]);
  const path = `${folderOf(id)}/${name}`;
  const whole = await bytesOf(path);
  expect(
    whole
      .toString("latin1")
      .match(/end \d\n|\n500000\n/g)
      ?.sort(),
  ).toEqual(["\n500000\n", "\n500000\n", "end 0\n", "end 1\n"]);
  expect(whole.subarray(-16)).toEqual(whole.subarray(0, 16));
  expect(await stores.ana.status(path)).toMatchObject({ type: "FILE", owner: "ana", length: whole.length });
  expect((await stores.ana.must("GETCONTENTSUMMARY", folderOf(id))).json.ContentSummary.length).toBe(whole.length);
  const offsets = [0, 15, 16, 150, 1000, Math.floor(whole.length / 2) - 100, whole.length - 300, whole.length];
  for (const [offset, length] of offsets.flatMap((offset) => [0, 1, 400].map((length) => [offset, length])))
    expect(await bytesOf(path, { offset, length })).toEqual(whole.subarray(offset, offset + length));
});

test("the application's ACLs decide who reads, and nobody writes", async () => {
  const { id } = await rest.run(job("echo hush", { spec: { "application-acls": { VIEW_APP: "bo" } } }));
  const path = `${folderOf(id)}/${(await stores.ana.names(folderOf(id)))[0]}`;
  for (const user of ["ana", "bo", "admin"]) expect(await stores[user].read(path)).toContain("hush");
  for (const op of ["OPEN", "GETFILESTATUS", "LISTSTATUS"])
    expect(await stores.cy.outcome(op, path)).toBe("403 AccessControlException");
  expect(await stores.cy.outcome("LISTSTATUS", folderOf(id, "cy"))).toBe("404 FileNotFoundException");
  for (const op of ["CREATE", "DELETE", "MKDIRS", "SETPERMISSION"])
    expect((await stores.admin.send(op, path)).message).toContain("is read-only");
  const reader = await box.submit({ command: "true", files: [`webhdfs://${path}`] }, tokens.ana);
  expect((await box.finished(reader)).diagnostics).toContain("copy them to another folder first");
});

test("files that are stored under /app-logs stay, and cannot hide an application's logs", async () => {
  const { id } = await rest.run(job("echo still here"));
  for (const path of ["/app-logs/notes", `${folderOf("application_1_0001")}/old_8041`]) {
    await stores.admin.write(path, "kept");
    expect(await stores.ana.read(path)).toBe("kept");
  }
  await stores.admin.must("SETPERMISSION", "/app-logs", { permission: 700 });
  expect(await aggregated(id)).toContain("still here");
  await stores.admin.must("DELETE", "/app-logs", { recursive: true });
});

test("logs that are still on their node are named, and take the note's place when they arrive", async () => {
  const { token } = await box.api("POST", "/tokens", { user: "elm", role: "agent" });
  const startElm = () => box.startAgent("elm", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: token } });
  const elm = await startElm();
  const command = `echo stranded; ${box.gate().wait}`;
  const id = await box.submit({ command, placement: { require: { node: "elm" } } }, tokens.ana);
  await expect.poll(() => box.log(id)).toBe("stranded\n");
  box.write("creel.yaml", "nodeTimeout: 3s\nqueues: { default: {} }");
  await box.api("POST", "/config/reload");
  await elm.kill();
  await box.finished(id);
  expect(await aggregated(id)).toMatch(/creel: the logs of container_\w+ are on node elm, which was lost/);
  await startElm();
  await expect.poll(() => aggregated(id)).toContain("stranded");
});
