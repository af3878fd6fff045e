import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import {
  box,
  button,
  confirm,
  field,
  hasState,
  link,
  logIn,
  loseReply,
  open,
  page,
  region,
  rows,
  sees,
  setUpBrowser,
  startServerWithTokens,
  until,
  yaml,
} from "./support/browser.ts";

setUpBrowser();

const changes = (within = page) => within.locator(".changes :is(dt, del, ins)").allTextContents();
const actions = () => page.locator(".head .actions button").allTextContents();
const job = (name) => box.api("GET", `/jobs/${name}`);
const deploy = (body, token?) => box.api("PUT", `/jobs/${body.name}`, body, token);

/** Each instance's index, version and health. */
const instances = () =>
  rows("Instances").evaluateAll((all) =>
    all.map((row) => [...row.querySelectorAll("td:nth-child(-n+2), .state")].map((cell) => cell.textContent).join(" ")),
  );

/** On a phone, with nothing of a user's turned into markup. */
async function expectPlainAndNarrow() {
  await page.setViewportSize({ width: 360, height: 700 });
  expect(await page.locator("main :is(img, script)").count()).toBe(0);
  expect(await page.getByRole("main").innerText()).not.toMatch(/\u202e/);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  await page.setViewportSize({ width: 1280, height: 720 });
}

const markup = "<img src=x onerror=alert(1)>";
const yearly = { cron: "30 2 29 2 *", zone: "Europe/Berlin" };
const service = (more = {}) => ({
  name: "web",
  type: "service",
  command: "exec sleep 600",
  instances: 2,
  resources: { cpus: 0.1, mem: 64 },
  health: { command: "true", every: "100ms" },
  update: { drain: "0s" },
  ...more,
});

test("a service is deployed, edited, promoted, restarted, rolled back and removed", async () => {
  await box.startServer();
  await box.startAgent();
  await open("/");
  await sees("Nothing has been submitted yet");
  await page.keyboard.type("gj");
  await link("Deploy one").click();
  await link("job.yaml").click();
  const health = { command: `test -e ${box.path("ready-")}$MODE`, every: "100ms" };
  await yaml().fill(JSON.stringify(service({ health, env: { MODE: "blue" }, update: { canary: 1, drain: "0s" } })));
  await button("Show the plan").click();
  await sees("This would create the service web");
  await sees("2 of 2 instances would start now");
  await button("Deploy").click();
  await sees("Deploying version 1", region("Deploy"));
  await until(instances).toEqual(["0 1 not ready yet", "1 1 not ready yet"]);
  box.write("ready-blue", "");
  await hasState("running");

  await button("Edit").click();
  await button("Show the plan").click();
  await sees("Nothing would change");
  expect(await button("Deploy").count()).toBe(0);
  await yaml().fill((await yaml().inputValue()).replace("MODE: blue", "MODE: green"));
  await button("Show the plan").click();
  await sees("2 running instances would be replaced");
  expect(await changes()).toEqual(["env.MODE", "blue", "green"]);
  await button("Deploy").click();
  await until(async () => (await instances()).map((row) => row.slice(2)).sort()).toEqual([
    "1 ready",
    "1 ready",
    "2 not ready yet",
  ]);
  box.write("ready-green", "");
  await sees("1 of 2 instances replaced", region("Deploy"));
  await confirm("Promote");
  await until(instances).toEqual(["0 2 ready", "1 2 ready"]);
  await hasState("running");

  const { appId } = await job("web");
  const live = async () =>
    (await box.containers(appId)).filter(({ exit }) => !exit).map(({ index, attempt }) => `${index}.${attempt}`);
  await confirm("Restart", rows("Instances").nth(1));
  await until(live).toEqual(["0.2", "1.3"]);
  await confirm("Restart");
  await until(async () => (await live()).sort()).toEqual(["0.3", "1.4"]);

  await page.locator(`.facts a[href$="${appId}"]`).click();
  await sees("redeployed", rows("Containers"));
  await page.getByRole("navigation", { name: "Application" }).getByText("Logs").click();
  expect(await field("Container").inputValue()).toBe("7");
  await page.goBack();
  await link("version 2").click();
  await until(changes).toEqual(["env.MODE", "blue", "green"]);
  await button("Roll back").click();
  await until(() => changes(page.getByRole("dialog"))).toEqual(["env.MODE", "green", "blue"]);
  await button("Roll back", page.getByRole("dialog")).click();
  await until(instances).toEqual(["0 1 ready", "1 1 ready"]);

  await confirm("Remove");
  await sees("No job has been deployed yet");
  expect(await box.finished(appId)).toMatchObject({ state: "killed" });
});

