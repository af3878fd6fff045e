import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { userInfo } from "node:os";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { formatCredentials } from "../../src/hadoop/security/credentials.ts";
import { appIdOf, wireAppId } from "../../src/hadoop/wire/ids.ts";
import { sized } from "../../src/hadoop/wire/writable.ts";
import { Sandbox } from "../support/sandbox.js";
import { entries, job, runtimeVariables, YarnRest } from "../support/yarn-rest.ts";
import { credentialsIn, failure, hadoopEnv, showCredentials, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
let anonymous;
let ana;
let bo;

async function newUser(user: string) {
  const { id, token } = await box.api("POST", "/tokens", { user, role: "user" });
  const env = await hadoopEnv(box, token);
  return { id, token, ...env, rpc: anonymous.as({ token: tokenOfKind(env.credentials, "RM_DELEGATION_TOKEN") }) };
}

beforeAll(async () => {
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const agent = await box.api("POST", "/tokens", { user: "agent", role: "agent" });
  await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: agent.token } });
  anonymous = await YarnRpc.of(box);
  [ana, bo] = await Promise.all([newUser("ana"), newUser("bo")]);
});
afterAll(() => box.close());

async function homeWith({ identifier, password, kind, service }, path = "/webhdfs/v1/?op=GETHOMEDIRECTORY&") {
  const text = Buffer.concat([identifier, password, kind, service].map(sized)).toString("base64url");
  const { status, text: body } = await box.request("GET", `${path}delegation=${text}`, { token: null });
  return status === 200 ? JSON.parse(body).Path : status;
}

