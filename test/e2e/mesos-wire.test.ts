import { connect } from "node:net";
import { create, toBinary } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { decode } from "../../src/hadoop/wire/messages.ts";
import { Call_Type, CallSchema, EventSchema } from "../../src/protocols/mesos/scheduler_pb.ts";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { json, ports, schedulerPath, subscription, task } from "../support/mesos.js";

const { box, subscribe } = clusterForFrameworks(["--attributes", "site:Zürich"]);
const protobuf = "application/x-protobuf";

function post(body, headers: object = json) {
  const isRaw = typeof body === "string" || body instanceof Uint8Array;
  return box.request("POST", schedulerPath, { body: isRaw ? body : JSON.stringify(body), headers });
}

/** Subscribes as pymesos does, and gives the answer's head and its HTTP chunks so far. */
function subscribeRaw(type: string, body: Uint8Array) {
  const { host, hostname, port } = new URL(box.url);
  const socket = connect(Number(port), hostname);
  onTestFinished(() => void socket.destroy());
  const headers = `Host: ${host}\r\nContent-Type: ${type}\r\nAccept: ${type}\r\nConnection: close`;
  socket.write(`POST ${schedulerPath} HTTP/1.1\r\n${headers}\r\nContent-Length: ${body.length}\r\n\r\n`);
  socket.write(body);
  let text = "";
  socket.setEncoding("latin1").on("data", (more) => {
    text += more;
  });
  return () => {
    const headEnd = text.indexOf("\r\n\r\n") + 4;
    const chunks: string[] = [];
    for (let rest = text.slice(headEnd), size = /^(\w+)\r\n/.exec(rest); size; size = /^(\w+)\r\n/.exec(rest)) {
      const end = size[0].length + Number.parseInt(size[1], 16);
      chunks.push(rest.slice(size[0].length, end));
      rest = rest.slice(end + 2);
    }
    return { head: text.slice(0, headEnd), chunks };
  };
}

function recordIn(chunk: string) {
  const [, length, record] = /^(\d+)\n(.*)$/s.exec(chunk);
  expect(record).toHaveLength(Number(length));
  return record;
}

test("a JSON stream is chunked, with one line of ASCII to a chunk, and heartbeats go on", async () => {
  const read = subscribeRaw("application/json", Buffer.from(JSON.stringify(subscription())));
  await expect.poll(() => read().chunks.length).toBeGreaterThan(3);
  const { head, chunks } = read();
  expect(head).toMatch(/\r\nContent-Type: application\/json\r\nMesos-Stream-Id: [\da-f-]{36}\r\n/);
  expect(head).toMatch(/\r\nTransfer-Encoding: chunked\r\n/);
  const records = chunks.map(recordIn);
  expect(records.join("")).toMatch(/^[ -~]+Z\\u00fcrich[ -~]+$/);
  const events = records.map((record) => JSON.parse(record));
  expect(events.slice(0, 4).map(({ type }) => type)).toEqual(["SUBSCRIBED", "OFFERS", "HEARTBEAT", "HEARTBEAT"]);
  expect(events[0].subscribed).toMatchObject({
    heartbeat_interval_seconds: 5,
    master_info: { port: Number(new URL(box.url).port), ip: 0x0100007f },
  });
});

const encodeCall = (call) => toBinary(CallSchema, create(CallSchema, call));

test("calls and events can be protobuf", async () => {
  const frameworkInfo = { user: "ana", name: "binary" };
  const read = subscribeRaw(protobuf, encodeCall({ type: Call_Type.SUBSCRIBE, subscribe: { frameworkInfo } }));
  await expect.poll(() => read().chunks.length).toBeGreaterThan(1);
  const { head, chunks } = read();
  expect(head).toContain(`\r\nContent-Type: ${protobuf}\r\n`);
  const [first, second] = chunks.map((chunk) => decode(EventSchema, Buffer.from(recordIn(chunk), "latin1"), "event"));
  expect(second.offers.offers[0].attributes[0]).toMatchObject({ name: "site", text: { value: "Zürich" } });
  const { frameworkId } = first.subscribed;
  const headers = { "content-type": protobuf, "mesos-stream-id": /Stream-Id: (\S+)/.exec(head)[1] };
  const teardown = encodeCall({ type: Call_Type.TEARDOWN, frameworkId });
  expect(await post(teardown, headers)).toMatchObject({ status: 202, text: "" });
  expect(await box.finished(frameworkId.value)).toMatchObject({ name: "binary", state: "succeeded" });
});

