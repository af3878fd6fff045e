import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createConnection, createServer } from "node:net";
import { pipeline } from "node:stream";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { parseAllDocuments } from "yaml";
import { connect } from "../../src/kubernetes/connect.ts";
import { PodWatch } from "../../src/kubernetes/pod-watch.ts";
import { attemptsThatGetThrough } from "../support/attempts.ts";
import { expectRefusal, runningContainers } from "../support/processes.ts";
import { address, deployed, type Kubernetes, poolsNamespace, startKubernetes } from "./support/kubernetes.ts";
import { newPoolCluster } from "./support/pools.ts";
import { TestPostgres } from "./support/postgres.js";
import { startS3 } from "./support/s3.ts";
import { installSpark, rightSums, submitSpark } from "./support/spark.ts";

let kubernetes: Kubernetes;
beforeAll(async () => {
  kubernetes = await startKubernetes();
  await kubernetes.allowHostFolders();
});
afterAll(() => kubernetes?.close());

const service = { type: "service", command: "sleep 3000" };
const deletePod = (name: string) => kubernetes.kubectl("delete", "pod", name, "-n", poolsNamespace);
const slowly = { interval: 500 };

test("in a pod each user has a uid, and no attempt on another gets through; with one account for all, the agent refuses", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  cluster.configure({ general: { size: { cpus: 2, mem: 512 }, max: 1, runAs: "nobody" } });
  await cluster.start();
  const job = await box.submit({ command: "whoami" });
  await expect
    .poll(async () => (await cluster.why(job)).message)
    .toMatch(/has to keep users apart.*leave out --run-as/);

  await cluster.reload({ general: { size: { cpus: 2, mem: 512 }, max: 1 } });
  await box.finished(job);
  expect([await box.log(job), await cluster.nodes()]).toMatchObject(["admin\n", [{ separation: "uid" }]]);
  expect(await attemptsThatGetThrough(box, ["/proc/1/environ", "/var/lib/creel/agent/node-copy.json"])).toEqual([]);
});

test("a pool grows from zero, runs a job, replaces a deleted pod, and shrinks to zero with the logs readable", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  // A group that may then read every volume.
  const template = { spec: { ...kubernetes.podSpec(), securityContext: { fsGroup: 65534 } } };
  cluster.configure({ general: { idleTimeout: "2s", attributes: { disk: "ssd" }, template } }, { nodeTimeout: "1h" });
  const server = await cluster.start();
  expect(await cluster.pods()).toEqual([]);

  const secrets = "grep -RaE 'creel_[0-9a-f]{12}_' /run/creel /proc/[0-9]*/environ; ls /var/run/secrets/kubernetes.io";
  const command = `echo $CREEL_RACK $(id -un) $({ ${secrets}; } 2>/dev/null | wc -c)`;
  const job = await box.submit({ command, instances: 2, placement: { gang: true, require: { disk: "ssd" } } });
  expect(await cluster.why(job)).toMatchObject({ reason: "poolGrowing", waitingHelps: true });
  expect(await box.finished(job)).toMatchObject({ state: "succeeded" });

  const saving = "trap 'sleep 3; echo saved; exit 0' TERM; echo ready; sleep 3000 & wait";
  const kept = await box.submit({ ...service, command: saving });
  const [first] = await runningContainers(box, kept);
  await expect.poll(cluster.pods, slowly).toEqual([first.node]);
  expect(await cluster.nodes()).toMatchObject([{ name: first.node, rack: "zone-a", attributes: { pool: "general" } }]);
  expect(server.stderr.match(/created pod/g)).toHaveLength(2);

  await expect.poll(() => box.log(kept)).toBe("ready\n");
  await deletePod(first.node);
  await expect
    .poll(() => box.containers(kept))
    .toMatchObject([{ exit: { cause: "lost", code: 0, message: "its pod was deleted" } }, { state: "running" }]);
  await expect.poll(cluster.nodes).toMatchObject([{ name: (await box.containers(kept))[1].node }]);
  expect(await box.log(kept)).toBe("ready\nsaved\n");

  await box.kill(kept);
  await cluster.expectNothingLeft();
  expect((await cluster.creel("logs", job)).stdout.match(/zone-a admin 0\n/g)).toHaveLength(2);
  expect(server.stderr).not.toMatch(/creel_[0-9a-f]{12}_|eyJ/);
});

