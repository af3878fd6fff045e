import { describe, expect, test } from "vitest";
import { capacity, containing, fair, siblings } from "../support/hadoop-conf.ts";

const halves = siblings({ default: 50, etl: 50 });
const dominant = { "resource-calculator": "x.DominantResourceCalculator" };
const cluster = { cpus: 100_000, mem: 102_400 };

describe("user-limit-factor", () => {
  test.each([
    [{}, {}, undefined],
    [{ "root.etl.user-limit-factor": 0.5 }, {}, { mem: "33%" }],
    [{ "user-limit-factor": 0.5 }, { "scheduler.maximum-allocation-mb": 2048 }, { mem: "27%" }],
    [{ "user-limit-factor": 0.5, "root.etl.maximum-allocation-mb": 1024 }, {}, { mem: "26%" }],
    [{ "user-limit-factor": 0.5 }, { "nodemanager.resource.memory-mb": 4096 }, { mem: "29%" }],
    [{ "user-limit-factor": 0.5, "root.etl.maximum-capacity": 66 }, {}, { mem: "50%" }],
    [{ "user-limit-factor": 0.5, "root.etl.maximum-capacity": "[memory=60Gi]" }, {}, { mem: "33G" }],
    [{ "user-limit-factor": 0.5, ...dominant }, {}, { cpus: "29%", mem: "33%" }],
    [{ "user-limit-factor": 0.5, "root.user-settings.ana.weight": 2 }, {}, { mem: "58%" }],
    [{ "user-limit-factor": 0.5, "root.etl.user-limit-factor": -1 }, {}, undefined],
    [{ "user-limit-factor": 1.9 }, {}, undefined],
  ])("in %j with %j gives %j, which allows for the last container", (values, site, maxPerUser) => {
    const { queues, warnings } = capacity({ ...halves, ...values }, site, { cluster });
    expect([queues.etl.maxPerUser, warnings]).toEqual([maxPerUser, []]);
  });

  test("of an amount needs no size", () => {
    const { queues } = capacity({ ...siblings({ default: "[memory=10Gi,vcores=4]" }), "user-limit-factor": 2 });
    expect(queues.default.maxPerUser).toEqual({ mem: "28G" });
  });

  test("of a percent is strict while the cluster's size is not known, and a warning says that jobs can fail", () => {
    const values = { ...halves, "root.etl.user-limit-factor": 0.5, "root.default.user-limit-factor": 2 };
    const { queues, warnings } = capacity(values);
    expect([queues.etl.maxPerUser, queues.default.maxPerUser]).toEqual([{ mem: "25%" }, undefined]);
    expect(warnings).toEqual([expect.stringMatching(/in root.etl: .* will fail or hang; .* --cluster/)]);
    const sized = capacity(values, { "nodemanager.resource.memory-mb": 51_200 }, {}, { workers: "ash\nbirch\n" });
    expect(sized.queues.etl.maxPerUser).toEqual({ mem: "33%" });
  });

  test("covers GPUs under the DominantResourceCalculator", () => {
    const site = { "resource-types": "yarn.io/gpu", "resource-types.yarn.io/gpu.maximum-allocation": 4 };
    const { queues } = capacity({ ...halves, ...dominant, "user-limit-factor": 0.5 }, site, {
      cluster: { ...cluster, gpus: 16 },
    });
    expect(queues.etl).toMatchObject({ guaranteed: "50%", maxPerUser: { gpus: "50%" } });
  });
});