describe("RPC and the file store", () => {
  test("creel env writes a private file outside the folder that Spark uploads, whose tokens name the dialled addresses", async () => {
    const { variables, credentials } = ana;
    expect(statSync(variables.HADOOP_TOKEN_FILE_LOCATION).mode & 0o777).toBe(0o600);
    expect(variables.HADOOP_TOKEN_FILE_LOCATION.startsWith(variables.HADOOP_CONF_DIR)).toBe(false);
    expect([variables.HADOOP_USER_NAME, variables.HADOOP_CONF_DIR === bo.variables.HADOOP_CONF_DIR]).toEqual([
      "ana",
      false,
    ]);
    expect(tokenOfKind(credentials, "RM_DELEGATION_TOKEN").service).toContain(`127.0.0.1:${anonymous.port}`);
    expect([...credentials.tokens.values()].map(({ service }) => service)).toContain(new URL(box.url).host);
    expect(await homeWith(tokenOfKind(credentials, "WEBHDFS delegation"))).toBe("/user/ana");
  });

  test("a caller with no token is refused at once, also after it has begun SASL", async () => {
    for (const token of [undefined, null])
      await expect(anonymous.as({ token }).newId()).rejects.toMatchObject(
        failure("AccessControlException", /creel env/),
      );
  });

  test("a wrong token and one of the wrong kind are refused", async () => {
    const [rpcToken, storeToken] = ["RM_DELEGATION_TOKEN", "WEBHDFS delegation"].map((kind) =>
      tokenOfKind(ana.credentials, kind),
    );
    const bosIdentifier = { ...rpcToken, identifier: bo.rpc.identity.token.identifier };
    for (const token of [bosIdentifier, storeToken])
      await expect(anonymous.as({ token }).newId()).rejects.toMatchObject({ name: "InvalidToken", fatal: true });
    expect([await homeWith(rpcToken), await homeWith(storeToken, "/creel/v1/apps?")]).toEqual([403, 401]);
    const am = await ana.rpc.unmanagedAm();
    await expect(am.rpc.newId()).rejects.toMatchObject(
      failure("AccessControlException", /sent one of kind YARN_AM_RM_TOKEN/),
    );
    await expect(ana.rpc.call("allocate")).rejects.toMatchObject({ name: "AccessControlException" });
  });

  test("users change only their own applications, and only the owner gets an unmanaged AM's token", async () => {
    const id = await ana.rpc.submit("", { unmanaged: true });
    expect([(await ana.rpc.report(id)).user, (await bo.rpc.report(id)).amToken]).toEqual(["ana", undefined]);
    await expect(bo.rpc.call("forceKillApplication", { id: wireAppId(id) })).rejects.toMatchObject({
      name: "AccessControlException",
    });
    await expect(bo.rpc.submit("true", { id })).rejects.toMatchObject(
      failure("AccessControlException", /another user/),
    );
    for (const scope of [1, 2]) expect((await bo.rpc.call("getApplications", { scope })).reports).toEqual([]);
  });

  test("the scope VIEWABLE fills its limit with what the caller may view", async () => {
    const di = await newUser("di");
    const shared = await ana.rpc.submit("true", { launch: { acls: [{ access: 1, who: "di" }] } });
    await box.finished(shared);
    const own = await di.rpc.submit("", { unmanaged: true });
    await box.finished(await ana.rpc.submit("true"));
    await ana.rpc.submit("", { unmanaged: true });
    const { reports } = await di.rpc.call("getApplications", { scope: 1, limit: 2n });
    expect(reports.map(({ id }) => appIdOf(id))).toEqual([own, shared]);
  });

  test("a Spark executor starts only if spark.authenticate is set, to either value", async () => {
    const am = await ana.rpc.unmanagedAm();
    async function start(option: string) {
      const [container] = await am.ask(1);
      const command = `echo ${option} org.apache.spark.executor.YarnCoarseGrainedExecutorBackend`;
      return (await am.start(container, command)).failures;
    }
    for (const value of [true, false]) {
      expect(await start(`'-Dspark.authenticate=${value}'`)).toEqual([]);
      expect((await am.nextEnd()).exitStatus).toBe(0);
    }
    expect(await start("'-Dspark.authenticate.enableSaslEncryption=true'")).toHaveLength(1);
    const diagnostics = expect.stringMatching(/spark.authenticate is not set.*SPARK_SUBMIT_OPTS/);
    expect(await box.finished(am.id)).toMatchObject({ state: "failed", diagnostics });
  });

  test("a registry's login among the credentials of a container in an image is refused, over RPC and REST", async () => {
    const token = {
      identifier: Buffer.of(1),
      password: Buffer.of(2),
      kind: "DOCKER_CLIENT_CREDENTIAL_TOKEN",
      service: "r",
    };
    const variables = runtimeVariables({ TYPE: "docker", DOCKER_IMAGE: "127.0.0.1:1/app" });
    const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
    const credentials = formatCredentials({ tokens: new Map([["r", token]]), secrets: new Map() });
    const cause = /DOCKER_CLIENT_CREDENTIAL_TOKEN.*DOCKER_CLIENT_CONFIG/;
    await expect(ana.rpc.submit("true", { launch: { env, credentials } })).rejects.toThrow(cause);
    const r = Buffer.concat([token.identifier, token.password, token.kind, token.service].map(sized)).toString(
      "base64url",
    );
    const spec = { environment: entries(variables), credentials: { tokens: entries({ r }) } };
    const rest = new YarnRest(box.url, { authorization: `Bearer ${ana.token}` });
    await expect(rest.submit(job("true", { spec }))).rejects.toThrow(cause);
  });

  test("they end with the Creel token", async () => {
    const cy = await newUser("cy");
    await cy.rpc.newId();
    await box.api("DELETE", `/tokens/${cy.id}`);
    await expect(cy.rpc.newId()).rejects.toMatchObject(failure("InvalidToken", /revoked/));
    expect(await homeWith(tokenOfKind(cy.credentials, "WEBHDFS delegation"))).toBe(403);
  });

  test("a container gets none of its user's own, but ones that expire with its application", async () => {
    const launch = { credentials: formatCredentials(ana.credentials) };
    const id = await ana.rpc.submit(`${showCredentials}; ${box.gate().wait}`, { launch });
    const given = await credentialsIn(box, (await box.containers(id))[0].id);
    for (const { password } of ana.credentials.tokens.values())
      expect(formatCredentials(given).includes(password)).toBe(false);
    const [rpc, store] = [
      anonymous.as({ token: tokenOfKind(given, "RM_DELEGATION_TOKEN") }),
      tokenOfKind(given, "WEBHDFS delegation"),
    ];
    expect([(await rpc.report(id)).user, await homeWith(store)]).toEqual(["ana", "/user/ana"]);
    await box.kill(id);
    await expect(rpc.report(id)).rejects.toMatchObject(failure("InvalidToken", /expired/));
    expect(await homeWith(store)).toBe(403);
  });

  test("the shared cache answers only at the address from which the application's owner called", async () => {
    await box.upload("private", ana.token);
    const text = createHash("sha256").update("private").digest("hex");
    const use = async (rpc, id) => (await rpc.call("use", { id: wireAppId(id), text })).path !== "";
    const [anas, bos] = [await ana.rpc.newId(), await bo.rpc.newId()];
    const elsewhere = anonymous.as({ localAddress: "127.0.0.2" });
    expect([await use(anonymous, anas), await use(elsewhere, anas), await use(anonymous, bos)]).toEqual([
      true,
      false,
      false,
    ]);
    await anonymous.call("release", { id: wireAppId(anas), text });
    expect((await box.api("GET", `/cache/${text}`)).references).toEqual([{ app: anas, user: "ana" }]);
  });
});

