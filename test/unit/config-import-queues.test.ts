import { describe, expect, test } from "vitest";
import { capacity, containing, fair, imported, properties, siblings } from "../support/hadoop-conf.ts";
import { seededRandom } from "../support/random.js";

const prefix = "yarn.scheduler.capacity.";
const cluster = { cpus: 10_000, mem: 10_240 };

describe("the CapacityScheduler's queues", () => {
  test("a vendor's export, with -1, an empty value and a key that lacks root", () => {
    const values = {
      ...siblings({ main: 100 }),
      "root.accessible-node-labels.default.capacity": -1,
      "root.default-node-label-expression": "",
      "main.minimum-user-limit-percent": 100,
    };
    const { queues, leftOut } = imported({
      "capacity-scheduler.xml": `<!-- exported -->${properties(values, prefix)}`,
    });
    expect(queues).toEqual({ main: { weight: 100, guaranteed: "100%" } });
    expect(leftOut).toEqual([
      expect.stringMatching(/line 4: .*labels.default.capacity: is empty or -1/),
      expect.stringMatching(/line 5: .*default-node-label-expression: is empty or -1/),
      expect.stringMatching(/line 6: .*main.minimum-user-limit-percent: Hadoop ignores it too/),
    ]);
  });

  test("percents, maximums and AMs' shares, down a tree", () => {
    const result = capacity({
      ...siblings({ default: "25.0", org: " 75 " }),
      ...siblings({ etl: "3w", adhoc: "1w", idle: "0w" }, "root.org"),
      "root.default.maximum-capacity": -1,
      "root.org.maximum-capacity": 80,
      "root.org.adhoc.maximum-capacity": "[memory=2Gi, vcores=2]",
      "maximum-am-resource-percent": 0.1,
      "root.org.etl.maximum-am-resource-percent": 1,
    });
    expect(result.queues).toEqual({
      default: { weight: 25, guaranteed: "25%", masterShare: "10%" },
      org: { weight: 75, guaranteed: "75%", max: "80%" },
      "org.etl": { weight: 3, guaranteed: "75%" },
      "org.adhoc": { weight: 1, guaranteed: "25%", max: { cpus: 2, mem: "2G" }, masterShare: "10%" },
      "org.idle": { weight: 0.001, maxRunningApps: 0, masterShare: "10%" },
    });
    expect(result.warnings).toEqual([expect.stringMatching(/root.org.idle has too little capacity .* refused all/)]);
  });

  test.each(["[memory=4096,vcores=4]", "[memory=4Gi,vcores=4]"])(
    "%s first, then percents of the rest, then weights",
    (a) => {
      const mixed = siblings({ a, b: 50, c: "1w", d: "2w" });
      const expected = { a: [4, 4096], b: [3, 3072], c: [1, 1024], d: [2, 2048] };
      expect(capacity(mixed, {}, { cluster }).on(10, 10_240).guaranteed).toEqual(expected);

      const node = { "nodemanager.resource.memory-mb": 5120, "nodemanager.resource.cpu-vcores": 5 };
      const guessed = capacity(mixed, node, {}, { workers: "ash # the first\nbirch\n" });
      expect(guessed.on(10, 10_240).guaranteed).toEqual(expected);
      expect(guessed.warnings).toEqual(containing(/taken to be 2 nodes of 5 GiB/));
      expect(() => capacity(mixed)).toThrow(/below root share what .* --cluster/);
    },
  );

  test("each resource in a list has a form of its own", () => {
    const { on } = capacity(siblings({ a: "[memory=50%,vcores=2w]", b: 50, c: "1w", d: "2w" }));
    expect(on(10, 10_240).guaranteed).toEqual({ a: [2, 5120], b: [5, 5120], c: [1, 0], d: [2, 0] });
  });

  test("G is a power of 1000, and a resource with a unit is named as left out", () => {
    const { queues, leftOut } = capacity(siblings({ a: "[memory=4G,vcores=1,yarn.io/gpu=2,yarn.io/fpga=1,disk=4Gi]" }));
    expect(queues.a.guaranteed).toEqual({ cpus: 1, mem: "3814M", gpus: 2, custom: { "yarn.io/fpga": 1 } });
    expect(leftOut).toEqual([expect.stringMatching(/root.a.capacity: its "disk"/)]);
  });

  test("a percent covers the GPUs that its siblings' amounts leave, and a maximum of none stays none", () => {
    const values = {
      ...siblings({ a: "[memory=50%,vcores=50%,yarn.io/gpu=6]", b: 50 }),
      "root.a.maximum-capacity": 100,
      "root.b.maximum-capacity": 75,
    };
    expect(() => capacity(values)).toThrow(/--cluster 'cpus:64;mem:256G;gpus:8'/);
    expect(capacity(values, {}, { cluster: { ...cluster, gpus: 8 } }).queues).toMatchObject({
      a: { guaranteed: { cpus: "50%", mem: "50%", gpus: 6 } },
      b: { guaranteed: { cpus: "50%", mem: "50%", gpus: "12.5%" }, max: "75%" },
    });
    const none = capacity({
      ...siblings({ a: "[memory=1Gi]" }),
      "root.a.maximum-capacity": "[memory=2Gi,yarn.io/gpu=0]",
    });
    expect(none).toMatchObject({
      queues: { a: { max: { mem: "2G", gpus: 0 } } },
      warnings: containing(/0 gpus .* will fail/),
    });
  });

  test("thirds that pass 100% by Hadoop's allowance are cut to it", () => {
    expect(capacity(siblings({ a: 33.34, b: 33.34, c: 33.34 })).queues.a.guaranteed).toBe("33.3333%");
  });

  test.each([
    [
      siblings({ a: 60, b: 30 }),
      /line 2: the capacities below root add up to 90% \(root.a: 60%, root.b: 30%\), not 100%/,
    ],
    [{ ...siblings({ a: 100 }), ...siblings({ x: 70, y: 40.5 }, "root.a") }, /below root.a add up to 110.5%/],
    [{ "root.queues": "a" }, /below root add up to 0%/],
    [
      { ...siblings({ a: "[memory=1Gi]" }), ...siblings({ x: "[memory=1Gi]", y: "[memory=1Gi]" }, "root.a") },
      /below root.a add up to 2 GiB .* above its 1 GiB/,
    ],
    [siblings({ a: "2x" }), /root.a.capacity: "2x" is not a capacity/],
    [siblings({ a: "33,3" }), /"33,3" is not a capacity/],
    [siblings({ a: "[memory=4GB]" }), /"memory=4GB", which is not supported/],
    [{ ...siblings({ a: 100 }), "root.a.maximum-capacity": "2w" }, /cannot be a maximum/],
    [{ "root.queues": "a, a" }, /lists a twice/],
    [{ "root.queues": "a b" }, /"a b" cannot name a queue/],
  ])("refuses by name (%#)", (values, message) => {
    expect(() => capacity(values)).toThrow(message);
  });

  test("preemption is carried over, unless it would reach a queue that was spared", () => {
    const monitor = {
      "resourcemanager.scheduler.monitor.enable": true,
      "resourcemanager.monitor.capacity.preemption.max_wait_before_kill": 30_000,
    };
    const queues = siblings({ a: 100, b: 0 });
    expect(capacity(queues, monitor)).toMatchObject({ preemptAfter: "30s", queues: { a: { preempt: true } } });
    const spared = capacity({ ...queues, "root.b.disable_preemption": true }, monitor);
    expect(spared.queues.a.preempt).toBeUndefined();
    expect(spared.warnings).toEqual(containing(/root.b.disable_preemption: .* preemption is left off/));
  });
});