test("/version is dotted integers, which pymesos takes apart", async () => {
  expect(JSON.parse((await box.request("GET", "/version")).text).version).toMatch(/^\d+(\.\d+)+$/);
});

async function expectRefusals(cases) {
  for (const [answer, status, why] of cases) {
    const { headers, ...rest } = await answer;
    expect(rest).toEqual({ status, text: expect.stringMatching(why) });
    expect(headers["content-type"]).toMatch(/^text\/plain/);
  }
}

test("a malformed call gets Mesos' status, and makes no application", async () => {
  const before = (await box.api("GET", "/apps")).apps.length;
  const framework_id = { value: "nobody" };
  await expectRefusals([
    [box.request("GET", schedulerPath), 405, /POST/],
    [post(subscription(), {}), 400, /Content-Type/],
    [post(subscription(), { "content-type": "application/json; charset=utf-8" }), 415, /exactly/],
    [post(subscription(), { ...json, accept: "text/html, application/json;q=0" }), 406, /Accept/],
    [post(subscription(), { ...json, "mesos-stream-id": "x" }), 400, /no Mesos-Stream-Id/],
    [post(""), 400, /not JSON/],
    [post("[]"), 400, /malformed/],
    [post(`${"[".repeat(9999)}${"]".repeat(9999)}`), 400, /nested/],
    [post(" ".repeat(5 * 2 ** 20)), 413, /4 MiB/],
    [post(Buffer.from([0x1a, 0x7f, 1]), { "content-type": protobuf }), 400, /malformed/],
    [post({ type: "DANCE", framework_id }), 400, /^type is missing/],
    [post({ type: "SUBSCRIBE" }), 400, /^subscribe is missing/],
    [post(subscription({ name: null })), 400, /^subscribe\.framework_info\.name is missing/],
    [post(subscription({ name: 7 })), 400, /FrameworkInfo\.name/],
    [post(subscription({ name: "n".repeat(1025) })), 400, /1024/],
    [post(subscription({ user: "a,b" })), 400, /user name/],
    [post(subscription({ failover_timeout: -1 })), 400, /failover_timeout/],
    [post(subscription({ roles: ["etl", "default"] })), 400, /several roles/],
    [post(subscription({ offer_filters: { "*": {} } })), 400, /offer_filters/],
    [post(subscription({}, { offer_constraints: { role_constraints: { "*": {} } } })), 400, /offer_constraints/],
    [post({ ...subscription(), framework_id }), 400, /differ/],
    [post({ type: "REVIVE" }), 400, /^framework_id is missing/],
    [post({ type: "KILL", framework_id }), 400, /^kill is missing/],
    [post({ type: "REVIVE", framework_id }), 400, /no live framework/],
  ]);
  expect((await box.api("GET", "/apps")).apps).toHaveLength(before);
});

