import { createHash } from "node:crypto";
import { z } from "zod";
import { limits } from "../../model/limits.ts";
import { type PodPool, podPorts, poolAttribute } from "../../model/pods.ts";
import { quote } from "../../util/wording.ts";
import { problemWithCustomName } from "../job/job.ts";
import { problemWithAttributeName } from "../names.ts";
import { type Locate, type Problem, refusal } from "../reader/check.ts";
import { duration, label, mapOf, rule, section, size, text, wholeNumber } from "../reader/fields.ts";
import { largestCount, mostCpus, parseDurationMs, parseMemoryMiB, toMilliCpu } from "../reader/units.ts";
import { checkAttribute } from "./node-flags.ts";

export const zoneLabel = "topology.kubernetes.io/zone";

/** What a timer can count. */
const longestGraceSeconds = 24 * 86_400;
const poolName = /^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/;
const namespaceName = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
const kubernetesName = (most: number) => `use up to ${most} small letters and digits, with "-" between them`;

export const kubernetesSchema = section(
  {
    kubeconfig: label(limits.pathBytes).optional(),
    context: label().optional(),
    namespace: text()
      .check(rule((name) => !namespaceName.test(name) && `cannot name a namespace; ${kubernetesName(63)}`))
      .optional(),
  },
  "{ namespace: creel-pools }",
);

/** Only what Creel itself reads or adds to. Kubernetes checks the rest when the server starts. */
const open = <Fields extends z.ZodRawShape>(fields: Fields, example: string) =>
  z.looseObject(fields, { error: `must be a map, such as ${example}` });
const texts = (example: string) => mapOf(() => undefined, text(), example);
const listOf = <Item extends z.ZodType>(item: Item) => z.array(item, { error: "must be a list" });
const amounts = mapOf(() => undefined, z.union([text(), z.number()], { error: "must be a quantity" }), "{ cpu: 2 }");

const container = open(
  {
    name: label().optional(),
    image: label(),
    args: listOf(text()).optional(),
    env: listOf(open({ name: label(), value: text().optional() }, "{ name: TZ, value: UTC }")).optional(),
    volumeMounts: listOf(open({ mountPath: label() }, "{ name: data, mountPath: /data }")).optional(),
    resources: open(
      { requests: amounts.optional(), limits: amounts.optional() },
      "{ requests: { cpu: 2 } }",
    ).optional(),
    securityContext: open({}, "{ privileged: true }").optional(),
  },
  "{ image: creel }",
);

const template = section(
  {
    metadata: section(
      { labels: texts("{ team: data }").optional(), annotations: texts("{ owner: ana }").optional() },
      "{ labels: { team: data } }",
    ).optional(),
    spec: open(
      {
        containers: listOf(container).min(1, "is empty; the first container is the agent's, and needs an image"),
        volumes: listOf(open({}, "{ name: data, emptyDir: {} }")).optional(),
        nodeSelector: texts("{ disk: ssd }").optional(),
        terminationGracePeriodSeconds: wholeNumber(0, longestGraceSeconds).optional(),
        restartPolicy: z.literal("Never", { error: "must be Never (a pod whose agent ends is replaced)" }).optional(),
        automountServiceAccountToken: z
          .literal(false, { error: "must be false (every job could read that token)" })
          .optional(),
      },
      "{ containers: [{ image: creel }] }",
    ),
  },
  "{ spec: { containers: [{ image: creel }] } }",
);

export type PodTemplate = z.input<typeof template>;

const cpusError = `must be a number from 0.01 to ${mostCpus}`;
const attributeValue = label().check(
  rule((value) => (value.includes(";") || value !== value.trim()) && `must have no ";" and no surrounding spaces`),
  rule((value) => void checkAttribute("", value)),
);

const pool = section(
  {
    size: section(
      {
        cpus: z.number({ error: cpusError }).min(0.01, cpusError).max(mostCpus, cpusError),
        mem: size(4),
        gpus: wholeNumber(0, 1024).optional(),
        custom: mapOf(problemWithCustomName, wholeNumber(0, largestCount), "{ licence: 1 }").optional(),
      },
      "{ cpus: 4, mem: 16G }",
    ),
    attributes: mapOf(problemWithAttributeName, attributeValue, "{ disk: ssd }").optional(),
    min: wholeNumber(0, limits.pods).optional(),
    max: wholeNumber(0, limits.pods),
    idleTimeout: duration(1000, "1s").optional(),
    runAs: text()
      .check(rule((name) => !/^\w[\w.-]{0,31}$/.test(name) && "must be the name of a user in the image"))
      .check(rule((name) => /^(root|0+)$/.test(name) && "would let jobs read the agent's token; name another user"))
      .optional(),
    template,
  },
  "{ size: { cpus: 4, mem: 16G }, max: 10, template: … }",
);

export const poolsSchema = mapOf(
  (name) => (poolName.test(name) ? undefined : `${quote(name)} cannot be part of a pod's name; ${kubernetesName(40)}`),
  pool,
  "{ general: { size: …, max: 10, template: … } }",
  poolName,
);

type WrittenPool = z.input<typeof pool>;

function* contradictions({ min = 0, max, attributes = {}, template }: WrittenPool): Generator<Problem> {
  if (min > max) yield { path: ["min"], message: `is above max, which is ${max}; lower it, or raise max` };
  for (const name of [poolAttribute, "node"].filter((each) => each in attributes))
    yield { path: ["attributes", name], message: "is built in; choose another name" };
  for (const key of Object.keys(template.metadata?.labels ?? {}).filter((each) => each.startsWith("creel/")))
    yield { path: ["template", "metadata", "labels", key], message: "is set by Creel; choose another name" };
}

/** A formatter that reorders the file's keys must not replace every pod. */
function withSortedKeys(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function toPools(written: Record<string, WrittenPool>, rackAttribute: string, locate: Locate): PodPool[] {
  if (Object.keys(written).length > limits.pools)
    throw refusal({ path: ["pools"], message: `has more than ${limits.pools} pools; remove some` }, locate);
  return Object.entries(written).map(([name, each]) => {
    const [problem] = contradictions(each);
    if (problem) throw refusal({ ...problem, path: ["pools", name, ...problem.path] }, locate);
    const { cpus, mem, gpus = 0, custom } = each.size;
    const counts = Object.entries({ gpus, ports: podPorts[1] - podPorts[0] + 1, ...custom });
    const zone = each.template.spec.nodeSelector?.[zoneLabel];
    const makings = {
      size: {
        milliCpu: toMilliCpu(cpus),
        memoryMiB: parseMemoryMiB(mem),
        counts: Object.fromEntries(counts.filter(([, count]) => count > 0)),
      },
      attributes: { ...(zone && { [rackAttribute]: zone }), ...each.attributes, [poolAttribute]: name },
      runAs: each.runAs ?? null,
      template: each.template,
    };
    return {
      name,
      min: each.min ?? 0,
      max: each.max,
      idleTimeoutMs: parseDurationMs(each.idleTimeout ?? "5m"),
      ...makings,
      writtenAt: locate(["pools", name, "template"]),
      revision: createHash("sha256")
        .update(JSON.stringify([makings, rackAttribute], withSortedKeys))
        .digest("hex")
        .slice(0, 12),
    };
  });
}