test("`why` has Kubernetes' reason for a Pending pod, a quota and an agent that ends, and a reload mends them", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  const spec = kubernetes.podSpec();
  const withAgent = (change: object) => ({
    template: { spec: { ...spec, containers: [{ ...spec.containers[0], ...change }] } },
  });
  cluster.configure({}, { kubernetes: undefined });
  await cluster.start();
  const job = await box.submit({ command: "echo done" });
  const message = async () => (await cluster.why(job))?.message;

  await cluster.reload({ general: withAgent({ resources: { requests: { cpu: 5000 } } }) });
  await expect.poll(message).toMatch(/pod creel-general-\w+ is Pending \(Unschedulable: .*Insufficient cpu/);
  expect((await cluster.creel("why", job)).stdout).toMatch(/Insufficient cpu.*\nWaiting can help/);
  expect(await cluster.pods()).toHaveLength(1);

  await cluster.reload({ general: withAgent({ image: "localhost/missing:test", imagePullPolicy: "Never" }) });
  await expect.poll(message).toMatch(/is Pending \(ErrImageNeverPull: .*localhost\/missing/);

  await cluster.reload({ general: { runAs: "absent" } });
  await expect.poll(message).toMatch(/ended with exit code \d+ .*this machine has no user "absent"/);

  await kubernetes.kubectl("create", "quota", "none", "--hard=pods=0", "-n", poolsNamespace);
  await expect.poll(async () => (await kubernetes.list("resourcequotas"))[0].status.used, slowly).toBeDefined();
  await cluster.reload({ general: { idleTimeout: "1s" } });
  await expect.poll(message).toMatch(/exceeded quota: none/);
  expect(await cluster.why(job)).toMatchObject({ reason: "poolStalled", waitingHelps: true });

  await kubernetes.kubectl("delete", "quota", "none", "-n", poolsNamespace);
  expect(await box.finished(job)).toMatchObject({ state: "succeeded" });
  await cluster.expectNothingLeft();
});

test("a pod that dies soon after it joined is replaced after a pause, and so is one that never joins", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  cluster.configure({ general: { max: 1 } }, { nodeTimeout: "10s" });
  const server = await cluster.start();
  const kept = await box.submit(service);
  const message = async () => (await cluster.why(kept))?.message;
  const [{ node }] = await runningContainers(box, kept);
  const told = expect.poll(message).toMatch(new RegExp(`but pod ${node} ended with exit code`));
  await Promise.all([
    told,
    kubernetes.kubectl("exec", "-n", poolsNamespace, node, "--", "sh", "-c", "kill 1").catch(String),
  ]);
  await expect.poll(() => box.containers(kept)).toMatchObject([{ exit: { cause: "lost" } }, { state: "running" }]);
  await box.kill(kept);

  const spec = kubernetes.podSpec();
  Object.assign(spec.containers[0], { args: [`--server=http://${address}:6444`] });
  await cluster.reload({ general: { min: 1, max: 1, template: { spec } } }, { nodeTimeout: "10s" });
  const [, givenUp] = await server.printed(/pod (\S+) was given up, as its agent ran and did not join/);
  await expect.poll(cluster.pods, slowly).toEqual([expect.not.stringMatching(givenUp)]);
  await cluster.reload({});
  await cluster.expectNothingLeft();
});

test("a job's burst of memory is ended by the agent, before the pod's limit would end its neighbours too", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  cluster.configure({ general: { max: 1 } });
  await cluster.start();
  const kept = await box.submit({ ...service, resources: { cpus: 0.5, mem: 32 } });
  const [{ node, id }] = await runningContainers(box, kept);
  const grow = "const held = Buffer.alloc(2 ** 30, 1); fs.writeFileSync('/tmp/grown', ''); setTimeout(() => held, 6e5)";
  const command = `until [ -e /tmp/go ]; do sleep 0.1; done; ${process.execPath} -e "${grow}"; touch /tmp/grown`;
  const burst = await box.submit({ command, resources: { cpus: 0.5, mem: 480 } });
  await runningContainers(box, burst);

  // The agent is held, so that the whole burst falls between two of its looks, however slow this machine is.
  const script = `agent=$(pgrep -oP 1); kill -STOP $agent; touch /tmp/go; until [ -e /tmp/grown ]; do sleep 0.1; done
    kill -CONT $agent; cat /sys/fs/cgroup/memory/memory.oom_control`;
  // On cgroup v1 the kernel kills only the job, but it counts the kill that on v2 would have taken the whole pod.
  expect(await kubernetes.kubectl("exec", "-n", poolsNamespace, node, "--", "sh", "-c", script)).toMatch(
    /^oom_kill 0$/m,
  );
  await box.finished(burst);
  expect(await box.containers(burst)).toMatchObject([{ exit: { cause: "outOfMemory" } }]);
  expect(await runningContainers(box, kept)).toMatchObject([{ id }]);
});

