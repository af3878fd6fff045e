import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { userInfo } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { startServerFrom } from "../../src/cli/daemon/server.ts";
import { createLog } from "../../src/system/log.ts";
import {
  box,
  button,
  complaints,
  confirm,
  fact,
  failedRequests,
  field,
  hasState,
  link,
  loseReply,
  open,
  page,
  region,
  sees,
  setUpBrowser,
  simulate,
  yaml,
} from "./support/browser.ts";
import { TestPostgres } from "./support/postgres.js";
import { startS3 } from "./support/s3.ts";

setUpBrowser();

test("[quick] the page submits a job, says why it waits, follows its log, kills it and drains a node", async () => {
  await box.startServer();
  await open("/");
  await sees("No node has joined yet");
  await box.startAgent();
  await sees("0 of 4", region("CPUs"));
  const blocker = await box.submit({ name: "blocker", command: box.gate().wait, resources: { cpus: 4 } });
  await sees("100%", region("CPUs"));

  const gate = box.gate();
  await link("Submit").click();
  await page
    .getByRole("textbox", { name: "Command" })
    .fill(`echo first; ${gate.wait}; echo second; ${box.gate().wait}`);
  await field("Name").fill("follower");
  await field("Submit as").fill("ana");
  expect(await button("Submit").count()).toBe(0);
  await button("Show the plan").click();
  await sees("0 of 1 instance would start now");
  await button("Submit").click();
  await sees("Too little free now", region("Why it waits"));
  expect(await box.app("2")).toMatchObject({ name: "follower", user: "ana", state: "waiting" });

  await link("Logs").click();
  await box.kill(blocker);
  await sees("first", region("Log"));
  gate.open();
  await sees("second", region("Log"));
  await confirm("Kill");
  await hasState("killed");
  expect(await box.app("2")).toMatchObject({ diagnostics: "killed by user ana" });

  await link("Nodes").click();
  await link("ash").click();
  await confirm("Drain");
  await hasState("drained");
  expect(await box.node()).toMatchObject({ state: "drained" });
  for (const [section, text] of Object.entries({
    Queues: "0 in use",
    Storage: "Free on the",
    Cache: "is empty",
    Applications: "blocker",
  })) {
    await link(section).click();
    await sees(text);
  }
});

