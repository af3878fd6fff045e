import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { KubeConfig } from "@kubernetes/client-node";
import { parse } from "yaml";
import { invalid } from "../model/errors.ts";
import type { KubernetesSettings } from "../model/pods.ts";
import { HttpClient, type ProxyMode } from "../system/http/client.ts";
import { parseProxy } from "../system/http/proxies.ts";
import { codeOf, messageOf } from "../util/errors.ts";
import { quote } from "../util/wording.ts";
import { Api } from "./api.ts";
import { TokenFile } from "./token-file.ts";

/** Only the named kubeconfig, or the server's own pod. Pods are never made in whatever cluster kubectl last used. */
export async function connect({ kubeconfig, context, namespace }: KubernetesSettings): Promise<Api> {
  // The library is an ES module, which the CommonJS bundles cannot `require` on Node 20.15.
  const config = new (await import("@kubernetes/client-node")).KubeConfig();
  if (kubeconfig !== null) readKubeconfig(config, kubeconfig);
  else if (process.env.KUBERNETES_SERVICE_HOST && process.env.KUBERNETES_SERVICE_PORT) config.loadFromCluster();
  else throw invalid("pools need Kubernetes, and this server is not in a pod; set kubernetes.kubeconfig in creel.yaml");

  const name = context ?? config.getCurrentContext() ?? "";
  const chosen = config.getContextObject(name);
  if (!chosen) {
    const known = config.getContexts().map((each) => quote(each.name));
    throw invalid(`${kubeconfig} has no context ${quote(name)}; set kubernetes.context to one of: ${known.join(", ")}`);
  }
  config.setCurrentContext(name);
  const server = config.getCurrentCluster()?.server ?? "";
  const url = URL.canParse(server) ? new URL(server) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search)
    throw invalid(`${kubeconfig}: context ${quote(name)} needs a cluster with a server such as https://HOST:6443`);
  const where = namespace ?? chosen.namespace?.trim();
  if (!where) throw invalid(`context ${quote(name)} has no namespace; set kubernetes.namespace in creel.yaml`);
  const tokenPath =
    kubeconfig === null ? config.getCurrentUser()?.authProvider.config.tokenFile : tokenPathIn(kubeconfig, chosen.user);
  const tokenFile = tokenPath ? new TokenFile(tokenPath) : undefined;
  const http = new HttpClient({ route: routeOf(config.getCurrentCluster()?.proxyUrl) });
  return new Api({ config, tokenFile, http }, url.href.replace(/\/$/, ""), where);
}

/** The library does not read `tokenFile`. As for kubectl, a relative path starts at the kubeconfig's folder. */
function tokenPathIn(kubeconfig: string, userName: string): string | undefined {
  const { users } = parse(readFileSync(kubeconfig, "utf8"), { merge: true, logLevel: "silent" }) as {
    users?: { name: string; user?: { tokenFile?: unknown } }[];
  };
  const path = users?.find(({ name }) => name === userName)?.user?.tokenFile;
  return path ? resolve(dirname(kubeconfig), String(path)) : undefined;
}

function routeOf(proxyUrl: string | undefined): ProxyMode {
  try {
    return proxyUrl ? parseProxy({ source: "the kubeconfig's proxy-url", text: proxyUrl }, 80) : "cluster";
  } catch (error) {
    throw invalid(messageOf(error));
  }
}

function readKubeconfig(config: KubeConfig, path: string): void {
  try {
    config.loadFromFile(path);
  } catch (error) {
    // The parser's message quotes the file, which holds secrets.
    const line = (error as { mark?: { line: number } }).mark?.line;
    const malformed = `${path}${line === undefined ? "" : ` line ${line + 1}`} is not valid; try it with kubectl`;
    throw invalid(`kubernetes.kubeconfig: ${codeOf(error) ? messageOf(error) : malformed}`);
  }
}
