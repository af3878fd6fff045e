import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { tarOf, zipOf } from "../support/archives.ts";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { ports, scalar, task, valuesOf } from "../support/mesos.js";
import { memoryHog } from "../support/processes.ts";

const { box, subscribe } = clusterForFrameworks([
  ...["--resources", "cpus:4;mem:4096;gpus:2;licence:3;ports:[31000-31009]"],
  ...["--attributes", "rackid:r1;level:2.5;vlans:[10-19,30-30];site:Zürich;release:1.2.3"],
]);
const sized = (...more) => ({ resources: [scalar("cpus", 1), scalar("mem", 128), ...more] });

test("an offer has the agent's address, resources and typed attributes", async () => {
  const framework = await subscribe();
  const [offer, node] = [await framework.offer(), await box.node()];
  expect(offer).toMatchObject({
    framework_id: { value: framework.id },
    agent_id: { value: node.id },
    hostname: "127.0.0.1",
    url: { scheme: "http", address: { hostname: "127.0.0.1", ip: "127.0.0.1", port: expect.any(Number) } },
    allocation_info: { role: "*" },
  });
  expect(valuesOf(offer.resources)).toEqual({
    ...{ cpus: 4, mem: 4096, gpus: 2, licence: 3, disk: expect.any(Number) },
    ports: [{ begin: 31000, end: 31009 }],
  });
  expect(offer.resources[0]).toEqual({ ...scalar("cpus", 4), role: "*", allocation_info: { role: "*" } });
  expect(valuesOf(offer.attributes)).toEqual({
    ...{ rackid: "r1", level: 2.5, site: "Zürich", release: "1.2.3" },
    vlans: [
      { begin: 10, end: 19 },
      { begin: 30, end: 30 },
    ],
  });
  expect(offer.attributes.map(({ type }) => type).sort()).toEqual(["RANGES", "SCALAR", "TEXT", "TEXT", "TEXT"]);
});

test("a task takes its part of the offer, and the detected disk stays out of everything else", async () => {
  const framework = await subscribe();
  const offer = await framework.offer();
  const { disk } = valuesOf(offer.resources);
  const command = `echo $PORT0 $PORT1 $CUDA_VISIBLE_DEVICES; ${box.gate().wait}`;
  await framework.accept(offer, [
    task("t", command, sized(scalar("disk", disk - 1), scalar("gpus", 1), ports(31002, 31003))),
  ]);
  const rest = await framework.offer();
  expect(valuesOf(rest.resources)).toMatchObject({ cpus: 3, mem: 3968, gpus: 1, disk: 1 });
  expect(valuesOf(rest.resources).ports).toEqual([
    { begin: 31000, end: 31001 },
    { begin: 31004, end: 31009 },
  ]);
  await expect.poll(() => box.log(framework.id)).toBe("31002 31003 0\n");
  const { capacity, used } = await box.node();
  expect([capacity.custom, used.custom]).toEqual([{ licence: 3 }, {}]);
  expect((await box.api("GET", "/queues")).queues.find(({ name }) => name === "default").share).toBe(0.5);
  await framework.accept(rest, [task("more", "true", sized(scalar("disk", 2)))]);
  expect(await framework.update("more")).toMatchObject({
    state: "TASK_ERROR",
    message: expect.stringMatching(/2 disk/),
  });
});

test("commands run in a shell or as given, with their environment", async () => {
  const framework = await subscribe();
  const variables = [{ name: "WORD", value: "it's $HOME" }];
  const value = 'echo "$WORD" $MESOS_TASK_ID $MESOS_FRAMEWORK_ID; [ "$MESOS_SANDBOX" = "$PWD" ]';
  const harmless = {
    container: { type: "MESOS" },
    labels: { labels: [{ key: "a" }] },
    data: "eA==",
    health_check: null,
  };
  expect(
    await framework.run(task("shell", { value, user: "ana", environment: { variables } }, harmless)),
  ).toMatchObject({
    state: "TASK_FINISHED",
    source: "SOURCE_EXECUTOR",
    stdout: `it's $HOME shell ${framework.id}\n`,
  });
  const argv = { shell: false, value: "/bin/sh", arguments: ["mine", "-c", "echo $0 '$WORD'; exit 3"] };
  expect(await framework.run(task("argv", argv))).toMatchObject({
    state: "TASK_FAILED",
    message: "Command exited with status 3",
    stdout: "mine $WORD\n",
  });
});

