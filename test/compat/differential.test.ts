import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { XMLParser } from "fast-xml-parser";
import { afterAll, beforeAll, expect, test } from "vitest";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { startCluster, YarnRest } from "../support/yarn-rest.ts";
import { converse } from "./differential-requests.ts";
import { startHadoop } from "./support/hadoop.ts";

/** Every difference that may be found, under words that docs/reference/yarn.md must have where it gives the reason. */
const allowed: Record<string, RegExp> = {
  "has only `memory` and `vCores`": /only Hadoop has .*\/maximum-resource-capability\/resourceInformations/,
  "The empty list": /^GET \/apps\b.* => only (Hadoop has \/apps:object|Creel has \/apps(:null|\/app:array))$/,
  "A value that cannot be read": /(is no number|"priority":"high"}|"tomorrow"}}) => 20[02] in Hadoop, 400 in Creel$/,
  "A near miss of a member's name": /a misspelt member => 202 in Hadoop, 400 in Creel$/,
  "What Creel cannot honour":
    /with (service data|a log aggregation context|.* another scheme) => 202 in Hadoop, 400 in Creel$/,
  "Every error has a `RemoteException` body": / => only Creel has \/RemoteException/,
  "Node labels": /^GET \/get-node-labels => 200 in Hadoop, 400 in Creel$/,
  "`schedulerInfo.health`": /only Hadoop has \/scheduler\/schedulerInfo\/health/,
  "`deSelects=appNodeLabelExpression`": /deSelects=.* => only Hadoop has \/apps\/app(\[\])?\/appNodeLabelExpression/,
};

const sandbox = new Sandbox();
let hadoop;
let exchanges;
let differences;

beforeAll(async () => {
  const path = sandbox.write("input.txt", "text");
  const timestamp = Math.floor(statSync(path).mtimeMs);
  const file = { resource: pathToFileURL(path).href, type: "FILE", visibility: "APPLICATION", size: 4, timestamp };
  hadoop = await startHadoop({
    "yarn.scheduler.capacity.root.queues": "default,etl,team",
    "yarn.scheduler.capacity.root.etl.capacity": 25,
    "yarn.scheduler.capacity.root.team.capacity": 25,
    "yarn.scheduler.capacity.root.team.queues": "reports",
    "yarn.scheduler.capacity.root.team.reports.capacity": 100,
  });
  const { rest } = await startCluster(sandbox, {
    queues: "{ default: {}, etl: {}, team.reports: {} }",
    agent: ["--resources", "cpus:16;mem:16384"],
  });
  const [theirs, ours] = [await converse(new YarnRest(hadoop.url), file), await converse(rest, file)];
  exchanges = [...theirs].map(([name, reply]) => ({ name, hadoop: reply, creel: ours.get(name) }));
  differences = exchanges.flatMap(differencesIn);
});
afterAll(() => Promise.all([hadoop?.stop(), sandbox.close()]));

/** Each member's path and JSON type. For XML, each element's and attribute's path. */
function shapeOf({ json, text }) {
  const shape = new Set();
  const visit = (value, path) => {
    const type = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
    if (path) shape.add(json ? `${path}:${type}` : path);
    if (type === "array") for (const item of value) visit(item, json ? `${path}[]` : path);
    if (type === "object") for (const [name, member] of Object.entries(value)) visit(member, `${path}/${name}`);
  };
  if (json) visit(json, "");
  else if (text.startsWith("<?xml")) visit(new XMLParser({ ignoreAttributes: [/^xmlns/] }).parse(text), "");
  return shape;
}

function differencesIn({ name, hadoop, creel }) {
  if (hadoop.status >= 500) return [];
  if (hadoop.status !== creel.status) return [`${name} => ${hadoop.status} in Hadoop, ${creel.status} in Creel`];
  const [theirs, ours] = [hadoop, creel].map((reply) =>
    shapeOf(reply).add(reply.headers.has("location") && "Location"),
  );
  return [
    ...[...theirs].filter((member) => !ours.has(member)).map((member) => `${name} => only Hadoop has ${member}`),
    ...[...ours].filter((member) => !theirs.has(member)).map((member) => `${name} => only Creel has ${member}`),
  ];
}

test("statuses, members and JSON types equal Hadoop's, but for the listed differences", () => {
  expect(differences.filter((found) => !Object.values(allowed).some((pattern) => pattern.test(found)))).toEqual([]);
});

test("/metrics has exactly Hadoop's members", () => {
  const metrics = exchanges.filter(({ name }) => name.startsWith("GET /metrics"));
  expect(metrics.map(({ hadoop }) => hadoop.status)).toEqual([200, 200, 200, 200]);
  expect(metrics.flatMap(differencesIn)).toEqual([]);
});

test("each bean of /jmx, and each of its attributes, is one of Hadoop's, and a query finds the same ones", async () => {
  const ask = (query: string) =>
    Promise.all([hadoop.url, sandbox.url].map((url) => fetch(`${url}/jmx?${query}`).then((reply) => reply.json())));
  const [theirs, ours] = (await ask("")).map(({ beans }) => new Map(beans.map((bean) => [bean.name, bean])));
  const typesIn = (bean) => Object.entries(bean).map(([name, value]) => `${name}:${typeof value}`);
  expect(ours.size).toBe(7);
  for (const [name, bean] of ours) {
    expect(typesIn(theirs.get(name) ?? {}), name).toEqual(expect.arrayContaining(typesIn(bean)));
    expect(bean.modelerType).toBe(theirs.get(name).modelerType);
  }
  const named = "Hadoop:service=ResourceManager,name=";
  const nodeOf = (beans) => JSON.parse(beans.get(`${named}RMNMInfo`).LiveNodeManagers)[0];
  expect(typesIn(nodeOf(ours))).toEqual(typesIn(nodeOf(theirs)));
  for (const query of [
    `qry=${named}QueueMetrics,*`,
    "qry=H*:q1=te?m,name=Queue*,*",
    `get=${named}ClusterMetrics::NumLostNMs`,
  ]) {
    const [expected, found] = (await ask(query)).map(({ beans }) => beans.map(({ name }) => name).sort());
    expect(found, query).toEqual(expected);
  }
});

test("where Hadoop answers a mistake with a 5xx, Creel answers with a 4xx", () => {
  const crashes = exchanges.filter(({ hadoop }) => hadoop.status >= 500);
  expect(crashes.length).toBeGreaterThan(0);
  expect(crashes.filter(({ creel }) => Math.floor(creel.status / 100) !== 4).map(({ name }) => name)).toEqual([]);
});

test.each(Object.entries(allowed))("the difference in %s is real, and is in the docs", (words, pattern) => {
  expect(differences).toContainEqual(expect.stringMatching(pattern));
  expect(readFileSync(join(projectRoot, "docs/reference/yarn.md"), "utf8")).toContain(words);
});