test("a new leader adopts the pods and leaks none, and another cluster in the namespace is left alone", async () => {
  const neighbour = newPoolCluster(kubernetes);
  neighbour.configure({ general: { min: 1, idleTimeout: "1s" } });
  await neighbour.start();
  await expect.poll(neighbour.nodes).toMatchObject([{ state: "active" }]);
  const [theirs] = await neighbour.pods();

  const postgres = await TestPostgres.start({ prefix: kubernetes.prefix });
  onTestFinished(() => postgres.close());
  const s3 = await startS3({ prefix: kubernetes.prefix });
  onTestFinished(() => s3.close());
  const shared = [
    ["--blobs", "s3://creel/pools"],
    { ...s3.env, CREEL_DATABASE: await postgres.newDatabase() },
  ] as const;
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  cluster.configure({ general: { idleTimeout: "5s" } }, { nodeTimeout: "1h" });
  const leader = await cluster.start("first", ...shared);
  const standby = await cluster.start("second", ...shared);
  const kept = await box.submit({ ...service, instances: 2 });
  const [survivor, doomed] = await runningContainers(box, kept, 2);
  expect(standby.stderr).not.toContain("created pod");

  await leader.kill();
  await deletePod(doomed.node);
  await cluster.turnTo("second");
  await expect.poll(async () => (await box.request("GET", "/readyz")).status).toBe(200);
  await expect
    .poll(() => box.containers(kept))
    .toMatchObject([{ id: survivor.id, state: "running" }, { exit: { cause: "lost" } }, { state: "running" }]);
  await expect.poll(cluster.nodes).toMatchObject([{ state: "active" }, { state: "active" }]);
  expect(standby.stderr.match(/created pod/g)).toHaveLength(1);

  await box.kill(kept);
  await expect.poll(cluster.pods, slowly).toEqual([theirs]);
  expect(await neighbour.nodes()).toMatchObject([{ name: theirs, state: "active" }]);
  await neighbour.reload({});
  await neighbour.expectNothingLeft();
  await cluster.expectNothingLeft();
});

test("work goes on without the API server, through a restart of Creel's too, and an evicted pod is lost", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  cluster.configure({ general: { size: { cpus: 2, mem: 1024 }, idleTimeout: "1s" } }, { nodeTimeout: "1h" });
  const server = await cluster.start();
  const kept = await box.submit(service);
  const [container] = await runningContainers(box, kept);

  await kubernetes.stopApi();
  await server.printed(/the pools stay as they are/);
  await server.kill();
  await (await cluster.start()).printed(/10.200.0.1:6443 cannot be reached.*starts without it/);
  expect(await box.run({ command: "echo $CREEL_NODE" })).toMatchObject({ stdout: `${container.node}\n` });
  const large = await box.submit({ command: "true", resources: { cpus: 2 } });
  await expect.poll(async () => (await cluster.why(large)).message).toMatch(/cannot be reached/);

  await kubernetes.startApi();
  expect(await box.finished(large)).toMatchObject({ state: "succeeded" });
  expect(await box.containers(kept)).toMatchObject([{ state: "running" }]);

  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name: container.node } };
  const path = `/api/v1/namespaces/${poolsNamespace}/pods/${container.node}/eviction`;
  await kubernetes.kubectl("create", "--raw", path, "-f", box.write("eviction.json", JSON.stringify(eviction)));
  await expect
    .poll(async () => (await box.containers(kept))[0].exit?.message)
    .toMatch(/^its pod was evicted \(EvictionByEvictionAPI/);
  await box.kill(kept);
  await cluster.expectNothingLeft();
});

