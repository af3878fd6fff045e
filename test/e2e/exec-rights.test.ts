import { once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import WebSocket from "ws";
import { clientOf, execIn, startJob } from "../support/exec.ts";
import { newSandbox, runningContainers } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { newValue, setSecret, startWithTokens } from "../support/secrets.ts";
import { startTlsCluster } from "../support/tls-cluster.ts";
import { entries, job, YarnRest } from "../support/yarn-rest.ts";

const box = new Sandbox();
let cluster;
beforeAll(async () => {
  cluster = await startWithTokens(box);
});
afterAll(() => box.close());

const ticketFor = async (container: string, on = box) =>
  (await on.api("POST", `/containers/${container}/execs`, { command: ["sleep", "600"] })).ticket;

/** Gives the status of a refusal, or the socket with the control messages that it has got. */
function open(path: string, headers = {}, on = box) {
  const socket = new WebSocket(on.url + path, { headers }).on("error", () => {});
  onTestFinished(() => socket.terminate());
  const told = [];
  socket.on("message", (frame, isBinary) => isBinary || told.push(JSON.parse(frame)));
  return new Promise((resolve) => {
    socket.on("open", () => resolve({ socket, told }));
    socket.on("unexpected-response", (_, response) => resolve(response.statusCode));
  });
}

test("only the owner and admins get in, whatever YARN's ACLs say, and each try is audited", async () => {
  const ana = new YarnRest(box.url, { authorization: `Bearer ${box.token}` });
  const spec = { "application-acls": entries({ VIEW_APP: "bo", MODIFY_APP: "bo" }) };
  const id = await ana.launch(job("sleep 600", { spec }));
  onTestFinished(() => box.kill(id));
  const [{ id: container }] = await runningContainers(box, id);
  const as = (token) => execIn(box, container, "echo $USER # unlogged", { token });
  for (const token of [box.token, cluster.admin]) expect((await as(token)).stdout).toBe("ana\n");
  await expect(as(await cluster.tokenOf("bo"))).rejects.toThrow(
    /user bo may not run commands in .*only its owner, ana/,
  );
  await expect(as(await cluster.tokenOf("ana", "agent"))).rejects.toMatchObject({ code: "forbidden" });
  await expect(as("wrong")).rejects.toMatchObject({ code: "unauthenticated" });
  const audited = () => cluster.server.stderr.match(/action=app.exec outcome=\w+ user=\w+(?=.* container=container_)/g);
  await expect
    .poll(audited)
    .toEqual(["done user=ana", "done user=admin", "forbidden user=bo"].map((end) => `action=app.exec outcome=${end}`));
  expect(cluster.server.stderr).not.toContain("unlogged");
});

test("a command has the secrets that the job got, and ends when its caller's token is revoked", async () => {
  const value = newValue();
  await setSecret(box, "KEY", value);
  const { container } = await startJob(box, { secrets: ["KEY"] });
  await setSecret(box, "KEY", "newer");
  expect((await execIn(box, container, "echo $KEY")).stdout).toBe(`${value}\n`);

  const { id, token } = await box.api("POST", "/tokens", { user: "ana" }, cluster.admin);
  const { exitCode } = await clientOf(box, token).exec(container, { command: ["sleep", "600"] });
  await box.api("DELETE", `/tokens/${id}`, undefined, cluster.admin);
  await expect(exitCode).rejects.toMatchObject({ code: "unauthenticated" });
});

test("a ticket opens one WebSocket, and none from another origin, and only the node can answer", async () => {
  const { container } = await startJob(box);
  const path = `/creel/v1/execs/${await ticketFor(container)}`;
  const otherPort = `http://${new URL(box.url).hostname}:1`;
  for (const origin of ["https://elsewhere.example", otherPort, "null"]) expect(await open(path, { origin })).toBe(403);
  expect(await open("/creel/v1/execs/guessed")).toBe(401);
  const { told } = await open(path, { origin: box.url });
  await expect.poll(() => told).toEqual([{ kind: "started" }]);
  expect(await open(path, { authorization: `Bearer ${box.token}` })).toBe(404);
  const asNode = (token) => open(`/agent/exec/${path.split("/").at(-1)}`, { authorization: `Bearer ${token}` });
  expect([await asNode(box.token), await asNode(await cluster.tokenOf("elm", "agent"))]).toEqual([403, 400]);
});

test("without tokens, a ticket is no use under a foreign Host", async () => {
  const own = newSandbox();
  await own.startServer();
  await own.startAgent();
  const path = `/creel/v1/execs/${await ticketFor((await startJob(own)).container, own)}`;
  expect(await open(path, { host: "rebound.example", origin: "http://rebound.example" }, own)).toBe(403);
  expect(await open(path, {}, own)).toHaveProperty("socket");
});

test("both connections work over TLS", async () => {
  const own = newSandbox();
  const env = await startTlsCluster(own);
  const { id } = await startJob(own, {}, env.CREEL_TOKEN);
  expect(await own.creel(["exec", id, "--", "printenv", "USER"], { env })).toMatchObject({ code: 0, stdout: "ana\n" });
});

test("a bad request names its fault, and a bad message ends only its own exec", async () => {
  const { container } = await startJob(box);
  for (const [body, fault] of [
    [{ command: "ls" }, /command.*must be a list of words/],
    [{ command: ["a\0b"] }, /with no NUL/],
    [{ command: Array(3).fill("a".repeat(100_000)) }, /above the limit of 256 KiB/],
    [{ terminal: { columns: 0, rows: 24 } }, /terminal.columns/],
    [{ terminal: { columns: 80, rows: 24, type: "a b" } }, /terminal.type/],
    [{ user: "root" }, /user/],
  ])
    await expect(box.api("POST", `/containers/${container}/execs`, body)).rejects.toThrow(fault);
  await expect(ticketFor(container.replace(/.$/, "9"))).rejects.toThrow(/404.*there is no container/);

  const flood = Array(20).fill(Buffer.alloc(65_537));
  const resize = '{"kind":"resize","columns":-1,"rows":"x"}';
  for (const messages of [["not JSON"], ["null"], [resize], ['{"kind":"ack","bytes":5}'], [Buffer.of(2, 0)], flood]) {
    const { socket, told } = await open(`/creel/v1/execs/${await ticketFor(container)}`);
    await expect.poll(() => told.length).toBe(1);
    for (const message of messages) socket.send(message);
    await once(socket, "close");
    expect(told.at(-1)).toMatchObject({
      kind: "error",
      code: "invalid",
      message: expect.stringMatching(/broke the protocol/),
    });
  }
  expect((await execIn(box, container, "echo fine")).stdout).toBe("fine\n");
});

test("a user and a node have only so many at once", async () => {
  const { container } = await startJob(box);
  const ask = (token) => box.api("POST", `/containers/${container}/execs`, {}, token);
  const admins = await Promise.all(["a", "b", "c", "d", "e"].map((name) => cluster.tokenOf(name, "admin")));
  const tickets = [];
  for (const token of admins.slice(0, 4))
    for (let count = 0; count < 32; count++) tickets.push((await ask(token)).ticket);
  await expect(ask(admins[0])).rejects.toThrow(/409.*user a has 32 execs open/);
  for (let count = 0; count < 6; count++) tickets.push((await ask(admins[4])).ticket);
  await expect(ask(admins[4])).rejects.toThrow(/409.*node ash has its limit of 128 execs open, and user e has 6/);
  (await open(`/creel/v1/execs/${tickets.at(-1)}`)).socket.close();
  await expect.poll(() => ask(admins[4]).catch(() => ({}))).toHaveProperty("ticket");
});
