import { randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { contentsOf, newImageNode } from "../support/image-store.ts";
import { architecture, basic, digestOf, mockRegistry } from "../support/mock-registry.ts";
import { named, startProxy, useEnvironment } from "../support/proxy.ts";
import { scriptedServer } from "../support/scripted-server.ts";

const hello = [{ path: "hello", text: "hi" }];
const setUp = async (scheme?) => ({ registry: await mockRegistry(scheme), node: newImageNode() });
const indexOf = (...manifests) => ({ schemaVersion: 2, manifests });

describe("manifests", () => {
  test("an image has its files and its config, and a tag follows a push", async () => {
    const { registry, node } = await setUp();
    const config = { Entrypoint: ["/hello"], Cmd: null, Env: ["A=1=2", "EMPTY=", "BARE"], WorkingDir: "/app" };
    const first = registry.push("team/app:1", [hello], { config: { config } });
    expect(await node.resolve(first.name)).toBe(first.digest);
    const image = await node.open(first);
    expect(image).toMatchObject({ entrypoint: ["/hello"], cmd: [], workingDir: "/app", ownedFolders: undefined });
    expect(image.env).toEqual({ A: "1=2", EMPTY: "" });
    expect(contentsOf(image.tree)).toEqual({ hello: "hi" });

    const second = registry.push("team/app:1", [hello], { compress: (tar) => tar });
    expect(await node.resolve(first.name)).toBe(second.digest);
    expect(await node.resolve(`${first.name}@${first.digest}`)).toBe(first.digest);
    expect(contentsOf((await node.open(second)).tree)).toEqual({ hello: "hi" });
  });

  test("each look-up asks the registry, on one connection for as long as that lasts", async () => {
    const { registry, node } = await setUp("Basic");
    const challenge = { status: 401, headers: { "www-authenticate": "Basic", "content-length": 0 } };
    registry.intercept = ({ headers }) => !headers.authorization && challenge;
    const image = registry.push("app", []);
    const lookUp = async () => expect(await node.resolve(image.name, "ana:secret")).toBe(image.digest);
    await lookUp();
    let connections = 0;
    registry.server.on("connection", () => connections++);
    registry.requests.length = 0;
    for (let count = 0; count < 3; count++) await lookUp();
    expect([registry.requests.length, connections]).toEqual([6, 0]);

    registry.server.closeAllConnections();
    await lookUp();
    expect(node.warnings).toEqual([]);
  });

  test("a registry that answers no HEAD still gives a digest", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", []);
    registry.intercept = ({ method }) => method === "HEAD" && { status: 405 };
    expect(await node.resolve(image.name)).toBe(image.digest);
  });

  test("an index gives this node's platform, or says which it has", async () => {
    const { registry, node } = await setUp();
    const built = (os: string, architecture: string, variant?: string) => ({
      ...registry.push("app:part", [[{ path: "for", text: `${os} ${variant}` }]]).descriptor,
      platform: { os, architecture, variant },
    });
    const others = [built("windows", architecture), built("linux", "mips", "v7"), built("unknown", "unknown")];
    const index = indexOf(...others, built("linux", architecture, "v9"), built("linux", architecture));
    const nested = registry.pushManifest("app:1", indexOf(registry.pushManifest("app:0", index).descriptor));
    expect(contentsOf((await node.open({ name: nested.name })).tree)).toEqual({ for: "linux undefined" });
    await node.expectFailure(
      registry.pushManifest("app:2", indexOf(...others)),
      `it is built for windows/${architecture}, linux/mips/v7, and this node is linux/${architecture}`,
    );
  });

  const changeLayer = (change) => (image) => ({ ...image.manifest, layers: [{ ...image.layers[0], ...change }] });
  test.each([
    ["no such image or tag (404", (registry) => ({ name: `${registry.host}/app:other` })],
    ["no such image or digest", (_, { name }) => ({ name, digest: digestOf("other") })],
    ["it is built for linux/mips, and", (registry) => registry.push("app", [], { config: { architecture: "mips" } })],
    ['its config is not valid, at "config.Cmd"', (r) => r.push("app", [], { config: { config: { Cmd: "ls" } } })],
    ["its config is above the limit of 4 MiB", (r) => r.push("app", [], { config: { x: "x".repeat(2 ** 22) } })],
    ["its manifest is above the limit of 4 MiB", (r) => r.push("app", [], { manifest: { x: "x".repeat(2 ** 22) } })],
    ["its manifest is not JSON", (registry) => registry.pushManifest("app", Buffer.from("<html>"))],
    ["has schema version 1", (registry) => registry.pushManifest("app", { schemaVersion: 1, fsLayers: [] })],
    ["both an index and an image", (registry) => registry.push("app", [], { manifest: { manifests: [] } })],
    ["257 layers, which is above the limit of 256", (registry) => registry.push("app", Array(257).fill(hello))],
    ["number of layers: 1 and 0", (registry) => registry.push("app", [hello], { config: { rootfs: {} } })],
    [
      "a layer has the wrong digest",
      (registry) => registry.push("app", [hello], { config: { rootfs: { diff_ids: [digestOf("other")] } } }),
    ],
    [
      "its manifest has the wrong size",
      (registry, { descriptor }) => registry.pushManifest("app", indexOf({ ...descriptor, size: 1 })),
    ],
    [
      'no container image, but a "application/vnd.cncf.helm.config.v1+json"',
      (registry, { config }) => {
        const chart = { ...config, mediaType: "application/vnd.cncf.helm.config.v1+json" };
        return registry.push("app", [hello], { manifest: { config: chart } });
      },
    ],
    ...Object.entries({
      'a layer has the type "application/x+encrypted"': { mediaType: "application/x+encrypted" },
      "a layer is above the limit of 64 GiB": { size: 2 ** 40 },
      "the registry sent more than the 5 bytes": { size: 5 },
      "the registry sent fewer than the 5000 bytes": { size: 5000 },
      "the registry lacks a layer, sha256:": { digest: digestOf("other") },
      'its manifest is not valid, at "layers.0.digest"': { digest: "sha256:../../x" },
    }).map(([message, change]) => [message, (r, image) => r.pushManifest("app", changeLayer(change)(image))]),
  ])("a bad image is refused: %s", async (message, push) => {
    const { registry, node } = await setUp();
    const error = await node.expectFailure(push(registry, registry.push("app:good", [hello])), message);
    expect(error.code).toBeUndefined();
    expect(node.store.present).toEqual([]);
  });

  test.each([
    ["its manifest", (image) => image.descriptor],
    ["its config", (image) => image.config],
    ["a layer", (image) => image.layers[0]],
  ])("%s must have its digest", async (what, partOf) => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [hello]);
    const bytes = registry.stored.get(partOf(image).path);
    bytes[5] ^= 1;
    await node.expectFailure(image, `${what} has the wrong digest: the registry sent ${digestOf(bytes)} for sha256:`);
    expect(node.entries()).toEqual([]);
  });

  test("a registry that is not allowed is not asked, even for a cached image", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [hello]);
    await newImageNode({ box: node.box, allowedRegistries: ["docker.io", registry.host] }).open(image);
    registry.requests.length = 0;
    const strict = newImageNode({ box: node.box, allowedRegistries: ["127.0.0.1", "Index.Docker.io"] });
    const message = `this node does not allow the registry ${registry.host}, only 127.0.0.1, docker.io`;
    await strict.expectFailure(image, message);
    await strict.expectFailure({ name: image.name }, message);
    expect(registry.requests).toEqual([]);
  });
});

