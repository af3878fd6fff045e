import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { appIdOf, containerIdOf, wireAppId, wireAttemptId } from "../../src/hadoop/wire/ids.ts";
import { newSandbox } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";
import { failure, hadoopEnv, size, YarnRpc } from "../support/yarn-rpc.ts";

const box = new Sandbox();
const [accepted, finished, killed] = [4, 6, 8];
let rpc;

beforeAll(async () => {
  const config = box.write("creel.yaml", "queues: { default: {}, team.etl: { submit: [ana], max: 50% } }");
  await box.startServer(["--config", config]);
  await box.startAgent("ash", ["--resources", "cpus:8;mem:4096;gpus:1", "--attributes", "rackid:r1;label:fast"]);
  rpc = await YarnRpc.of(box);
});
afterAll(() => box.close());

const found = async (filter) => (await rpc.call("getApplications", filter)).reports.map(({ id }) => appIdOf(id));

describe("submitting", () => {
  test("runs the command once however often it is sent, with its files, variables and the node's Hadoop folder", async () => {
    await box.request("PUT", "/webhdfs/v1/in/a%20b%25.txt?op=CREATE&data=true", { body: "from the store" });
    const launch = {
      env: [{ name: "GREETING", value: "{{USER}}<CPS>hi" }],
      files: [{ path: "lib/note", resource: { url: { path: "/in/a b%.txt" }, type: 2 } }],
    };
    const command = "echo $GREETING $HADOOP_USER_NAME; cat lib/note $HADOOP_CONF_DIR/yarn-site.xml";
    const id = await rpc.newId();
    await Promise.all([1, 2].map(() => rpc.submit(command, { id, launch, name: "once" })));
    await box.finished(id);
    await rpc.submit(command, { id });
    expect(await box.containers(id)).toHaveLength(1);
    expect(await box.log(id)).toMatch(new RegExp(`^ana:hi ana\nfrom the store.*127.0.0.1:${rpc.port}<`, "s"));
    expect(await rpc.report(id)).toMatchObject({
      name: "once",
      user: "ana",
      queue: "root.default",
      state: finished,
      finalStatus: 1,
    });
  });

  test("takes the AM's size, label and GPU from its ask", async () => {
    const gpu = [{ name: "yarn.io/gpu", value: 1n }];
    const id = await rpc.submit("echo $CUDA_VISIBLE_DEVICES", {
      amAsks: [{ place: "*", size: size(1300, 2, gpu), labels: "fast" }],
    });
    expect([(await box.finished(id)).resources, await box.log(id)]).toMatchObject([
      { cpus: 2, mem: 1300, gpus: 1 },
      "0\n",
    ]);
    const waits = await rpc.submit("true", { labels: "disk=ssd" });
    expect(await rpc.report(waits)).toMatchObject({
      state: accepted,
      finalStatus: 0,
      diagnostics: expect.stringMatching(/no node has disk=ssd; change its node label/),
    });
  });

  test("a file on the submitter's own disk fails at once, with the node, the file and the way out", async () => {
    const files = [
      { path: "conf", resource: { url: { scheme: "file", path: box.path("elsewhere/conf.zip") }, type: 1 } },
    ];
    const { diagnostics } = await box.finished(await rpc.submit("true", { launch: { files } }));
    expect(diagnostics).toMatch(/on node ash.*elsewhere\/conf.zip.*(shared|store)/s);
  });

  test("a wrong queue is reported by an application that has failed, and a closed one by a refusal", async () => {
    expect(await rpc.report(await rpc.submit("true", { queue: "nowhere" }))).toMatchObject({
      state: 7,
      diagnostics: expect.stringMatching(/no queue/),
    });
    await expect(rpc.as({ user: "bo" }).submit("true", { queue: "etl" })).rejects.toMatchObject(
      failure("AccessControlException", /submit list/),
    );
  });

  test.each([
    ["InvalidResourceRequestException", /5000 MB of memory is above the maximum.* 4096/, { size: size(5000) }],
    ["InvalidResourceRequestException", /negative/, { size: size(256, -1) }],
    ["InvalidResourceRequestException", /host or rack for the master/, { amAsks: [{ place: "ash", size: size() }] }],
    [
      "InvalidAuxServiceException",
      /tez_shuffle.*mapreduce_shuffle/,
      { launch: { services: [{ name: "tez_shuffle" }] } },
    ],
    [
      "YarnException",
      /RUNTIME_DOCKER_IMAGE is missing/,
      { launch: { env: [{ name: "YARN_CONTAINER_RUNTIME_TYPE", value: "docker" }] } },
    ],
    ["YarnException", /reservations are not supported/, { reservation: {} }],
    ["YarnException", /log aggregation/, { logRules: { exclude: "gc.*" } }],
    ["YarnException", /scheduling property "a"/, { schedulingProperties: [{ name: "a" }] }],
    ["YarnException", /label expression cannot be/, { labels: "!fast" }],
    ["YarnException", /credentials file is malformed/, { launch: { credentials: Buffer.from("HDTS\0\x05") } }],
    ["YarnException", /cannot set "A B"/, { launch: { env: [{ name: "A B" }] } }],
    ["YarnException", /wrong key/, { launch: { files: [{ path: "../out", resource: { url: { path: "/a" } } }] } }],
    [
      "YarnException",
      /viewfs: sources are not supported/,
      { launch: { files: [{ path: "a", resource: { url: { scheme: "viewfs", path: "/a" } } }] } },
    ],
    ["YarnException", /no command/, { launch: { words: [] } }],
    ["YarnException", /retry policy/, { launch: { retry: { policy: 1 } } }],
    ["YarnException", /name is longer/, { name: "n".repeat(2000) }],
  ])("is refused with %s %s", async (name, message, members) => {
    const id = await rpc.newId();
    await expect(rpc.submit("true", { id, ...members })).rejects.toMatchObject(failure(name, message));
    await expect(rpc.report(id)).rejects.toMatchObject({ name: "ApplicationNotFoundException" });
  });
});