test("a task that is killed, runs out of memory or cannot start ends in Mesos' state for that", async () => {
  const framework = await subscribe();
  const hog = memoryHog(300);
  await framework.launch(
    task("victim", box.gate().wait),
    task("hog", { shell: false, value: hog[0], arguments: hog }),
    task("unfetched", { value: "true", uris: [{ value: box.path("absent") }] }),
  );
  const running = await framework.update("victim");
  expect(running).toMatchObject({ state: "TASK_RUNNING", executor_id: { value: "victim" } });
  expect(Buffer.from(running.uuid, "base64")).toHaveLength(16);
  await framework.call("KILL", { task_id: { value: "victim" } });
  expect(await framework.end("victim")).toMatchObject({ state: "TASK_KILLED" });
  expect(await framework.end("hog")).toMatchObject({
    state: "TASK_FAILED",
    reason: "REASON_CONTAINER_LIMITATION_MEMORY",
  });
  expect(await framework.end("unfetched")).toMatchObject({
    state: "TASK_FAILED",
    reason: "REASON_CONTAINER_LAUNCH_FAILED",
    message: expect.stringMatching(/could not get "absent"/),
  });
});

test("URIs become the task's own copies, and archives are unpacked over each other in the sandbox", async () => {
  const outside = box.write("outside/kept", "");
  const first = tarOf([
    { path: "app/a", text: "a\n" },
    { path: "app/b", text: "old\n" },
    { path: "way", symlink: box.path("outside") },
  ]);
  const second = zipOf([
    { path: "app/b", text: "b\n" },
    { path: "way/in", text: "in\n" },
  ]);
  const uris = [
    { value: box.write("first.tar.gz", gzipSync(first)) },
    { value: `file://${box.write("second.zip", second)}`, output_file: "deep/2.zip" },
    { value: box.write("notes.gz", gzipSync("notes\n")) },
    { value: box.write("whole.tar", tarOf([{ path: "packed" }])), extract: false },
    { value: box.write("tool", "#!/bin/sh\necho tool\n"), executable: true },
  ];
  const value = "cat app/a app/b way/in notes; ./tool; echo changed >>app/a; test -x notes || LC_ALL=C ls -d * deep/*";
  const framework = await subscribe();
  const listing = "app deep deep/2.zip first.tar.gz notes notes.gz tmp tool way whole.tar ";
  for (const id of ["first", "second"]) {
    const { stdout } = await framework.run(task(id, { value, uris }));
    expect(stdout.replaceAll("\n", " ")).toBe(`a b in notes tool ${listing}`);
  }
  expect([existsSync(outside), existsSync(box.path("outside/in"))]).toEqual([true, false]);
});

test("an archive may have a link named tmp that leads nowhere", async () => {
  const uris = [{ value: box.write("linked.tar", tarOf([{ path: "tmp", symlink: "var/tmp" }])) }];
  const framework = await subscribe();
  expect(await framework.run(task("linked", { value: "readlink tmp", uris }))).toMatchObject({ stdout: "var/tmp\n" });
});

test("a URI with `cache` is fetched once, and one without for each task", async () => {
  let served = 0;
  const web = createServer((_, response) => response.end(tarOf([{ path: "n", text: String(++served) }])));
  await new Promise((resolve) => web.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => void web.close());
  const framework = await subscribe();
  const seen = [];
  for (const [id, cache] of [true, true, false, false].entries()) {
    const uris = [{ value: `http://127.0.0.1:${web.address().port}/n.tar?signed=1`, cache }];
    seen.push((await framework.run(task(`t${id}`, { value: "cat n", uris }))).stdout);
  }
  expect(seen).toEqual(["1", "1", "2", "3"]);
});