describe("logins", () => {
  test.each(["Basic", "Bearer"])("%s takes the right login, and names what is wrong with another", async (scheme) => {
    const { registry, node } = await setUp(scheme);
    const image = registry.push("app", [hello]);
    registry.readers.app = ["ana:right"];
    await node.expectFailure({ name: image.name }, "has no such image, or wants a login and the job has none (401");
    await node.expectFailure(image, `the config.json has none for ${registry.host}`, { login: '{"auths": {}}' });
    const error = await node.expectFailure(image, "the registry refused the login", { login: "ana:hunter2" });
    expect(error.message).not.toContain("hunter2");
    await node.expectFailure({ name: image.name }, "the registry refused the login", { login: "ana:once" });
    expect(registry.requests.filter(({ headers }) => headers.authorization === basic("ana:once"))).toHaveLength(1);
    expect(contentsOf((await node.open(image, { login: "ana:right\n" })).tree)).toEqual({ hello: "hi" });
  });

  test("a token that expires during a pull is renewed", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [hello]);
    registry.intercept = ({ url }) => {
      if (url === image.layers[0].path && registry.downloadsOf(image.layers[0]) === 1) registry.expireTokens();
    };
    await node.open(image);
    expect(registry.requests.filter(({ url }) => url.startsWith("/token?service=mock"))).toHaveLength(2);
  });

  test("an identity token is exchanged, and a registry token is shown as it is", async () => {
    const { registry, node } = await setUp();
    const { name, digest } = registry.push("app", []);
    registry.intercept = ({ method, body, headers }) => {
      if (method === "POST" && new URLSearchParams(body).get("refresh_token") === "a&b")
        return { body: { access_token: "good" } };
      return headers.authorization === "Bearer good" && { headers: { "docker-content-digest": digest } };
    };
    registry.readers.app = [];
    for (const entry of [{ identitytoken: "a&b", auth: btoa("0000:") }, { registrytoken: "good" }])
      expect(await node.resolve(name, JSON.stringify({ auths: { [registry.host]: entry } }))).toBe(digest);
  });

  test.each(["Basic", "Bearer"])("%s follows no redirect to another origin", async (scheme) => {
    const { registry, node } = await setUp(scheme);
    const image = registry.push("app", [hello]);
    registry.readers.app = ["ana:right"];
    let isChallenging = true;
    const storage = await scriptedServer(({ url }, response) => {
      if (isChallenging) return { status: 401, headers: { "www-authenticate": `Bearer realm="${storage.url}/token"` } };
      response.end(registry.stored.get(url));
      return undefined;
    });
    registry.intercept = ({ url }) =>
      url.includes("/blobs/") && { status: 307, headers: { location: storage.url + url } };
    await node.expectFailure(image, /redirects to 127\S+, which answered 401/, { login: "ana:right" });
    isChallenging = false;
    await node.open(image, { login: "ana:right" });
    expect(storage.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual(
      [image.config, image.config, image.layers[0]].map(({ path }) => [path, undefined]),
    );
  });

  test("a token service's redirect takes no login to another origin", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [hello]);
    const elsewhere = await scriptedServer(() => ({ status: 401 }));
    registry.intercept = ({ url }) => url.startsWith("/token") && { status: 307, headers: { location: elsewhere.url } };
    for (const login of ["ana:right", JSON.stringify({ auths: { [registry.host]: { identitytoken: "right" } } })])
      await node.expectFailure(image, "refused the login", { login });
    expect(registry.requests.map(({ headers }) => headers.authorization)).toContain(basic("ana:right"));
    expect(elsewhere.requests.map(({ headers, body }) => headers.authorization ?? body)).toEqual(["", ""]);
  });
});