test("[quick] what users wrote stays text in every view, and fits a phone", async () => {
  const markup = `<img src=x onerror=alert(1)>"'&amp</td>`;
  const hostile = `${markup}\u202e${"w".repeat(150)}`;
  await box.startServer();
  await box.startAgent("ash");
  const attributes = { rackid: hostile, [markup]: hostile, ["__proto__"]: "x" };
  await simulate([{ name: `${hostile}/?#%`, attributes }]);
  const submit = async (job) => {
    const { id } = await box.api("POST", "/app-ids");
    const body = JSON.stringify({ name: hostile, tags: [hostile], command: "work", ...job });
    const headers = { "creel-user": encodeURIComponent(markup) };
    expect(await box.request("PUT", `/creel/v1/apps/${id}`, { body, headers })).toMatchObject({ status: 200 });
    return id;
  };
  const running = await submit({ resources: { cpus: 10 } });
  const waiting = await submit({ placement: { require: { disk: hostile } } });
  const logging = await submit({
    command: `printf '\\e[31m%s\\e[0m\\0\\xff\\n' "$TEXT" | tee "$LOG_DIRS/<b>#?%.log"; seq 1000 >"$LOG_DIRS/large"`,
    env: { TEXT: `${hostile}<script>alert(2)</script>` },
    placement: { require: { node: "ash" } },
  });
  const failed = await submit({
    files: [{ source: `file:///absent/${markup}`, as: "x" }],
    placement: { require: { node: "ash" } },
  });
  await Promise.all([box.finished(logging), box.finished(failed)]);
  const key = (await box.upload("bytes")).slice(7);
  await box.request("POST", `/creel/v1/cache/${key}/use`, { body: JSON.stringify({ app: running }) });
  const empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
  await box.api("PUT", `/cache/${empty}?name=${encodeURIComponent(markup.replace("/", ""))}`, Buffer.alloc(0));

  await page.setViewportSize({ width: 360, height: 700 });
  const main = page.getByRole("main");
  for (const [path, where] of [
    ["/", "table"],
    [`/ui/apps?${new URLSearchParams({ user: markup, tag: hostile, search: markup })}`, "table"],
    [`/ui/apps/${running}`, ".chips"],
    [`/ui/apps/${waiting}`, ".refusals"],
    [`/ui/apps/${failed}`, ".diagnostics"],
    [`/ui/apps/${logging}/logs?${new URLSearchParams({ file: "<b>#?%.log", search: "<img src=x" })}`, ".matches"],
    [`/ui/nodes?${new URLSearchParams({ attribute: `${markup}:${hostile}` })}`, ".node"],
    [`/ui/nodes/${encodeURIComponent(`${hostile}/?#%`)}`, ".facts"],
    [`/ui/nodes/${encodeURIComponent(markup)}`, ".empty"],
    ["/ui/cache", "table"],
    ["/ui/space", "table"],
  ]) {
    await open(path);
    await sees(/<img src=x|%3Cimg/, page.locator(where));
    expect(await main.locator("img, script").count(), path).toBe(0);
    expect(await main.innerText(), path).not.toMatch(/\u202e/);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBe(360);
  }
  await open(`/ui/apps/${logging}/logs`);
  await sees(`${markup}\\u{202e}${"w".repeat(150)}<script>alert(2)</script>\\u{0}\ufffd`, region("Log"));
});

test("the page says when the server is away, and picks a log up again by itself", async () => {
  const server = await box.startServer();
  await box.startAgent();
  const gate = box.gate();
  const id = await box.submit({ command: `echo before; ${gate.wait}; echo meanwhile; ${box.gate().wait}` });
  await open(`/ui/apps/${id}/logs`);
  await sees("before", region("Log"));
  await server.kill();
  await sees("The server is away");
  await sees("before", region("Log"));
  gate.open();
  const restarted = await box.startServer();
  await sees("meanwhile", region("Log"));
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
  expect(await page.locator(".lines > div").allInnerTexts()).toEqual(["before", "meanwhile"]);

  // One that hangs refuses no connection.
  restarted.child.kill("SIGSTOP");
  await link("Queues").click();
  await sees("The server is away");
  await sees("This had not been loaded yet");
  restarted.child.kill("SIGCONT");
  await sees("1 in use");
  await expect.poll(() => page.getByRole("alert").count()).toBe(0);
});

test("while the server is away, run times stand still at its last answer", async () => {
  const server = await box.startServer();
  await simulate([{ name: "sim" }]);
  await open(`/ui/apps/${await box.submit({ command: "work" })}`);
  await hasState("running");
  await server.kill();
  await sees("The server is away");
  const shownLater = async () => {
    for (let n = 0; n < 2; n++) await page.waitForEvent("requestfailed", (request) => request.url().endsWith("/why"));
    return page.locator("body").innerText();
  };
  const before = await shownLater();
  expect(await shownLater()).toBe(before);
});

test("on PostgreSQL the page searches the history, and follows a change of leader", async () => {
  const [postgres, s3] = await Promise.all([TestPostgres.start(), startS3()]);
  onTestFinished(() => Promise.all([postgres.close(), s3.close()]));
  const env = { ...s3.env, CREEL_DATABASE: await postgres.newDatabase() };
  const shared = ["--blobs", "s3://creel/web"];
  const first = await box.startServer(shared, { env });
  const second = box.start(["server", "--port", "0", "--data", box.path("second"), ...shared], { env });
  const [, secondUrl] = await second.printed(/listening on (\S+)\n/);
  for (const job of [{ name: "Half, or 50%" }, { name: "500" }, { name: "tagged", tags: ["or 50%!"] }])
    await box.kill(await box.submit({ command: "true", ...job }));
  const found = () => page.locator("a.row").allInnerTexts();
  await open("/ui/apps?search=OR+50%25");
  await expect.poll(found).toEqual(["tagged", "Half, or 50%"]);

  await first.kill("SIGTERM");
  await expect.poll(async () => (await fetch(`${secondUrl}/readyz`)).status).toBe(200);
  await box.startServer(shared, { env });
  await link("Go to the leader").click();
  await page.waitForURL(`${secondUrl}/ui/apps?search=OR+50%25`);
  await expect.poll(found).toEqual(["tagged", "Half, or 50%"]);
  expect(complaints.splice(0).filter((text) => !text.startsWith(secondUrl))).toEqual([]);
});

test("with tokens on, the page asks for one, keeps it out of cookies, and never raises the browser's login box", async () => {
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const create = (user, role) => box.api("POST", "/tokens", { user, role });
  const [ana, agent] = [await create("ana", "user"), await create("agent", "agent")];
  await box.startAgent("ash", ["--run-as", userInfo().username], { env: { CREEL_TOKEN: agent.token } });
  const id = await box.submit({ name: "private", command: `echo hush; ${box.gate().wait}` });

  const devTools = await page.context().newCDPSession(page);
  let loginBoxes = 0;
  devTools.on("Fetch.requestPaused", ({ requestId }) =>
    devTools.send("Fetch.continueRequest", { requestId }).catch(() => {}),
  );
  devTools.on("Fetch.authRequired", ({ requestId }) => {
    loginBoxes++;
    return devTools.send("Fetch.continueWithAuth", { requestId, authChallengeResponse: { response: "CancelAuth" } });
  });
  await devTools.send("Fetch.enable", { handleAuthRequests: true });
  const logIn = async (token) => {
    await field("Token").fill(token);
    await page.keyboard.press("Enter");
  };

  await open(`/cluster/app/${id}`);
  await field("Token").waitFor();
  expect(failedRequests).toEqual([]);
  for (const [token, refusal] of [
    ["wrong", "the token is wrong"],
    ["größe", "not a token"],
    [agent.token, "needs a user's token"],
  ]) {
    await logIn(token);
    await sees(refusal);
  }
  await logIn(` ${ana.token} `);
  await hasState("running");
  await page.reload();
  await Promise.all([hasState("running"), sees("ana", page.getByRole("banner"))]);
  expect([await button("Kill").count(), await fact("Command").count()]).toEqual([0, 0]);
  await link("Logs").click();
  await sees("user ana may not read the logs");
  await open("/ui/nodes/ash");
  await Promise.all([hasState("active"), sees("ana", page.getByRole("banner"))]);
  expect(await button("Drain").count()).toBe(0);
  expect(await page.context().storageState()).toMatchObject({
    cookies: [],
    origins: [{ localStorage: [{ name: "creel.login" }] }],
  });

  await box.api("DELETE", `/tokens/${ana.id}`);
  await sees("has been revoked");
  await page.getByLabel("Stay logged in").check();
  await logIn(box.token);
  await button("Drain").waitFor();
  const tab = await page.context().newPage();
  await tab.goto(`${box.url}/ui/apps/${id}/logs`);
  await sees("hush", tab);
  const [download] = await Promise.all([tab.waitForEvent("download"), button("Download", tab).click()]);
  expect(readFileSync(await download.path(), "utf8")).toBe("hush\n");
  await button("Log out", tab).click();
  await Promise.all([page, tab].map((each) => each.getByLabel("Token", { exact: true }).waitFor()));
  await tab.close();
  expect(await page.context().storageState()).toEqual({ cookies: [], origins: [] });

  expect(loginBoxes).toBe(0);
  // An ordinary request does raise one, so the count above means something.
  await page.evaluate(() => fetch("/creel/v1/apps").then(({ status }) => status));
  expect(loginBoxes).toBe(1);
});

test("the keyboard alone finds a service, scales it and switches the theme", async () => {
  await box.startServer();
  await simulate([{ name: "sim" }]);
  for (const name of ["front door", "back door", "other"]) await box.submit({ name, type: "service", command: "work" });
  const { keyboard } = page;
  const tabTo = async (text) => {
    for (let n = 0; n < 30 && (await page.evaluate(() => document.activeElement.textContent)) !== text; n++)
      await keyboard.press("Tab");
  };
  await open("/");
  await sees("other");
  await keyboard.type("ga");
  await page.getByRole("searchbox").waitFor();
  await keyboard.type("/door");
  await page.waitForURL(/\/ui\/apps\?search=door$/);
  await expect.poll(() => page.locator("a.row").count()).toBe(2);
  await keyboard.press("Escape");
  await keyboard.type("jjkj\n");
  await page.getByRole("heading", { name: "front door" }).waitFor();
  await tabTo("Scale");
  await keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await keyboard.type("3\n");
  await sees("3 running");
  expect(await page.evaluate(() => document.activeElement.textContent)).toBe("Scale");

  await keyboard.type("?");
  await sees("Next row", page.getByRole("dialog"));
  await keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await keyboard.type("t");
  await page.goBack();
  await page.reload();
  await sees("back door");
  expect(await page.getByRole("searchbox").inputValue()).toBe("door");
  expect(await page.locator("html").getAttribute("data-theme")).toBe("dark");
});

test("a job.yaml is checked, planned and submitted once, with its file", async () => {
  await box.startServer();
  await box.startAgent();
  await open("/ui/submit?as=yaml");
  await yaml().fill("command: cat note.txt\nretrys: 1");
  await button("Show the plan").click();
  await sees("job.yaml line 2: retrys: unknown key");
  await field("Or open a file").setInputFiles(box.write("job.yaml", "command: cat note.txt\nfiles: [in/note.txt]\n"));
  await expect.poll(() => yaml().inputValue()).toContain("files");
  await button("Show the plan").click();
  await sees("1 of 1 instance would start now");
  await yaml().pressSequentially("# changed");
  await sees("The plan comes first");
  await yaml().press("Control+Enter");
  await field("in/note.txt").setInputFiles(box.write("note.txt", "from the browser\n"));

  // The first answer is lost on its way back.
  await loseReply("**/creel/v1/apps/*");
  await button("Submit").click();
  await sees("the result is unknown");
  await box.finished("1");
  await button("Submit").click();
  await hasState("succeeded");
  await link("Logs").click();
  await sees("from the browser", region("Log"));
  expect((await box.api("GET", "/apps")).apps).toHaveLength(1);
});

test("a long log is searched and read a little at a time", async () => {
  await box.startServer();
  await box.startAgent();
  const { id } = await box.run({ command: "seq -f 'line %.0f.' 4000000 >&2" });
  await open(`/ui/apps/${id}/logs`);
  const log = region("Log");
  await sees("line 4000000.", log);
  await page.getByRole("searchbox").fill("LINE 3456789.");
  await page.keyboard.press("Enter");
  await link("line 3456789.", region("Matches")).click();
  await page.reload();
  await sees("line 3456789.", log.locator(".target"));
  await button("Show earlier lines").click();
  await sees("line 3456100.", log);
  await button("Show later lines").click();
  await sees("line 3457500.", log);
  const numbers = (await page.locator(".lines > div").allInnerTexts()).map((text) => Number(text.slice(5)));
  expect(numbers).toEqual(numbers.map((_, n) => numbers[0] + n));
  await button("Start").click();
  await sees("line 1.", log);
  await button("End").click();
  await sees("line 4000000.", log);

  await page.getByRole("searchbox").fill("000.");
  await page.keyboard.press("Enter");
  await sees("100 lines, up to", region("Matches"));
  await button("More matches").click();
  await sees("line 101000.", region("Matches"));
});

test("many nodes, applications and containers are filtered and paged, each page at its own address", async () => {
  await box.startServer([
    "--config",
    box.write("creel.yaml", "queues: { default: {}, lab.a: { guaranteed: 25%, max: 50% } }"),
  ]);
  const nodes = Array.from({ length: 60 }, (_, n) => ({
    name: `sim-${n}`,
    attributes: { rackid: `r${n % 3}`, disk: n < 6 ? "ssd" : "hdd" },
  }));
  await simulate(nodes);
  const env = { PRETEND_FILES_MS: "200", PRETEND_RUN_MS: "200" };
  const wide = await box.submit({ name: "wide", command: "work", instances: 120, env });
  await box.finished(wide);
  for (let n = 0; n < 55; n++) await box.submit({ name: `job ${n}`, queue: "lab.a", command: "work" });
  const listed = page.locator("a.row");

  await open("/ui/apps");
  await link("Next").click();
  await page.reload();
  await link("wide").click();
  await link("Last").click();
  await sees("101–120 of 120");
  await link("Logs of Instance 119").waitFor();
  await page
    .getByRole("img", { name: /Fetching files .*, Running / })
    .first()
    .waitFor();
  await sees("256 MiB of 512 MiB");

  await link("Queues").click();
  await sees("55 in use240 guaranteedat most 480", page.locator(".queue").last());
  await link("Nodes").click();
  await sees("1–40 of 60");
  await page.getByRole("navigation", { name: "Racks" }).getByText("r1").click();
  await expect.poll(() => listed.count()).toBe(20);
  await field("disk").selectOption("ssd");
  await page.reload();
  await expect.poll(() => listed.allInnerTexts()).toEqual(["sim-1", "sim-4"]);
  await link("sim-4").click();
  await button("Freeze").click();
  await hasState("frozen");
  await button("Activate").click();
  await hasState("active");
});

test("a YARN master's containers have their own sizes, and its UI opens on another origin", async () => {
  const server = await startServerFrom(
    { host: "127.0.0.1", port: 0, auth: "none", data: box.path("data") },
    createLog("server", "error"),
  );
  const ui = createServer((_, response) => response.end("the master's page")).listen(0, "127.0.0.1");
  onTestFinished(() => Promise.all([server.stop(), ui.close()]));
  await once(ui, "listening");
  box.url = server.url;
  await box.startAgent();
  const { id } = await box.api("POST", "/app-ids");
  const spec = { commands: { command: box.gate().wait } };
  const body = JSON.stringify({
    "application-id": id,
    "am-container-spec": spec,
    resource: { memory: 512, vCores: 1 },
  });
  await box.request("POST", "/ws/v1/cluster/apps", { body, headers: { "content-type": "application/json" } });
  await open(`/ui/apps/${id}`);
  await sees("running", page.getByRole("table"));

  const [{ ams }, am] = [server.services, { appId: id, attempt: 1 }];
  await ams.register(am, { host: "127.0.0.1", rpcPort: 0, trackingUrl: `127.0.0.1:${ui.address().port}` });
  const resources = { milliCpu: 2000, memoryMiB: 2048, counts: {} };
  const asks = [{ priority: 1, requestId: "0", resources, place: null, count: 3, relaxed: true, require: null }];
  await ams.allocate(am, { call: 0, progress: 0, asks, releases: [], blacklist: { add: [], remove: [] } });
  const granted = page.getByRole("row").filter({ hasText: "granted" });
  await sees("of 2 GiB", granted);
  expect(await granted.getByRole("img").getAttribute("aria-label")).toMatch(/^Waiting [^,]+$/);
  await sees("Too little free now", region("Why 2 containers wait"));

  const [tab] = await Promise.all([page.context().waitForEvent("page"), link("Open its UI").click()]);
  await sees("the master's page", tab);
  expect(await tab.evaluate((own) => [location.origin === own, opener], box.url)).toEqual([false, null]);
  await link("Overview").click();
  await sees(/^2 instances/, region("Waiting work"));
});

test("an empty cluster says in each view what comes next, in the system's theme", async () => {
  await box.startServer(["--config", box.write("creel.yaml", "queues: { default: { guaranteed: 50% } }")]);
  await page.emulateMedia({ colorScheme: "dark" });
  for (const [path, text] of [
    ["/", `On the server's machine, run creel agent --server ${box.url}`],
    ["/ui/apps", "Nothing has been submitted yet"],
    ["/ui/nodes", "No node has joined yet"],
    ["/ui/queues", "Guarantees and maximums show once a node has joined"],
    ["/ui/cache", "The cache is empty"],
    ["/ui/apps/7", /^There is no application application_\d+_0007$/],
  ]) {
    await open(path);
    await sees(text);
  }
  await open(`/ui/apps/${await box.submit({ command: "true" })}`);
  await sees(/^creel agent$/, region("Why it waits").locator("code"));

  const isDark = () => page.evaluate(() => getComputedStyle(document.body).colorScheme === "dark");
  expect(await isDark()).toBe(true);
  await page.emulateMedia({ colorScheme: "light" });
  await expect.poll(isDark).toBe(false);
});

test("a rack that fills several pages says so, and its nodes that are not active are one click away", async () => {
  await box.startServer();
  const nodes = Array.from({ length: 90 }, (_, n) => ({ name: `w${n}.dc.example`, attributes: { rackid: "big" } }));
  await simulate(nodes);
  await open("/ui/nodes");
  await sees("90 nodes, 0% in use; 40 on this page", region("Rack big"));
  await box.api("POST", "/nodes/w85.dc.example/freeze");
  await box.api("POST", "/nodes/w86.dc.example/drain");
  await link("1 drained").waitFor();
  await link("1 frozen").click();
  await expect.poll(() => page.locator("a.row").allInnerTexts()).toEqual(["w85"]);
  await link("w85").click();
  await page.getByRole("heading", { name: "w85.dc.example" }).waitFor();
  await open("/ui/nodes?page=4");
  await sees("This page is past the last node");
});

test("the queues show GPUs, limits and users, and a node that is gone can be removed", async () => {
  const lab = "{ max: { gpus: 1 }, maxPerUser: { cpus: 2 }, maxRunningApps: 20, maxPriority: 100, maxTimeout: 2d }";
  const config = `queues: { default: { guaranteed: 50%, max: { custom: { licence: 2 } } }, lab: ${lab} }`;
  await box.startServer(["--config", box.write("creel.yaml", config)]);
  const agent = await box.startAgent("ash", ["--resources", "cpus:8;mem:8192;gpus:2;licence:4"]);
  await box.submit({ queue: "lab", instances: 2, command: box.gate().wait, resources: { gpus: 1 } });
  await open("/ui/queues");
  const row = page.locator(".queue").last();
  await sees("at most 20 running; priority up to 100; runs up to 2d", row);
  await sees("2 for each user", row.getByRole("cell").nth(1));
  await sees("at most 1", row.getByRole("cell").nth(3));
  await sees("licence: 0 in use, 2 guaranteed, at most 2");
  await sees("1 GPU", page.getByRole("table", { name: "Users" }));

  await open("/ui/nodes/ash");
  await hasState("active");
  expect(await button("Remove").count()).toBe(0);
  await agent.kill();
  await confirm("Remove");
  await sees("wait until it is lost", page.getByRole("dialog"));
  await page.getByLabel("Give up its 1 container").check();
  await button("Remove", page.getByRole("dialog")).click();
  await page.waitForURL("**/ui/nodes");
  expect((await box.api("GET", "/nodes")).nodes).toEqual([]);
});

test("the map, the queues, the overview and the cache draw what the cluster holds", async () => {
  const config = "queues: { default: {}, lab: {}, lab.a: { guaranteed: { cpus: 2, mem: 1G }, max: 50% } }";
  await box.startServer(["--config", box.write("creel.yaml", config)]);
  await simulate([{ name: "sim", cpus: 16 }]);
  const small = await box.submit({ name: "small", command: "work", resources: { cpus: 2 } });
  const large = await box.submit({ name: "large", queue: "lab.a", command: "work", resources: { cpus: 4 } });
  const colourOf = (part, property) => part.evaluate((each, name) => getComputedStyle(each)[name], property);
  const shareOf = (part) => part.evaluate((each) => each.offsetWidth / each.parentElement.offsetWidth);

  await open("/ui/nodes");
  const colours = new Set();
  for (const [name, queue, cpus] of [
    ["small", "default", 2],
    ["large", "lab.a", 4],
  ]) {
    const block = page.locator(".holdings a", { hasText: name });
    const key = page.getByRole("list", { name: "Queues" }).locator("li", { hasText: queue }).locator(".swatch");
    expect(await colourOf(block, "color")).toBe(await colourOf(key, "backgroundColor"));
    expect(await shareOf(block)).toBeCloseTo(cpus / 16, 1);
    colours.add(await colourOf(block, "color"));
  }
  expect(colours.size).toBe(2);

  await link("Queues").click();
  const [parent, child] = [await link("lab").boundingBox(), await link("a").boundingBox()];
  expect([child.x > parent.x, child.y > parent.y]).toEqual([true, true]);
  const bar = page.locator(".queue").last().locator(".share").first();
  expect(await shareOf(bar.locator(".used"))).toBeCloseTo(4 / 16);
  expect(await shareOf(bar.locator(".maximum"))).toBeCloseTo(8 / 16);

  const key = (await box.upload("x".repeat(2048))).slice(7);
  const use = (key, app) => box.request("POST", `/creel/v1/cache/${key}/use`, { body: JSON.stringify({ app }) });
  await Promise.all([use(key, small), use("0".repeat(64), small)]);
  await open("/ui/cache");
  await sees("Hit rate50% 1 of 2");
  await sees("Uploads saved2 KiB");
  await link("0001 dr.who", page.getByRole("table")).waitFor();

  // The chart still has the past, under the pointer.
  const steps = async () => (await box.api("GET", "/usage?seconds=600")).steps.map(({ used }) => used.cpus);
  await expect.poll(steps, { timeout: 30_000 }).toContain(6);
  await box.kill(large);
  await open("/?seconds=600");
  await sees("2 of 16", region("CPUs"));
  const plot = await region("CPUs").locator(".u-over").boundingBox();
  const seen = new Set();
  for (let x = plot.width - 1; x > 0; x -= 5) {
    await page.mouse.move(plot.x + x, plot.y + 20);
    seen.add(await region("CPUs").locator("p").innerText());
  }
  expect([...seen]).toContain("38% 6 of 16");
});
