import { gzipSync } from "node:zlib";
import { type Member, tarOf } from "./archives.ts";
import { sha256 } from "./caches.ts";
import { scriptedServer } from "./scripted-server.ts";

export const architecture = process.arch === "x64" ? "amd64" : process.arch;
export const digestOf = (bytes: string | Buffer) => `sha256:${sha256(bytes)}`;
export const basic = (login: string) => `Basic ${Buffer.from(login).toString("base64")}`;

const oci = "application/vnd.oci.image";
const refusal = (status: number, message: string, headers = {}) => ({
  status,
  headers,
  body: { errors: [{ message }] },
});

/**
 * A registry that lasts for one test. `readers` has the logins of each private repository, and `scheme` says how they are shown.
 * `intercept` sees each request first, and may answer as a scripted server does, or return true if it has dealt with it.
 */
export async function mockRegistry(scheme: "Basic" | "Bearer" = "Bearer") {
  const stored = new Map<string, Buffer>();
  const tokens = new Map<string, string>();

  function mayRead(repository: string, authorization = "") {
    return registry.readers[repository]?.map(basic).includes(authorization) ?? true;
  }

  function issueToken({ url, headers }) {
    const repository = new URL(url, server.url).searchParams.get("scope").split(":")[1];
    if (!mayRead(repository, headers.authorization)) return refusal(401, "wrong password");
    const token = `token-${Math.random()}`;
    tokens.set(`Bearer ${token}`, repository);
    return { body: { token } };
  }

  const server = await scriptedServer((request, response) => {
    const intercepted = registry.intercept(request, response);
    if (intercepted) return intercepted === true ? undefined : intercepted;
    if (request.url.startsWith("/token")) return issueToken(request);
    const [, repository = ""] = /^\/v2\/(.+)\/(manifests|blobs)\//.exec(request.url) ?? [];
    const { authorization, range } = request.headers;
    if (scheme === "Basic" ? !mayRead(repository, authorization) : tokens.get(authorization) !== repository) {
      const challenge = `${scheme} realm="${registry.realm}",service="mock",scope="repository:${repository}:pull"`;
      return refusal(401, "authentication required", { "www-authenticate": challenge });
    }
    const bytes = stored.get(request.url);
    if (!bytes) return refusal(404, "unknown");
    const offset = Number(/\d+/.exec(range) ?? 0);
    const headers = {
      "docker-content-digest": digestOf(bytes),
      "content-length": bytes.length - offset,
      ...(offset && { "content-range": `bytes ${offset}-${bytes.length - 1}/${bytes.length}` }),
    };
    response.writeHead(offset ? 206 : 200, headers).end(bytes.subarray(offset));
    return undefined;
  });

  function put(repository: string, kind: string, content, mediaType: string) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    const path = `/v2/${repository}/${kind}/${digestOf(bytes)}`;
    stored.set(path, bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length, path };
  }

  function pushManifest(name: string, manifest) {
    const [repository, tag = "latest"] = name.split(":");
    const descriptor = put(repository, "manifests", manifest, manifest.mediaType);
    stored.set(`/v2/${repository}/manifests/${tag}`, stored.get(descriptor.path));
    return { name: `${registry.host}/${repository}:${tag}`, digest: descriptor.digest, descriptor };
  }

  /** A layer is its members, or its tar. `config` and `manifest` replace parts of those. */
  function push(name: string, tars: (Member[] | Buffer)[], { config = {}, manifest = {}, compress = gzipSync } = {}) {
    const [repository] = name.split(":");
    const plain = tars.map((each) => (Buffer.isBuffer(each) ? each : tarOf(each)));
    const layers = plain.map((tar) => put(repository, "blobs", compress(tar), `${oci}.layer.v1.tar+gzip`));
    const rootfs = { type: "layers", diff_ids: plain.map(digestOf) };
    const described = put(
      repository,
      "blobs",
      { os: "linux", architecture, rootfs, ...config },
      `${oci}.config.v1+json`,
    );
    const whole = { schemaVersion: 2, mediaType: `${oci}.manifest.v1+json`, config: described, layers, ...manifest };
    return { ...pushManifest(name, whole), layers, config: described, manifest: whole };
  }

  const registry = {
    ...server,
    host: new URL(server.url).host,
    realm: `${server.url}/token`,
    readers: {} as Record<string, string[]>,
    intercept: (_request, _response) => undefined,
    /** By the path of its request. */
    stored,
    expireTokens: () => tokens.clear(),
    push,
    pushManifest,
    downloadsOf: ({ digest }) =>
      server.requests.filter(({ method, url }) => method === "GET" && url.endsWith(`/blobs/${digest}`)).length,
  };
  return registry;
}
