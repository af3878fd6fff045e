import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { limits } from "../../src/model/limits.ts";
import * as schemas from "../../src/protocols/native/schemas.ts";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
const queues = "queues: { default: {}, lab.a: {}, lab.b: {} }";
beforeAll(async () => {
  await box.startServer(["--config", box.write("creel.yaml", queues)]);
  await box.startAgent();
});
afterAll(() => box.close());

const newId = async () => (await box.api("POST", "/app-ids")).id;
const put = async (body, headers = {}) => box.request("PUT", `/creel/v1/apps/${await newId()}`, { body, headers });
const tooBig = { resources: { cpus: 100 } };

function expectError(answer, status: number, message: RegExp) {
  expect(schemas.error.parse(JSON.parse(answer.text)).error.message).toMatch(message);
  expect(answer.status).toBe(status);
}

describe("a request's body", () => {
  const job = JSON.stringify({ name: "größe 🐟", command: "true" }, null, 2).replaceAll("\n", "\r\n");

  test.each([
    ["UTF-8 with a byte-order mark", Buffer.from(`\ufeff${job}`)],
    ["UTF-16LE", Buffer.from(`\ufeff${job}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${job}`, "utf16le").swap16()],
  ])("may be %s, under curl's default Content-Type", async (_, body) => {
    const { text } = await put(body, { "content-type": "application/x-www-form-urlencoded" });
    expect(JSON.parse(text)).toMatchObject({ name: "größe 🐟" });
  });

  test.each([
    ["is empty", "", 400, /not JSON/],
    ["is cut short", '{"command": "tr', 400, /not JSON/],
    ["is Latin-1", Buffer.from('{"command": "größe"}', "latin1"), 400, /not UTF-8/],
    ["is null", "null", 400, /must be/],
    ["has an unknown key", '{"command": "true", "retrys": 1}', 400, /retrys.*retries/],
    ["has a NUL in its command", '{"command": "a\\u0000b"}', 400, /command/],
    ["names an unknown queue", '{"command": "true", "queue": "nope"}', 400, /nope/],
    ["names a file on the client", '{"command": "true", "files": ["a.txt"]}', 400, /files/],
    ["asks for too many instances", '{"command": "true", "instances": 1e9}', 400, /instances/],
    ["is nested too deep", "[".repeat(500_000) + "]".repeat(500_000), 400, /nested more than 32/],
    ["is too large", " ".repeat(limits.bodyBytes + 1), 413, /limit of 4 MiB/],
  ])("that %s is refused, and nothing is stored", async (_, body, status, message) => {
    const path = `/creel/v1/apps/${await newId()}`;
    expectError(await box.request("PUT", path, { body, headers: { connection: "keep-alive" } }), status, message);
    expectError(await box.request("GET", path), 404, /no application/);
  });
});

test.each([
  ["GET /nothing", 404, /nothing at GET/],
  ["GET /apps/%zz", 400, /url/],
  ["GET /apps/latest", 404, /no application named "latest"/],
  ["GET /apps/a%00b", 404, /no application named/],
  ["GET /apps/12345678901", 400, /not an application id/],
  ["GET /apps/999999", 404, /no application/],
  ["POST /apps/999999/kill", 404, /no application/],
  ["GET /apps?since=2025-03-14", 400, /since.*with its zone/],
  ["GET /apps?limit=0", 400, /limit/],
  ["GET /apps?state=done", 400, /state.*succeeded/],
  ["GET /apps?user=a&user=b", 400, /user.*once/],
  ["GET /apps?colour=red", 400, /colour/],
  ["GET /nodes?colour=red", 400, /^GET .creel.v1.nodes takes no query parameters$/],
  ["GET /containers/x/logs", 400, /not a container id/],
  ["GET /cache/abc", 400, /64 lower-case hex/],
  ["POST /nodes/elm/drain", 404, /no node named "elm"/],
  ["GET /tokens", 400, /--auth token/],
])("%s is a %i", async (line, status, message) => {
  const [method, path] = line.split(" ");
  expectError(await box.request(method, `/creel/v1${path}`), status, message);
});