describe("the network", () => {
  test("passing faults are waited out, and a layer goes on where it broke off", async () => {
    const { registry, node } = await setUp("Basic");
    const text = randomBytes(100_000).toString("hex");
    const image = registry.push("app", [[{ path: "large", text }]]);
    const [layer] = image.layers;
    const progress = [];
    let cutOff = () => {};
    registry.intercept = ({ url }, response) => {
      if (registry.requests.length === 1) return { status: 503 };
      if (url !== layer.path || registry.downloadsOf(layer) > 1) return false;
      response.writeHead(200, { "content-length": layer.size });
      // The bytes trickle until the node has said that it has some.
      let sent = 0;
      const trickle = setInterval(() => response.write(registry.stored.get(url).subarray(sent, ++sent)), 10);
      cutOff = () => {
        clearInterval(trickle);
        response.destroy();
      };
      return true;
    };
    const onProgress = (each) => {
      progress.push(each);
      if (each.doneBytes > 0) cutOff();
    };
    const { tree } = await node.open(image, { onProgress });
    expect(contentsOf(tree).large).toBe(text);
    expect(registry.requests.at(-1).headers.range).toMatch(/^bytes=\d+-$/);
    expect(node.warnings).toEqual([expect.stringContaining("answered 503"), expect.stringContaining("cut short")]);
    expect([progress[0], progress.at(-1)]).toEqual([
      { doneBytes: 0, totalBytes: 0, problem: "its server answered 503" },
      { doneBytes: layer.size, totalBytes: layer.size },
    ]);
  });

  test("layers are downloaded side by side, and through the proxy", async () => {
    const { registry, node } = await setUp("Basic");
    const image = registry.push(
      "app",
      ["a", "b", "c"].map((path) => [{ path }]),
    );
    const proxy = await startProxy();
    useEnvironment({ http_proxy: proxy.url });
    const held = [];
    const storage = await scriptedServer(({ url }, response) => {
      if (held.push(() => response.end(registry.stored.get(url))) === 3) for (const answer of held) answer();
    });
    registry.intercept = ({ url }) =>
      image.layers.some(({ path }) => path === url) && { status: 302, headers: { location: named(storage.url) + url } };
    expect(contentsOf((await node.open(image)).tree)).toEqual({ a: "", b: "", c: "" });
    expect(proxy.asked).toHaveLength(3);
  });
});