describe("an ACL", () => {
  const closedRoot = { "root.acl_submit_applications": " ", "root.acl_administer_queue": " " };
  const withAcl = (acl, more = closedRoot, site = {}) =>
    capacity({ ...siblings({ default: 100 }), "root.default.acl_submit_applications": acl, ...more }, site);

  test.each([
    ["ana,bo", ["ana", "bo"], undefined],
    ["007,true,a:b", ["007", "true", "a:b"], undefined],
    [" ", [], undefined],
    ["", [], undefined],
    ["*", undefined, undefined],
    ["\n   *\n", undefined, undefined],
    ["ana staff", ["ana", "@staff"], /no members of staff, so their jobs will fail .* --groups/],
    [" staff,\n  ops", ["@staff", "@ops"], /no members of staff, ops/],
    ["ana, bo", ["ana", "@bo"], /all after the first space is groups/],
    ["ana,@staff,~livy", ["ana"], /@staff, ~livy in a list is no user's name/],
    ["ana\u00a0staff", ["ana\u00a0staff"], /has a no-break or other special space/],
    ["ana,*", ["ana"], /\* in a list is no user's name/],
  ])("of %j gives %j", (acl, submit, warning) => {
    const { queues, warnings } = withAcl(acl);
    expect(queues.default.submit).toEqual(submit);
    expect(warnings).toEqual(warning ? containing(warning) : []);
  });

  test.each([
    [{}, {}, /root has no submit or administer ACL/],
    [{ "root.acl_submit_applications": " " }, {}, /root has no administer ACL/],
    [closedRoot, { "acl.enable": false }, /yarn.acl.enable is not true/],
  ])("that a default made void is kept, with a warning (%#)", (root, site, warning) => {
    expect(withAcl("ana", root, site)).toMatchObject({
      queues: { default: { submit: ["ana"] } },
      flags: "--auth token",
      warnings: containing(warning),
    });
  });

  test("that a written * made void is not, with a warning", () => {
    const { admits, warnings } = withAcl("ana", { ...closedRoot, "root.default.acl_administer_queue": "*" });
    expect(admits("default", "bo")).toBe(true);
    expect(warnings).toEqual(containing(/everyone may submit to root.default, as in YARN, despite/));
  });

  test("of a stopped queue admits nobody", () => {
    expect(withAcl("*", { "root.default.state": "STOPPED" }).queues.default.submit).toEqual([]);
  });
});

describe("the FairScheduler's queues", () => {
  test("weights, minimums, maximums and preemption", () => {
    const result = fair(
      `<queue name="org"><weight>2.5</weight><maxResources>50%</maxResources>
         <queue name=" etl "><minResources>4096 MB,2vcores</minResources><maxResources>20% cpu, 25% memory</maxResources></queue>
         <pool name="adhoc"><maxAMShare>-1.0f</maxAMShare><maxRunningApps>5</maxRunningApps></pool>
       </queue>
       <queueMaxResourcesDefault>vcores=8, memory-mb=8192</queueMaxResourcesDefault>
       <queueMaxAMShareDefault>0.4</queueMaxAMShareDefault>
       <defaultMinSharePreemptionTimeout>60</defaultMinSharePreemptionTimeout>`,
      { "scheduler.fair.preemption": true },
    );
    expect(result.on(100, 102_400).max).toEqual({
      org: [50, 51_200],
      "org.etl": [20, 25_600],
      "org.adhoc": [8, 8192],
      default: [100, 102_400],
    });
    expect(result).toMatchObject({
      preemptAfter: "1m",
      queues: {
        org: { weight: 2.5 },
        "org.etl": { guaranteed: { cpus: 2, mem: "4G" }, preempt: true, masterShare: "40%" },
        "org.adhoc": { maxRunningApps: 5 },
        default: { maxPerUser: { cpus: 8, mem: "8G" } },
      },
      leftOut: [expect.stringMatching(/<queueMaxResourcesDefault>: as a limit on root/)],
    });
  });

  test("GPUs and custom resources", () => {
    const { queues } = fair(`<queue name="a"><minResources>memory-mb=1024, yarn.io/gpu=1</minResources>
      <maxResources>vcores=50%, memory-mb=50%, yarn.io/gpu=25%, licence=10%</maxResources></queue>`);
    expect(queues.a).toMatchObject({
      guaranteed: { mem: "1G", gpus: 1 },
      max: { cpus: "50%", mem: "50%", gpus: "25%", custom: { licence: "10%" } },
    });
  });

  test("minimums that cannot be kept are cut to what can, with a warning", () => {
    const least = (name) => `<queue name="${name}"><minResources>4096 mb, 0 vcores</minResources></queue>`;
    const { queues, warnings } = fair(
      `<queue name="a"><maxResources>2048 mb, 4 vcores</maxResources>${least("x")}${least("y")}</queue>`,
    );
    expect(queues["a.x"].guaranteed).toEqual({ mem: "1G" });
    expect(warnings).toEqual(containing(/the guarantee of a.x, a.y is lowered to fit/));
  });

  test("the queue that YARN made on demand is as closed as root", () => {
    const acls = (users) => `<aclSubmitApps>${users}</aclSubmitApps><aclAdministerApps> </aclAdministerApps>`;
    const { queues } = fair(`<queue name="root">${acls("ops")}<queue name="a">${acls("ana")}</queue></queue>`);
    expect([queues.a.submit, queues.default.submit]).toEqual([["ops", "ana"], ["ops"]]);
  });

  test("the allocation file is found in a copied folder, and never passed over", () => {
    const at = (file) => ({ "scheduler.fair.allocation.file": file });
    expect(fair('<queue name="a"/>', at("/no/such/fair-scheduler.xml")).queues).toHaveProperty("a");
    expect(() => fair("", at("hdfs://nn/pools.xml"))).toThrow(/allocation.file: .* is not a file here/);
  });

  test.each([
    ['<queue name="a"><maxResources>4 gb, 1 vcores</maxResources></queue>', /line 2: root.a <maxResources>: "4 gb/],
    ['<queue name="a.b"/>', /line 2: "a.b" cannot name a queue/],
    ['<queue name="root"/><queue name="a"/>', /root cannot have queues beside it/],
  ])("refuses %s", (xml, message) => {
    expect(() => fair(xml)).toThrow(message);
  });
});

test.each(Array.from({ length: 40 }, (_, seed) => seed + 1))(
  "any tree gives a valid file with YARN's users, seed %i",
  (seed) => {
    const { below, pick } = seededRandom(seed);
    // Without the second, a queue that draws no capacity would be closed.
    const values = { "legacy-queue-mode.enabled": false, "global-queue-max-application": 10_000 };
    const allowed = new Map();
    const grow = (path, inherited, depth) => {
      const acls = [pick([" ", " ", "ana", "bo,cy", "*"]), pick([" ", " ", " ", "cy"])];
      [values[`${path}.acl_submit_applications`], values[`${path}.acl_administer_queue`]] = acls;
      const users = [...inherited, ...acls.flatMap((acl) => acl.split(","))];
      const names = ["a", "b", "c"].slice(0, depth === 3 ? 0 : below(3) + (depth === 0 ? 1 : 0));
      if (names.length === 0) allowed.set(path, users);
      else values[`${path}.queues`] = names.join();
      const amount = 4 ** (3 - depth);
      let xml = `<aclSubmitApps>${acls[0]}</aclSubmitApps><aclAdministerApps>${acls[1]}</aclAdministerApps>
      <minResources>${below(9000)} mb, ${below(9)} vcores</minResources>
      <maxResources>${pick([`${below(101)}%`, `${below(9000)} mb, ${below(9)} vcores`])}</maxResources>`;
      for (const name of names) {
        const absolute = depth === 0 ? [`[memory=${amount}Gi,vcores=${amount}]`] : [];
        values[`${path}.${name}.capacity`] = pick([below(34), `${below(5)}w`, "[memory=10%,vcores=1w]", ...absolute]);
        values[`${path}.${name}.maximum-capacity`] = pick([-1, below(101), `[memory=${below(9000)},vcores=50%]`]);
        xml += `<queue name="${name}">${grow(`${path}.${name}`, users, depth + 1)}</queue>`;
      }
      return xml;
    };
    const xml = `<queue name="root">${grow("root", [], 0)}</queue>`;
    const options = { cluster: { cpus: 999_000, mem: 999_999 } };
    for (const { admits } of [capacity(values, {}, options), fair(xml, {}, options)])
      for (const [queue, users] of allowed)
        for (const user of ["ana", "bo", "cy", "di"])
          expect(admits(queue, user), `${user} in ${queue}`).toBe(users.includes(user) || users.includes("*"));
  },
);
