import { describe, expect, test } from "vitest";
import { capacity, containing, fair, siblings } from "../support/hadoop-conf.ts";
import { seededRandom } from "../support/random.js";

// test/compat/config-import-admission.test.ts compares such rules with a real ResourceManager's.

const members = { "groups.txt": "ana : data staff\nbo : staff data\ncy : staff\nj.doe : ops\n" };
const tree = {
  ...siblings({ default: 25, data: 25, etl: 25, users: 25 }),
  ...siblings({ ana: 50, j_dot_doe: 50 }, "root.users"),
};
const override = { "queue-mappings-override.enable": true };
const mapped = (mappings, more = {}, files = members) =>
  capacity({ ...tree, "queue-mappings": mappings, ...more }, {}, {}, files);
const json = (rules, more = {}) =>
  capacity(
    { ...tree, "mapping-rule-format": "json", "mapping-rule-json": JSON.stringify({ rules }), ...more },
    {},
    {},
    members,
  );
const everyone = { type: "user", matches: "*" };

describe("the CapacityScheduler's mappings", () => {
  test("keep their order and their groups, and place named work only with the override", () => {
    const mappings = "u:cy:etl,\n g:data:data, g:staff:default, g:ops:root.etl";
    const rules = [
      { users: ["cy"], queue: "etl" },
      { users: ["@data"], queue: "data" },
      { users: ["@staff"], queue: "default" },
      { users: ["@ops"], queue: "etl" },
    ];
    const withoutMembers = (more) => mapped(mappings, more, {}).queueRules;
    expect(withoutMembers({})).toEqual(rules.map((rule) => ({ ...rule, when: ["unnamed"] })));
    expect(withoutMembers(override)).toEqual(rules.map((rule) => ({ ...rule, when: ["unnamed", "unknown", "named"] })));
    expect(mapped(mappings).leftOut).toEqual(containing(/its rule for @staff, since earlier ones take all/));
  });

  test.each([
    ["u:%user:users.%user", ["users.ana", "default", "users.j_dot_doe"]],
    ["u:%user:%user", ["users.ana", "default", "users.j_dot_doe"]],
    ["u:%user:%primary_group", ["data", "default", "default"]],
    ["u:%user:%secondary_group", ["default", "data", "default"]],
    ["g:staff:users.%user,u:%user:etl", ["users.ana", "default", "etl"]],
  ])("%s is worked out over the queues that exist", (mappings, expected) => {
    const { places } = mapped(mappings);
    expect(["ana", "bo", "j.doe"].map((user) => places(user))).toEqual(expected);
  });

  test("that go by each user's groups say what is missing without them", () => {
    expect(mapped("u:%user:%primary_group", {}, {}).warnings).toEqual(
      containing(/queue-mappings: it goes by each user's groups.* --groups/),
    );
  });

  test("that send a user to a queue which refuses them do not let them into another", () => {
    const { places, queues, flags } = mapped("u:bo:etl", { ...override, "root.etl.acl_submit_applications": "ana" });
    expect(["", "data"].map((queue) => places("bo", queue))).toEqual([undefined, undefined]);
    expect([places("cy"), queues.refused.maxRunningApps, flags]).toEqual(["default", 0, "--auth token"]);
  });

  test("to queues that were made on demand lead to one queue, with the template's ACL and limits", () => {
    const template = "root.users.auto-queue-creation-v2";
    const { places, queues, warnings } = mapped("u:%user:root.users.%user", {
      "root.acl_submit_applications": " ",
      "root.users.ana.acl_submit_applications": "ana",
      [`${template}.enabled`]: true,
      [`${template}.leaf-template.acl_submit_applications`]: " staff",
      [`${template}.template.maximum-capacity`]: 20,
      [`${template}.template.max-parallel-apps`]: 3,
    });
    expect(["ana", "bo", "di"].map((user) => places(user))).toEqual(["users.ana", "users.others", undefined]);
    expect(queues["users.others"]).toMatchObject({ maxPerUser: "20%", maxRunningAppsPerUser: 3 });
    expect(warnings).toEqual(containing(/no queues on demand, .* root.users.others/));
  });

  test.each([{ state: "STOPPED" }, { "maximum-applications": 0 }, { "max-parallel-apps": 0 }])(
    "to queues that were made on demand lead nowhere if the template has %j",
    (template) => {
      const [[key, value]] = Object.entries(template);
      const { places } = mapped("u:%user:root.users.%user", {
        "root.users.auto-queue-creation-v2.enabled": true,
        [`root.users.auto-queue-creation-v2.template.${key}`]: value,
      });
      expect([places("ana"), places("bo"), places("bo", "others")]).toEqual(["users.ana", undefined, undefined]);
    },
  );

  test("in JSON have policies, fall-backs and a default that rules can set", () => {
    const { places } = json(
      [
        { type: "group", matches: "ops", policy: "reject" },
        { ...everyone, policy: "specified" },
        { type: "group", matches: "data", policy: "setDefaultQueue", value: "root.data" },
        { ...everyone, policy: "user", parentQueue: "root.users", fallbackResult: "placeDefault" },
      ],
      override,
    );
    const row = (user) => ["", "etl", "nowhere"].map((queue) => places(user, queue));
    expect(["ana", "bo", "cy", "j.doe"].map(row)).toEqual([
      ["users.ana", "etl", "users.ana"],
      ["data", "etl", "data"],
      ["default", "etl", "default"],
      [undefined, undefined, undefined],
    ]);
  });

  test("in a JSON file are found in a copied folder", () => {
    const values = { ...tree, "mapping-rule-format": "json", "mapping-rule-json-file": "/etc/hadoop/rules.json" };
    const rules = [{ ...everyone, policy: "custom", customPlacement: "etl" }];
    expect(capacity(values, {}, {}, { "rules.json": JSON.stringify({ rules }) }).places("ana")).toBe("etl");
  });

  test.each([
    [[{ type: "application", matches: "load", policy: "reject" }], /no rule for the application "load"/],
    [[{ ...everyone, policy: "applicationName" }], /cannot make a queue's name from "%application", .* or fail/],
    [
      [
        { type: "user", matches: "ana", policy: "specified" },
        { ...everyone, policy: "defaultQueue" },
      ],
      /ana could choose a queue, .* fail/,
    ],
  ])("that Creel cannot follow get a warning (%#)", (rules, warning) => {
    expect(json(rules, override).warnings).toEqual(containing(warning));
  });

  test.each([
    [() => mapped("u:ana:etl u:bo:etl"), /queue-mappings: "u:ana:etl u:bo:etl" must be u:USER:QUEUE/],
    [() => json([{ ...everyone, policy: "users" }]), /mapping-rule-json: rules\[0\].policy: must be one of/],
    [() => json([{ ...everyone, policy: "custom" }]), /needs a customPlacement/],
    [() => json([], { "mapping-rule-json": "{rules" }), /mapping-rule-json: not valid JSON/],
  ])("that Hadoop could not read are refused (%#)", (run, message) => {
    expect(run).toThrow(message);
  });
});

describe("the FairScheduler's placement", () => {
  const queues = '<queue name="data"/><queue name="ana"/><queue name="users" type="parent"><queue name="bo"/></queue>';
  const rule = (name, create = true, inner = "") => `<rule name="${name}" create="${create}">${inner}</rule>`;
  const policy = (...rules) => `<queuePlacementPolicy>${rules.join("")}</queuePlacementPolicy>`;
  const nested = rule("nestedUserQueue", true, '<rule name="default" queue="users"/>');
  const undeclared = { "scheduler.fair.allow-undeclared-pools": false };

  // Each row is the unnamed work of ana, bo and cy, then cy's for the queue data and for an unknown one.
  test.each([
    ["", {}, ["ana", "default", "default", "data", "default"]],
    ['<queue name="default"/>', {}, ["ana", "others", "others", "data", "others"]],
    [
      "",
      { ...undeclared, "scheduler.fair.user-as-default-queue": false },
      ["default", "default", "default", "data", "default"],
    ],
    [
      policy(rule("specified", false), rule("primaryGroup", false), rule("reject")),
      {},
      ["data", undefined, undefined, "data", undefined],
    ],
    [
      policy(rule("secondaryGroupExistingQueue"), rule("default")),
      {},
      ["data", "data", "default", "default", "default"],
    ],
    [
      policy(rule("specified", false), nested),
      {},
      ["users.others", "users.bo", "users.others", "data", "users.others"],
    ],
  ])("by %s and %j", (xml, site, expected) => {
    const { places } = fair(queues + xml, site, {}, members);
    expect([places("ana"), places("bo"), places("cy"), places("cy", "data"), places("cy", "nowhere")]).toEqual(
      expected,
    );
  });

  test("that refuses unnamed work does not leave it to the queue default", () => {
    const { places } = fair(`<queue name="default"/>${policy(rule("specified", false), rule("reject"))}`);
    expect([places("ana"), places("ana", "root.default")]).toEqual([undefined, "default"]);
  });

  test("does not let in a user whose limit is 0, though a queue has their name", () => {
    const { places } = fair(`${queues}<user name="ana"><maxRunningApps>0</maxRunningApps></user>`);
    expect(["", "data", "nowhere"].map((queue) => places("ana", queue))).toEqual([undefined, undefined, undefined]);
  });

  test("by an unknown rule is refused with its line", () => {
    expect(() => fair(policy(rule("group")))).toThrow(/line 2: "group" is not a placement rule/);
  });
});

test.each(Array.from({ length: 40 }, (_, seed) => seed + 1))("any rules give YARN's answers, seed %i", (seed) => {
  const { below, pick } = seededRandom(seed);
  const groupsOf = { ana: ["data", "ops"], bo: ["ops", "data"], cy: ["ops"], di: [] };
  const acls = Object.fromEntries(
    ["default", "ana", "data", "ops"].map((queue) => [queue, pick(["*", "*", "ana,di", " ops", " "])]),
  );
  const rules = Array.from({ length: 1 + below(5) }, () => ({
    ...pick([
      everyone,
      { type: "user", matches: pick(["ana", "cy"]) },
      { type: "group", matches: pick(["data", "ops"]) },
    ]),
    policy: pick(["custom", "custom", "user", "primaryGroup", "secondaryGroup", "reject"]),
    customPlacement: pick(Object.keys(acls)),
    fallbackResult: pick(["skip", "reject", "placeDefault"]),
  }));
  const overrides = below(2) === 0;
  const yarnPlaces = (user, named) => {
    const [primaryGroup, secondaryGroup] = groupsOf[user];
    for (const rule of overrides || named === "" ? rules : []) {
      if (!["*", user, ...groupsOf[user]].includes(rule.matches)) continue;
      if (rule.policy === "reject") return undefined;
      const queue = { custom: rule.customPlacement, user, primaryGroup, secondaryGroup }[rule.policy];
      if (queue in acls) return queue;
      if (rule.fallbackResult !== "skip") return rule.fallbackResult === "reject" ? undefined : "default";
    }
    return named || "default";
  };
  const admits = (user, acl = "") => acl === "*" || acl.includes(user) || groupsOf[user].includes(acl.trim());
  const { places } = capacity(
    {
      ...siblings({ default: 25, ana: 25, data: 25, ops: 25 }),
      ...Object.fromEntries(Object.entries(acls).map(([queue, acl]) => [`root.${queue}.acl_submit_applications`, acl])),
      "queue-mappings-override.enable": overrides,
      "mapping-rule-format": "json",
      "mapping-rule-json": JSON.stringify({ rules }),
    },
    {},
    {},
    { "groups.txt": "ana : data ops\nbo : ops data\ncy : ops" },
  );
  for (const user of Object.keys(groupsOf))
    for (const named of ["", "data", "nowhere"]) {
      const queue = yarnPlaces(user, named);
      expect(places(user, named), `${user} to "${named}"`).toBe(admits(user, acls[queue]) ? queue : undefined);
    }
});
