import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { connect } from "../../src/kubernetes/connect.ts";
import { newSandbox } from "../support/processes.ts";
import { named, startProxy, startSocksProxy, useEnvironment } from "../support/proxy.ts";
import { scriptedServer } from "../support/scripted-server.ts";
import { selfSigned } from "../support/self-signed.ts";

/** An API server that answers with the credential that it was sent, and a kubeconfig for it. */
async function kubernetes({ host = "127.0.0.1", user = {}, cluster = {}, variables = {} }) {
  useEnvironment(variables);
  const [box, tls] = [newSandbox(), selfSigned("127.0.0.1", host)];
  const answer = ({ url, headers }, response) =>
    url.startsWith("/watch")
      ? void response.write('{"event":1}\n')
      : { body: { sent: headers.authorization ?? response.socket.getPeerX509Certificate()?.toString() } };
  const { url } = await scriptedServer(answer, { ...tls, requestCert: true, rejectUnauthorized: false });
  const config = {
    "current-context": "here",
    contexts: [{ name: "here", context: { cluster: "c", user: "u", namespace: "creel" } }],
    clusters: [{ name: "c", cluster: { server: named(url, host), "certificate-authority": "ca.pem", ...cluster } }],
    users: [
      { name: "other", user: { tokenFile: "other" } },
      { name: "u", user },
    ],
  };
  box.write("kube/ca.pem", tls.cert);
  const api = await connect({
    kubeconfig: box.write("kube/config", JSON.stringify(config)),
    context: null,
    namespace: null,
  });
  return { api, box, sent: async () => (await api.call("GET", "/version")).sent };
}

test("a tokenFile is sent, and read again as it rotates", async () => {
  const { box, sent } = await kubernetes({ user: { tokenFile: "token", token: "fixed" } });
  await expect(sent()).rejects.toThrow(/credentials .* could not be had \(ENOENT.*kube\/token/);
  for (const [text, token] of [
    ["one\n", "one"],
    ["\ufefftwo\r\n", "two"],
    ["", "two"],
  ]) {
    box.write("kube/token", text);
    expect(await sent()).toBe(`Bearer ${token}`);
  }
  rmSync(box.path("kube/token"));
  expect(await sent()).toBe("Bearer two");
});

test.each([
  [{ token: "fixed" }, "Bearer fixed"],
  [{ username: "ana", password: "p" }, `Basic ${btoa("ana:p")}`],
])("the user %j is sent", async (user, authorization) => {
  expect(await (await kubernetes({ user })).sent()).toBe(authorization);
});

test("a client certificate is shown, and tls-server-name is the name that is checked", async () => {
  const { cert, key } = selfSigned();
  const user = { "client-certificate-data": btoa(cert), "client-key-data": btoa(key) };
  expect(await (await kubernetes({ user })).sent()).toBe(cert);
  const { sent } = await kubernetes({ user, cluster: { "tls-server-name": "other.test" } });
  await expect(sent()).rejects.toMatchObject({ isOutage: false, message: expect.stringMatching(/does not match/) });
});

test("a watch gives each event as it arrives, until it is called off", async () => {
  const [{ api }, stop] = [await kubernetes({ user: { token: "t" } }), new AbortController()];
  const events = api.stream("/watch", 600, { signal: stop.signal }, () => {});
  expect((await events.next()).value).toEqual({ event: 1 });
  const next = events.next();
  stop.abort();
  await expect(next).rejects.toThrow(/no answer in time/);
});

test.each([
  ["an HTTP proxy", startProxy],
  ["a SOCKS proxy", startSocksProxy],
])("proxy-url can name %s, which no_proxy does not overrule", async (_, start) => {
  const proxy = await start();
  const { sent } = await kubernetes({
    host: "kube.test",
    user: { token: "t" },
    cluster: { "proxy-url": proxy.url },
    variables: { no_proxy: "*" },
  });
  expect(await sent()).toBe("Bearer t");
  expect(proxy.asked).toEqual([expect.stringContaining("kube.test")]);
});

test("a proxy-url that is wrong or refuses is named, without its password", async () => {
  const proxy = await startProxy({ login: "ana:right" });
  const through = (url: string) => kubernetes({ cluster: { "proxy-url": url.replace("//", "//ana:hush@") } });
  const refused = await (await through(proxy.url)).sent().catch((error) => error);
  expect(refused.message).toMatch(/the proxy 127.0.0.1:\d+ in the kubeconfig's proxy-url answered 407/);
  const malformed = await through("ftp://proxy.test").catch((error) => error);
  expect(malformed.message).toMatch(/^the kubeconfig's proxy-url must be like/);
  expect(refused.message + malformed.message).not.toContain("hush");
});

test.each([
  ["kube.test", 1],
  ["kube.lan.test", 0],
])("https_proxy is used only where there is no direct way (%s)", async (host, tunnels) => {
  const proxy = await startProxy();
  const { sent } = await kubernetes({ host, user: { token: "t" }, variables: { HTTPS_PROXY: proxy.url } });
  expect(await sent()).toBe("Bearer t");
  expect(proxy.asked).toHaveLength(tunnels);
});