describe("the CapacityScheduler's limits on applications", () => {
  const limitsOf = ({ maxRunningApps, maxRunningAppsPerUser }) => [maxRunningApps, maxRunningAppsPerUser];

  test.each([
    [{ "maximum-applications": 10_000 }, [undefined, undefined]],
    [{ "maximum-applications": 100 }, [50, undefined]],
    [{ "global-queue-max-application": 30, "root.etl.max-parallel-apps": 7 }, [7, undefined]],
    [{ "root.etl.maximum-applications": 40, "root.etl.minimum-user-limit-percent": 25 }, [40, 10]],
    [
      { "root.etl.maximum-applications": 40, "minimum-user-limit-percent": 25, "user-limit-factor": -1 },
      [40, undefined],
    ],
    [{ "root.etl.maximum-applications": 0 }, [0, undefined]],
    [{ "max-parallel-apps": 9, "user.max-parallel-apps": 2 }, [9, 2]],
    [{ "root.max-parallel-apps": 0, "root.etl.max-parallel-apps": 5 }, [0, undefined]],
    [{ "max-parallel-apps": 2_147_483_647 }, [undefined, undefined]],
    [siblings({ default: 100, etl: 0 }), [0, undefined]],
    [{ ...siblings({ default: 100, etl: 0 }), "root.etl.maximum-applications": 20_000 }, [undefined, undefined]],
    [
      { ...siblings({ default: 100, etl: 0 }), "root.etl.accessible-node-labels.gpu.capacity": 100 },
      [undefined, undefined],
    ],
  ])("%j give %j", (values, limits) => {
    expect(limitsOf(capacity({ ...halves, ...values }).queues.etl)).toEqual(limits);
  });

  test("a lifetime is inherited, unless a queue has its own", () => {
    const { queues } = capacity({
      ...siblings({ a: 25, b: 25, c: 25, d: 25 }),
      "root.maximum-application-lifetime": 3600,
      "root.b.maximum-application-lifetime": 86_400,
      "root.c.maximum-application-lifetime": 0,
      "root.d.maximum-application-lifetime": -1,
    });
    expect(Object.values(queues).map(({ maxTimeout }) => maxTimeout)).toEqual(["1h", "1d", undefined, "1h"]);
  });

  test("the highest priority is not given to everyone where an ACL kept it for some", () => {
    const acls = {
      "root.default.acl_application_max_priority": "*",
      "root.etl.acl_application_max_priority": "[user=ana max_priority=9]",
    };
    const { queues, warnings } = capacity({ ...halves, ...acls }, { "cluster.max-application-priority": 10 });
    expect([queues.default.maxPriority, queues.etl.maxPriority]).toEqual([10, undefined]);
    expect(warnings).toEqual([expect.stringMatching(/root.etl.acl_application_max_priority: .* no maxPriority/)]);
  });

  test("a limit that is no number is refused with its line", () => {
    expect(() => capacity({ ...halves, "root.etl.max-parallel-apps": "ten" })).toThrow(
      /line 5: .*"ten" must be a whole/,
    );
  });
});

describe("the FairScheduler's limits on applications", () => {
  const user = (name, most) => `<user name="${name}"><maxRunningApps>${most}</maxRunningApps></user>`;
  const queues =
    '<queue name="default"/><queue name="org"><queue name="etl"><maxRunningApps> 3 </maxRunningApps></queue></queue>';

  test("the default holds for parents and root too, and for each user of the queues that were made on demand", () => {
    const result = fair(
      `${queues}<queueMaxAppsDefault>8</queueMaxAppsDefault><queue name="big"><maxRunningApps>20</maxRunningApps></queue>`,
    );
    expect(result.queues).toMatchObject({
      org: { maxRunningApps: 8 },
      "org.etl": { maxRunningApps: 3 },
      big: { maxRunningApps: 8 },
    });
    expect(result.leftOut).toEqual(containing(/<queueMaxAppsDefault>: as a limit on the whole cluster/));
    const free = fair(
      '<queue name="root"><maxRunningApps>99</maxRunningApps></queue><queueMaxAppsDefault>8</queueMaxAppsDefault>',
    );
    expect(free.queues.default).toMatchObject({ maxRunningApps: 99, maxRunningAppsPerUser: 8 });
  });

  test("a user with a higher limit than the rest gets a warning, and one with 0 stays out", () => {
    const {
      queues: result,
      warnings,
      places,
    } = fair(`${queues}<userMaxAppsDefault>2</userMaxAppsDefault>${user("oozie", 50)}${user("bo", 0)}`);
    expect([result.org.maxRunningAppsPerUser, result.default.maxRunningAppsPerUser]).toEqual([2, 2]);
    expect(warnings).toEqual(containing(/<user name="oozie"> .* will hang/));
    expect(["", "etl", "nowhere"].map((queue) => places("bo", queue))).toEqual([undefined, undefined, undefined]);
    expect(places("ana", "etl")).toBe("org.etl");
  });

  test("a default of 0 admits only those who have a limit of their own", () => {
    const { places } = fair(`${queues}<userMaxAppsDefault>0</userMaxAppsDefault>${user("ana", 4)}`);
    expect(["ana", "bo"].map((name) => places(name, "etl"))).toEqual(["org.etl", undefined]);
  });
});

test("a maximum-applications above Hadoop's default is listed as left out", () => {
  const { leftOut } = capacity({ ...siblings({ default: 99, etl: 1 }), "maximum-applications": 20_000 });
  expect(leftOut).toEqual([expect.stringMatching(/maximum-applications: .*set maxRunningApps/)]);
});