test("a failed deploy leads with its check and the end of its log, as text", async () => {
  await box.startServer();
  await box.startAgent();
  const broken = service({
    command: 'seq 100; echo "$TEXT" >&2; exec sleep 600',
    env: { TEXT: `${markup}\u202e${"w".repeat(150)}` },
    health: { command: "exit 7", every: "100ms", startWithin: "2s" },
  });
  const showsTheCause = async () => {
    await sees(/health check.*7/, region("Deploy"));
    await sees(markup, region("Deploy"));
    const lines = await region("Deploy").locator(".lines > div").allTextContents();
    expect(lines.filter((line) => /^\d+$/.test(line)).join()).toBe("91,92,93,94,95,96,97,98,99,100");
    await expectPlainAndNarrow();
  };
  await deploy(broken);
  await open("/ui/jobs/web");
  await hasState("failed");
  await sees("Version 1 did not become ready");
  await showsTheCause();

  await deploy(service());
  await hasState("running");
  await deploy(broken);
  await sees("Version 3 failed, and the service went back to version 2");
  await showsTheCause();
  await link("Open the log").first().click();
  await sees(markup, region("Log"));
  await page.getByRole("link", { name: "Summary" }).click();
  await sees("unhealthy", rows("Containers"));

  await open("/ui/jobs/web/versions?version=3");
  await sees(markup, page.locator(".changes"));
  expect(await rows("Versions").locator(".state").allTextContents()).toEqual(["rolled back", "deployed", "failed"]);
  await expectPlainAndNarrow();
  await page.getByRole("combobox", { name: "Changes from" }).selectOption("1");
  await sees("No key of the job.yaml differs");
});

test("a schedule is deployed from the form, run, paused and resumed", async () => {
  await box.startServer();
  await open("/ui/submit?to=deploy");
  await page.getByRole("textbox", { name: "Command" }).fill("true");
  await field("Name").fill("report");
  await field("Schedule").fill("30 2 30 2 *");
  await button("Show the plan").click();
  await sees("never fires");
  await field("Schedule").fill(yearly.cron);
  await field("Time zone").fill(yearly.zone);
  await button("Show the plan").click();
  await button("Deploy").click();
  await sees("It has not run yet");
  const due = await rows("Next runs")
    .locator("time")
    .evaluateAll((all) => all.map(({ dateTime }) => dateTime));
  expect(due).toEqual(Array(5).fill(expect.stringMatching(/-02-29T01:30:00/)));

  await confirm("Run now");
  await sees("By request", rows("Runs"));
  await region("Why its run waits").waitFor();
  await button("Pause").click();
  await sees("It is paused");
  await button("Resume").click();
  await rows("Next runs").first().waitFor();
  await rows("Runs").getByRole("link").click();
  await link("report").click();
  await page.waitForURL("**/ui/jobs/report");
});

test("a schedule shows the times that were skipped, and those that an outage has missed", async () => {
  const server = await box.startServer();
  await deploy({ name: "often", command: "true", schedule: { cron: "* * * * * *" } });
  await open("/ui/jobs/often");
  await sees(/\d times until .*: the run before had not ended/, rows("Runs"));
  await server.kill();
  const killedAt = Date.now();
  await sees("The server is away");
  await until(() => Date.now() - killedAt).toBeGreaterThan(3000);
  await box.startServer();
  await sees(/\d times until .*: the server was away/, rows("Runs").filter({ hasText: "missed" }));
  await expectPlainAndNarrow();
  await box.api("DELETE", "/jobs/often");
  await sees("There is no job named “often”");
});

