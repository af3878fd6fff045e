import { utimesSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { expectDone, instancesOf, scheduled, service, startDeploy } from "../support/jobs.ts";
import { freePort } from "../support/ports.js";
import { expectRefusal } from "../support/processes.ts";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
let port;
beforeAll(async () => {
  port = await freePort();
  await box.startServer(["--config", box.write("creel.yaml", `exposePorts: ${port}-${port}`)]);
  await box.startAgent();
});
afterAll(() => box.close());

const deploy = (job, ...flags) => startDeploy(box, job, flags).ended;
const creel = (line: string) => box.creel(line.split(" "));
const versionsOf = async (name) => (await instancesOf(box, name)).map(({ version }) => version);
const gated = (gate, more) => service({ command: `${gate.wait}; touch up; exec sleep 600`, ...more });

test("a service goes through a deploy, a plan, a restart and a rollback", async () => {
  const web = (WORD) => service({ instances: 2, env: { WORD } });
  expect(await expectDone(deploy(web("one")))).toBe("web runs version 1, with 2 of 2 instances ready\n");
  const first = await instancesOf(box, "web");
  expect(await expectDone(deploy(web("one")))).toBe("web is unchanged, at version 1\n");
  expect(await expectDone(creel("plan -f web.yaml -e WORD=two"))).toBe(
    'A deploy would change web from version 1:\n- env.WORD: "one"\n+ env.WORD: "two"\n\nIt would replace 2 running instances.\n',
  );
  expect(await instancesOf(box, "web")).toEqual(first);

  const second = await deploy(web("one"), "-e", "WORD=two");
  expect(second).toMatchObject({ code: 0, stderr: expect.stringContaining("deploying version 2: 0 of 2 replaced") });
  expect(await expectDone(creel("logs web"))).toMatch(/^(\[\d\] says two\n){2}$/);
  expect(await expectDone(creel("jobs web"))).toMatch(/^2 \(current\) +deployed.*^0 +2 +ready +ash.*^1 +2 +ready/ms);
  expect(await expectDone(creel("status web"))).toMatch(/^Job +web, version 2$.*VERSION +STATE +HEALTH/ms);
  expect(await expectDone(creel("jobs web 2 --diff"))).toContain('From version 1 to 2:\n- env.WORD: "one"');
  box.write("saved.yaml", await expectDone(creel("jobs web 2")));
  expect(await expectDone(creel("deploy -f saved.yaml"))).toContain("unchanged");

  const [kept, old] = await instancesOf(box, "web");
  expect(await expectDone(creel("restart web -i 1"))).toBe("instance 1 of web is restarted\n");
  expect(await instancesOf(box, "web")).toEqual([kept, { ...old, id: expect.not.stringContaining(old.id) }]);
  expect(await expectDone(creel("rollback web"))).toBe("web runs version 1, with 2 of 2 instances ready\n");
  expect(await versionsOf("web")).toEqual([1, 1]);
  expect(await expectDone(creel("rollback web 1"))).toContain("unchanged");
  expect(await expectDone(creel("__complete -- rollback w"))).toBe("web\tservice\n");
  const { id } = await box.app("web");
  await expectDone(creel("jobs rm web"));
  expect(await box.app(id)).toMatchObject({ state: "killed" });
});

test("a version that never becomes ready is rolled back, with its check and its log shown", async () => {
  const good = service({ name: "shaky" });
  await expectDone(deploy(good));
  const before = await instancesOf(box, "shaky");
  const { code, stderr } = await deploy(good, "-e", "BROKEN=1", "-e", "WORD=hello", "--start-within", "2s");
  expect(code).toBe(1);
  expect(stderr).toMatch(
    /health check did not pass.*exited with code 1.*its stdout:\n {2}says hello\n.*its stderr:\n {2}no database\n/s,
  );
  expect(stderr).toMatch(/version 2 of shaky was rolled back; version 1 runs, with 1 of 1 instances ready\n$/);
  expect(await instancesOf(box, "shaky")).toEqual(before);
});

test("a first version that fails leaves the service stopped, and the next deploy starts it", async () => {
  const failed = await deploy(service({ name: "new", command: "echo oops; exit 3" }), "--json");
  expectRefusal(failed, /version 1 of new has failed; there is no earlier version/);
  expect(failed.stderr).toMatch(/code 3.*oops/s);
  expect(JSON.parse(failed.stdout)).toMatchObject({ result: "failed", job: { versions: [{ result: "failed" }] } });
  expect(await expectDone(deploy(service({ name: "new" })))).toContain("runs version 2");
});

test("canaries wait for promote, or for a rollback", async () => {
  const job = service({ name: "bird", instances: 2, update: { canary: 1, drain: "0s" } });
  await expectDone(deploy(job));
  expect(await expectDone(deploy(job, "-e", "WORD=2"))).toMatch(/ready on 1 of 2 instances\n.*creel promote bird/);
  expect(await versionsOf("bird")).toEqual([2, 1]);
  expect(await expectDone(creel("rollback bird"))).toContain("runs version 1");
  await expectDone(deploy(job, "-e", "WORD=3"));
  expect(await expectDone(creel("promote bird"))).toContain("runs version 3");
  expect(await versionsOf("bird")).toEqual([3, 3]);
  expectRefusal(await creel("promote bird"), /no deploy of bird waits to be promoted/);
});

test("Ctrl-C only stops watching, and a second deploy supersedes the first", async () => {
  await expectDone(deploy(service({ name: "race" })));
  const slow = gated(box.gate(), { name: "race" });
  const left = startDeploy(box, slow);
  await left.printed(/is not ready yet: .*code 1/);
  expect(await left.kill("SIGINT")).toMatchObject({ code: 130, stderr: expect.stringContaining("the deploy goes on") });

  const again = startDeploy(box, slow);
  await again.printed(/deploying version 2/);
  expect(await expectDone(deploy(service({ name: "race" }), "-e", "WORD=3"))).toContain("runs version 3");
  expectRefusal(await again.ended, /version 2 of race was superseded by a deploy of version 3/);
  expect(await versionsOf("race")).toEqual([3]);
});

test("an unchanged folder changes nothing, and every kept version's files stay in the cache", async () => {
  const job = service({ name: "my_site", command: "cat pages/index; touch up; exec sleep 600", files: ["pages"] });
  const page = box.write("pages/index", "first");
  await expectDone(deploy(job));
  utimesSync(page, 1, 1);
  expect(await expectDone(deploy(job))).toContain("unchanged");
  box.write("pages/index", "second");
  await expectDone(deploy(job));
  expect(await expectDone(creel("jobs my_site 2 --diff"))).toMatch(/\+ files: pages \(content \w{8}, unpacked\)/);
  expect(JSON.parse(await expectDone(creel("cache clean --all --json")))).toMatchObject({ entries: 0 });
  expect(await expectDone(creel("cache ls"))).toContain("my_site@1 (");
  await expectDone(creel("rollback my_site"));
  expect(await expectDone(creel("logs my_site"))).toBe("first");
  await expectDone(creel("jobs rm my_site"));
  expect(await box.api("POST", "/cache/clean?all=true")).toMatchObject({ entries: 2 });
});

test("a schedule shows its times in its zone, runs when due and on request, and pauses", async () => {
  expect(await expectDone(deploy(scheduled()))).toMatch(
    /^report is at version 1\nNext times \(Asia\/Kolkata\):\n( {2}\w{3} \d{4}-01-01 02:30 \+05:30, in \w+\n){5}$/,
  );
  expectRefusal(await creel("logs report"), /has not run yet/);
  const id = (await expectDone(creel("jobs run report"))).trim();
  expect(await box.finished(id)).toMatchObject({ state: "succeeded", job: "report", version: 1 });

  expect((await deploy(scheduled({ name: "huge" }), "--cpus", "99")).stderr).toMatch(/warning: .* needs 99 CPUs/);
  await expectDone(deploy(scheduled(), "--cron", "* * * * * *"));
  const runs = async () => (await box.api("GET", "/jobs/report")).runs;
  await expect.poll(runs).toContainEqual(expect.objectContaining({ version: 2, state: "succeeded" }));
  await expectDone(creel("jobs pause report"));
  expect(await expectDone(creel("jobs report"))).toMatch(
    /^State +paused$.*^on request +succeeded +1 .*\+05:30 +succeeded +2 /ms,
  );
  expect(await expectDone(creel("jobs"))).toMatch(/^report +scheduled +paused +2 /m);
  expect(await expectDone(creel("rollback report"))).toMatch(/is at version 1\nIt is paused/);
  expect(await expectDone(creel("jobs resume report"))).toContain("-01-01 02:30 +05:30");
});

describe("bad input is refused, and what runs is untouched", () => {
  const withPort = { resources: { cpus: 0.1, mem: 64, ports: 1 } };
  const [api, timed] = [service({ name: "api" }), scheduled({ name: "timed" })];
  const everything = async () => {
    const { jobs } = await box.api("GET", "/jobs");
    const own = jobs.filter(({ name }) => ["api", "timed", "fresh"].includes(name));
    return [own.map((job) => ({ ...job, app: job.app?.rollout })), await instancesOf(box, "api")];
  };
  let before;
  beforeAll(async () => {
    const holder = service({ name: "holder", instances: 0, expose: port, ...withPort });
    await Promise.all([api, timed, holder].map((job) => expectDone(deploy(job))));
    before = await everything();
  });

  test.each([
    ["a bad cron expression", () => [timed, "--cron", "61 * * * *"], /--cron: schedule.cron: is not a cron expression/],
    ["a bad zone", () => [timed, "--zone", "Berlin"], /--zone: schedule.zone: is not a time zone/],
    ["a schedule that never fires", () => [timed, "--cron", "0 0 30 2 *"], /never fires/],
    ["a check with no port", () => [api, "--health-http", "/up"], /--health-http: health.http: needs a port/],
    ["a port that is taken", () => [{ ...api, ...withPort, expose: port }], /belongs to the job holder/],
    ["a port out of range", () => [{ ...api, ...withPort, expose: port - 1 }], /outside the cluster's exposePorts/],
    ["an unknown target", () => [api, "--notify", "nobody"], /notify.*nobody/],
    ["an unknown queue", () => [api, "--queue", "none"], /queue/],
    ["an unknown secret", () => [api, "--secret", "NONE"], /NONE/],
    ["a missing file", () => [{ ...api, files: ["none.txt"] }], /no such file/],
    ["an unknown HDFS", () => [{ ...api, name: "fresh", files: ["hdfs://none/a"] }], /hdfs/],
    ["another type", () => [{ ...timed, name: "api" }], /api cannot become a scheduled job/],
    ["a plain batch job", () => [{ name: "fresh", command: "true" }], /set type: service, add a schedule/],
    ["a name that is a number", () => [{ ...api, name: "12" }], /name: must have/],
  ])("%s", async (_, words, reason) => {
    expectRefusal(await deploy(...words()), reason);
    expect(await everything()).toEqual(before);
  });

  test.each([
    ["schedule:\n  cron: */5 * * * *", /line 4: .*put the expression in quotes/],
    ["schedule: { cron: @daily }", /line 3: .*put the expression in quotes/],
    ["schedule: { cron: 0 9,17 * * * }", /line 3: .*in quotes/],
    ['schedule: "0 9 * * *"', /line 3: schedule: must be a map, such as \{ cron:/],
    ['schedule: { cron: "0 9 * * *" }\nnotify: { to: nobody, on: [failed] }', /notify.*nobody/],
  ])("a file with %j", async (lines, reason) => {
    box.write("typed.yaml", `\ufeffname: fresh\ncommand: date\n${lines}\n`.replaceAll("\n", "\r\n"));
    expectRefusal(await creel("deploy -f typed.yaml"), reason);
  });

  test("run points to deploy", async () => {
    expectRefusal(await creel("run --cron @daily -- true"), /schedule: is only for a named job; use creel deploy/);
  });
});