test("lists find an application by tag in any case, by either spelling of its queue, and by the other filters", async () => {
  const tagged = await rpc.submit("true", { queue: "etl", tags: ["Batch-7-QxZ"], type: "SPARK" });
  // The server's own date, which it derives from a monotonic clock, need not agree with this process's to the millisecond.
  const since = BigInt(new Date((await box.finished(tagged)).submittedAt).getTime());
  const waiting = await rpc.submit("true", { queue: "root.team.etl", labels: "slow", name: "later" });
  for (const queue of ["etl", "root.team.etl", "team"])
    expect(await found({ queues: [queue] })).toEqual([waiting, tagged]);
  for (const tag of ["batch-7-qxz", "BATCH-7-QXZ"])
    expect(await found({ tags: [tag], types: ["spark"] })).toEqual([tagged]);
  expect((await rpc.report(tagged)).tags).toEqual(["batch-7-qxz"]);
  expect(await found({ states: [accepted], startedFrom: since, startedTo: 2n ** 63n - 1n })).toEqual([waiting]);
  expect(await found({ states: [finished], startedFrom: since, finishedFrom: 0n, limit: 2n ** 63n - 1n })).toEqual([
    tagged,
  ]);
  expect([await found({ name: "later" }), await found({ limit: 1n })]).toEqual([[waiting], [waiting]]);
  expect([await found({ users: ["bo"] }), await found({ queues: ["nowhere"] })]).toEqual([[], []]);
});

test("an application can be moved, reprioritised, given an expiry and killed, and a second kill is harmless", async () => {
  const id = await rpc.submit(box.gate().wait);
  const about = { id: wireAppId(id) };
  await rpc.call("moveApplicationAcrossQueues", { ...about, text: "etl" });
  await rpc.call("updateApplicationPriority", { ...about, priority: { value: 3 } });
  await rpc.call("updateApplicationTimeouts", {
    ...about,
    expiries: [{ type: 1, at: "2099-01-01T01:00:00.000+0100" }],
  });
  expect(await rpc.report(id)).toMatchObject({
    queue: "root.team.etl",
    priority: { value: 3 },
    timeouts: [{ value: { expiresAt: "2099-01-01T00:00:00.000+0000" } }],
  });
  await expect.poll(async () => (await rpc.call("forceKillApplication", { ...about, text: "enough" })).done).toBe(true);
  expect(await rpc.report(id)).toMatchObject({ state: killed, diagnostics: "killed by user ana: enough" });
  const never = { id: { ...about.id, sequence: 999_999 } };
  await expect(rpc.call("forceKillApplication", never)).rejects.toMatchObject({ name: "ApplicationNotFoundException" });
});

test("an application's lifetime counts from its submission", async () => {
  const id = await rpc.submit("true", { labels: "slow", timeouts: [{ seconds: 1n }] });
  expect(await box.finished(id)).toMatchObject({ state: "killed", reason: "timeout" });
});

