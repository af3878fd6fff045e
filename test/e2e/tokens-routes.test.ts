import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { startServerFrom } from "../../src/cli/daemon/server.ts";
import { createLog } from "../../src/system/log.ts";
import { patience } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";

const yarn = "/ws/v1/cluster";

/** Who may use each route. One that is not listed fails the first test. */
const routesByAudience = {
  anybody: ["GET /healthz", "GET /readyz", "GET /version", "GET /ui", "GET /ui/*"],
  agent: [
    "GET /agent/link",
    "GET /agent/relay",
    "GET /agent/exec/:id",
    "GET /agent/lookup",
    "GET /agent/accounts",
    "GET /agent/sandboxes/:container",
    "GET /agent/sandboxes/:container/:file",
    "GET /agent/blobs/:sha256",
    "POST /agent/blobs",
    "GET /agent/outputs",
    "POST /agent/outputs",
    "POST /agent/shares/:sha256",
    "PUT /agent/shares/:sha256",
  ],
  admin: [
    "POST /creel/v1/nodes/:name/drain",
    "POST /creel/v1/nodes/:name/freeze",
    "POST /creel/v1/nodes/:name/activate",
    "DELETE /creel/v1/nodes/:name",
    "POST /creel/v1/config/reload",
    "POST /creel/v1/cache/clean",
    "GET /creel/v1/tokens",
    "POST /creel/v1/tokens",
    "DELETE /creel/v1/tokens/:id",
  ],
  ownerAlone: [
    "GET /creel/v1/apps/:id/spec",
    "GET /creel/v1/apps/:id/outputs",
    "GET /creel/v1/apps/:id/outputs/:index",
  ],
  /** Their owner gets through only with a batch job, as in outputs.test.ts and pipelines.test.ts. */
  ownerOfBatch: [
    "DELETE /creel/v1/apps/:id/outputs",
    "GET /creel/v1/apps/:id/outputs/:index/content",
    "POST /creel/v1/apps/:id/reruns",
  ],
  /** And whoever the application's VIEW_APP or MODIFY_APP names. */
  ownerReads: [
    "GET /creel/v1/containers/:id/logs",
    "GET /creel/v1/containers/:id/logs/:file",
    "GET /creel/v1/containers/:id/logs/:file/matches",
    "GET /ws/v1/node/containers/:container/logs",
    "GET /ws/v1/node/containers/:container/logs/:file",
    "GET /ws/v1/node/containerlogs/:container/:file",
    "GET /node/containerlogs/:container/:user",
    "GET /node/containerlogs/:container/:user/*",
  ],
  /** And whoever its MODIFY_APP names. */
  ownerChanges: [
    "POST /creel/v1/apps/:id/restart",
    "POST /creel/v1/apps/:id/scale",
    `PUT ${yarn}/apps/:app/queue`,
    `PUT ${yarn}/apps/:app/priority`,
    `PUT ${yarn}/apps/:app/timeout`,
    `PUT ${yarn}/apps/:app/state`,
    "POST /creel/v1/apps/:id/kill",
  ],
  user: [
    "GET /metrics",
    "GET /jmx",
    "POST /creel/v1/cache/clean-mine",
    "GET /creel/v1/openapi.json",
    "POST /creel/v1/app-ids",
    "POST /creel/v1/plans",
    "GET /creel/v1/apps",
    "PUT /creel/v1/apps/:id",
    "GET /creel/v1/apps/:id",
    "GET /creel/v1/apps/:id/why",
    "GET /creel/v1/apps/:id/containers",
    ...["GET /creel/v1/apps/:id/failures", "GET /creel/v1/apps/:id/stats", "GET /creel/v1/containers/:id/stats"],
    // These are for the owner and admins, whatever the ACLs say: see exec-rights.test.ts.
    ...["POST /creel/v1/containers/:id/execs", "GET /creel/v1/execs/:ticket"],
    "GET /creel/v1/hadoop-access",
    // Any user may make a job. One that exists is for its owner and admins: see jobs-rights.test.ts.
    ...["GET /creel/v1/jobs", ...["GET", "PUT", "DELETE"].map((method) => `${method} /creel/v1/jobs/:name`)],
    "GET /creel/v1/jobs/:name/versions/:version",
    ...["plan", "rollback", "promote", "run", "pause", "resume"].map((action) => `POST /creel/v1/jobs/:name/${action}`),
    ...["GET /creel/v1/secrets", "PUT /creel/v1/secrets/:name", "DELETE /creel/v1/secrets/:name"],
    ...["GET /creel/v1/discovery/traefik", "GET /creel/v1/discovery/prometheus"],
    "GET /creel/v1/space",
    "GET /creel/v1/nodes",
    "GET /creel/v1/queues",
    "GET /creel/v1/caller/queues",
    ...["GET /creel/v1/caller", "GET /creel/v1/usage", "GET /creel/v1/map", "POST /creel/v1/jobs/parse"],
    ...["GET /creel/v1/usage/report", "GET /creel/v1/usage/report.csv", "GET /creel/v1/usage/oversized"],
    "GET /creel/v1/cache",
    "GET /creel/v1/cache/:key",
    "PUT /creel/v1/cache/:key",
    "POST /creel/v1/cache/:key/use",
    "POST /creel/v1/cache/:key/release",
    // Each file's owner and mode decide the rest: see webhdfs-rights.test.ts.
    ...["GET", "PUT", "POST", "DELETE"].flatMap((method) => [`${method} /webhdfs/v1`, `${method} /webhdfs/v1/*`]),
    // These only redirect to the proxy's port: see rpc-tokens.test.ts.
    ...["GET", "PUT", "POST", "DELETE", "PATCH", "OPTIONS", "TRACE", "QUERY"].map((method) => `${method} /proxy/*`),
    // Only its owner may speak for a framework: see mesos-cluster.test.ts.
    "POST /api/v1/scheduler",
    // These show only the caller's tasks: see mesos-state.test.ts.
    ...["/state", "/state.json", "/slaves"].flatMap((path) => [`GET ${path}`, `GET /master${path}`]),
    ...["GET /metrics/snapshot", "GET /master/agents/:id/state"],
    "GET /",
    "GET /cluster",
    "GET /cluster/app/:app",
    `POST ${yarn}/apps/new-application`,
    `POST ${yarn}/apps`,
    `GET ${yarn}/scheduler-overview`,
    ...["", "/info", "/userinfo", "/metrics", "/scheduler", "/nodes", "/nodes/:node", "/apps", "/appstatistics"].map(
      (path) => `GET ${yarn}${path}`,
    ),
    ...["", "/state", "/queue", "/priority", "/timeouts", "/timeouts/:type", "/appattempts"].map(
      (path) => `GET ${yarn}/apps/:app${path}`,
    ),
    ...["", "/containers", "/containers/:container"].map((path) => `GET ${yarn}/apps/:app/appattempts/:attempt${path}`),
  ],
};

