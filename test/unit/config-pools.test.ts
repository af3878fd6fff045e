import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { parseResourcesFlag } from "../../src/config/cluster/node-flags.ts";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { podManifest } from "../../src/kubernetes/manifests.ts";
import { folderWith } from "../support/hadoop-conf.ts";

const read = (text: string) => readSettingsFile(join(folderWith({ "creel.yaml": text }), "creel.yaml"));
const project = (path: string) => readFileSync(join(import.meta.dirname, "../..", path), "utf8");

/** Each key is on a line of its own, from line 3 on. */
function pool(change = {}, name = "general") {
  const keys = { size: "{ cpus: 2, mem: 4G }", max: 5, template: "{ spec: { containers: [{ image: creel }] } }" };
  const lines = Object.entries({ ...keys, ...change }).flatMap(([key, value]) => (value ? `    ${key}: ${value}` : []));
  return ["pools:", `  ${name}:`, ...lines].join("\n");
}
const spec = (more: string) => ({ template: `{ spec: { containers: [{ image: creel }], ${more} } }` });
const agentOf = (text: string) => podManifest("pod", read(text).pools[0], "id", ["http://a:1"]).spec.containers[0];

test("a pool has defaults, and its kubeconfig is found beside the file", () => {
  const { pools, kubernetes } = read(
    `${pool({ attributes: "{ os: 5.10 }" })}\nkubernetes: { kubeconfig: kube/config }`,
  );
  expect(pools).toMatchObject([{ name: "general", min: 0, max: 5, idleTimeoutMs: 300_000, runAs: null }]);
  expect(pools[0].attributes).toEqual({ os: "5.10", pool: "general" });
  expect(kubernetes.kubeconfig).toMatch(/^\/.+\/kube\/config$/);
});

test("only what makes a different pod changes a pool's revision", () => {
  const revision = (change) => read(pool(change)).pools[0].revision;
  expect(revision({ min: 1, max: 9, idleTimeout: "1h" })).toBe(revision({}));
  expect(revision({ attributes: "{ a: b, c: d }", ...spec("priority: 1, dnsConfig: { a: 1, b: 2 }") })).toBe(
    revision({ attributes: "{ c: d, a: b }", ...spec("dnsConfig: { b: 2, a: 1 }, priority: 1") }),
  );
  const changes = [
    {},
    { size: "{ cpus: 3, mem: 4G }" },
    { attributes: "{ a: b }" },
    { runAs: "bo" },
    spec("priority: 1"),
    spec("tolerations: [a, b]"),
    spec("tolerations: [b, a]"),
  ];
  expect(new Set(changes.map(revision)).size).toBe(changes.length);
});

