import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { defaultSettings, plainQueue } from "../../src/model/settings.ts";
import { readJobFile } from "../support/job-file.ts";

const folder = mkdtempSync(join(tmpdir(), "creel-config-"));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

const job = (content) => readJobFile(write("job.yaml", content));
const settings = (content) => readSettingsFile(write("creel.yaml", content));
const queues = (...lines) => settings(["queues:", ...lines].join("\n  ")).queues;
const refusal = (text) => expect.objectContaining({ code: "invalid", message: expect.stringContaining(text) });

describe("a job file", () => {
  const clean = "name: größe\ncommand: |\n  echo a\n  echo b\n";

  test.each([
    ["a byte-order mark", `\ufeff${clean}`],
    ["CRLF", clean.replaceAll("\n", "\r\n")],
    ["UTF-16LE", Buffer.from(`\ufeff${clean}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${clean}`, "utf16le").swap16()],
    ["UTF-16 with no mark", Buffer.from(clean, "utf16le")],
    ["document markers", `---\n${clean}---\n`],
    ["JSON", JSON.stringify({ name: "größe", command: "echo a\necho b\n" }, null, "\t")],
  ])("reads the same with %s", (_, content) => {
    expect(job(content)).toEqual({ name: "größe", command: "echo a\necho b\n" });
  });

  test("keeps text as written, and numbers as numbers", () => {
    const read = job(`
name: 007
command: [true, null, 1e3]
instances: &n 02
tags: [1.0]
env: { V: 5.10, N: *n, EMPTY: , __proto__: 0x10 }
placement: { require: { os: [18.10, no] }, minimums: { v: { 1.10: 60, 1.1: 40 } } }
`);
    expect(read).toMatchObject({ name: "007", command: ["true", "null", "1e3"], instances: 2, tags: ["1.0"] });
    expect(JSON.stringify(read.env)).toBe('{"V":"5.10","N":"02","EMPTY":"","__proto__":"0x10"}');
    expect(read.placement).toEqual({ require: { os: ["18.10", "no"] }, minimums: { v: { "1.10": 60, 1.1: 40 } } });
  });

  test("merges maps: its own keys win, then the earlier map's", () => {
    const { env } = job("command: x\nenv: { A: own, <<: [{ A: first, B: first }, { B: second, C: 1.0 }] }");
    expect(env).toEqual({ A: "own", B: "first", C: "1.0" });
  });

  test("an alias means the nearest anchor of its name before it", () => {
    expect(job("command: x\nenv: { A: &v 1, B: *v, C: &v 2, D: *v }").env).toEqual({ A: "1", B: "1", C: "2", D: "2" });
  });

  const tenOf = (word) => `[${Array(10).fill(word)}]`;

  test.each([
    ["command: x\nresources:\n  cpu: 1", "job.yaml line 3: resources.cpu: unknown key"],
    ["command: x\r\nfiles:\r\n  - a\r\n  - s3n://b/c", "line 4: files[1]: s3n: sources are not supported"],
    ["command: x\ntype: service\nretries: 1", "line 3: retries: is only for batch jobs"],
    ["command: x\nplacement:\n  spread: {}", "line 3: placement.spread.by: is missing"],
    ["command: x\ntimeout: 90", "line 2: timeout: 90 is ambiguous"],
    ["command: x\ncommand: y", "line 2: command: is also set on line 1"],
    ["command: x\n---\ncommand: y", "line 2: a second document"],
    ["command: echo a: b", 'put a value that holds ": " in quotes'],
    ["command: ! grep a b", 'line 1: command: the tag "!" is not supported'],
    ["command: x\nenv: { HOSTS: a,b }", "put a value that holds a comma in quotes"],
    ["name:\u00a0x\ncommand: x", "no-break space"],
    ["```yaml\ncommand: x\n```\n", "remove the ``` lines"],
    [Buffer.from("command: x\nname: größe", "latin1"), "line 2: is not UTF-8 text"],
    [Buffer.from("command: x\rname: größe", "latin1"), "line 2: is not UTF-8 text"],
    [Buffer.from("\ufeffcommand: x\nname: \ud800", "utf16le"), "line 2: is not UTF-16LE text"],
    [Buffer.from([0xff, 0xfe, 0, 0, 0x61, 0, 0, 0]), "line 1: is not UTF-16LE text; save the file as UTF-8"],
    ["", "job.yaml: command: is missing"],
    ["#".repeat(5_000_000), "above the limit of 4 MiB"],
    ["[".repeat(1_000_000), "nested more than 32 levels"],
    ["command: x\nenv: { A: *a, B: &a b }", 'line 2: env.A: "*a" is an alias with no anchor before it'],
    [`command: [${"a,".repeat(120_001)}]`, "line 1: command: has more than 120000 items"],
    ["env: &a { A: *a }", "nested more than 32 levels"],
    [`a: &a ${tenOf("x")}\nb: &b ${tenOf("*a")}\nc: ${tenOf("*b")}`, "aliases are used more than 100 times"],
    [`a: &a ${"x".repeat(500_000)}\nb: ${tenOf("*a")}`, "aliases expand the file"],
  ])("refusal %#", (content, message) => {
    expect(() => job(content)).toThrow(refusal(message));
  });

  test("that cannot be read is named", () => {
    expect(() => readJobFile(join(folder, "none.yaml"))).toThrow(refusal("none.yaml: there is no such file"));
    expect(() => readJobFile(folder)).toThrow(refusal("it is a folder"));
  });
});