test("a wrong address, login, role, namespace or template is named at the start, without the token", async () => {
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  async function expectRefused(reason: RegExp, flags: string[] = [], env = {}) {
    const ended = await cluster.launch("first", flags, env).ended;
    expectRefusal(ended, reason);
    expect(ended.stderr).not.toMatch(/eyJ|hunter2/);
  }

  cluster.configure({ general: {} });
  await expectRefused(/pools need --auth token/, ["--auth", "none", "--host", "127.0.0.1"]);
  await expectRefused(/cannot reach a server on loopback/, ["--host", "127.0.0.1"]);
  box.write("kubeconfig", kubernetes.kubeconfig({ server: `https://${address}:6444` }));
  await expectRefused(/API at https:\/\/10.200.0.1:6444 cannot be reached \(connect ECONNREFUSED/);
  box.write("kubeconfig", kubernetes.kubeconfig({ token: "hunter2" }));
  await expectRefused(/answered: Unauthorized; check the kubeconfig/);
  box.write("kubeconfig", "users:\n  - user: { token: hunter2\nclusters: [");
  await expectRefused(/kubeconfig line \d is not valid/);

  box.write("kubeconfig", kubernetes.kubeconfig());
  cluster.configure({ general: {} }, { kubernetes: undefined });
  const ambient = { KUBECONFIG: box.path("kubeconfig"), KUBERNETES_SERVICE_HOST: "" };
  await expectRefused(/not in a pod; set kubernetes.kubeconfig/, [], ambient);
  cluster.configure({ general: {} }, { kubernetes: { kubeconfig: "kubeconfig", namespace: "default" } });
  await expectRefused(/not let this server create pods in namespace default, .*create secrets in namespace default;/);
  const misspelt = { template: { spec: { ...kubernetes.podSpec(), nodeSelecter: { disk: "ssd" } } } };
  cluster.configure({ general: misspelt });
  await expectRefused(/creel.yaml line 9: pools.general.template: .*unknown field "spec.nodeSelecter"/);

  cluster.configure({ general: {} });
  await cluster.start();
  await expect(cluster.reload({ general: misspelt })).rejects.toThrow(/400 .*nodeSelecter/);
  expect(await box.run({ command: "echo as before" })).toMatchObject({ stdout: "as before\n" });
});

test("a Spark application runs in the pods of a pool that was empty", async () => {
  const home = await installSpark();
  const cluster = newPoolCluster(kubernetes);
  const { box } = cluster;
  const template = { spec: kubernetes.podSpec({ "/spark": home }) };
  cluster.configure({ spark: { size: { cpus: 2, mem: "2G" }, idleTimeout: "2s", template } });
  await cluster.start();
  const { token } = await box.api("POST", "/tokens", { user: "ana" });
  const client = { home: box.dir, prefix: kubernetes.prefix, env: { CREEL_TOKEN: token, SPARK_LOCAL_IP: address } };
  const job = await submitSpark(box, client, { home, homeOnNodes: "/spark", mode: "cluster", phases: ["work"] });
  await job.expectSuccess();
  expect(new Set((await box.containers(job.id)).map(({ node }) => node)).size).toBe(2);
  await cluster.expectNothingLeft();
  expect(await job.reports()).toMatchObject([{ sums: rightSums }]);
});

test("the server of deploy/kubernetes passes pod security, and makes pods as its service account", async () => {
  const { box } = newPoolCluster(kubernetes);
  await kubernetes.kubectl("label", "namespace", poolsNamespace, "pod-security.kubernetes.io/enforce=baseline");
  onTestFinished(async () => void (await kubernetes.allowHostFolders().catch(() => {})));
  const objects = parseAllDocuments(readFileSync(deployed("server.yaml"), "utf8")).map((each) => each.toJS());
  const statefulSet = objects.at(-1);
  const { spec } = statefulSet.spec.template;
  const volumes = [...spec.volumes, { name: "data", emptyDir: {} }];
  const asWritten = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name: "dry", namespace: "creel" },
    spec: { ...spec, volumes },
  };
  await kubernetes.kubectl("create", "--dry-run=server", "-f", "-", [...objects, asWritten]);

  // This cluster has no registry, storage, DNS or Service addresses.
  const host = kubernetes.podSpec();
  const [server] = spec.containers;
  Object.assign(server, host.containers[0], {
    volumeMounts: [...host.containers[0].volumeMounts, ...server.volumeMounts],
  });
  server.volumeMounts.find(({ name }) => name === "config").mountPath = "/config";
  server.args.push("--advertise=$(IP)", "--config=/config/creel.yaml");
  server.env.push(
    { name: "IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } },
    { name: "KUBERNETES_SERVICE_HOST", value: address },
    { name: "KUBERNETES_SERVICE_PORT", value: "6443" },
  );
  spec.volumes = [...volumes, ...host.volumes];
  delete statefulSet.spec.volumeClaimTemplates;
  await kubernetes.allowHostFolders("creel");
  await kubernetes.kubectl("create", "-f", "-", objects);
  onTestFinished(async () => void (await kubernetes.kubectl("delete", "-f", deployed("server.yaml"))));
  const inServer = (...command: string[]) => kubernetes.kubectl("exec", "-n", "creel", "creel-0", "--", ...command);
  await expect.poll(() => inServer("cat", "/var/lib/creel/admin.token"), slowly).toMatch(/^creel_/);
  box.token = (await inServer("cat", "/var/lib/creel/admin.token")).trim();
  const [{ status }] = await kubernetes.list("pods", "creel");
  box.url = `http://${status.podIP}:8088`;
  box.connection = { socketPath: await kubernetes.socketTo(8088, status.podIP) };

  const job = await box.submit({ command: "true" });
  const ours = { metadata: { labels: { "creel/pool": "general" } } };
  await expect.poll(() => kubernetes.list("pods"), slowly).toMatchObject([ours]);
  await box.kill(job);
});