test("the OpenAPI document names its schemas, and leaves replies open to new members", async () => {
  const { paths, components } = await box.api("GET", "/openapi.json");
  const refTo = (name) => ({ content: { "application/json": { schema: { $ref: `#/components/schemas/${name}` } } } });
  const { get, put } = paths["/creel/v1/apps/{id}"];
  expect(put).toMatchObject({
    operationId: "submit",
    requestBody: refTo("Job"),
    responses: { 200: refTo("App"), default: refTo("Error") },
  });
  expect(get.parameters.map(({ name }) => name)).toEqual(["id", "afterRevision", "waitSeconds"]);
  expect(Object.keys(components.schemas)).toEqual(["Job", "App", "NamedJob", "Node", "Error"]);
  expect(components.schemas.Job.additionalProperties).toBe(false);
  expect(components.schemas.App).not.toHaveProperty("additionalProperties");
  expect(paths["/creel/v1/cache/{key}"].put.requestBody.content).toHaveProperty(["application/octet-stream"]);
});

test("a log's name can't lead out of the log folder", async () => {
  const gate = box.gate();
  const id = await box.submit({ command: `echo up; ${gate.wait}` });
  await expect.poll(() => box.log(id)).toBe("up\n");
  await expect(box.log(id, "..%2Flaunch.sh")).rejects.toThrow(/^404.*it has stderr, stdout/);
  gate.open();
});

test("what a foreign web page could send is refused", async () => {
  const job = '{"command": "true"}';
  expectError(await put(job, { origin: "https://elsewhere.example" }), 403, /Origin/);
  expectError(await put(job, { origin: "null" }), 403, /Origin/);
  expectError(await put(job, { origin: "http://127.0.0.1:1" }), 403, /Origin/);
  for (const host of ["elsewhere.example", "127.0.0.1.elsewhere.example"])
    expectError(await put(job, { host, origin: `http://${host}` }), 403, /Host/);
  const upgrade = { connection: "upgrade", upgrade: "websocket", origin: "https://elsewhere.example" };
  expectError(await box.request("GET", "/agent/link", { headers: upgrade }), 403, /Origin/);
  expect(await put(job, { origin: box.url })).toMatchObject({ status: 200 });
  expect(await put(job, { host: `localhost:${new URL(box.url).port}` })).toMatchObject({ status: 200 });
});

test("a request that offers HTTP/2, as Java's do, is answered in HTTP/1.1", async () => {
  const offer = { connection: "Upgrade, HTTP2-Settings", upgrade: "h2c", "http2-settings": "AAEAAEAA" };
  const body = JSON.stringify({ name: "h2c", command: "true" }).padEnd(500_000);
  for (const headers of [offer, { ...offer, "transfer-encoding": "chunked" }])
    expect(await put(body, headers)).toMatchObject({ status: 200, text: expect.stringContaining('"h2c"') });
});

test("one id starts one job, however often and however close together it is submitted", async () => {
  const id = await newId();
  const submit = () => box.api("PUT", `/apps/${id}`, { command: `echo ran >>${box.path("once")}` });
  const answers = await Promise.all(Array.from({ length: 20 }, submit));
  await box.finished(id);
  answers.push(await submit());
  expect(new Set(answers.map((app) => app.submittedAt)).size).toBe(1);
  expect(await box.app(id)).toMatchObject({ state: "succeeded", containers: 1 });
  expect(readFileSync(box.path("once"), "utf8")).toBe("ran\n");
  const theirs = { body: '{"command": "true"}', headers: { "creel-user": "bo" } };
  expectError(await box.request("PUT", `/creel/v1/apps/${id}`, theirs), 409, /taken by another user/);
});

