import fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { jobSchema, toAnySubmission } from "../../src/config/job/job.ts";
import { jobOfDefinition } from "../../src/config/job/job-definition.ts";
import { jobOf } from "../../src/config/job/job-of.ts";
import { toSchedule } from "../../src/config/job/job-schedule.ts";
import { toJobYaml } from "../../src/config/job/job-yaml.ts";
import { parseDocument } from "../../src/config/reader/document.ts";

const { array, boolean, constant, constantFrom, integer, oneof, tuple } = fc;
const some = (fields, ...requiredKeys) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const list = (item, minLength = 0) => array(item, { minLength, maxLength: 3 });
const map = (key, value) => list(tuple(key, value)).map(Object.fromEntries);
const joined = (...parts) => tuple(...parts).map((texts) => texts.join(""));

/** What YAML would take for something else, and what a terminal would obey. */
const awkward = [..."ab é😀\n\t\r'\"\\#:,-|>&*!%@`[]{}~\x1b\x7f\x85\x9b\xa0\u2028\u202e\ufeff\u{e0001}"];
const text = oneof(
  array(constantFrom(...awkward, "\n", " ", "\n  ", "---", "word", ": ", " #"), { maxLength: 12 }).map((all) =>
    all.join(""),
  ),
  constantFrom("true", "null", "1.10", "0x1f", "1e3", "<<", "if x; then\n  y\nfi\n", "long ".repeat(300).trim()),
);
const label = text.filter((each) => each.trim() !== "" && each.length < 100);
const attribute = constantFrom("disk", "rack", "<<", "1", "__proto__");
const choices = map(attribute, oneof(label, list(label, 1)));
const duration = joined(integer({ min: 1, max: 3000 }), constantFrom("ms", "s", "m", "h", ".5h", "h30m", "d"));
const size = oneof(
  integer({ min: 4, max: 4096 }),
  joined(integer({ min: 4, max: 99 }), constantFrom("M", "G", ".3GiB")),
);
const sha256 = constantFrom("ab".repeat(32), "C1".repeat(32));
const urlStart = constantFrom("file:///", "webhdfs:///", "swebhdfs://nn:9871/", "s3a://bucket/", "https://u:p@host/");
const source = oneof(
  joined(constant("sha256:"), sha256),
  joined(urlStart, constantFrom("a/b.txt", "a b", "%25%3F%23%5C", "%C3%A9", "line%0Aend", "x?sig=1")),
);
const variable = constantFrom("A", "b_1", "__proto__", "null");
const file = some({ source, as: label, unpack: boolean(), sha256 }, "source");
const mount = some({ source: constant("/data"), target: constantFrom("/in", "/a b"), readOnly: boolean() }, "source");

/** A new key of the schema needs a line here. */
const anyJob = some({
  name: label,
  type: constantFrom("batch", "service"),
  queue: constantFrom("default", "team.etl"),
  image: constantFrom("127.0.0.1:5000/team/train:1.4", `127.0.0.1:5000/a@sha256:${"ab".repeat(32)}`),
  imageSecret: constant("LOGIN"),
  mounts: list(oneof(mount, constantFrom("/ref", "/ref:/mnt:ro"))),
  command: oneof(text, list(text)),
  workdir: text.map((each) => `/${each}`),
  instances: constantFrom(0, 1, 7, "per-node"),
  retries: integer({ min: 0, max: 3 }),
  outputs: list(constantFrom("model.pkl", "./plots/", "a b")),
  checkpoint: constant("ckpt/"),
  each: constantFrom(undefined, undefined, {
    columns: ["RATE", "NOTE"],
    rows: [
      ["0.10", ""],
      ["1e3", "a\nb"],
    ],
  }),
  reuse: boolean(),
  maxRunning: integer({ min: 1, max: 3 }),
  instanceTimeout: duration,
  after: list(constantFrom("application_1_0002", "application_1_0003")),
  schedule: some(
    {
      cron: constantFrom("30  2 * * mon", "@daily"),
      zone: constantFrom("UTC", "Asia/Tokyo"),
      overlap: constantFrom("skip", "queue"),
    },
    "cron",
  ),
  health: tuple(
    oneof(
      constant({ http: "/healthz?a=b" }),
      constant({ tcp: true }),
      some({ command: oneof(text, list(text)) }, "command"),
    ),
    some({ every: duration, timeout: duration, failures: integer({ min: 1, max: 4 }), startWithin: duration }),
  ).map(([probe, rest]) => ({ ...probe, ...rest })),
  update: some({
    parallel: integer({ min: 1, max: 2 }),
    canary: integer({ min: 0, max: 1 }),
    drain: oneof(duration, constant("0s")),
  }),
  expose: constant(8080),
  notify: some({ to: label, on: constantFrom(["missed", "failed"], ["finished"], ["failed", "finished"]) }, "to"),
  timeout: duration,
  stopTimeout: oneof(duration, constant("0s")),
  priority: integer({ min: -2, max: 2 }),
  tags: list(label),
  resources: some({
    cpus: integer({ min: 100, max: 99_999 }).map((each) => each / 10_000),
    mem: size,
    disk: size,
    gpus: integer({ min: 0, max: 2 }),
    ports: integer({ min: 0, max: 2 }),
    custom: map(constantFrom("licence", "example.com/fpga"), integer({ min: 0, max: 2 })),
  }),
  env: map(variable, text),
  secrets: list(oneof(constant("PASSWORD"), some({ name: constant("KEY"), as: label }, "name", "as"))),
  files: list(oneof(source, file)),
  placement: some({
    require: choices,
    allow: choices,
    minimums: map(attribute, map(label, constantFrom(0, 12.5, "30%"))),
    spread: some({ by: attribute, strict: boolean() }, "by"),
    maxPerNode: integer({ min: 1, max: 3 }),
    gang: boolean(),
    leader: constantFrom(true, false, false),
  }),
});

