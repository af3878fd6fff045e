import { execFile } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { projectRoot } from "../support/sandbox.js";
import { installFromCondaForge, runProgram } from "./support/install.js";
import { deployed, type Kubernetes, startKubernetes } from "./support/kubernetes.ts";
import { installDocker } from "./support/kubernetes-images.ts";
import { example } from "./support/manual/examples.ts";

// The examples of docs/reference/kubernetes.md, unchanged. The project's folder must be readable by every user.

const uids = { root: 0, "an ordinary user": 65534 };

let kubernetes: Kubernetes;
let folder: string;
let nodes: Record<string, string>;

beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "creel-manual-"));
  chmodSync(folder, 0o755);
  kubernetes = await startKubernetes();
  await kubernetes.startAddOns();

  // Copies, because the cache is in root's home.
  await runProgram("cp", ["-a", dirname(await installFromCondaForge("node", ["nodejs=24"])), join(folder, "node")]);
  nodes = { "this Node": dirname(process.execPath), "Node 24": join(folder, "node/bin") };
  mkdirSync(join(folder, "bin"));
  copyFileSync(kubernetes.kubectlProgram, join(folder, "bin/kubectl"));
  symlinkSync(join(projectRoot, "bin/creel.js"), join(folder, "bin/creel"));
  writeFileSync(join(folder, "kubeconfig"), await kubernetes.kubectl("config", "view", "--flatten"));

  // A clone that only its owner may read.
  const clone = 'umask 077; mkdir "$0"; git ls-files -z | xargs -0 cp --parents -t "$0"; chown -R 65534 "$0"';
  await runProgram("sh", ["-ec", clone, join(folder, "clone")], projectRoot);

  // Only root can build without an engine, so the other user's `docker` leaves root's image as it is.
  const docker = await installDocker(join(folder, "images"), kubernetes.folder);
  writeFileSync(join(folder, "bin/docker"), `#!/bin/sh\n[ $(id -u) != 0 ] || exec '${docker}' "$@"\n`, { mode: 0o755 });
});

afterAll(async () => {
  await kubernetes?.close();
  await runProgram("rm", ["-rf", "--one-file-system", folder]);
});

/** Runs lines in the clone, up to the first that fails. What they leave in the background ends with them. */
async function paste(lines: string, user = "root", node = "this Node") {
  const uid = uids[user];
  const home = mkdtempSync(join(folder, "home-"));
  chmodSync(home, 0o777);
  const PATH = [join(folder, "bin"), nodes[node], "/usr/bin"].join(":");
  const [program, ...args] = [
    ...kubernetes.prefix,
    ...["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups", "--pdeathsig=TERM"],
    ...["bash", "-ec", `trap 'jobs -pr | xargs -r kill; wait' EXIT\n${lines}`],
  ];
  // The copy of Node would look for OpenSSL's settings in root's home.
  const env = { PATH, HOME: home, KUBECONFIG: join(folder, "kubeconfig"), OPENSSL_CONF: "/dev/null" };
  const options = { cwd: join(folder, "clone"), env, timeout: 840_000 };
  return (await promisify(execFile)(program, args, options)).stdout;
}

const unameOfPod = /^Linux creel-general-\w+ .* GNU\/Linux$/m;

test.for([
  ["root", "this Node"],
  ["root", "Node 24"],
  ["an ordinary user", "this Node"],
  ["an ordinary user", "Node 24"],
])("the commands lead from an empty cluster to a job in a pod, as %s with %s", async ([user, node]) => {
  await kubernetes.kubectl("delete", "-f", deployed("rbac.yaml"));
  await kubernetes.addVolume("50Gi");
  expect(await paste(example.kubernetes, user, node)).toMatch(unameOfPod);
});

test("the Dockerfile's command for Spark adds Java and Python", async () => {
  const [command] = /docker build .*PACKAGES.*/.exec(readFileSync(join(projectRoot, "deploy/Dockerfile"), "utf8"));
  const printed = await paste(command);
  expect(printed).toContain("Setting up openjdk-17-jre-headless");
  expect(printed).toContain("Setting up python3 ");
});

/** The commands that lead to a server that is there, without the job at their end. */
const connect = example.kubernetes.split("\n\n")[1].replace(/^creel run .*\n/m, "");
const largeJob = "creel run --cpus 4 --mem 16G -- uname -a";

test("that server reloads the example of pools, and runs a job that only the new size fits", async () => {
  const patch = JSON.stringify({ data: { "creel.yaml": example.pools } });
  await kubernetes.kubectl("patch", "-n", "creel", "configmap/creel", "-p", patch);
  const mounted = () => kubernetes.kubectl("exec", "-n", "creel", "creel-0", "--", "cat", "/etc/creel/creel.yaml");
  await expect.poll(mounted, { interval: 2000 }).toBe(example.pools);
  expect(await paste(`${connect}creel config reload\n${largeJob}`)).toMatch(unameOfPod);
});

test("after a restart, which moves the server to a new address, the same pod serves it", async () => {
  const [before] = (await paste(connect + largeJob)).match(unameOfPod);
  await kubernetes.kubectl("delete", "pod", "-n", "creel", "creel-0");
  await expect.poll(() => kubernetes.list("pods", "creel")).toMatchObject([{ status: { phase: "Running" } }]);
  expect(await paste(connect + largeJob)).toContain(before);
});