const box = new Sandbox();
const tokens: Record<string, string> = {};
let routes;
let server;
/** Ana's: a service, and a YARN submission that Bo may view and Cy may modify. */
let service;
let shared;

async function runningApp(id: string) {
  await vi.waitFor(async () => expect(await box.log(id)).toBe("hush\n"), patience);
  return { id, container: (await box.containers(id))[0].id };
}

beforeAll(async () => {
  const config = box.write("creel.yaml", "queues: { default: {}, other: {} }");
  const flags = { host: "127.0.0.1", port: 0, auth: "token", data: box.path("data"), config };
  server = await startServerFrom(flags, createLog("server", "error"));
  routes = await server.routes();
  box.url = server.url;
  box.token = tokens.admin = readFileSync(box.path("data/admin.token"), "utf8").trim();
  for (const user of ["ana", "bo", "cy", "agent", "revoked"]) {
    const made = await box.api("POST", "/tokens", { user, role: user === "agent" ? "agent" : "user" });
    tokens[user] = made.token;
    if (user === "revoked") await box.api("DELETE", `/tokens/${made.id}`);
  }
  await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: tokens.agent } });

  const command = `echo hush; ${box.gate().wait}`;
  service = await runningApp(await box.submit({ type: "service", command, env: { KEY: "hush" } }, tokens.ana));
  const { id } = await box.api("POST", "/app-ids", undefined, tokens.ana);
  const spec = { commands: { command }, "application-acls": { VIEW_APP: "bo", MODIFY_APP: "cy" } };
  const body = JSON.stringify({ "application-id": id, "am-container-spec": spec, resource: { memory: 64, vCores: 1 } });
  expect(await box.request("POST", `${yarn}/apps`, { body, token: tokens.ana })).toMatchObject({ status: 202 });
  shared = await runningApp(id);
});
afterAll(async () => {
  await server?.stop();
  await box.close();
});