test("[quick] a deploy's files are picked before its plan, and a lost answer makes no second run", async () => {
  await box.startServer();
  await box.startAgent();
  const body = { name: "greet", command: "cat word.txt", files: ["word.txt"], schedule: yearly };
  // A schedule makes it a deploy, whichever kind is chosen.
  await open("/ui/submit?as=yaml");
  await yaml().fill(JSON.stringify(body));
  await button("Show the plan").click();
  await field("word.txt").setInputFiles(box.write("word.txt", "hello"));
  await button("Show what would change").click();
  await button("Deploy").click();

  await loseReply("**/jobs/greet/run?*");
  await confirm("Run now");
  await sees("the result is unknown", page.getByRole("dialog"));
  await sees("succeeded", rows("Runs"));
  await button("Run now", page.getByRole("dialog")).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  const { runs, appId } = await job("greet");
  expect([runs.length, await box.log(appId)]).toEqual([1, "hello"]);

  await link("Storage").click();
  await link("Cache").click();
  await until(() => page.locator(".holders a").allTextContents()).toEqual(["greet@1 dr.who"]);
  await page.locator(".holders a").click();
  await sees("sha256:", region("Version 1"));

  await link("Submit").click();
  await link("job.yaml").click();
  await yaml().fill("command: half written");
  await page.goBack();
  await page.goBack();
  await button("Edit").click();
  await sees("one that has not been deployed", page.getByRole("dialog"));
});

test("jobs are found and paged, and only those who may are offered their actions", async () => {
  const [ana, bo] = await startServerWithTokens("ana", markup);
  const names = Array.from({ length: 52 }, (_, number) => `etl.${100 + number}`);
  await Promise.all(names.map((name) => deploy({ name, command: "true", schedule: yearly }, ana.token)));
  await deploy(service({ instances: 0 }), bo.token);
  const logOut = async () => {
    await button("Log out").click();
    await field("Token").waitFor();
  };
  const listed = () => page.locator("a.row").allTextContents();

  await logIn(ana.token, "/ui/jobs");
  await link("Next").click();
  await until(listed).toEqual(["etl.150", "etl.151", "web"]);
  await sees("Page 2");
  await expectPlainAndNarrow();
  await link("Services").click();
  await until(listed).toEqual(["web"]);
  await link("All").click();
  await page.getByRole("searchbox").fill("ana TL.151");
  await until(listed).toEqual(["etl.151"]);
  await page.keyboard.press("Escape");
  await page.keyboard.type("j\n");
  await until(actions).toEqual(["Run now", "Pause", "Edit", "Remove"]);

  await open("/ui/jobs/web/versions");
  await sees(`Only ${markup} and admins can read its versions`);
  expect(await actions()).toEqual([]);
  await expectPlainAndNarrow();

  await logOut();
  await logIn(box.token, "/ui/jobs/web");
  await until(actions).toEqual(["Restart", "Remove"]);
});

test("a deploy that is stuck fetching a file says so, and names the file", async () => {
  const silent = createServer(() => {}).listen(0, "127.0.0.1");
  onTestFinished(() => silent.close().closeAllConnections());
  await once(silent, "listening");
  const source = `http://127.0.0.1:${silent.address().port}/model.bin`;
  await box.startServer();
  await box.startAgent();
  await deploy(service());
  await open("/ui/jobs/web");
  await hasState("running");
  await deploy(service({ files: [source] }));
  await sees(/^Instance \d, attempt 2 has not started after/, region("Slow start"));
  await sees("Node ash is still fetching", region("Slow start"));
  await sees(source, region("Slow start"));
  await sees("fetching files", rows("Instances"));
});

test("the overview names a service that keeps failing, whose page begins with the end of its log", async () => {
  await box.startServer();
  await box.startAgent();
  const gate = box.gate();
  await deploy(service({ instances: 1, command: `${gate.wait}; echo no database >&2; exit 3` }));
  await open("/ui/jobs/web");
  await hasState("running");
  gate.open();
  await link("Overview").click();
  await link("web", region("Needs attention")).click();
  await sees(/^Instance 0.* failed on ash: exit 3/, region("Failure"));
  await sees("no database", region("Failure"));
});