describe("the proxy", () => {
  const page = createServer((request, response) => {
    response.setHeader("set-cookie", "planted=1");
    if (request.url === "/") response.writeHead(302, { location: `http://${request.headers.host}/jobs/` });
    response.end(JSON.stringify({ method: request.method, url: request.url, headers: request.headers }));
  });
  let am;
  let base;
  const visit = (url, { token } = ana, options = {}) =>
    fetch(url, {
      redirect: "manual",
      headers: { authorization: `Basic ${btoa(`x:${token}`)}`, cookie: "mine=1" },
      ...options,
    });

  beforeAll(async () => {
    await once(page.listen(0, "127.0.0.1"), "listening");
    const acls = [{ access: 1, who: "bo " }];
    am = await ana.rpc.unmanagedAm({ launch: { acls } }, { trackingUrl: `127.0.0.1:${page.address().port}` });
    base = (await ana.rpc.report(am.id)).trackingUrl;
  });
  afterAll(() => page.close());

  test("shows an AM's page on a port of its own, and keeps the client's token and cookies from it", async () => {
    expect([new URL(base).port === new URL(box.url).port, (await box.app(am.id)).url]).toEqual([false, base]);
    const response = await visit(`${base}api/v1/applications?a=b%20c`);
    const { url, headers } = await response.json();
    expect([url, headers.authorization, headers.cookie]).toEqual([
      "/api/v1/applications?a=b%20c",
      undefined,
      "proxy-user=ana",
    ]);
    expect(response.headers.get("set-cookie")).toBeNull();
  });

  test("keeps redirects on itself, and is found from the server's port and from the AM's own redirect", async () => {
    const { pathname, origin } = new URL(base);
    const next = async (url) => (await visit(url)).headers.get("location");
    expect([await next(base), await next(base.slice(0, -1))]).toEqual([`${pathname}jobs/`, pathname]);
    expect(await next(`${origin}/proxy/redirect/${am.id}/stages/?id=1`)).toBe(`${pathname}stages/?id=1`);
    expect(await next(`${box.url}${pathname}jobs`)).toBe(`${base}jobs`);
  });

  test("needs a token and the right to view, and the right to modify for anything but reading", async () => {
    const statuses = [
      fetch(`${base}x`),
      visit(`${base}x`, await newUser("di")),
      visit(`${base}x`, bo),
      visit(`${base}x`, bo, { method: "POST" }),
      visit(`${base}x`, ana, { method: "POST" }),
    ];
    expect((await Promise.all(statuses)).map(({ status }) => status)).toEqual([401, 403, 200, 403, 200]);
  });

  test("needs the right to modify for Flink's GETs that end a job, and takes them from no other page", async () => {
    const statusOf = async (path, user, headers = {}) =>
      (await fetch(base + path, { headers: { authorization: `Bearer ${user.token}`, ...headers } })).status;
    for (const path of ["jobs/1/yarn-cancel", "v1/jobs/1/yarn-stop/?a", "jobs/1/yarn%2Dc%61ncel"])
      expect([await statusOf(path, bo), await statusOf(path, ana)]).toEqual([403, 200]);
    expect(await statusOf("jobs/1?from=/yarn-cancel", bo)).toBe(200);
    for (const headers of [{ "sec-fetch-site": "same-site" }, { "user-agent": "Mozilla/5.0" }]) {
      const statuses = ["jobs/1/yarn-cancel", "jobs/1"].map((path) => statusOf(path, ana, headers));
      expect(await Promise.all(statuses)).toEqual([403, 200]);
    }
  });

  test("lets nobody run code in Flink who may only modify it", async () => {
    const trackingUrl = `http://127.0.0.1:${page.address().port}`;
    const shared = await ana.rpc.unmanagedAm({ launch: { acls: [{ access: 2, who: "bo" }] } }, { trackingUrl });
    const post = async (path, user) =>
      (await visit(base.replace(am.id, shared.id) + path, user, { method: "POST" })).status;
    for (const path of ["jars/upload", "v1/j%61rs/a.jar/run", "jobs", "v1/jobs/"])
      expect([await post(path, bo), await post(path, ana)]).toEqual([403, 200]);
    expect(await post("jobs/1/stop", bo)).toBe(200);
  });

  test("says so when the page is no HTTP address or does not answer, and leads to Creel's page once the application has ended", async () => {
    await am.allocate({ trackingUrl: "file:///etc/passwd" });
    expect(await (await visit(`${base}x`)).text()).toMatch(/no HTTP address/);
    const closing = createServer().on("connection", (socket) => socket.destroy());
    await once(closing.listen(0, "127.0.0.1"), "listening");
    await am.allocate({ trackingUrl: `http://127.0.0.1:${closing.address().port}` });
    expect(await (await visit(`${base}x`)).text()).toMatch(/does not answer/);
    closing.close();
    await box.kill(am.id);
    expect((await visit(base)).headers.get("location")).toBe(`${box.url}/cluster/app/${am.id}`);
  });
});