/** A watch in this process, on pods that are never scheduled. Its requests are the real ones, and are counted. */
async function watchIdlePods(names: string[]) {
  const { box } = newPoolCluster(kubernetes);
  const socket = await kubernetes.socketTo(6443);
  const relay = createServer((near) => pipeline(near, createConnection(socket), near, () => {})).listen(0, "127.0.0.1");
  await once(relay, "listening");
  const stopping = new AbortController();
  onTestFinished(() => {
    stopping.abort();
    relay.close();
  });
  const server = `https://127.0.0.1:${relay.address().port}`;
  const kubeconfig = box.write("kubeconfig", kubernetes.kubeconfig({ server }));
  const api = await connect({ kubeconfig, context: null, namespace: null });
  const create = (...more: string[]) => {
    const spec = { containers: [{ name: "idle", image: "none" }], schedulingGates: [{ name: "never" }] };
    const pods = more.map((name) => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name, labels: { set: "a" } },
      spec,
    }));
    return kubernetes.kubectl("create", "-n", poolsNamespace, "-f", "-", pods);
  };
  await create(...names);

  const stream = api.stream.bind(api);
  const [pages, watches] = [vi.spyOn(api, "call"), vi.spyOn(api, "stream")];
  const watch = new PodWatch(api, "set=a", { pageSize: 2, watchSeconds: 1 });
  const news = [];
  watch.on("failed", (problem) => news.push(problem)).on("recovered", () => news.push("recovered"));
  void watch.run(stopping.signal);
  return { watch, stream, pages, watches, news, create, seen: () => [...(watch.pods?.keys() ?? [])].join("") };
}

test("the watch reads a list in pages, goes on where it ended, and lists again when its version has expired", async () => {
  const { stream, pages, watches, news, create, seen } = await watchIdlePods(["a", "b", "c", "d", "e"]);
  await expect.poll(() => watches.mock.calls.length).toBeGreaterThan(2);
  await Promise.all([create("f"), deletePod("a")]);
  await expect.poll(seen).toBe("bcdef");
  expect(pages).toHaveBeenCalledTimes(3);

  // An error event makes the reader leave a stream that may still be open, which must not end the process.
  for await (const _ of stream(watches.mock.calls[0][0], 60, { query: { watch: true } }, () => {})) break;

  // A young API server remembers every version, and a restarted one none from before. The next watch waits for that.
  const restarted = new Promise((resolve, reject) => {
    watches.mockImplementationOnce(async function* (...call) {
      await deletePod("b").then(kubernetes.stopApi).then(kubernetes.startApi).then(resolve, reject);
      yield* stream(...call);
    });
  });
  await restarted;
  await expect.poll(seen).toBe("cdef");
  expect(pages).toHaveBeenCalledTimes(5);
  await create("g");
  await expect.poll(seen).toBe("cdefg");
  expect(news).toEqual([]);
});

test("a watch that is refused is a problem until one is accepted, however many lists succeed, and backs off", async () => {
  const { watch, news, seen } = await watchIdlePods(["a"]);
  await expect.poll(seen).toBe("a");
  const listedAt = [];
  watch.on("listed", () => listedAt.push(performance.now()));
  const setVerbs = (...value: string[]) => {
    const patch = JSON.stringify([{ op: "replace", path: "/rules/0/verbs", value }]);
    return kubernetes.kubectl("patch", "role", "creel", "-n", poolsNamespace, "--type=json", "-p", patch);
  };
  const restore = async () => void (await setVerbs("create", "delete", "list", "watch"));
  onTestFinished(restore);
  await setVerbs("list");
  await expect.poll(() => listedAt.length).toBe(3);
  expect(listedAt[2] - listedAt[1]).toBeGreaterThan(3900);
  expect(news).toEqual([expect.stringMatching(/cannot watch resource "pods"/)]);
  expect(watch.problem).toBe(news[0]);

  await restore();
  await expect.poll(() => news.slice(1)).toEqual(["recovered"]);
  expect(watch.problem).toBeUndefined();
});
