import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { editorSchemas } from "../../src/config/editor-schemas.ts";
import { folderWith } from "../support/hadoop-conf.ts";
import { readJobFile } from "../support/job-file.ts";

const root = join(import.meta.dirname, "../..");
const ajv = new Ajv({ allowUnionTypes: true, strictTypes: false, schemas: editorSchemas() });
const parsers = { job: readJobFile, creel: readSettingsFile };

/** What an editor says of the text, and what Creel does. */
function verdicts(kind: string, text: string) {
  const editor = ajv.validate(`${kind}.schema.json`, parse(text, { merge: true }));
  try {
    parsers[kind](join(folderWith({ "file.yaml": text }), "file.yaml"));
    return { editor, parser: true };
  } catch (error) {
    if (error.code !== "invalid") throw error;
    return { editor, parser: false };
  }
}

const examples = readdirSync(join(root, "examples"), { recursive: true }).filter((name) => name.endsWith("job.yaml"));

test.each(examples)("examples/%s passes its schema", (name) => {
  const text = readFileSync(join(root, "examples", name), "utf8");
  expect(verdicts("job", text)).toEqual({ editor: true, parser: true });
});

test.each([
  ["job", "job-file.md"],
  ["creel", "configuration.md"],
])("the %s.yaml that opens %s passes its schema", (kind, page) => {
  const [, text] = /```yaml.*?\n(.*?)```/s.exec(readFileSync(join(root, "docs/reference", page), "utf8"));
  expect(verdicts(kind, text)).toEqual({ editor: true, parser: true });
});

test.each([
  ["job", "{ command: [sleep, 5], name: 007, env: { A: 5.10, B: true, C: null }, tags: [1] }"],
  ["job", "{ command: a, instances: per-node, timeout: 1h30m, resources: { mem: 1.5GiB }, placement: }"],
  [
    "job",
    "{ command: a, resources: { mem: 512 }, placement: { require: { v: [10, x] }, minimums: { v: { x: 70% } } } }",
  ],
  ["creel", ""],
  ["creel", "{ cache: , queues: { default: , root.a.b: { max: { cpus: 2.5, mem: 25% }, submit: [7] } } }"],
])("both accept the %s file %s", (kind, text) => {
  expect(verdicts(kind, text)).toEqual({ editor: true, parser: true });
});

test.each([
  ["job", "{ name: a }"],
  ...[
    "comand: a",
    "type: daemon",
    "instances: many",
    "retries: -1",
    "timeout: 5",
    "timeout: soon",
    "resources: { mem: 2 gigs }",
    "resources: { memory: 2G }",
    "resources: { cpus: 0 }",
    "resources: { custom: { licence: 0.5 } }",
    "env: { 1A: b }",
    "env: { A: [b] }",
    "files: [{ as: a }]",
    "files: [{ source: a, sha256: abc }]",
    "placement: { spread: rack }",
    "placement: { require: { disk: [] } }",
    "placement: { minimums: { disk: { ssd: most } } }",
  ].map((entry) => ["job", `{ command: a, ${entry} }`]),
  ...[
    "queue: {}",
    "nodeTimeout: 120",
    "cache: { maxSize: big }",
    "queues: [a]",
    "queues: { a b: {} }",
    "queues: { a: { weight: 0 } }",
    "queues: { a: { guaranteed: 40 } }",
    "queues: { a: { max: { mem: lots } } }",
    "queues: { a: { capacity: 40% } }",
    "queues: { a: { submit: ana } }",
    "queues: { a: { preempt: yes } }",
  ].map((text) => ["creel", text]),
])("both refuse the %s file %s", (kind, text) => {
  expect(verdicts(kind, text)).toEqual({ editor: false, parser: false });
});

test("a checksum may be in capitals", () => {
  const text = `{ command: a, files: [{ source: a, sha256: ${"AB".repeat(32)} }] }`;
  expect(verdicts("job", text)).toEqual({ editor: true, parser: true });
});
