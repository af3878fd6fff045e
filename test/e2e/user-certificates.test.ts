import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:https";
import { userInfo } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { UserCertificates } from "../../src/server/auth/user-certificates.ts";
import { loadSigningKey } from "../../src/storage/state/secrets.ts";
import { lookAtSqlite } from "../../src/storage/state/sqlite.ts";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { WebHdfs } from "../support/webhdfs.ts";
import { hadoopEnv, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
let ana;
let bo;

async function newUser(user: string) {
  const { token } = await box.api("POST", "/tokens", { user, role: "user" });
  const { variables, credentials } = await hadoopEnv(box, token);
  const rpc = await YarnRpc.of(box, { token: tokenOfKind(credentials, "RM_DELEGATION_TOKEN") });
  return { token, rpc, keyStore: variables.CREEL_KEY_STORE };
}

beforeAll(async () => {
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const agent = await box.api("POST", "/tokens", { user: "agent", role: "agent" });
  await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: agent.token } });
  [ana, bo] = await Promise.all([newUser("ana"), newUser("bo")]);
});
afterAll(() => box.close());

const creelEnv = async (env: object) =>
  JSON.parse((await box.creel(["env", "--json"], { env: { CREEL_TOKEN: ana.token, ...env } })).stdout);

async function outputOfAm(command: string, launch = {}) {
  const id = await ana.rpc.submit(command, { launch });
  await box.finished(id);
  return box.log(id);
}

test("a user's key store reaches their YARN containers and `creel env`, closed to other accounts", async () => {
  const own = readFileSync(ana.keyStore);
  expect([statSync(ana.keyStore).mode & 0o777, own.equals(readFileSync(bo.keyStore))]).toEqual([0o600, false]);
  expect(await outputOfAm("stat -c %a $CREEL_KEY_STORE; base64 -w0 $CREEL_KEY_STORE")).toBe(
    `600\n${own.toString("base64")}`,
  );
});

test("the proxy shows a page that asks for its owner's key, and not through another user's AM", async () => {
  const state = lookAtSqlite(box.path("data/server/state.sqlite"));
  // As another server of the cluster would issue it.
  const { pem } = new UserCertificates(await loadSigningKey(state)).of("ana");
  await state.destroy();
  const page = createServer({ ...pem, requestCert: true, rejectUnauthorized: false }, ({ socket }, response) =>
    response.end(socket.getPeerX509Certificate().subject === socket.getX509Certificate().subject ? "owner" : "other"),
  );
  await once(page.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => page.close());
  async function visitThrough({ rpc }) {
    const am = await rpc.unmanagedAm({}, { trackingUrl: `https://127.0.0.1:${page.address().port}` });
    const headers = { authorization: `Bearer ${box.token}` };
    return (await fetch((await rpc.report(am.id)).trackingUrl, { headers })).text();
  }
  expect(await visitThrough(ana)).toBe("owner");
  expect(await visitThrough(bo)).toMatch(/its certificate is not trusted/);
});

const entryPoint = "org.apache.flink.yarn.entrypoint.YarnSessionClusterEntrypoint";

/** A launch context's files, with this one alone. */
async function shipped(name: string, text: string) {
  const path = `/tmp/${randomUUID()}`;
  await new WebHdfs(box, "ana", ana.token).write(path, text);
  return { files: [{ path: name, resource: { url: { path }, type: 2 } }] };
}

/** The settings that Creel adds to a JobManager's command, without their common start. */
async function addedFor(name: string, config: string) {
  const words = (await outputOfAm(`echo ${entryPoint} last`, await shipped(name, config))).trim().split(" ");
  expect([words[0], words.at(-1)]).toEqual([entryPoint, "last"]);
  return Object.fromEntries(words.slice(1, -1).map((word) => word.replace("-Dsecurity.ssl.", "").split("=")));
}