/** Most random jobs contradict themselves somewhere, so each loses the keys that the schema refuses. */
function mended(job) {
  const [issue] = jobSchema.safeParse(job).error?.issues ?? [];
  if (!issue) return job;
  const { [issue.path[0]]: _, ...rest } = job;
  return mended({ command: "true", ...rest });
}

const submit = (job) => ({
  ...toAnySubmission(job, "application_1_0001", "ana"),
  schedule: job.schedule && toSchedule(job.schedule),
});
function rebuild(job) {
  const submission = JSON.parse(JSON.stringify(submit(job)));
  return jobOfDefinition(submission.name, { ...submission, spec: submission });
}

const jobs = fc.sample(anyJob, { seed: 1, numRuns: 600 }).map(mended);

test("a job that is rebuilt, written and read again makes the same submission", () => {
  for (const job of jobs) {
    const yaml = toJobYaml(rebuild(job));
    expect(yaml).not.toMatch(/(?![ \t\n])[\p{Cc}\p{Cf}\p{Z}]/u);
    expect(submit(parseDocument("job.yaml", yaml, jobSchema).value), yaml).toEqual(submit(job));
  }
});

test("those jobs bring back every key of the schema", () => {
  const keysOfSchema = ({ properties = {}, items, anyOf = [] }, path) => [
    ...Object.entries(properties).flatMap(([key, inner]) => [
      `${path}.${key}`,
      ...keysOfSchema(inner, `${path}.${key}`),
    ]),
    ...[items ?? [], anyOf].flat().flatMap((inner) => keysOfSchema(inner, path)),
  ];
  const keysOf = (value, path) => {
    if (Array.isArray(value)) return value.flatMap((item) => keysOf(item, path));
    if (typeof value !== "object") return [];
    return Object.entries(value).flatMap(([key, inner]) => [`${path}.${key}`, ...keysOf(inner, `${path}.${key}`)]);
  };
  const wanted = keysOfSchema(z.toJSONSchema(jobSchema, { io: "input" }), "job");
  expect(wanted).toEqual(expect.arrayContaining(["job.files.unpack", "job.placement.spread.strict"]));
  const seen = new Set(jobs.flatMap((job) => keysOf(rebuild(job), "job")));
  expect(wanted.filter((key) => !seen.has(key))).toEqual([]);
});

test("the file reads as a person would write it", () => {
  const job = {
    command: "cd src\nmake all\n",
    timeout: "1h30m",
    tags: ["a", "B"],
    resources: { mem: 2048 },
    retries: 0,
  };
  expect(toJobYaml(rebuild(job))).toBe(
    "name: cd\ncommand: |\n  cd src\n  make all\ntimeout: 90m\ntags: [a, b]\nresources:\n  cpus: 1\n  mem: 2G\n",
  );
});

test.each([
  ["yarn", /is a YARN application, so it has no job.yaml/],
  ["mesos", /is a Mesos framework, so it has no job.yaml/],
])("the workload %s is refused", (kind, message) => {
  const submission = submit({ command: "true" });
  expect(() => jobOf(submission, { ...submission, workload: { kind } })).toThrow(message);
});