describe("a settings file", () => {
  test("may be empty", () => {
    expect(settings("# nothing yet\n")).toEqual(defaultSettings);
  });

  test("sets every setting", () => {
    const read = settings(`
rackAttribute: rack
defaultRack: 01
nodeTimeout: 30s
preemptAfter: 0s
maxLogSize: 1.5M
stopTimeout: 1m
userIds: 2000-2999
cache: { maxSize: 2G, staleAfter: 1h }
fileStore: { maxPerUser: 100G }
maxOutputSize: 2M
minimumAllocation: { mem: 0.5G }
retention: { apps: 2d, logs: 1d, outputs: 1h }
reservedAttributes: { lifecycle: spot, os: [18.10] }
notifications: { chat: { url: "https://chat.example/a?b", format: teams } }
groups: { data: [ana, bo], all: ["@data", cy, ana] }
proxyUsers: { livy: ["@data"] }
queueRules: [{ users: ["@data"], queue: root.a }]
queues:
  a: &a { weight: 2, guaranteed: 40%, max: { cpus: 1.5, mem: 80% }, preempt: true, submit: [ana, 007] }
  b: { <<: *a, max: { mem: 2G }, submit: ["*"], masterShare: 50% }
`);
    const share = { percent: 40 };
    const shared = { weight: 2, guaranteed: { cpus: share, mem: share, "*": share }, preempt: true };
    expect(read).toEqual({
      hasTokens: false,
      groups: { data: ["ana", "bo"], all: ["ana", "bo", "cy"] },
      proxyUsers: { livy: ["@data"] },
      queueRules: [{ users: ["@data"], queue: "a", when: ["unnamed", "unknown"] }],
      hdfs: {},
      notifications: { chat: { url: "https://chat.example/a?b", format: "teams" } },
      exposePorts: [8000, 8079],
      fileStore: { maxBytesPerUser: 100 * 1024 ** 3 },
      pools: [],
      kubernetes: defaultSettings.kubernetes,
      rackAttribute: "rack",
      defaultRack: "01",
      nodeTimeoutMs: 30_000,
      preemptAfterMs: 0,
      hardCpuLimits: false,
      maxLogBytes: 1_572_864,
      stopTimeoutMs: 60_000,
      userIds: [2000, 2999],
      cache: { maxBytes: 2 * 1024 ** 3, staleAfterMs: 3_600_000 },
      maxOutputBytes: 2_097_152,
      minimumAllocationMiB: 512,
      retention: { appsMs: 172_800_000, logsMs: 86_400_000, outputsMs: 3_600_000 },
      reservedAttributes: { lifecycle: ["spot"], os: ["18.10"] },
      queues: [
        {
          ...plainQueue("a"),
          ...shared,
          max: { cpus: { amount: 1500 }, mem: { percent: 80 } },
          submit: ["ana", "007"],
        },
        { ...plainQueue("b"), ...shared, max: { mem: { amount: 2048 } }, amSharePercent: 50 },
      ],
    });
  });

  test("makes a tree with parents first", () => {
    expect(queues("root.a.b.c:", "a: { weight: 3 }")).toEqual([
      { ...plainQueue("a"), weight: 3 },
      plainQueue("a.b"),
      plainQueue("a.b.c"),
    ]);
  });

  test.each([
    [["a: { guaranteed: 33.3% }", "b: { guaranteed: 33.3% }", "c: { guaranteed: 33.4% }"]],
    [["a: { guaranteed: 60% }", "a.x: { guaranteed: 100% }", "b: { guaranteed: 40% }"]],
    [["a: { guaranteed: 50%, max: 100% }", "a.x: { guaranteed: 80%, max: 40% }"]],
    [["a: { guaranteed: { cpus: 8 }, max: 10% }", "a.x: { preempt: true }"]],
  ])("accepts %j", (lines) => {
    expect(queues(...lines)).toHaveLength(lines.length);
  });

  test.each([
    [["a:", "root.a:"], 'line 3: queues["root.a"]: is the same queue as "a"'],
    [["a..b:"], `"" cannot be part of a queue's path`],
    [["root: { max: 50% }"], "root is the whole cluster"],
    [["a: { weight: 0 }"], "queues.a.weight: must be a number above 0"],
    [["a: { guaranteed: 40 }"], '"40" is not a percent'],
    [["a: { max: { cpu: 1 } }"], 'did you mean "cpus"'],
    [["a: { guaranteed: 60% }", "b.c: { guaranteed: 50% }"], "add up to 110% of the cluster (a: 60%"],
    [["a: { guaranteed: 100% }", "b: { guaranteed: { cpus: 1 } }"], "100% of the cluster plus 1 CPU"],
    [
      ["a: { guaranteed: { mem: 8G } }", "a.b: { guaranteed: 50% }", "a.c: { guaranteed: { mem: 6G } }"],
      "10 GiB (a.b: 4 GiB, a.c: 6 GiB), above the 8 GiB guaranteed to a",
    ],
    [["a: { guaranteed: 50%, max: 40% }"], "a is guaranteed 50% of the cluster, above its max of 40%"],
    [["a: { max: 30% }", "a.b: { guaranteed: 50% }"], "the queues below a are guaranteed 50%"],
    [["a: { preempt: true }"], "queues.a.preempt: neither a nor a queue above it has a guarantee"],
    [["a: { masterShare: 50% }", "a.b:"], "line 2: queues.a.masterShare: a has queues below it"],
    [["a: { submit: }"], "queues.a.submit: must be a list of users"],
    [[], "queues: lists no queue"],
  ])("refuses the queues %j", (lines, message) => {
    expect(() => queues(...lines)).toThrow(refusal(message));
  });

  test.each([
    ["cache: { maxsize: 20G }", "creel.yaml line 1: cache.maxsize: unknown key"],
    ["retention: { logs: 0s }", "retention.logs: must be at least 1s"],
    ["nodeTimeout: 500ms", "nodeTimeout: must be at least 1s"],
    ["nodetimeout: 1m", 'did you mean "nodeTimeout"'],
  ])("refuses %s", (content, message) => {
    expect(() => settings(content)).toThrow(refusal(message));
  });
});