/** Bodies that would change something, so that a refusal can only be about the caller. */
const bodies = {
  restart: {},
  scale: { instances: 2 },
  queue: { queue: "other" },
  priority: { priority: 7 },
  timeout: { timeout: { type: "LIFETIME", expiryTime: "2099-01-01T00:00:00.000+0000" } },
  state: { state: "KILLED" },
  tokens: { user: "bo", role: "admin" },
};

/** Calls a route as somebody, or as nobody, with its parameters naming this application. */
function call(route: string, who?: string, { id, container } = service) {
  const [method, pattern] = route.split(" ");
  const values = {
    ":id": pattern.includes("/containers/:id") ? container : id,
    ":app": id,
    ":attempt": `${id.replace("application", "appattempt")}_000001`,
    ":container": container,
    ":user": who ?? "ana",
    ":file": "stdout",
    "*": "stdout",
    ":name": "ash",
    ":type": "LIFETIME",
    ":index": "0",
    ":sha256": "0".repeat(64),
  };
  const path = pattern.replace(/:\w+|\*/g, (parameter) => values[parameter] ?? "x");
  const last = pattern.split("/").at(-1);
  const body = JSON.stringify(
    last === "reruns" ? { id: id.replace(/\d+$/, "0099") } : (bodies[last] ?? { command: "true" }),
  );
  // Without tokens, these would be believed.
  const claim = pattern.startsWith(yarn) ? "?user.name=ana" : "";
  return box.request(method, path + ({ matches: "?search=hush", content: "?path=hush" }[last] ?? claim), {
    token: who ? tokens[who] : null,
    headers: { "creel-user": "ana", "content-type": "application/json" },
    body: /POST|PUT/.test(method) ? body : undefined,
  });
}

const allRoutes = (): string[] => [...new Set(routes.map(({ method, url }) => `${method} ${url}`))];
/** HEAD goes with GET, and a final slash makes no difference. */
const audienceOf = (route: string) =>
  Object.keys(routesByAudience).find((audience) =>
    routesByAudience[audience].includes(route.replace("HEAD", "GET").replace(/(\w)\/$/, "$1")),
  );
const routesFor = (...wanted: string[]) => allRoutes().filter((route) => wanted.includes(audienceOf(route) as string));

async function expectStatus(routes: string[], who: string | undefined, status: number, app = service) {
  expect(routes).not.toEqual([]);
  for (const route of routes) expect((await call(route, who, app)).status, `${route} as ${who}`).toBe(status);
}

test("every route is classified, or only there to say which methods it takes", async () => {
  expect(
    Object.values(routesByAudience)
      .flat()
      .filter((route) => !allRoutes().includes(route)),
  ).toEqual([]);
  for (const route of allRoutes().filter((route) => !audienceOf(route))) {
    const { status, headers } = await call(route, "admin");
    // A QUERY without a body is turned away before it reaches any handler.
    if (route.startsWith("QUERY") && status === 400) continue;
    // Mesos' API takes POST alone.
    const expected = route.startsWith("OPTIONS") && !route.endsWith("/api/v1/scheduler") ? 200 : 405;
    expect([status, typeof headers.allow], `${route} is not classified`).toEqual([expected, "string"]);
  }
});

