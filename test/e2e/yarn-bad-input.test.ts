import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";
import { attemptId, entries, job, startCluster } from "../support/yarn-rest.ts";

const sandbox = new Sandbox();
let rest;
let live;
beforeAll(async () => {
  ({ rest } = await startCluster(sandbox));
  live = await rest.launch(job("sleep 300"));
});
afterEach(async () => {
  const untouched = {
    id: live,
    state: "ACCEPTED",
    queue: "root.default",
    priority: 0,
    timeouts: { timeout: [{ expiryTime: "UNLIMITED" }] },
  };
  expect((await rest.get("/apps")).apps.app).toMatchObject([untouched]);
});
afterAll(() => sandbox.close());

const file = (value, key = "f") => ({
  spec: { "local-resources": entries({ [key]: { resource: "file:///a.jar", ...value } }) },
});

test.each([
  ["application-id cannot be", { "application-id": "nonsense" }],
  ["application-id is missing", { "application-id": null }],
  ['resource.memory must be a whole number, not "lots"', { resource: { memory: "lots" } }],
  ["resource.memory must be from 0", { resource: { memory: -1 } }],
  ["resource.memory is 4097, and the largest node has 4096", { resource: { memory: 4097 } }],
  ["resource.vCores is 5", { resource: { vCores: 5 } }],
  ["resource.vCores must be a whole number", { resource: { vCores: 0.5 } }],
  ["resource must be an object", { resource: 512 }],
  ["did you mean vCores?", { resource: { vcores: 2 } }],
  [
    '("yarn.io/fpga") is not supported',
    { resource: { resourceInformations: { resourceInformation: [{ name: "yarn.io/fpga", value: 1 }] } } },
  ],
  ["am-container-spec.enviroment is not a member; did you mean environment?", { spec: { enviroment: { A: "1" } } }],
  ["priority must be from", { priority: 2 ** 31 }],
  ["max-app-attempts must be from", { "max-app-attempts": 101 }],
  ["unmanaged-AM cannot be", { "unmanaged-AM": "maybe" }],
  ["application-name must be text", { "application-name": { a: 1 } }],
  ["application-name is longer", { "application-name": "x".repeat(1025) }],
  ["application-tags has more than 100", { "application-tags": Array.from({ length: 101 }, (_, n) => n) }],
  ["reservation-id is not supported", { "reservation-id": "reservation_1_1" }],
  ["log-aggregation-context is not supported", { "log-aggregation-context": { "log-include-pattern": "a" } }],
  ["app-node-label-expression cannot be", { "app-node-label-expression": "!gpu" }],
  ["attempt-failures-validity-interval", { "attempt-failures-validity-interval": "soon" }],
  [
    'service-data for "shuffle" is not supported',
    { spec: { "service-data": { entry: { key: "shuffle", value: "AA" } } } },
  ],
  ["commands.command holds a NUL", { spec: { commands: { command: "a\0b" } } }],
  ["commands is longer", { spec: { commands: Array(3).fill("x".repeat(50_000)) } }],
  ['environment cannot set "A=1; B"', { spec: { environment: { "A=1; B": "x" } } }],
  ["environment.entry[0].key is missing", { spec: { environment: { entry: [{ value: "x" }] } } }],
  ["has VIEW_APP twice", { spec: { "application-acls": Array(2).fill({ key: "VIEW_APP", value: "bo" }) } }],
  ["more than 200 members", Object.fromEntries(Array.from({ length: 201 }, (_, n) => [n, n]))],
  ["a key of am-container-spec.environment is longer", { spec: { environment: { ["A".repeat(1025)]: "x" } } }],
  ["use VIEW_APP or MODIFY_APP", { spec: { "application-acls": { READ: "bo" } } }],
  ["local-resources.f.resource is refused: ftp: sources are not supported", file({ resource: "ftp:///a.jar" })],
  ["add `hdfs: { corp: ", file({ resource: "hdfs://corp/a.jar" })],
  ["must be file:///absolute/path", file({ resource: "file://elsewhere/a.jar" })],
  ["percent-encoded", file({ resource: "file:///100%" })],
  ["f.type cannot be", file({ type: "FOLDER" })],
  ["f.timestamp must be a whole number", file({ timestamp: "today" })],
  ["f.pattern must be a regular expression", file({ type: "PATTERN", pattern: "(?=a)" })],
  ["inside the working folder", file({}, "../f")],
])("a submission is refused with: %s", async (words, members) => {
  expect(await rest.offer(job("true", members))).toMatchObject({
    status: 400,
    message: expect.stringContaining(words),
  });
});

const inXml = (inner, prolog = "") =>
  `${prolog}<application-submission-context>${inner}</application-submission-context>`;