test("attempts and containers are reported, with a log address that works, and an absent one has its own exception", async () => {
  const id = await rpc.submit(`echo hello; ${box.gate().wait}`);
  await expect.poll(() => box.log(id)).toBe("hello\n");
  const attempt = (await rpc.report(id)).attempt;
  const [{ amContainer, state }] = (await rpc.call("getApplicationAttemptReport", { id: attempt })).reports;
  expect([state, (await rpc.call("getApplicationAttempts", { id: wireAppId(id) })).reports.length]).toEqual([6, 1]);
  const [listed] = (await rpc.call("getContainers", { id: attempt })).reports;
  const [{ logUrl, httpAddress }] = (await rpc.call("getContainerReport", { id: amContainer })).reports;
  expect(containerIdOf(listed.id)).toBe(containerIdOf(amContainer));
  for (const url of [logUrl, httpAddress + new URL(logUrl).pathname])
    expect(await (await fetch(`${url}/stdout`)).text()).toBe("hello\n");
  const second = { id: wireAttemptId({ appId: id, attempt: 2 }) };
  await expect(rpc.call("getApplicationAttemptReport", second)).rejects.toMatchObject({
    name: "ApplicationAttemptNotFoundException",
  });
  await expect(rpc.call("getContainerReport", { id: { attempt, number: 9n } })).rejects.toMatchObject({
    name: "ContainerNotFoundException",
  });
  await box.kill(id);
});

test("nodes, labels, resource types and queues are reported", async () => {
  expect((await rpc.call("getClusterNodes", { states: [2] })).reports).toMatchObject([
    { rack: "/r1", labels: ["fast"], size: { memory: 4096n, cores: 8 }, used: { memory: 0n } },
  ]);
  expect((await rpc.call("getClusterNodes", { states: [5] })).reports).toEqual([]);
  expect((await rpc.call("getClusterMetrics")).counts).toMatchObject({ usable: 1, active: 1, lost: 0 });
  expect((await rpc.call("getClusterNodeLabels")).labels).toMatchObject([{ name: "fast", exclusive: false }]);
  expect((await rpc.call("getResourceTypeInfo")).types.map(({ name }) => name)).toContain("yarn.io/gpu");
  await expect(rpc.call("getResourceProfiles")).rejects.toMatchObject(
    failure("YARNFeatureNotEnabledException", /ask for a size/),
  );
  expect((await rpc.call("getQueueInfo", { name: "root", withChildren: true, recursive: true })).reports).toMatchObject(
    [{ children: [{ name: "default", capacity: 0.5 }, { children: [{ path: "root.team.etl", maximum: 0.5 }] }] }],
  );
  expect((await rpc.call("getQueueInfo", { name: "nowhere" })).reports).toEqual([]);
  const { queues } = await rpc.as({ user: "bo" }).call("getQueueUserAcls");
  expect(queues.filter(({ rights }) => !rights.includes(1)).map(({ name }) => name)).toEqual(["root.team.etl"]);
});

test("the shared cache misses, hits after an upload, and keeps the entry until it is released", async () => {
  const about = {
    id: wireAppId(await rpc.newId()),
    text: "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824",
  };
  expect((await rpc.call("use", about)).path).toBe("");
  await box.request("PUT", `/creel/v1/cache/${about.text}`, { body: "hello", headers: { "creel-user": "ana" } });
  const { path } = await rpc.call("use", about);
  const clean = () => box.creel(["cache", "clean", "--all"]);
  await clean();
  expect((await box.request("GET", `/webhdfs/v1${new URL(path).pathname}?op=OPEN&data=true`)).text).toBe("hello");
  await rpc.call("release", about);
  await clean();
  expect((await rpc.call("use", about)).path).toBe("");
  await expect(rpc.call("use", { ...about, text: "abc" })).rejects.toMatchObject(failure("YarnException", /SHA-256/));
});

test("creel env writes a configuration for these ports, and prints lines that a shell can take", async () => {
  const { variables, site } = await hadoopEnv(box);
  expect(Object.keys(variables)).toEqual(["HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR"]);
  expect(site("core-site.xml")).toContain(`<value>${box.url.replace("http", "webhdfs")}</value>`);
  expect(site("yarn-site.xml")).toContain(`resourcemanager.address</name><value>127.0.0.1:${rpc.port}<`);
  expect(site("mapred-site.xml")).toMatch(/framework.name<.name><value>yarn<.*sharedcache.mode<.name><value>enabled</s);
  const { stdout } = await box.creel(["env", "--dir", "it's $here"]);
  const printed = await box.run({ command: `${stdout}\ncat "$HADOOP_CONF_DIR/core-site.xml"` });
  expect(printed.stdout).toBe(site("core-site.xml"));
});

test("an agent that knows one of Hadoop's folders gives its containers all the variables that class paths name", async () => {
  const other = newSandbox();
  await other.startServer();
  await other.startAgent("ash", [], { env: { HADOOP_COMMON_HOME: "/opt/hadoop", HADOOP_HOME: "" } });
  const id = await (await YarnRpc.of(other)).submit("echo $HADOOP_HOME $HADOOP_YARN_HOME");
  await other.finished(id);
  expect(await other.log(id)).toBe("/opt/hadoop /opt/hadoop\n");
});