test("lists filter and page over live and finished applications alike", async () => {
  const name = "it's 100% _a_ name";
  const jobs = [];
  for (let n = 0; n < 12; n++) {
    const state = ["succeeded", "waiting", "failed"][n % 3];
    const facts = { queue: n % 2 ? "lab.a" : "lab.b", name: n < 5 ? name : "other", tags: [`tag${n % 4}`] };
    const job = { ...facts, command: String(state === "succeeded"), ...(state === "waiting" && tooBig) };
    const user = n < 8 ? "ana" : "bö";
    const { id } = JSON.parse((await put(JSON.stringify(job), { "creel-user": encodeURIComponent(user) })).text);
    if (state !== "waiting") await box.finished(id);
    jobs.unshift({ id, state, user, ...facts });
  }
  for (const [filter, wanted] of [
    [{}, () => true],
    [{ queue: "lab.a" }, (job) => job.queue === "lab.a"],
    [{ state: "waiting" }, (job) => job.state === "waiting"],
    [{ state: "waiting,failed" }, (job) => job.state !== "succeeded"],
    [{ user: "bö" }, (job) => job.user === "bö"],
    [{ name }, (job) => job.name === name],
    [{ name: "%" }, () => false],
    [{ tag: "TAG1", user: "ana" }, (job) => job.tags[0] === "tag1" && job.user === "ana"],
  ]) {
    const listed = [];
    for (let cursor; cursor !== null; ) {
      const query = new URLSearchParams({ queue: "lab", ...filter, limit: "4", ...(cursor && { cursor }) });
      const page = await box.api("GET", `/apps?${query}`);
      listed.push(...page.apps.map((app) => app.id));
      cursor = page.next;
    }
    expect(listed, JSON.stringify(filter)).toEqual(jobs.filter(wanted).map((job) => job.id));
  }
});

test("a refused reload leaves the last good configuration in force", async () => {
  const names = async () => (await box.api("GET", "/queues")).queues.map((queue) => queue.name);
  const id = await box.submit({ command: "true", ...tooBig });
  for (const [text, reason] of [
    ["queues: { default: { wieght: 2 } }", /^400.*wieght/],
    ["queues: { lab.a: {}, lab.b: {} }", /^4.*default/],
  ]) {
    box.write("creel.yaml", text);
    await expect(box.api("POST", "/config/reload")).rejects.toThrow(reason);
    expect(await names()).toEqual(["default", "lab", "lab.a", "lab.b"]);
  }
  box.write("creel.yaml", queues.replace("default", "more: {}, default"));
  await box.api("POST", "/config/reload");
  expect(await names()).toContain("more");
  await box.kill(id);
});

test("replies have exactly the members that their schemas give", async () => {
  const { id } = await box.run({ command: "echo x; exit 1", timeout: "1h", resources: { ports: 1 } });
  const waiting = await box.submit({ command: "true", type: "service", ...tooBig });
  const [container] = await box.containers(id);
  for (const [schema, reply] of [
    [schemas.app, await box.app(id)],
    [schemas.appPage, await box.api("GET", "/apps")],
    [schemas.container, container],
    [schemas.logFile, (await box.api("GET", `/containers/${container.id}/logs`)).files[0]],
    [schemas.why, await box.api("GET", `/apps/${id}/why`)],
    [schemas.why, await box.api("GET", `/apps/${waiting}/why`)],
    [schemas.plan, await box.api("POST", "/plans", { command: "true", instances: 6 })],
    [schemas.app, await box.api("POST", `/apps/${waiting}/scale`, { instances: 2 })],
    [schemas.app, await box.api("POST", `/apps/${waiting}/kill`)],
    [schemas.node, await box.node()],
    [schemas.node, await box.api("POST", "/nodes/ash/activate")],
    [schemas.queue.array(), (await box.api("GET", "/queues")).queues],
  ])
    expect(schema.parse(reply)).toEqual(reply);
});