test("each invalid or unsupported task gets a TASK_ERROR that says why, and the others start", async () => {
  const withCommand = (more) => ({ command: { value: "true", ...more } });
  const cases = [
    [{ executor: { executor_id: { value: "e" } }, command: null }, /custom executors/],
    [{ container: { type: "DOCKER", docker: { image: "127.0.0.1:1/a", privileged: true } } }, /docker\.privileged/],
    [{ container: { type: "MESOS", mesos: { image: { type: "APPC" } } } }, /Appc images/],
    [{ container: { type: "MESOS", volumes: [{ container_path: "/x", mode: "RW" }] } }, /volumes without an image/],
    [{ container: { type: "MESOS", network_infos: [{}] } }, /networks/],
    [{ health_check: { type: "TCP" } }, /health_check.tcp is missing/],
    [{ health_check: { type: "TCP", tcp: { port: 22 } } }, /port 22 is not one of the task's/],
    [{ health_check: { type: "HTTP", http: { port: 1, scheme: "https" } } }, /http.scheme/],
    [{ health_check: { command: { value: "true" }, interval_seconds: -1 } }, /interval_seconds must be/],
    [{ kill_policy: { grace_period: { nanoseconds: -1 } } }, /grace_period cannot be negative/],
    [{ max_completion_time: { nanoseconds: 1e9 } }, /max_completion_time/],
    [{ limits: { cpus: { value: 2 } } }, /limits/],
    [withCommand({ user: "root" }), /command\.user/],
    [sized({ ...scalar("disk", 1), disk: { persistence: { id: "p" } } }), /volumes/],
    [sized({ ...scalar("cpus", 1), role: "etl" }), /reservations/],
    [sized({ ...scalar("cpus", 1), revocable: {} }), /revocable/],
    [sized(scalar("cpus", 4)), /needs 5 CPUs/],
    [sized(scalar("cpus", -1)), /cpus must be a SCALAR/],
    [sized(scalar("gpus", 0.5)), /whole numbers/],
    [sized(scalar("__proto__", 1)), /cannot name a resource/],
    [sized(ports(80)), /port 80 /],
    [sized(ports(1, 2 ** 40)), /up to 65535/],
    [sized(ports(31000), ports(31000)), /twice/],
    [{ resources: [] }, /at least/],
    [{ agent_id: { value: "another" } }, /agent/],
    [{ task_id: { value: "a/b" } }, /task_id/],
    [{ command: null }, /command is missing/],
    [withCommand({ value: "a\0b" }), /NUL/],
    [withCommand({ value: "x".repeat(130_000) }), /120 KiB/],
    [withCommand({ environment: { variables: [{ name: "a;b", value: "" }] } }), /cannot name a variable/],
    [withCommand({ environment: { variables: [{ name: "UID", value: "77" }] } }), /UID cannot be set/],
    [withCommand({ environment: { variables: [{ name: "A", type: "SECRET", secret: {} }] } }), /secrets/],
    [withCommand({ uris: [{ value: "ftp://nn/x" }] }), /uris\[0\]: ftp: sources are not supported/],
    [withCommand({ uris: [{ value: "hdfs://nn/x" }] }), /add `hdfs: { nn: /],
    [withCommand({ uris: [{ value: "/x", output_file: "../x" }] }), /inside the working folder/],
    [withCommand({ uris: [{ value: "x" }] }), /absolute path/],
  ];
  const framework = await subscribe();
  const tasks = cases.map(([more], index) => task(`t${index}`, "true", more));
  await framework.launch(...tasks, task("good", "true"), task("good", "false"));
  for (const [index, [, why]] of cases.entries()) {
    const status = await framework.update(tasks[index].task_id.value);
    expect(status).toMatchObject({ state: "TASK_ERROR", reason: "REASON_TASK_INVALID", source: "SOURCE_MASTER" });
    expect([status.message, status.uuid]).toEqual([expect.stringMatching(why), undefined]);
  }
  const ends = [await framework.end("good"), await framework.end("good")];
  expect(ends.map(({ state }) => state).sort()).toEqual(["TASK_ERROR", "TASK_FINISHED"]);
  expect(await box.containers(framework.id)).toHaveLength(1);
});

test.each([
  [[], "TASK_LOST", "TASK_LOST", "TASK_LOST"],
  [[{ type: "PARTITION_AWARE" }, { type: "REGION_AWARE" }], "TASK_DROPPED", "TASK_GONE", "TASK_UNKNOWN"],
])("with the capabilities %j, a stale offer and unknown tasks", async (capabilities, stale, gone, unknown) => {
  const framework = await subscribe({ capabilities });
  const offer = await framework.offer();
  await framework.accept(offer, [task("live", box.gate().wait)]);
  await framework.accept(offer, [task("late", "true")]);
  expect(await framework.update("late")).toMatchObject({ state: stale, reason: "REASON_INVALID_OFFERS" });
  await framework.update("live");
  const tasks = [{ task_id: { value: "a" }, agent_id: offer.agent_id }, { task_id: { value: "b" } }];
  await framework.call("RECONCILE", { tasks });
  await framework.call("RECONCILE", {});
  await framework.call("KILL", { task_id: { value: "c" } });
  for (const [id, state] of Object.entries({ a: gone, b: unknown, live: "TASK_RUNNING", c: unknown })) {
    const status = await framework.update(id);
    expect([status.state, status.reason, status.uuid]).toEqual([state, "REASON_RECONCILIATION", undefined]);
  }
});

test("a declined offer stays away until REVIVE, and SUPPRESS stops all", async () => {
  const framework = await subscribe({}, { suppressed_roles: ["*"] });
  // The answer comes after any offer that was due.
  const offersSoFar = async () => {
    await framework.call("KILL", { task_id: { value: "none" } });
    await framework.update("none");
    return framework.offers.length;
  };
  expect(await offersSoFar()).toBe(0);
  await framework.call("REVIVE");
  await framework.call("DECLINE", { offer_ids: [(await framework.offer()).id], filters: { refuse_seconds: 1e99 } });
  expect(await offersSoFar()).toBe(0);
  await framework.call("REVIVE", { roles: ["*"] });
  const offer = await framework.offer();
  await framework.call("SUPPRESS");
  await framework.accept(offer, [task("t", "true")]);
  await framework.end("t");
  expect(await offersSoFar()).toBe(0);
});

test("a framework that sits on an offer delays no job, and the offer is rescinded", async () => {
  const framework = await subscribe();
  const offer = await framework.offer();
  expect(await box.run({ command: "true" })).toMatchObject({ state: "succeeded" });
  const rescinded = await framework.until(() => framework.events.find(({ rescind }) => rescind));
  expect(rescinded).toEqual({ type: "RESCIND", rescind: { offer_id: offer.id } });
});

test("a framework is an application, in the queue of its role", async () => {
  const framework = await subscribe({
    roles: ["etl/nightly"],
    capabilities: [{ type: "MULTI_ROLE" }],
    webui_url: "http://weaver.example:9000",
  });
  const { id } = framework;
  await framework.launch(...["warp", "weft"].map((name) => task(name, `echo I am ${name}; ${box.gate().wait}`)));
  const printed = async (...args) => (await box.creel(args)).stdout;
  await expect.poll(() => printed("logs", id)).toBe("[warp] I am warp\n[weft] I am weft\n");
  const [list, status, log] = await Promise.all([
    printed("ls"),
    printed("status", id),
    printed("logs", id, "--task", "weft"),
  ]);
  expect(list).toMatch(new RegExp(`${id} +weaver +running +ana .* etl.nightly +2/2`));
  expect(status).toMatch(/2 tasks running.*weaver\.example:9000.*\nTASK +STATE.*\nwarp +running +ash/s);
  expect(log).toBe("I am weft\n");
  expect((await box.containers(id)).map((each) => each.task.id)).toEqual(["warp", "weft"]);
  const { queues } = await box.api("GET", "/queues");
  expect(queues.find(({ name }) => name === "etl")).toMatchObject({ used: { cpus: 2, mem: 256 }, runningApps: 1 });
  const report = async (path = "") => JSON.parse((await box.request("GET", `/ws/v1/cluster/apps/${id}${path}`)).text);
  expect((await report()).app).toMatchObject({
    ...{ applicationType: "MESOS", state: "RUNNING", queue: "root.etl.nightly" },
    ...{ runningContainers: 2, allocatedMB: 256, allocatedVCores: 2 },
  });
  expect((await report("/appattempts")).appAttempts.appAttempt).toHaveLength(1);

  await framework.call("TEARDOWN");
  expect(await framework.closed()).not.toMatchObject({ type: "ERROR" });
  expect(await box.finished(id)).toMatchObject({ state: "succeeded", type: "mesos", containers: 2 });
  expect((await report()).app).toMatchObject({ state: "FINISHED", finalStatus: "SUCCEEDED" });
});
