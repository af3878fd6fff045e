import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parseCredentials } from "../../src/hadoop/security/credentials.ts";
import { encode } from "../../src/hadoop/wire/encoder.ts";
import { containerIdOf, wireAppId } from "../../src/hadoop/wire/ids.ts";
import { AboutAppSchema, AppReportsSchema, NewAppSchema, NothingSchema } from "../../src/hadoop/wire/proto/calls_pb.ts";
import { SaslSchema } from "../../src/hadoop/wire/proto/ipc_pb.ts";
import { limits } from "../../src/model/limits.ts";
import { callFrame, contextFrame, digestAnswer, preamble, RpcConnection, saslFrame } from "../support/rpc-client.js";
import { Sandbox } from "../support/sandbox.js";
import { startTlsCluster } from "../support/tls-cluster.ts";
import { failure, tokenOfKind, YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
let shell;
let token;
let rpc: YarnRpc;

const creelEnv = async (env = {}, ...flags: string[]) =>
  JSON.parse((await box.creel(["env", "--json", ...flags], { env: { ...shell, ...env } })).stdout);

beforeAll(async () => {
  shell = await startTlsCluster(box);
  const credentials = parseCredentials(readFileSync((await creelEnv()).HADOOP_TOKEN_FILE_LOCATION));
  token = tokenOfKind(credentials, "RM_DELEGATION_TOKEN");
  rpc = await YarnRpc.of(box, { token, qop: "auth-conf" });
});
afterAll(() => box.close());

const newIdCall = (callId = 0) => callFrame(callId, "ApplicationClient", "getNewApplication");
const notEncrypted = {
  ...failure("AccessControlException", /hadoop\.rpc\.protection=privacy.*creel env/),
  fatal: true,
};

test("an AM starts a container through its node's port, which finds Hadoop set up for TLS; the same in clear is refused", async () => {
  const am = await rpc.unmanagedAm();
  const [container] = await am.ask(1);
  const node = am.nodeOf(container);
  for (const { identity, port } of [node, am.rpc])
    await expect(new YarnRpc(port, { token: identity.token }).call("getContainerStatuses")).rejects.toMatchObject(
      notEncrypted,
    );
  await am.start(container, "cd $HADOOP_CONF_DIR; cat core-site.xml; base64 -w0 creel-trust.jks");
  expect(await am.nextEnd()).toMatchObject({ exitStatus: 0 });
  const printed = await box.api("GET", `/containers/${containerIdOf(container.id)}/logs/stdout`);
  const { HADOOP_CONF_DIR } = await creelEnv();
  const read = (name: string, encoding) => readFileSync(join(HADOOP_CONF_DIR, name), encoding);
  expect(printed).toBe(read("core-site.xml", "utf8") + read("creel-trust.jks", "base64"));
});

test.each([
  ["no SASL", () => ({})],
  ["SASL without a token", () => ({ token: null })],
  ["authentication alone", () => ({ token })],
  ["integrity alone", () => ({ token, qop: "auth-int" })],
])("%s is refused by the setting's name on every port, for the shared cache too", async (_, identity) => {
  for (const port of (await box.api("GET", "/hadoop-access")).servers[0].rpcPorts)
    for (const method of ["getNewApplication", "use"] as const)
      await expect(new YarnRpc(port, identity()).call(method)).rejects.toMatchObject(notEncrypted);
});

test("a weaker cipher and a wrong password are refused", async () => {
  await expect(rpc.as({ token, cipher: "rc4-40" }).newId()).rejects.toThrow(
    "the only cipher that is supported is 3des",
  );
  await expect(rpc.as({ token: { ...token, password: Buffer.from("guess") } }).newId()).rejects.toMatchObject(
    failure("InvalidToken", /token is wrong/),
  );
});

test("no way without a token is offered, and frames in clear behind a right answer are not served", async () => {
  const connection = new RpcConnection(rpc.port);
  connection.socket.write(Buffer.concat([preamble(true), saslFrame({ step: 1 })]));
  const { ways } = await connection.reply(SaslSchema);
  expect(ways.map(({ mechanism }) => mechanism).filter(Boolean)).toEqual(["DIGEST-MD5"]);
  expect(ways.map(({ method }) => method)).not.toContain("SIMPLE");
  const before = (await rpc.call("getNewApplication")).id.sequence;
  const answer = saslFrame({ step: 2, ways: [ways[0]], text: digestAnswer(ways[0].challenge, token, "auth-conf") });
  connection.socket.write(Buffer.concat([answer, contextFrame(), newIdCall()]));
  await connection.closed;
  expect((await rpc.call("getNewApplication")).id.sequence).toBe(before + 1);
});

const flipped = (bytes: Buffer, at: number) =>
  bytes.map((byte, index) => (index === bytes.length + at ? byte ^ 1 : byte));

test.each([
  ["in clear", /is not encrypted/, () => newIdCall()],
  ["changed", /is damaged/, (each) => flipped(each.wrapped(newIdCall()), -40)],
  ["with another number", /is damaged/, (each) => flipped(each.wrapped(newIdCall()), -1)],
  ["after a lost one", /is damaged/, (each) => [0, 1].map((callId) => each.wrapped(newIdCall(callId)))[1]],
  ["repeated", /is damaged/, (each) => Buffer.concat(Array(2).fill(each.wrapped(Buffer.of(0))))],
  ["empty", /is damaged/, () => saslFrame({ step: 5 })],
  ["too large", /above the limit of 16777216/, () => Buffer.of(127, 0, 0, 0)],
  ["too large inside", /above the limit of 16777216/, (each) => each.wrapped(Buffer.of(127, 0, 0, 0))],
])("a frame that is %s ends its connection, with the cause in an encrypted reply", async (_, message, bytes) => {
  const connection = await RpcConnection.open(rpc.port, rpc.identity);
  connection.socket.write(bytes(connection));
  await expect(connection.reply(NothingSchema)).rejects.toMatchObject({
    message: expect.stringMatching(message),
    fatal: true,
  });
  await connection.closed;
});

test("calls are answered however they are cut into messages, up to the largest that is allowed", async () => {
  const connection = await RpcConnection.open(rpc.port, rpc.identity);
  const calls = Array.from({ length: 200 }, (_, callId) => newIdCall(callId));
  for (const byte of calls.pop()) connection.send(Buffer.of(byte));
  connection.send(Buffer.concat(calls));
  // An unknown field, which is skipped.
  const length = limits.rpcFrameBytes - 200;
  const padding = Buffer.alloc(length + 5).fill(
    Buffer.of(0x7a, ...[0, 7, 14].map((bits) => (length >> bits) | 128), length >> 21),
    0,
    5,
  );
  connection.send(callFrame(200, "ApplicationClient", "getNewApplication", padding));
  const sequences = new Set();
  while (sequences.size < 201) sequences.add((await connection.reply(NewAppSchema)).id.sequence);
  expect(Math.max(...sequences) - Math.min(...sequences)).toBe(200);
  connection.socket.destroy();
});

test("large replies arrive whole at a client that reads late, and nothing of them is readable on the wire", async () => {
  const am = await rpc.unmanagedAm();
  const diagnostics = "hush ".repeat(13_000);
  await am.rpc.call("finishApplicationMaster", { finalStatus: 2, diagnostics });
  await box.finished(am.id);
  const connection = await RpcConnection.open(rpc.port, rpc.identity);
  const wire = [];
  connection.socket.on("data", (chunk) => wire.push(chunk)).pause();
  const request = encode(AboutAppSchema, { id: wireAppId(am.id) });
  for (let callId = 0; callId < 100; callId++)
    connection.send(callFrame(callId, "ApplicationClient", "getApplicationReport", request));
  await rpc.report(am.id);
  connection.socket.resume();
  for (let count = 0; count < 100; count++)
    expect((await connection.reply(AppReportsSchema)).reports[0].diagnostics).toBe(diagnostics);
  expect(Buffer.concat(wire).includes("hush hush")).toBe(false);
  connection.socket.destroy();
});

test("creel env sets privacy, and writes a trust store only for a private authority", async () => {
  const conf = (await creelEnv()).HADOOP_CONF_DIR;
  expect(readFileSync(join(conf, "core-site.xml"), "utf8")).toMatch(
    /rpc\.protection<\/name><value>privacy.*creel-trust\.jks/s,
  );
  expect(readFileSync(join(conf, "ssl-client.xml"), "utf8")).toContain("creel-trust.jks");
  const authority = new X509Certificate(readFileSync(shell.NODE_EXTRA_CA_CERTS)).raw;
  expect(readFileSync(join(conf, "creel-trust.jks")).includes(authority)).toBe(true);

  const asIfPublic = {
    NODE_EXTRA_CA_CERTS: undefined,
    NODE_OPTIONS: "--use-openssl-ca",
    SSL_CERT_FILE: shell.NODE_EXTRA_CA_CERTS,
  };
  const plain = (await creelEnv(asIfPublic, "--dir", "public")).HADOOP_CONF_DIR;
  expect(readFileSync(join(plain, "core-site.xml"), "utf8")).not.toContain("truststore");
  expect(existsSync(join(plain, "creel-trust.jks"))).toBe(false);
  await creelEnv(asIfPublic);
  expect(existsSync(join(conf, "ssl-client.xml"))).toBe(false);

  const own = box.write("own/conf/ssl-client.xml", "<configuration/>");
  for (const env of [{}, asIfPublic]) await creelEnv(env, "--dir", "own");
  expect(readFileSync(own, "utf8")).toBe("<configuration/>");
});

test("creel env has Spark authenticate and encrypt, once, and leaves the user's own options standing", async () => {
  const optionsAfter = async (SPARK_SUBMIT_OPTS, more = {}) =>
    (await creelEnv({ SPARK_SUBMIT_OPTS, ...more })).SPARK_SUBMIT_OPTS;
  const [, name, guarded] = /^(-Duser\.name=\w+) (.*)=true$/.exec(await optionsAfter(""));
  expect(guarded).toMatch(
    /^-Dspark.authenticate=true -Dspark.acls.enable=true .*ui.needClientAuth=true .* -Dspark.network.crypto.enabled$/,
  );
  expect(await optionsAfter("-Dspark.network.crypto.enabled=false")).toBe(`${name} ${guarded}=false`);
  const { token: CREEL_TOKEN } = await box.api("POST", "/tokens", { user: "bo@corp" });
  const forBo = await optionsAfter("-Xmx1g", { CREEL_TOKEN });
  expect(forBo).toBe(`-Duser.name=bo@corp ${guarded}=true -Dspark.admin.acls=bo%40corp -Xmx1g`);
  expect(await optionsAfter(forBo)).toBe(`${name} ${guarded}=true -Xmx1g`);
});
