import { describe, expect, test } from "vitest";
import { z } from "zod";
import { jobSchema, parseJob, toSubmission } from "../../src/config/job/job.ts";
import { anywhere } from "../../src/model/application.ts";

const sha256 = "ab".repeat(32);
const submit = (fields) => toSubmission(parseJob({ command: "true", ...fields }), "application_1_0001", "ana");

test("a command alone gets every default", () => {
  expect(submit({ command: "  python3 count.py" })).toEqual({
    id: "application_1_0001",
    user: "ana",
    name: "python3",
    applicationType: "CREEL",
    queue: "",
    priority: 0,
    tags: [],
    acls: { view: [], modify: [] },
    workload: { kind: "batch", retries: 0 },
    resources: { milliCpu: 1000, memoryMiB: 512, counts: {} },
    placement: anywhere,
    timeoutMs: null,
    instances: 1,
    launch: { command: { kind: "shell", text: "  python3 count.py" }, env: {}, files: [], outputs: { declared: null } },
  });
});

test("amounts become integers, and zero counts are left out", () => {
  const submission = submit({
    command: ["echo", ""],
    retries: 2,
    timeout: "1h30m",
    tags: ["Nightly", "nightly"],
    resources: { cpus: 1.005, mem: "1.5GiB", gpus: 0, ports: 2, custom: { licence: 1, fpga: 0 } },
  });
  expect(submission.resources).toEqual({ milliCpu: 1005, memoryMiB: 1536, counts: { ports: 2, licence: 1 } });
  expect(submission).toMatchObject({
    workload: { retries: 2 },
    timeoutMs: 5_400_000,
    tags: ["nightly"],
    launch: { command: { kind: "argv", argv: ["echo", ""] } },
  });
});

test("placement gets one form", () => {
  const placement = {
    require: { disk: "ssd", level: ["10.0", "11"] },
    allow: { lifecycle: "spot" },
    minimums: { level: { 10: "70%", 11: 30 } },
    spread: { by: "rack" },
    maxPerNode: 2,
    gang: true,
  };
  expect(submit({ placement }).placement).toEqual({
    require: { disk: ["ssd"], level: ["10.0", "11"] },
    allow: { lifecycle: ["spot"] },
    minimums: { level: { 10: 70, 11: 30 } },
    spread: { by: "rack", strict: false },
    maxPerNode: 2,
    gang: true,
  });
});

test("a service may be scaled to nothing", () => {
  expect(submit({ type: "service", instances: 0 })).toMatchObject({ workload: { kind: "service" }, instances: 0 });
});

test("a key named __proto__ is checked and kept like any other", () => {
  const map = JSON.parse('{"__proto__":"x"}');
  const { launch, placement } = submit({ env: map, placement: { require: map } });
  expect(Object.entries(launch.env)).toEqual([["__proto__", "x"]]);
  expect(Object.entries(placement.require)).toEqual([["__proto__", ["x"]]]);
  expect(() => submit({ env: JSON.parse('{"__proto__":{"a":1}}') })).toThrow("env.__proto__: must be text");
});

describe("files", () => {
  test("are cache entries, paths on the node or URLs", () => {
    const files = [
      { source: `sha256:${sha256}`, as: "env", unpack: true },
      "file:///opt/my%20tool",
      { source: "https://files.example/a%20b.txt?sig=1", sha256: sha256.toUpperCase() },
      "webhdfs:///user/ana/a+b.jar",
      "swebhdfs://namenode:9871/c",
    ];
    const plain = { unpack: { kind: "none" }, sha256: null };
    const webhdfs = { kind: "webhdfs", modifiedAt: null };
    expect(submit({ files }).launch.files).toEqual([
      { ...plain, path: "env", source: { kind: "cache", key: sha256 }, unpack: { kind: "archive" } },
      { ...plain, path: "my tool", source: { kind: "nodeFile", path: "/opt/my tool", modifiedAt: null } },
      {
        ...plain,
        path: "a b.txt",
        source: { kind: "http", url: "https://files.example/a%20b.txt?sig=1", modifiedAt: null },
        sha256,
      },
      { ...plain, path: "a+b.jar", source: { ...webhdfs, authority: null, secure: false, path: "/user/ana/a+b.jar" } },
      { ...plain, path: "c", source: { ...webhdfs, authority: "namenode:9871", secure: true, path: "/c" } },
    ]);
  });

  test("may be local in a job, but not in a submission", () => {
    expect(parseJob({ command: "true", files: ["../count.py"] }).files).toEqual(["../count.py"]);
    expect(() => submit({ files: ["count.py"] })).toThrow('files[0]: "count.py" is a local path');
  });
});

const perNode = (placement) => ({ instances: "per-node", placement });

