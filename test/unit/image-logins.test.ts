import { Readable } from "node:stream";
import { expect, test, vi } from "vitest";
import { credentialsFor } from "../../src/agent/images/login.ts";
import { RegistrySession } from "../../src/agent/images/registry-session.ts";
import { imageNameOf } from "../../src/model/image-name.ts";
import { requestExternal } from "../../src/system/http/download.ts";
import { NetworkFailure } from "../../src/system/http/failures.ts";

// Nothing here reaches the network.
vi.mock("../../src/system/http/download.ts", async (original) => ({ ...(await original()), requestExternal: vi.fn() }));

const image = imageNameOf("registry.example/team/app");
const ana = { kind: "password", username: "ana", password: "pä:ss" };
const auth = Buffer.from("ana:pä:ss").toString("base64");
const config = (auths, more = {}) => JSON.stringify({ auths, ...more }, null, "\t");

test.each([
  "ana:pä:ss",
  "\ufeffana:pä:ss\r\n",
  `\ufeff${config({ "registry.example": { auth } }).replaceAll("\n", "\r\n")}\r\n`,
  config({ "https://Registry.Example/v2/": { username: "ana", password: "pä:ss", email: "ana@example.com" } }),
  config({ "registry.example": { auth: Buffer.from("ana:pä:ss\n").toString("base64") } }),
  config({ "registry.example": { auth } }, { credsStore: "desktop" }),
  config({
    "registry.example": { auth: btoa("a:b") },
    "registry.example/team": { auth },
    "registry.example/team/ap": { auth: btoa("c:d") },
  }),
])("the login %j is read", (login) => {
  expect(credentialsFor(image, login)).toEqual(ana);
});

test("a config.json gives each registry only its own login", () => {
  const login = config({ "https://index.docker.io/v1/": { auth }, "registry.example:5000": { auth } });
  expect(credentialsFor(imageNameOf("team/app"), login)).toEqual(ana);
  expect(credentialsFor(image, login)).toBeUndefined();
});

test("a password may be a JSON key of several lines", () => {
  expect(credentialsFor(image, '_json_key:{\n"a": 1\n}\n')).toMatchObject({ password: '{\n"a": 1\n}' });
});

test.each([
  ["hunter2", "must be USER:PASSWORD, or a Docker config.json"],
  ["", "must be USER:PASSWORD"],
  ['{"auths": hunter2', "is not valid JSON"],
  ['// note: mine\n{"auths": {"other.example": {"password": "hunter2"}}}', "is not valid JSON"],
  ['{"user": "hunter2"}', 'which has "auths"'],
  ['{"auths": ["hunter2"]}', '"auths" has the wrong type'],
  [config({ "registry.example": { auth: btoa("hunter2") } }), "USER:PASSWORD in base64"],
  [config({ "registry.example": {} }, { credsStore: "desktop" }), '"docker-credential-desktop"'],
  ['{"credHelpers": {"registry.example": "ecr-login"}}', '"docker-credential-ecr-login"'],
])("the login %j is refused without being shown", (login, problem) => {
  expect(() => credentialsFor(image, login)).toThrow(problem);
  expect(() => credentialsFor(image, login)).not.toThrow("hunter2");
});

/** The addresses that a session asks for, when each gets this answer. */
async function addressesFor(name: string, answer) {
  vi.mocked(requestExternal).mockReset().mockImplementation(answer);
  const session = new RegistrySession({ name: imageNameOf(name), credentials: ana, hasLogin: true });
  const error = await session.request("manifests/1", {}, new AbortController().signal).catch((error) => error);
  return { error, asked: vi.mocked(requestExternal).mock.calls.map(([address]) => address) };
}
const failingWith = (code: string) => () =>
  Promise.reject(new Error(code, { cause: new NetworkFailure("lost", Object.assign(new Error(), { code })) }));
const answering = (statusCode: number, origin?: string) => async (address: string) => ({
  url: new URL(origin ?? address),
  response: Object.assign(Readable.from([]), { statusCode, headers: {} }),
});

test.each([
  ["debian", "EPROTO", ["https://registry-1.docker.io/v2/library/debian"]],
  ["10.0.0.1:5000/a", "EPROTO", ["https://10.0.0.1:5000/v2/a"]],
  ["localhost.example/a", "ECONNREFUSED", ["https://localhost.example/v2/a"]],
  ["localhost:5000/a", "EPROTO", ["https://localhost:5000/v2/a", "http://localhost:5000/v2/a"]],
  ["[::1]/a", "ECONNREFUSED", ["https://[::1]/v2/a", "http://[::1]/v2/a"]],
  ["localhost:5000/a", "DEPTH_ZERO_SELF_SIGNED_CERT", ["https://localhost:5000/v2/a"]],
])("only loopback gets plain HTTP: %s, after %s", async (name, code, bases) => {
  expect((await addressesFor(name, failingWith(code))).asked).toEqual(bases.map((base) => `${base}/manifests/1`));
});

test.each([
  ["answers 400", answering(400)],
  ["redirects", answering(401, "https://localhost:5001")],
  ["hangs up", failingWith("ECONNRESET")],
])("a plain registry is remembered until it has TLS, and %s", async (_, toPlain) => {
  const schemesWhen = async (https, http) => {
    const answer = (address: string) => (address.startsWith("https:") ? https : http)(address);
    return (await addressesFor("localhost:5001/a", answer)).asked.map((address) => address.split(":")[0]);
  };
  expect(await schemesWhen(failingWith("EPROTO"), answering(200))).toEqual(["https", "http"]);
  expect(await schemesWhen(failingWith("EPROTO"), answering(404))).toEqual(["http"]);
  expect(await schemesWhen(answering(200), toPlain)).toEqual(["http", "https"]);
  expect(await schemesWhen(answering(200), toPlain)).toEqual(["https"]);
});

test.each([
  ["registry.example/a", "http://auth.example/token"],
  ["registry.example/a", "http://127.0.0.1:8088/token"],
  ["localhost:5000/a", "http://auth.example/token"],
])("%s cannot send the login to %s", async (name, realm) => {
  const headers = { "www-authenticate": `Bearer realm="${realm}"` };
  const { error, asked } = await addressesFor(name, async (address) => ({
    url: new URL(address),
    response: Object.assign(Readable.from([]), { statusCode: 401, headers }),
  }));
  expect(error.message).toContain("does not use HTTPS");
  expect(asked).toHaveLength(1);
});
