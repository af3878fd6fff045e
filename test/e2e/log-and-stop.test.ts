import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { isRunning, newSandbox, printedPids } from "../support/processes.ts";

const entriesOf = ({ stderr }) =>
  stderr
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

test("each change has an audit line with its caller and protocol, and no secret", async () => {
  const box = newSandbox();
  const config = box.write("creel.yaml", "queues: { default: {}, other: {} }");
  const server = await box.startServer(["--auth", "token", "--config", config, "--log-format", "json"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const ana = await box.api("POST", "/tokens", { user: "ana" });
  const bo = await box.api("POST", "/tokens", { user: "bo" });
  const job = { type: "service", name: "web", command: "echo hush", env: { KEY: "hush" } };
  const id = await box.submit(job, ana.token);
  await box.api("PUT", `/apps/${id}`, job, ana.token);
  await box.api("POST", `/apps/${id}/scale`, { instances: 2 }, ana.token);
  const asAna = (method, path, body?) =>
    box.request(method, path, { body, token: ana.token, headers: { "content-type": "application/json" } });
  await asAna("PUT", `/ws/v1/cluster/apps/${id}/queue`, '{"queue":"other"}');
  await expect(box.api("POST", `/apps/${id}/kill`, undefined, bo.token)).rejects.toMatchObject({ status: 403 });
  await box.kill(id);
  await box.kill(id);
  await asAna("PUT", "/webhdfs/v1/user/ana/a?op=MKDIRS");
  await asAna("PUT", "/webhdfs/v1/user/ana/a?op=RENAME&destination=/user/ana/b");
  await asAna("DELETE", "/webhdfs/v1/user/ana/a?op=DELETE");
  await box.upload("hush", ana.token);
  await box.api("POST", "/cache/clean?all=true");
  await box.api("POST", "/config/reload");
  await expect(box.api("POST", "/nodes/elm/drain")).rejects.toMatchObject({ status: 404 });
  await expect(box.api("DELETE", `/tokens/${bo.token}`)).rejects.toMatchObject({ status: 404 });
  await box.api("DELETE", `/tokens/${bo.id}`);

  const ended = await server.kill("SIGTERM");
  const done = (user, action, more = {}) => ({
    user,
    action,
    outcome: "done",
    via: "native",
    address: "127.0.0.1",
    ...more,
  });
  expect(entriesOf(ended).flatMap(({ audit }) => audit ?? [])).toMatchObject([
    done("admin", "token.create", { owner: "ana", role: "user", id: ana.id }),
    done("admin", "token.create", { owner: "bo" }),
    done("ana", "app.submit", { tokenId: ana.id, app: id, queue: "default", name: "web" }),
    done("ana", "app.scale", { instances: 2 }),
    done("ana", "app.move", { via: "yarn-rest", queue: "other" }),
    done("bo", "app.kill", { outcome: "forbidden", app: id }),
    done("admin", "app.kill", { app: id, owner: "ana" }),
    done("ana", "file.mkdir", { via: "webhdfs", path: "/user/ana/a" }),
    done("ana", "file.rename", { via: "webhdfs", to: "/user/ana/b" }),
    done("ana", "cache.upload", { bytes: 4 }),
    done("admin", "cache.clean", { entries: 1 }),
    done("admin", "config.reload"),
    done("admin", "node.mode", { outcome: "notFound", node: "elm", mode: "draining" }),
    done("admin", "token.revoke", { outcome: "notFound" }),
    done("admin", "token.revoke", { id: bo.id }),
  ]);
  for (const secret of ["hush", box.token, ana.token, bo.token]) expect(ended.stderr).not.toContain(secret);
});

test.each(["text", "json"])("a user's text cannot forge a %s line, or steer a terminal", async (format) => {
  const box = newSandbox();
  const up = await box.startServer(["--log-format", format, "--resources", "cpus:1;mem:64"], { command: "up" });
  const name = 'a" user=root\nforged\x1b[2J\u009b\u2028';
  await box.submit({ command: "true", name });
  const ended = await up.kill("SIGTERM");
  expect(ended.code).toBe(0);
  expect(ended.stderr).not.toMatch(/(?!\n)[\p{Cc}\u2028]/u);
  if (format === "json") {
    const entries = entriesOf(ended);
    expect(entries.find(({ audit }) => audit)).toMatchObject({ level: "info", role: "server", audit: { name } });
    expect(entries).toContainEqual(
      expect.objectContaining({ role: "agent", time: expect.stringMatching(/^\d{4}-.*Z$/) }),
    );
  } else {
    for (const line of ended.stderr.trimEnd().split("\n")) expect(line).toMatch(/^\d{4}-\S+Z (server|agent): /);
    const [, quoted] = /server: audit: action=app.submit outcome=done user=dr.who via=native .* name=(".*")$/m.exec(
      ended.stderr,
    );
    expect(JSON.parse(quoted)).toBe(name);
  }
});

/** Resolves once the server has taken the request up, which is when it answers the Expect header. */
async function begin(box, method, path) {
  const sent = request(`${box.url}/creel/v1${path}`, { method, agent: false, headers: { expect: "100-continue" } });
  const answer = once(sent, "response").then(async ([response]) => ({
    status: response.statusCode,
    body: await text(response),
  }));
  answer.catch(() => {});
  await once(sent, "continue");
  return { sent, answer };
}

test("on SIGTERM the server answers what it has begun, refuses the rest, and leaves containers running", async () => {
  const box = newSandbox();
  const server = await box.startServer();
  const agent = await box.startAgent();
  const gate = box.gate();
  const id = await box.submit({ command: `echo $$; ${gate.wait}` });
  const [pid] = await printedPids(box, id);
  const key = createHash("sha256").update("both halves").digest("hex");
  const upload = await begin(box, "PUT", `/cache/${key}`);
  upload.sent.write("both ");
  const poll = await begin(box, "GET", `/apps/${id}?afterRevision=1000&waitSeconds=60`);
  const follow = await begin(box, "GET", `/containers/${(await box.containers(id))[0].id}/logs/stdout?follow=true`);

  const ended = server.kill("SIGTERM");
  expect(await poll.answer).toMatchObject({ status: 200, body: expect.stringContaining('"state":"running"') });
  expect(await box.request("GET", "/readyz")).toMatchObject({ status: 503, text: expect.stringContaining("stopping") });
  upload.sent.end("halves");
  expect((await upload.answer).status).toBe(200);
  // A log that ended well would pass for the whole of it.
  await expect(follow.answer).rejects.toMatchObject({ code: "ECONNRESET" });
  expect(await ended).toMatchObject({ code: 0, stderr: expect.not.stringMatching(/warning|error/) });
  expect((await agent.kill("SIGTERM")).code).toBe(0);
  expect(isRunning(pid)).toBe(true);

  await box.startServer();
  await box.startAgent();
  expect(await box.api("GET", `/cache/${key}`)).toMatchObject({ size: 11 });
  gate.open();
  expect((await box.finished(id)).state).toBe("succeeded");
});

test("a client that stalls does not keep the server from stopping", async () => {
  const box = newSandbox();
  const server = await box.startServer();
  await begin(box, "PUT", `/cache/${"0".repeat(64)}`);
  expect(await server.kill("SIGTERM")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("1 request unanswered"),
  });
});
