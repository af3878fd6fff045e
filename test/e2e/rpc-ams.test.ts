import { existsSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { containerIdOf, wireAppId, wireAttemptId } from "../../src/hadoop/wire/ids.ts";
import { withLimits } from "../support/limits.ts";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { attemptId, entries, job, YarnRest } from "../support/yarn-rest.ts";
import { credentialsIn, failure, showCredentials, size, TestAm, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
const ashFlags = ["--resources", "cpus:16;mem:8192", "--attributes", "rackid:r1"];
let rpc;
let server;
let ash;

beforeAll(async () => {
  server = await box.startServer(["--config", box.write("creel.yaml", "minimumAllocation: { mem: 0 }")]);
  [ash] = await Promise.all([
    box.startAgent("ash", ashFlags),
    box.startAgent("birch", ["--resources", "cpus:16;mem:8192;gpus:1", "--attributes", "rackid:r2;label:fast"]),
  ]);
  rpc = await YarnRpc.of(box);
});
afterAll(() => box.close());

const nodeOf = async (am, container) =>
  (await box.containers(am.id)).find(({ id }) => id === containerIdOf(container.id)).node;
const stdoutOf = ({ id }) => box.api("GET", `/containers/${containerIdOf(id)}/logs/stdout`);

/** The test speaks for the AM, with the token from its container. */
async function registerAttempt(id: string, attempt: number) {
  const credentials = await credentialsIn(box, `${id.replace("application", "container")}_0${attempt}_000001`);
  return TestAm.register(rpc, id, tokenOfKind(credentials, "YARN_AM_RM_TOKEN"));
}

test("an AM registers, is allocated containers in the same reply, starts each once, and hears how they end", async () => {
  const gate = box.gate();
  const id = await rpc.submit(`${showCredentials}; ${gate.wait}`);
  const am = await registerAttempt(id, 1);
  expect(am.registered).toMatchObject({ maximum: { memory: 8192n, cores: 16 }, queue: "root.default" });
  expect(am.registered.resourceTypes.map(({ name }) => name)).toEqual(["memory-mb", "vcores", "yarn.io/gpu"]);
  expect(await rpc.report(id)).toMatchObject({ state: 5, host: "here", rpcPort: 7, finalStatus: 0 });
  const [writer, reader] = await am.ask(2, { requestId: 2n ** 62n, labels: "node=ash" });
  expect(writer).toMatchObject({ requestId: 2n ** 62n, priority: { value: 1 }, size: { memory: 256n } });
  const starts = await Promise.all([1, 2].map(() => am.start(writer, "echo once >> $LOCAL_DIRS/shared")));
  expect(starts).toMatchObject([1, 2].map(() => ({ done: [writer.id], failures: [] })));
  expect(await am.nextEnd()).toMatchObject({ id: writer.id, state: 3, exitStatus: 0 });
  expect(await am.start(writer, "echo again >> $LOCAL_DIRS/shared")).toMatchObject({ failures: [] });
  await am.start(reader, "echo $LOCAL_DIRS; cat $LOCAL_DIRS/shared; exit 3");
  expect(await am.nextEnd()).toMatchObject({ exitStatus: 3 });
  const [folder, shared] = (await stdoutOf(reader)).split(/\n(.*)/s);
  expect([shared, existsSync(folder)]).toEqual(["once\n", true]);

  for (const _ of [1, 2]) await am.rpc.call("finishApplicationMaster", { finalStatus: 2, diagnostics: "no input" });
  gate.open();
  expect(await box.finished(id)).toMatchObject({
    state: "failed",
    reason: "reportedByMaster",
    diagnostics: "no input",
  });
  expect(await rpc.report(id)).toMatchObject({ state: 6, finalStatus: 2 });
  const listed = async (query) =>
    (await new YarnRest(box.url).get(`/apps?${query}`)).apps?.app.map((app) => app.id) ?? [];
  expect([await listed("states=FINISHED&finalStatus=FAILED"), await listed("states=FAILED")]).toEqual([[id], []]);
  await expect.poll(() => existsSync(folder)).toBe(false);
});

test("hosts, racks, labels, GPUs and the blacklist decide the node", async () => {
  const am = await rpc.unmanagedAm();
  const line = (priority, place, relaxed = true) => ({
    place,
    relaxed,
    priority: { value: priority },
    size: size(),
    count: 1,
  });
  const place = async (request) => nodeOf(am, (await am.allocate(request)).granted[0]);
  expect(await place({ asks: [line(1, "birch"), line(1, "/default-rack"), line(1, "*")] })).toBe("birch");
  expect(await place({ asks: [line(2, "/r2"), line(2, "*", false)] })).toBe("birch");
  expect(await place({ asks: [{ ...line(3, "*"), labels: "fast" }] })).toBe("birch");
  expect(await place({ asks: [line(4, "elsewhere"), line(4, "*")] })).toBe("ash");
  expect(await place({ asks: [line(5, "ash"), line(5, "*")], blacklist: { add: ["ash"] } })).toBe("birch");
  const [withGpu] = await am.ask(1, { size: size(256, 1, [{ name: "yarn.io/gpu", value: 1n }]) });
  expect(withGpu.size.amounts).toContainEqual(expect.objectContaining({ name: "yarn.io/gpu", value: 1n }));
  await am.rpc.call("finishApplicationMaster", { finalStatus: 1 });
  expect((await box.finished(am.id)).state).toBe("succeeded");
  expect(await am.rpc.call("finishApplicationMaster", { finalStatus: 1 })).toMatchObject({ done: true });
  expect(await box.creel(["logs", am.id])).toMatchObject({ code: 0, stderr: "" });
});

test("a container can be released, stopped and asked about, and one that runs out of memory says so as Spark expects", async () => {
  const am = await rpc.unmanagedAm();
  const [released, stopped] = await am.ask(2);
  const { ended, headroom } = await am.allocate({ releases: [released.id] });
  expect([ended, headroom]).toMatchObject([[{ exitStatus: -100 }], { cores: 31 }]);
  expect((await am.start(released, "true")).failures).toMatchObject([
    { exception: { javaClass: expect.stringMatching(/InvalidContainer/) } },
  ]);
  await am.start(stopped, box.gate().wait);
  const status = async () => (await am.nodeOf(stopped).call("getContainerStatuses", { ids: [stopped.id] })).statuses[0];
  expect(await status()).toMatchObject({ state: 2, exitStatus: -1000 });
  await am.nodeOf(stopped).call("stopContainers", { ids: [stopped.id] });
  expect([await am.nextEnd(), await status()]).toMatchObject([{ exitStatus: -105 }, { state: 3, exitStatus: -105 }]);
  const [greedy] = await am.ask(1, { size: size(32) });
  await am.start(
    greedy,
    `${process.execPath} -e 'globalThis.kept = Buffer.alloc(3e8, 1); setInterval(() => {}, 1000)'`,
  );
  expect(await am.nextEnd()).toMatchObject({
    exitStatus: -104,
    diagnostics: expect.stringMatching(/MB of 32 MB physical memory used/),
  });
  await box.kill(am.id);
});

test("what cannot be had is refused at once, with its cause, and the AM goes on unless it needs a service", async () => {
  const am = await rpc.unmanagedAm();
  const refused = (promise, name, message) => expect(promise).rejects.toMatchObject(failure(name, message));
  await refused(am.ask(1, { size: size(9000) }), "InvalidResourceRequestException", /9000 MB.*largest node has 8192/);
  await refused(
    am.ask(1, { size: size(1, 1, [{ name: "fpga", value: 1n }]) }),
    "InvalidResourceRequestException",
    /1 fpga/,
  );
  await refused(am.ask(-1), "InvalidResourceRequestException", /0 to 100000/);
  await refused(
    am.ask(1, { execution: { type: 2, enforced: true } }),
    "InvalidResourceRequestException",
    /opportunistic/,
  );
  await refused(am.allocate({ resizes: [{}] }), "InvalidResourceRequestException", /changing a container's size/);
  await refused(am.allocate({ schedulingRequests: [{}] }), "InvalidResourceRequestException", /scheduling requests/);
  const [container] = await am.ask(1);
  await am.ask(0);
  await refused(am.allocate({ call: 0 }), "InvalidApplicationMasterRequestException", /stale/);
  const { failures } = await am.start(container, "true", { services: [{ name: "tez_shuffle" }] });
  expect(failures[0].exception).toMatchObject({
    javaClass: expect.stringMatching(/InvalidAuxService/),
    message: expect.stringMatching(/auxiliary-service.id/),
  });
  expect(await box.finished(am.id)).toMatchObject({
    state: "failed",
    diagnostics: expect.stringMatching(/auxiliary-service.id/),
  });
  await refused(am.allocate(), "ApplicationAttemptNotFoundException", /has ended/);
});

test("a container starts only with its own token, on its own node, for its own application", async () => {
  const [am, other] = [await rpc.unmanagedAm(), await rpc.unmanagedAm()];
  const [[onAsh], [onBirch], [foreign]] = [
    await am.ask(1, { labels: "node=ash" }),
    await am.ask(1, { labels: "fast" }),
    await other.ask(1, { labels: "node=ash" }),
  ];
  const whyNot = async (token) => (await am.start({ ...onAsh, token }, "true")).failures[0].exception.message;
  expect(await whyNot({ ...onAsh.token, password: Buffer.alloc(32) })).toMatch(/token is wrong/);
  expect(await whyNot(onBirch.token)).toMatch(/was granted on/);
  expect(await whyNot(foreign.token)).toMatch(/never granted/);
  expect((await am.nodeOf(onAsh).call("stopContainers", { ids: [foreign.id] })).failures).toHaveLength(1);
  expect((await box.containers(other.id))[0].state).toBe("granted");
  // The node's port may be open to a network when the server's is not.
  await expect(rpc.as({}, onAsh.node.port).newId()).rejects.toMatchObject({ name: "RpcNoSuchMethodException" });
  await expect(am.rpc.call("startContainers")).rejects.toMatchObject(
    failure("AccessControlException", /kind NMToken.*YARN_AM_RM_TOKEN/),
  );
  await expect(rpc.call("allocate")).rejects.toMatchObject(
    failure("AccessControlException", /YARN_AM_RM_TOKEN.*sent none/),
  );
  await Promise.all([box.kill(am.id), box.kill(other.id)]);
});

test("a second attempt gets a token of its own and the containers that were kept", async () => {
  const gate = box.gate();
  const id = await rpc.submit(`${showCredentials}; [ $CREEL_ATTEMPT = 2 ] && sleep 600; ${gate.wait}`, {
    keepContainers: true,
  });
  const first = await registerAttempt(id, 1);
  await expect(rpc.as(first.rpc.identity).call("allocate", { call: 5 })).resolves.toMatchObject({ call: 6 });
  const [kept] = await first.ask(1);
  await first.start(kept, box.gate().wait);
  gate.open();
  const second = await registerAttempt(id, 2);
  expect(second.registered.inherited).toMatchObject([{ id: kept.id }]);
  await expect(first.allocate()).rejects.toMatchObject({ name: "ApplicationAttemptNotFoundException" });
  expect((await rpc.call("getApplicationAttempts", { id: wireAppId(id) })).reports.map(({ state }) => state)).toEqual([
    7, 8,
  ]);
  await second.nodeOf(kept).call("stopContainers", { ids: [kept.id] });
  expect((await second.nextEnd()).exitStatus).toBe(-105);
  await box.kill(id);
});

test("an attempt's containers are listed even when those of an earlier attempt would fill the list", async () => {
  const small = newSandbox();
  await small.startServer([], withLimits(small, { listedApps: 2 }));
  await small.startAgent();
  const [client, gate] = [await YarnRpc.of(small), small.gate()];
  const command = `${showCredentials}; [ $CREEL_ATTEMPT = 2 ] && sleep 600; ${gate.wait}`;
  const id = await client.submit(command, { keepContainers: true });
  const amContainer = (attempt) => `${id.replace("application", "container")}_0${attempt}_000001`;
  const token = tokenOfKind(await credentialsIn(small, amContainer(1)), "YARN_AM_RM_TOKEN");
  const first = await TestAm.register(client, id, token);
  for (const kept of await first.ask(3)) await first.start(kept, "sleep 600");
  gate.open();
  await expect.poll(async () => (await small.containers(id)).length).toBe(5);
  const { reports } = await client.call("getContainers", { id: wireAttemptId({ appId: id, attempt: 2 }) });
  expect(reports.map((report) => containerIdOf(report.id))).toEqual([amContainer(2)]);
  const listed = await new YarnRest(small.url).get(`/apps/${id}/appattempts/${attemptId(id, 2)}/containers`);
  expect(JSON.stringify(listed)).toContain(amContainer(2));
});

test("tokens and secrets that are submitted over REST are in the AM's file, and an AM's own are passed to its containers", async () => {
  const hdfs = Buffer.from("\x02id\x02pw\x04KIND\x03svc").toString("base64url");
  const credentials = { tokens: entries({ hdfs, junk: "dG9rZW4" }), secrets: entries({ key: btoa("secret") }) };
  const { id, headers } = await new YarnRest(box.url).offer(
    job(`${showCredentials}; ${box.gate().wait}`, { spec: { credentials } }),
  );
  expect(headers.get("warning")).toMatch(/junk.*not a Hadoop token|not a Hadoop token/);
  const { tokens, secrets } = await credentialsIn(box, (await box.containers(id))[0].id);
  expect([tokens.get("hdfs").kind, tokens.has("junk"), String(secrets.get("key"))]).toEqual(["KIND", false, "secret"]);
  const am = await registerAttempt(id, 1);
  const [worker] = await am.ask(1);
  await am.start(worker, showCredentials, { credentials: Buffer.from("HDTS\0\0\x01\x01a\x01b\0\0\0") });
  expect(await credentialsIn(box, containerIdOf(worker.id))).toEqual({
    tokens: new Map(),
    secrets: new Map([["a", Buffer.from("b")]]),
  });
  await box.kill(id);
});

test("an AM notices nothing of a killed server or agent: ports, tokens, allocations and a lost reply all last", async () => {
  const am = await rpc.unmanagedAm();
  const gate = box.gate();
  const [running, unused] = await am.ask(2, { labels: "node=ash" });
  await am.start(running, `${gate.wait}; exit 5`);
  await expect.poll(async () => (await box.containers(am.id))[0].state).toBe("running");
  await server.kill();
  await expect(am.start(unused, "true")).rejects.toMatchObject(failure("NMNotYetReadyException", /cannot reach/));
  await ash.kill();
  server = await box.startServer(["--config", "creel.yaml"]);
  ash = await box.startAgent("ash", ashFlags);
  expect((await am.allocate({ call: 0 })).granted).toEqual([running, unused]);
  gate.open();
  expect(await am.nextEnd()).toMatchObject({ id: running.id, exitStatus: 5 });
  await am.start(unused, "true");
  expect(await am.nextEnd()).toMatchObject({ id: unused.id, exitStatus: 0 });
});
