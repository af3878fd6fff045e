import { join } from "node:path";
import { expect, test } from "vitest";
import { readSettingsFile } from "../../src/config/cluster/settings-file.ts";
import { folderWith } from "../support/hadoop-conf.ts";

const read = (...lines) => readSettingsFile(join(folderWith({ "creel.yaml": lines.join("\n") }), "creel.yaml"));
const data = "groups: { data: [ana, bo], later: [] }";
const queues = 'queues: { default: {}, team.etl: { submit: ["@data"] } }';
const rules = (...each) => [data, queues, "queueRules:", ...each.map((rule) => `  - ${rule}`)];

test("a queue's limits are read", () => {
  const [queue] = read(
    data,
    "queues:",
    "  a:",
    "    max: { gpus: 4, custom: { licence: 50% } }",
    "    maxPerUser: 50%",
    "    maxRunningApps: 20",
    "    maxRunningAppsPerUser: 2",
    "    maxPriority: 100",
    "    maxTimeout: 2d",
    '    admins: [cy, "@data"]',
  ).queues;
  const half = { percent: 50 };
  expect(queue).toMatchObject({
    max: { gpus: { amount: 4 }, licence: half },
    maxPerUser: { cpus: half, mem: half, "*": half },
    maxRunningApps: 20,
    maxRunningAppsPerUser: 2,
    maxPriority: 100,
    maxTimeoutMs: 172_800_000,
    admins: ["cy", "@data"],
  });
});

test("a limit that is a bare amount is told how to name its resource", () => {
  expect(() => read("queues: { a: { maxPerUser: 4 } }")).toThrow(/names no resource.*\{ cpus: 8, gpus: 2 \}/);
});

test.each([
  [rules("{ users: [ana], queue: team.etl }", '{ users: ["@data"], queue: default }', "{ queue: default }")],
  [rules("{ queue: default, when: [unnamed] }", "{ queue: team.etl }")],
  [rules('{ users: ["@later"], queue: default }')],
  [["groups: { Domain Users: [ana], constructor: [bo] }", 'proxyUsers: { livy: ["@Domain Users", "@constructor"] }']],
])("accepts %j", (lines) => {
  expect(Object.keys(read(...lines).groups)).toHaveLength(2);
});

test.each([
  [
    [data, "queues:", "  a:", "    submit:", "      - ana", '      - "@dat"'],
    'line 6: queues.a.submit[1]: there is no group "dat"',
  ],
  [
    [data, "queues:", '  root.a: { admins: ["@Data"] }'],
    'line 3: queues["root.a"].admins[0]: there is no group "Data"; write "@data"',
  ],
  [['proxyUsers: { livy: ["@toString"] }'], 'line 1: proxyUsers.livy[0]: there is no group "toString"'],
  [[data, 'proxyUsers: { "@data": [ana] }'], "must be one user, not a group"],
  [["groups:", '  a: ["@b"]', '  b: ["@a"]'], "line 2: groups.a: contains itself (a has b has a)"],
  [['groups: { a: ["*"] }'], 'a group cannot have "*"'],
  [['groups: { "@a": [ana] }'], "a group is defined without the @"],
  [["groups:", '  a: ["ana, bo"]'], "line 2: groups.a[0]: holds a comma"],
  [[data, "queues:", "  a: { submit: [@data] }"], "put the group in quotes"],
  [[data, "queues:", "  a:", "    submit:", "      - @data"], "put the group in quotes"],
  [rules('{ users: ["@nobody"], queue: default }'), 'line 4: queueRules[0].users[0]: there is no group "nobody"'],
  [rules("{ queue: default }", "{ users: [ana], queue: team.etl }"), "line 5: queueRules[1].users: can never match"],
  [rules("{ queue: default }", "{ queue: team.etl, when: [unknown] }"), "line 5: queueRules[1]: can never match"],
  [
    rules('{ users: ["@data"], queue: default }', "{ users: [bo], queue: team.etl }"),
    "line 5: queueRules[1].users: can never match",
  ],
  [rules("{ users: [], queue: default }"), "line 4: queueRules[0].users: is empty"],
  [rules("{ users: [cy], queue: team.etl }"), "none of the rule's users may submit to team.etl"],
  [rules("{ queue: team }"), "line 4: queueRules[0].queue: team only holds other queues"],
  [rules("{ queue: typo }"), 'there is no queue "typo"'],
  [
    ["queues:", "  a: { guaranteed: { gpus: 4 }, max: { gpus: 2 } }"],
    "line 2: queues.a.max: for gpus, a is guaranteed 4 GPUs, above its max of 2 GPUs",
  ],
  [
    ["queues:", "  a: { guaranteed: 50%, max: { gpus: 0 } }"],
    "a is guaranteed 50% of the cluster, above its max of 0 GPUs",
  ],
  [
    ["queues:", "  a: { guaranteed: 60% }", "  b: { guaranteed: { gpus: 50% } }"],
    "line 3: queues.b.guaranteed: the guarantees of gpus add up to 110%",
  ],
  [
    ["queues:", "  a: { max: { gpus: 2 } }", "  a.b: { guaranteed: { gpus: 3 }, max: { gpus: 4 } }"],
    "the queues below a are guaranteed 3 GPUs",
  ],
  [
    ["queues:", "  a: { maxPerUser: { gpus: 0 } }", "  a.b: { guaranteed: { gpus: 1 } }"],
    "line 2: queues.a.maxPerUser: no user may hold any gpus",
  ],
  [
    ["queues:", "  a: { guaranteed: { gpus: 8 }, submit: [ana, bo], maxPerUser: { gpus: 2 } }"],
    "line 2: queues.a.maxPerUser: its 2 users may hold 4 GPUs in all, although 8 GPUs is guaranteed",
  ],
  [["queues:", "  a: { max: { gpus: 1.5 } }"], "must be a whole number, or a percent"],
  [["queues:", "  a: { max: { custom: { gpu: 1 } } }"], "set gpus beside custom instead"],
  [["queues:", "  a: { maxTimeout: 48 }"], "48 is ambiguous without a unit"],
])("refuses %j", (lines, message) => {
  expect(() => read(...lines)).toThrow(message);
});
