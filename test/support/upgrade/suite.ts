import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { containerIdOf, wireAppId } from "../../../src/hadoop/wire/ids.ts";
import { Framework, task } from "../mesos.js";
import { isRunning, liveContainers, patience, runningContainers } from "../processes.ts";
import { Sandbox } from "../sandbox.js";
import { WebHdfs } from "../webhdfs.ts";
import { size, YarnRpc } from "../yarn-rpc.ts";
import { exitWith, heldPid, installHold } from "./held-containers.ts";
import { largeFile, nodeFlags, settings } from "./released-cluster.ts";
import { readViews } from "./views.ts";

const wireToken = ({ identifier, password, ...rest }) => ({
  identifier: Buffer.from(identifier, "base64"),
  password: Buffer.from(password, "base64"),
  ...rest,
});

/**
 * The checks of an upgrade. `prepare` leaves the sandbox as the last release does when its daemons have stopped. It returns
 * the `facts` of `runLastRelease`, and optionally `env` for every new daemon, `database` and `isolation`.
 */
export function upgradeSuite(prepare) {
  let box;
  let facts;
  let ids;
  let views;
  const pids = new Map();
  const heldBy = (appId) => facts.held.filter((each) => each.appId === appId).map(({ id }) => id);
  const stdoutOf = (id) => box.api("GET", `/containers/${id}/logs/stdout`);
  const summaries = async (id) =>
    (await box.containers(id)).map(({ index, attempt, node, state, exit }) =>
      [`${index}.${attempt}`, node, exit?.cause ?? state].join(" "),
    );

  beforeAll(async () => {
    box = new Sandbox();
    const { env, database, isolation = "auto", ...prepared } = await prepare(box);
    ({ facts } = prepared);
    ({ ids } = facts);
    for (const { id } of facts.held) pids.set(id, await heldPid(box, id));
    const [endsMeanwhile] = heldBy(ids.endsMeanwhile);
    exitWith(box, endsMeanwhile, 9);
    await vi.waitFor(() => expect(isRunning(pids.get(endsMeanwhile))).toBe(false), patience);

    const serve = () =>
      box.startServer(["--config", box.write("creel.yaml", settings)], { env: { ...env, CREEL_DATABASE: database } });
    // The second server loads what the first one has migrated and written back.
    await (await serve()).kill("SIGTERM");
    await serve();
    views = await readViews(box, ids);
    const options = { env: { ...env, ...installHold(box) } };
    const startAgent = (name, zone) => box.startAgent(name, [...nodeFlags(zone), "--isolation", isolation], options);
    await Promise.all([startAgent("ash", "west"), startAgent("birch", "east")]);
    await startAgent("cedar", "east");
  });
  afterAll(() => box.close());

  test("the APIs say what the release said of every application, container, log, node, file and cache entry", async () => {
    expect(views).toMatchObject(facts.views);
    const { succeeded, failed, cut, killed, finishedYarn } = views.apps;
    expect([succeeded, failed, cut, killed, finishedYarn].map(({ app }) => app.state)).toEqual([
      "succeeded",
      "failed",
      "failed",
      "killed",
      "failed",
    ]);
    expect(Object.keys(succeeded.logs[0]).sort()).toEqual(["extra.log", "stderr", "stdout"]);
    expect([await box.log(ids.succeeded), await box.log(ids.succeeded, "stderr")]).toEqual(["cached\n", "héllo\n"]);
    expect(cut.containers).toMatchObject([{ exit: { cause: "logLimit" } }]);
    expect(finishedYarn.containers).toHaveLength(3);
    const listed = async (query) => (await box.api("GET", `/apps?${query}`)).apps.map(({ id }) => id);
    expect([await listed("tag=nightly"), await listed("state=failed&queue=etl")]).toEqual([
      [ids.succeeded],
      [ids.failed],
    ]);
    expect(await new WebHdfs(box, "ana").read("/user/ana/large")).toBe(largeFile);
  });

  test("the usage record has what the release's containers were allocated, and no use that nobody measured", async () => {
    const containers = await box.containers(ids.succeeded);
    const heldMs = containers.reduce((sum, each) => sum + Date.parse(each.finishedAt) - Date.parse(each.placedAt), 0);
    const { cpus } = (await box.app(ids.succeeded)).resources;
    const { total } = await box.api("GET", `/usage/report?tag=nightly&since=${containers[0].placedAt}`);
    expect(total.cpuHours).toEqual({
      allocated: expect.closeTo((cpus * heldMs) / 3_600_000, 9),
      used: null,
      measured: 0,
    });
    expect(heldMs).toBeGreaterThan(0);
  });

  test("a waiting job runs with its variables and files, and an id that the release issued can be submitted", async () => {
    expect((await box.finished(ids.waiting)).state).toBe("succeeded");
    expect(await box.log(ids.waiting)).toBe("cached\nstored\nhéllo 1\n");
    await box.api("PUT", `/apps/${facts.issued}`, {
      command: "cat note",
      files: [{ source: facts.source, as: "note" }],
    });
    expect([(await box.finished(facts.issued)).state, await box.log(facts.issued)]).toEqual(["succeeded", "cached\n"]);
    expect((await box.api("POST", "/app-ids")).id > facts.handingOver).toBe(true);
  });

  test("running containers are taken back with their processes, and their output and exit codes arrive", async () => {
    const [first, second] = heldBy(ids.running);
    const [, , third] = await runningContainers(box, ids.running, 3);
    expect(third).toMatchObject({ index: 2, attempt: 1, node: "cedar" });
    for (const id of [first, second]) {
      expect([await heldPid(box, id), isRunning(pids.get(id))]).toEqual([pids.get(id), true]);
      expect(await stdoutOf(id)).toBe("before\n");
    }
    for (const id of [first, third.id]) exitWith(box, id, 0);
    exitWith(box, second, 4);
    expect(await box.finished(ids.running)).toMatchObject({ state: "failed", exitCode: 4, containers: 3 });
    for (const id of [first, second, third.id]) expect(await stdoutOf(id)).toBe("before\nafter\n");
  });

  test("a container that ended between the two releases has its output and its exit code", async () => {
    expect(await box.finished(ids.endsMeanwhile)).toMatchObject({ exitCode: 9, containers: 1 });
    expect(await box.log(ids.endsMeanwhile)).toBe("before\nafter\n");
  });

  test("a job between retries has exactly the retry that was left", async () => {
    const [retry] = await runningContainers(box, ids.retried);
    exitWith(box, retry.id, 8);
    expect(await box.finished(ids.retried)).toMatchObject({ state: "failed", exitCode: 8 });
    expect(await summaries(ids.retried)).toEqual(["0.1 birch exited", "0.2 cedar exited"]);
  });

  test("a drain goes on from where it was, with one replacement for each instance", async () => {
    await expect.poll(() => summaries(ids.awaitingReplacement)).toEqual(["0.1 birch replaced", "0.2 cedar running"]);
    await expect.poll(() => summaries(facts.handingOver)).toEqual(["0.1 birch replaced", "0.2 ash running"]);
    expect(isRunning(pids.get(heldBy(ids.awaitingReplacement)[0]))).toBe(false);
    expect((await box.node("birch")).state).toMatch(/^drain/);
    const perNode = await runningContainers(box, ids.perNode, 2);
    expect(perNode).toMatchObject([{ id: heldBy(ids.perNode)[0] }, { node: "cedar", index: 2 }]);
  });

  test("a service that was scaled down keeps its instance, restarts it, and scales up with no attempt's number repeated", async () => {
    const [kept] = heldBy(ids.scaledDown);
    expect(await runningContainers(box, ids.scaledDown)).toMatchObject([{ id: kept }]);
    exitWith(box, kept, 1);
    await expect.poll(() => liveContainers(box, ids.scaledDown)).toMatchObject([{ index: 0, attempt: 2 }]);
    await box.api("POST", `/apps/${ids.scaledDown}/scale`, { instances: 3 });
    expect((await runningContainers(box, ids.scaledDown, 3)).map(({ index }) => index)).toEqual([0, 1, 2]);
    const attempts = (await box.containers(ids.scaledDown)).map(({ index, attempt }) => `${index}.${attempt}`);
    expect([attempts.length, attempts]).toEqual([7, [...new Set(attempts)]]);
  });

  test("an AM keeps its tokens, news, allocations, asks, blacklist and count of failed attempts", async () => {
    const { am } = facts;
    const rpc = await YarnRpc.of(box);
    let { call } = am;
    const allocate = async (request = {}) => {
      const answer = await rpc.as({ token: wireToken(am.token) }).call("allocate", { call, ...request });
      ({ call } = answer);
      return { ...answer, ended: answer.ended.map(({ id, exitStatus }) => [containerIdOf(id), exitStatus]) };
    };
    const nextEnd = () => vi.waitUntil(async () => (await allocate()).ended[0], patience);

    // Cedar has joined, so only the blacklist keeps the ask for the zone east waiting.
    const news = await allocate();
    expect(news).toMatchObject({
      granted: [{ priority: { value: 3 }, size: { memory: 400n } }],
      ended: [[am.failed, 7]],
    });
    const { granted } = await allocate({ blacklist: { remove: ["cedar"] } });
    expect(granted).toMatchObject(Array(2).fill({ priority: { value: 4 }, requestId: 2n ** 62n }));
    const containers = await box.containers(am.id);
    expect(containers.slice(-2)).toMatchObject([{ node: "cedar" }, { node: "cedar" }]);
    expect(new Set(containers.map(({ id }) => id)).size).toBe(8);

    // The port of a recorded node is new, and any allocation on the node tells it.
    const asks = [{ place: "*", priority: { value: 5 }, size: size(), count: 1, labels: "node=ash" }];
    const [{ port }] = (await allocate({ asks })).granted.map(({ node }) => node);
    const start = { token: wireToken(am.unlaunched.token), launch: { words: ["echo launched; exit 2"] } };
    const node = rpc.as({ token: wireToken(am.nodeToken) }, am.nodePort ?? port);
    expect(await node.call("startContainers", { starts: [start] })).toMatchObject({ failures: [] });
    expect([await nextEnd(), await stdoutOf(am.unlaunched.id)]).toEqual([[am.unlaunched.id, 2], "launched\n"]);
    exitWith(box, am.kept, 3);
    expect([await nextEnd(), await stdoutOf(am.kept)]).toEqual([[am.kept, 3], "before\nafter\n"]);

    exitWith(box, am.containerId, 1);
    expect(await box.finished(am.id)).toMatchObject({
      state: "failed",
      diagnostics: expect.stringMatching(/^2 attempts/),
    });
    expect((await rpc.call("getApplicationAttempts", { id: wireAppId(am.id) })).reports).toHaveLength(2);
  });

  test("a framework gets its unacknowledged update again, then the one behind it, and its tasks go on", async () => {
    const { id, running, unacknowledged } = facts.framework;
    const framework = await Framework.subscribe(box, { id: { value: id }, failover_timeout: 3600 });
    expect(await framework.update("short")).toEqual(unacknowledged);
    expect(await framework.update("short")).toMatchObject({ state: "TASK_FAILED" });
    exitWith(box, running, 0);
    expect(await framework.end("long")).toMatchObject({ state: "TASK_FINISHED" });
    expect(await stdoutOf(running)).toBe("before\nafter\n");
    expect(await framework.run(task("new", "echo new"))).toMatchObject({ state: "TASK_FINISHED", stdout: "new\n" });
    await box.kill(id);
  });
}