test("a wrong or unsupported call changes nothing", async () => {
  const framework = await subscribe({ failover_timeout: 1e300 });
  const offer = await framework.offer();
  const { agent_id } = offer;
  const launch = { type: "LAUNCH", launch: { task_infos: [task("t", "true", { agent_id })] } };
  const accept = (operation) => framework.send("ACCEPT", { offer_ids: [offer.id], operations: [launch, operation] });
  const launchIn = (more) => {
    const container = { type: "DOCKER", docker: { image: "127.0.0.1:1/app", ...more } };
    return accept({ type: "LAUNCH", launch: { task_infos: [task("u", "true", { agent_id, container })] } });
  };
  const task_id = { value: "t" };
  const task_infos = Array(40).fill(task("wide", "true", { agent_id, resources: [ports(1, 2000)] }));
  await expectRefusals([
    [framework.send("REVIVE", {}, json), 400, /Mesos-Stream-Id/],
    [framework.send("REVIVE", {}, { ...json, "mesos-stream-id": "old" }), 400, /Mesos-Stream-Id/],
    [framework.send("SUPPRESS", { roles: ["etl"] }), 400, /"etl"/],
    [framework.send("UNKNOWN"), 501, /UNKNOWN/],
    [framework.send("MESSAGE", {}), 400, /^MESSAGE is not supported/],
    [framework.send("UPDATE_FRAMEWORK", {}), 400, /^UPDATE_FRAMEWORK is not supported/],
    [framework.send("KILL", { task_id, kill_policy: { grace_period: { nanoseconds: -1 } } }), 400, /negative/],
    [framework.send("KILL", { task_id: { value: "t".repeat(256) } }), 400, /255/],
    [framework.send("ACKNOWLEDGE", { task_id, agent_id, uuid: "eA==" }), 400, /16 bytes/],
    [accept({ type: "LAUNCH", launch: { task_infos } }), 400, /more ports than any agent/],
    [launchIn({ network: "bridge" }), 400, /\[0\]\.container\.docker\.network cannot be "bridge"; it is one of HOST/],
    [accept({ type: "RESERVE" }), 400, /^reservations/],
    [accept({ type: "CREATE" }), 400, /^volumes/],
    [accept({ type: "LAUNCH_GROUP" }), 400, /^task groups/],
    [accept({ ...launch, id: { value: "o" } }), 400, /^operation feedback/],
    [accept({ type: "LAUNCH", launch: { task_infos: [task("t", "true")] } }), 400, /\[1\].*\[0\]\.agent_id is missing/],
  ]);
  await framework.call("REQUEST", { requests: [] });
  await framework.accept(offer, [task("t", "true")]);
  expect(await framework.end("t")).toMatchObject({ state: "TASK_FINISHED" });

  framework.close();
  await expect.poll(async () => (await framework.send("REVIVE")).status).toBe(403);
  expect((await box.app(framework.id)).diagnostics).toMatch(/not connected/);
});

test.each([
  [{ role: "nowhere" }, /there is no queue "nowhere"/],
  [{ role: "closed" }, /not on the submit list/],
  [{ id: { value: "application_1_0001" } }, /^Framework has been removed$/],
])("a subscription with %j gets an ERROR", async (info, why) => {
  const framework = await subscribe(info);
  await framework.closed();
  expect(framework.events).toEqual([{ type: "ERROR", error: { message: expect.stringMatching(why) } }]);
});

test("a subscriber gets all of a large reconciliation after a pause, and is dropped if it reads nothing", async () => {
  const framework = await subscribe({ failover_timeout: 600 });
  const about = (count) => ({ tasks: Array.from({ length: count }, (_, n) => ({ task_id: { value: `${n}` } })) });
  framework.response.pause();
  await framework.call("RECONCILE", about(40_000));
  framework.response.resume();
  await framework.until(() => framework.statuses.length === 40_000);
  expect(framework.statuses.at(-1).task_id.value).toBe("39999");
  expect(await framework.send("RECONCILE", about(100_001))).toMatchObject({ status: 400 });

  framework.response.pause();
  // The kernel's buffers take some of it.
  let calls = 0;
  while (calls < 8 && (await framework.send("RECONCILE", about(76_000))).status === 202) calls++;
  expect(calls).toBeLessThan(8);
  expect(await framework.send("REVIVE")).toMatchObject({ status: 403 });
  const again = await framework.resubscribe();
  expect(await again.offer()).toMatchObject({ framework_id: { value: framework.id } });
});
