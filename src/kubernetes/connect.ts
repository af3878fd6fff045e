import { KubeConfig } from "@kubernetes/client-node";
import { invalid, quote } from "../config/wording.ts";
import { messageOf } from "../core/model/errors.ts";
import type { KubernetesSettings } from "../core/model/pods.ts";
import { codeOf } from "../system/errors.ts";
import { Api } from "./api.ts";

/** Only the named kubeconfig, or the server's own pod. Pods are never made in whatever cluster kubectl last used. */
export function connect({ kubeconfig, context, namespace }: KubernetesSettings): Api {
  const config = new KubeConfig();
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
  return new Api(config, url.href.replace(/\/$/, ""), where);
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