test.each([
  [{ command: undefined }, "command: is missing"],
  [{ command: [] }, "command: is empty"],
  [{ command: ["echo", "a\0"] }, "command[1]: holds a NUL byte"],
  [{ command: "é".repeat(62_000) }, "command: is above the limit of 120 KiB"],
  [{ command: undefined, comand: "x" }, 'comand: unknown key; did you mean "command"'],
  [{ resources: { memory: 5 } }, 'resources.memory: unknown key; did you mean "mem"'],
  [{ cpus: 2 }, 'cpus: unknown key; it belongs under "resources"'],
  [{ "\x1b[2J\x9b": 1 }, '["\\u001b[2J\\u{9b}"]: unknown key'],
  [{ resources: { cpus: 0.001 } }, "resources.cpus: must be a number from 0.01"],
  [{ resources: { mem: 2 } }, "resources.mem: must be at least 4 MiB"],
  [{ resources: { mem: "lots" } }, 'resources.mem: "lots" is not a size'],
  [{ resources: { gpus: 0.5 } }, "resources.gpus: must be a whole number"],
  [{ resources: { custom: { gpus: 1 } } }, "set resources.gpus instead"],
  [{ timeout: 90 }, "timeout: 90 is ambiguous"],
  [{ timeout: "0s" }, "timeout: must be at least 1ms"],
  [{ instances: 0 }, "instances: must be at least 1 for a batch job"],
  [{ instances: 100_001 }, "instances: must be a whole number up to 100000"],
  [{ instances: 10_001, placement: { gang: true } }, "instances: must be at most 10000 for a gang"],
  [{ retries: 1001 }, "retries: must be a whole number from 0 to 1000"],
  [{ tags: ["a,b"] }, "tags[0]: holds a comma"],
  [{ type: "service", retries: 0 }, "retries: is only for batch jobs"],
  [{ type: "service", placement: { gang: true } }, "placement.gang: is only for batch jobs"],
  [{ notify: { to: "chat", on: ["crashLoop"] } }, "notify.on: names nothing that can happen"],
  [{ type: "service", notify: { to: "chat", on: ["missed"] } }, "notify.on: names nothing that can happen"],
  [perNode({ gang: true }), "placement.gang: cannot go with instances: per-node"],
  [perNode({ spread: { by: "rack" } }), "placement.spread: cannot go with"],
  [perNode({ minimums: { a: { b: 1 } } }), "placement.minimums: cannot go with"],
  [perNode({ maxPerNode: 1 }), "placement.maxPerNode: cannot go with"],
  [{ placement: { spread: "rack" } }, "write spread: { by: rack }"],
  [{ placement: { require: { disk: [] } } }, "placement.require.disk: is an empty list"],
  [{ placement: { minimums: { disk: { ssd: 70, hdd: 40 } } } }, "minimums.disk: the percents add up to 110%"],
  [{ placement: { require: { disk: "ssd" }, minimums: { disk: { hdd: 1 } } } }, 'require excludes "hdd"'],
  [{ env: { "A-B": "x" } }, "env.A-B: a shell cannot export this name"],
  [{ env: { UID: "1" } }, "env.UID: a shell cannot export this name"],
  [{ env: { CREEL_INDEX: "1" } }, "env.CREEL_INDEX: Creel sets this variable"],
  [{ env: { VERSION: 5.1 } }, "env.VERSION: must be text"],
  [{ files: ["viewfs:///data/x"] }, "files[0]: viewfs: sources are not supported"],
  [{ files: ["file://host/x"] }, "must be file:///absolute/path"],
  [{ files: ["file:///a#b"] }, "must be file:///absolute/path"],
  [{ files: ["sha256:ab"] }, "is not a checksum"],
  [{ files: [`sha256:${sha256}`] }, "files[0]: has no name in the working folder"],
  [{ files: [{ source: "a", as: "../a" }] }, 'files[0].as: "../a" must be a relative path'],
  [{ files: ["a/x", "b/x"] }, 'two files are both named "x"'],
  [{ files: [{ source: "a", executable: true }] }, "files[0].executable: unknown key"],
  [{ files: [{ source: "a", sha256: "ab" }] }, "files[0].sha256: must be 64 hexadecimal digits"],
])("refusal %#", (fields, message) => {
  expect(() => parseJob({ command: "true", ...fields })).toThrow(
    expect.objectContaining({ code: "invalid", message: expect.stringContaining(message) }),
  );
});

test("the JSON Schema asks for a command unless there is an image", () => {
  expect(z.toJSONSchema(jobSchema, { io: "input" })).toMatchObject({
    if: { required: ["image"] },
    else: { required: ["command"] },
    additionalProperties: false,
  });
});

test("a command that starts with an assignment does not lend it to the job's name, which every user sees", () => {
  expect(toSubmission(parseJob({ command: "PGPASSWORD=secret psql" }), "id", "ana").name).toBe("bash");
});

test("a command and an environment that Linux could not start together are refused", () => {
  const env = Object.fromEntries(Array.from({ length: 11 }, (_, n) => [`V${n}`, "x".repeat(100_000)]));
  expect(() => parseJob({ command: "true", env })).toThrow(
    /^env: and the command are together above the limit of 1 MiB/,
  );
});