test("Flink's JobManager is told to use the key on each group of ports that its user has not set", async () => {
  const [unset, fromClient, own, off] = await Promise.all([
    addedFor("config.yaml", "parallelism: {default: 1}"),
    addedFor("config.yaml", `security: {ssl: {rest: {enabled: 'true', keystore: ${ana.keyStore}, truststore: mine}}}`),
    addedFor("flink-conf.yaml", "security.ssl.internal.enabled: true\r\nsecurity.ssl.algorithms: MINE # RSA\r\n"),
    addedFor("config.yaml", "security.ssl.enabled: false"),
  ]);
  expect(unset).toMatchObject({
    "internal.enabled": "true",
    "internal.keystore": "creel-user.jks",
    "rest.enabled": "true",
    "rest.authentication-enabled": "true",
    "rest.truststore": "creel-user.jks",
  });
  const keysOf = (added: object, group: string) => Object.keys(added).filter((key) => key.startsWith(group));
  expect([keysOf(fromClient, "rest"), fromClient["rest.keystore"]]).toEqual([["rest.keystore"], "creel-user.jks"]);
  expect([keysOf(own, "internal"), keysOf(own, "rest")]).toEqual([[], keysOf(unset, "rest")]);
  expect(own.algorithms).toBe(`MINE,${unset.algorithms}`);
  expect(off).toEqual({});
});

const pyFlink = "$internal: {application: {main: org.apache.flink.client.python.PythonDriver}}\n";

test("PyFlink's JobManager starts if its user accepts the open gateway", async () => {
  const added = await addedFor("config.yaml", `${pyFlink}creel: {allow-open-python-gateway: 'true'}`);
  expect(added).toMatchObject({ "rest.enabled": "true" });
});

test.for([
  [/PyFlink in application mode .*-Dcreel.allow-open-python-gateway=true/, pyFlink],
  [/above the limit of 1 MiB/, `a: ${"x".repeat(2 ** 20)}`],
  [/above the limit of 20000 YAML tokens/, `a: ${"[".repeat(1e6)}`],
  [/algorithms must be a list of names/, "security.ssl.algorithms: $(echo hello)"],
])("a JobManager whose settings are refused with %s does not start", async ([cause, config]) => {
  const id = await ana.rpc.submit(`echo ${entryPoint}`, { launch: await shipped("config.yaml", config) });
  expect(await box.finished(id)).toMatchObject({ state: "failed" });
  expect((await box.containers(id))[0].exit).toMatchObject({
    cause: "launchFailed",
    message: expect.stringMatching(cause),
  });
});

test("`creel env` gives Flink a copy of its folder with the key, renews it, and undoes it for a cluster without tokens", async () => {
  const config = box.write("flink/conf/config.yaml", "\ufeffversion: 1.10\r\nrest:\r\n  port: 1\r\n");
  box.write("flink/conf/log4j.properties", "quiet");
  box.write("flink/bin/flink", "", { mode: 0o755 });
  const first = await creelEnv({ PATH: `${box.path("flink/bin")}:${process.env.PATH}` });
  const read = (name: string) => readFileSync(join(first.FLINK_CONF_DIR, name), "utf8");
  expect([read("log4j.properties"), read("config.yaml")]).toEqual([
    "quiet",
    expect.stringContaining("version: 1.10\n"),
  ]);
  expect(parse(read("config.yaml"))).toMatchObject({ rest: { port: 1 }, "security.ssl.rest.keystore": ana.keyStore });
  expect(readFileSync(config, "utf8")).not.toContain("ssl");

  const chosen = await creelEnv({ FLINK_CONF_DIR: box.path("flink/conf"), FLINK_HOME: box.path("elsewhere") });
  box.write("flink/conf/config.yaml", "rest.port: 2");
  expect(await creelEnv(chosen)).toEqual(chosen);
  expect(parse(read("config.yaml"))).toMatchObject({ "rest.port": 2, "security.ssl.rest.enabled": "true" });

  const open = newSandbox();
  await open.startServer();
  const { stdout } = await open.creel(["env"], { env: chosen });
  expect(stdout).toContain(`export FLINK_CONF_DIR='${box.path("flink/conf")}'`);
  expect(stdout).toContain("export SPARK_SUBMIT_OPTS='-Dspark.authenticate=true -Dspark.acls.enable=true'");
  expect(stdout).toMatch(/^unset .*CREEL_KEY_STORE CREEL_FLINK_CONF_DIR$/m);
});

test("a Flink folder that cannot be read is named, and keeps `creel env` from nothing else", async () => {
  box.write("broken/conf/config.yaml", "a: 1\npassword: [hush\n");
  const env = { CREEL_TOKEN: ana.token, FLINK_HOME: box.path("broken") };
  const { code, stdout, stderr } = await box.creel(["env"], { env });
  expect([code, stdout.includes("HADOOP_CONF_DIR"), stdout.includes("FLINK")]).toEqual([0, true, false]);
  expect(stderr).toMatch(/broken\/conf: Flink's config.yaml is not valid YAML at line \d\n$/);
});