test.each([
  ["needs a body", ""],
  ["is not JSON", '{"application-id": '],
  ["must be an object", "[1]"],
  ["is not UTF-8", Buffer.from([0x7b, 0xc3, 0x28])],
  ["nested more than 32", `${"[".repeat(100_000)}${"]".repeat(100_000)}`],
  ["nested more than 32", `{"a":${"[".repeat(100_000)}${"]".repeat(100_000)},"a":1}`],
  ["nested more than 32", inXml(`${"<a>".repeat(100_000)}${"</a>".repeat(100_000)}`)],
  ["is not XML: line 2", "<a>\n<b></a>"],
  ["one <application-submission-context> element", "<appstate/>"],
  ["DOCTYPE", inXml("<queue>&x;</queue>", `<!DOCTYPE a [<!ENTITY x SYSTEM "file://${sandbox.path("creel.yaml")}">]>`)],
  ["unknown entity", inXml("<queue>&x;</queue>")],
  ["unknown entity", inXml('<!DOCTYPE a [<!ENTITY x "etl">]><queue>&x;</queue>')],
  ["write < as &lt;", inXml("<command>ls 1><LOG_DIR/>/out</command>")],
])("a body is refused with: %s", async (words, body) => {
  expect(await rest.send("POST", "/apps", body)).toMatchObject({
    status: 400,
    message: expect.stringContaining(words),
  });
});

test("a body above the limit is refused with the limit", async () => {
  expect(await rest.send("POST", "/apps", " ".repeat(4 * 1024 * 1024 + 1))).toMatchObject({
    status: 413,
    message: expect.stringContaining("4 MiB"),
  });
});

const lifetime = (expiryTime, type = "LIFETIME") => ({ timeout: { type, expiryTime } });

test.each([
  ["GET /apps?states=BOGUS", 400, "states cannot be"],
  ["GET /apps?finalStatus=BOGUS", 400, "finalStatus cannot be"],
  ["GET /apps?limit=0", 400, "limit must be at least 1"],
  ["GET /apps?startedTimeBegin=x", 400, "startedTimeBegin must be a whole number"],
  ["GET /apps?finishedTimeBegin=5&finishedTimeEnd=1", 400, "finishedTimeEnd"],
  ["GET /apps?queue=nosuch", 400, "Unknown queue"],
  ["GET /apps?deSelects=bogus", 400, "deSelects"],
  ["GET /apps?user.name=a%0Ab", 400, "user name"],
  ["GET /appstatistics?applicationTypes=a,b", 400, "one type"],
  ["GET /nodes/nosuch", 400, "host:port"],
  ["GET /nodes/nosuch:1", 404, "no node"],
  ["GET /apps/nonsense", 400, "not an application id"],
  ["GET /apps/ID/appattempts/1", 400, "not an attempt id"],
  ["GET /apps/ID/appattempts/SECOND", 404, "no attempt"],
  ["GET /apps/ID/timeouts/BOGUS", 400, "LIFETIME"],
  ["PUT /apps/ID/state", 400, "KILLED", {}],
  ["PUT /apps/ID/queue", 400, "queue is missing", {}],
  ["PUT /apps/ID/priority", 400, "priority must be a whole number", { priority: "high" }],
  ["PUT /apps/ID/timeout", 400, "in the future", lifetime("2001-01-01T00:00:00.000+0000")],
  ["PUT /apps/ID/timeout", 400, "expiryTime cannot be", lifetime("2099-02-31T00:00:00.000+0000")],
  ["PUT /apps/ID/timeout", 400, "type cannot be", lifetime("2099-01-01T00:00:00Z", "IDLE")],
  ["DELETE /apps/ID", 405, "use GET"],
  ["GET /apps/new-application", 405, "use POST"],
  ["GET /nosuch", 404, "nothing at"],
  ["POST /reservation/submit", 400, "reservations", {}],
  ["POST /delegation-token", 400, "delegation tokens"],
  ["GET /nodes/a:1/get-labels", 400, "node labels"],
  ["PUT /scheduler-conf", 400, "scheduler-conf", "<sched-conf/>"],
  ["POST /containers/x/signal/GRACEFUL_SHUTDOWN", 400, "signals"],
])("%s is a %i with: %s", async (request, status, words, body?) => {
  const [method, path] = request.replace("/ID", `/${live}`).replace("SECOND", attemptId(live, 2)).split(" ");
  expect(await rest.send(method, path, body)).toMatchObject({ status, message: expect.stringContaining(words) });
});

test("a request that could not be answered, or that a foreign page sent, changes nothing", async () => {
  const kill = (headers) => rest.send("PUT", `/apps/${live}/state`, { state: "KILLED" }, headers);
  expect(await kill({ accept: "text/html" })).toMatchObject({
    status: 406,
    message: expect.stringContaining("Accept"),
  });
  expect(await kill({ origin: "http://other.invalid" })).toMatchObject({
    status: 403,
    json: { RemoteException: { exception: "ForbiddenException" } },
  });
});