test.each([
  [pool({}, "Big_Ones"), 'line 2: pools.Big_Ones: "Big_Ones" cannot be part of a pod\'s name'],
  [pool({ max: "" }), "line 2: pools.general.max: is missing"],
  [pool({ maximum: 5 }), 'line 6: pools.general.maximum: unknown key; did you mean "max"'],
  [pool({ min: 6 }), "line 6: pools.general.min: is above max"],
  [pool({ size: "{ cpus: 2 }" }), "line 3: pools.general.size.mem: is missing"],
  [pool({ attributes: "{ pool: a }" }), "line 6: pools.general.attributes.pool: is built in"],
  [pool({ attributes: '{ a: "b;c" }' }), 'line 6: pools.general.attributes.a: must have no ";"'],
  [pool({ attributes: '{ a: "[9-1]" }' }), "line 6: pools.general.attributes.a: the ranges are malformed"],
  [pool({ runAs: "root" }), "line 6: pools.general.runAs: would let jobs read the agent's token"],
  [
    pool({ template: "{ containers: [] }" }),
    'line 5: pools.general.template.containers: unknown key; it belongs under "spec"',
  ],
  [pool({ template: "{ spec: { containers: [{ name: a }] } }" }), "template.spec.containers[0].image: is missing"],
  [
    pool(spec("automountServiceAccountToken: true")),
    "line 5: pools.general.template.spec.automountServiceAccountToken: must be false",
  ],
  [pool(spec("restartPolicy: Always")), "template.spec.restartPolicy: must be Never"],
  ["kubernetes:\n  namespace: a/b", "line 2: kubernetes.namespace: cannot name a namespace"],
  ["kubernetes:\n  context: prod", "line 2: kubernetes.context: is part of a kubeconfig"],
])("%j is refused", (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test("a pod asks Kubernetes for its size and the agent's memory, and its agent offers exactly the size", () => {
  const { resources, args } = agentOf(pool({ size: "{ cpus: 0.5, mem: 1G, gpus: 2, custom: { licence: 1 } }" }));
  expect(resources).toMatchObject({ requests: { cpu: "500m", memory: "1280Mi" }, limits: { "nvidia.com/gpu": 2 } });
  const offered = parseResourcesFlag(args.find((arg) => arg.startsWith("--resources=")).slice(12));
  expect(offered).toEqual({
    milliCpu: 500,
    memoryMiB: 1024,
    counts: { gpus: 2, licence: 1 },
    portRanges: [[31000, 32000]],
  });
});

test("what a template says stands, with its types", () => {
  const own = "image: creel, args: [--cache-size, 5], tty: true, resources: { limits: { cpu: 1, amd.com/gpu: 1 } }";
  const agent = agentOf(
    pool({ size: "{ cpus: 2, mem: 1G, gpus: 1 }", template: `{ spec: { containers: [{ ${own} }] } }` }),
  );
  expect([agent.tty, agent.args.slice(-2)]).toEqual([true, ["--cache-size", "5"]]);
  expect(agent.resources).toEqual({
    requests: { memory: "1280Mi", "ephemeral-storage": "4101Mi" },
    limits: { cpu: 1, memory: "3328Mi", "amd.com/gpu": 1 },
  });
});

const agentWith = (own: string, size = "{ cpus: 1, mem: 1G }") =>
  agentOf(pool({ size, template: `{ spec: { containers: [{ image: creel, ${own} }] } }` }));

test.for([
  ["{ cpus: 1, mem: 1G }", "", "1280Mi", "3328Mi"],
  ["{ cpus: 8, mem: 16G }", "", "16640Mi", "24832Mi"],
  ["{ cpus: 1, mem: 1G }", "resources: { limits: { memory: 1Gi } }", undefined, "1Gi"],
])("a pod's memory limit leaves room for a job's burst: %s %s", ([size, own, request, limit]) => {
  const { requests, limits } = agentWith(own, size).resources;
  expect([requests.memory, limits.memory]).toEqual([request, limit]);
});

test.for([
  ["", "8192Mi", ["--cache-size=4096M"]],
  ["args: [--cache-size=1G, --cache-size=50G]", "55296Mi", ["--cache-size=1G", "--cache-size=50G"]],
  ['args: ["--cache-size=$(SIZE)"]', "8192Mi", ["--cache-size=4096M", "--cache-size=$(SIZE)"]],
  ["resources: { requests: { ephemeral-storage: 100Gi } }", "100Gi", ["--cache-size=51200M"]],
  ["resources: { requests: { ephemeral-storage: 2e9 } }", 2e9, ["--cache-size=953M"]],
  ["resources: { limits: { ephemeral-storage: 2G } }", undefined, ["--cache-size=953M"]],
  ["volumeMounts: [{ name: own, mountPath: /var/lib/creel/agent }]", undefined, []],
])("a pod asks for the disk that its cache and working folders take: %s", ([own, request, flags]) => {
  const { resources, args } = agentWith(own);
  expect(resources.requests["ephemeral-storage"]).toBe(request);
  expect(args.filter((arg) => arg.startsWith("--cache-size"))).toEqual(flags);
});

test("the pools in the docs and in the manifests are valid", () => {
  const [configMap] = parseAllDocuments(project("deploy/kubernetes/server.yaml"));
  expect(read(configMap.toJS().data["creel.yaml"]).pools).toHaveLength(1);
  expect(read(/```yaml.*?\n(.*?)```/s.exec(project("docs/reference/kubernetes.md"))[1]).pools).toHaveLength(2);
});