test("without a good token, only the routes that are declared open answer", async () => {
  const unknown = [
    "/nothing",
    "/creel/v1/nothing",
    `${yarn}/nothing`,
    "/%zz",
    "//healthz/../creel/v1/apps",
    "/healthz/x",
  ];
  const shut = [
    ...allRoutes().filter((route) => audienceOf(route) !== "anybody"),
    ...unknown.flatMap((path) => ["GET", "POST", "OPTIONS"].map((method) => `${method} ${path}`)),
    "POST /healthz",
  ];
  await expectStatus(shut, undefined, 401);
  await expectStatus(shut, "revoked", 401);
  await expectStatus(routesFor("anybody"), undefined, 200);
});

test("an agent's routes are for agents, and no others are", async () => {
  for (const who of ["ana", "admin"]) await expectStatus(routesFor("agent"), who, 403);
  await expectStatus(
    routesFor("admin", "ownerAlone", "ownerOfBatch", "ownerReads", "ownerChanges", "user"),
    "agent",
    403,
  );
  const headers = { connection: "upgrade", upgrade: "websocket" };
  expect(await box.request("GET", "/agent/link", { headers, token: null })).toMatchObject({ status: 401 });
  expect(await box.request("GET", "/agent/link", { headers, token: tokens.ana })).toMatchObject({ status: 403 });
});

test("no route lets another user change an application, read its logs or act as an admin", async () => {
  const everything = () => Promise.all([box.app(service.id), box.api("GET", "/tokens"), box.api("GET", "/apps")]);
  const facts = async () => JSON.stringify(await everything(), (key, value) => (key === "usage" ? undefined : value));
  await expect.poll(async () => (await box.app(service.id)).ready).toBe(1);
  const before = await facts();
  await expectStatus(routesFor("admin", "ownerAlone", "ownerOfBatch", "ownerReads", "ownerChanges"), "bo", 403);
  for (const route of routesFor("user")) {
    const { status, text } = await call(route, "bo");
    expect([401, 403, 405, 500], route).not.toContain(status);
    expect(text, route).not.toContain("hush");
  }
  expect(await facts()).toBe(before);
  expect(await box.node()).toMatchObject({ state: "active" });
});

test("the OpenAPI document lists exactly the routes of /creel/v1", async () => {
  const { paths } = await box.api("GET", "/openapi.json");
  const listed = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace(/\{(\w+)\}/g, ":$1")}`),
  );
  const served = allRoutes().filter((route) => /^(?!HEAD)\w+ \/creel\/v1\/(?!openapi)/.test(route));
  expect(listed.sort()).toEqual(served.sort());
});

test("the owner, an admin and those whom the ACLs name do get through", async () => {
  for (const who of ["ana", "admin"]) await expectStatus(routesFor("ownerAlone", "ownerReads"), who, 200);
  for (const who of ["bo", "cy"]) await expectStatus(routesFor("ownerAlone"), who, 403, shared);
  for (const who of ["bo", "cy"]) await expectStatus(routesFor("ownerReads"), who, 200, shared);
  await expectStatus(routesByAudience.ownerChanges, "bo", 403, shared);
  for (const route of routesByAudience.ownerChanges) {
    expect((await call(route, "ana")).status, route).toBeOneOf([200, 202]);
    if (!/scale|restart/.test(route)) expect((await call(route, "cy", shared)).status, route).toBeOneOf([200, 202]);
  }
  for (const { id } of [service, shared])
    expect(await box.finished(id)).toMatchObject({ state: "killed", queue: "other", priority: 7 });
  await expectStatus(routesFor("ownerReads", "ownerChanges"), "bo", 403);
});
