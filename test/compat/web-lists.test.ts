import { expect, test } from "vitest";
import {
  box,
  button,
  fact,
  hasState,
  link,
  logIn,
  open,
  page,
  region,
  rows,
  sees,
  setUpBrowser,
  simulate,
  startServerWith,
  startServerWithTokens,
  until,
  yaml,
} from "./support/browser.ts";
import { submitAs } from "./support/busy-cluster.ts";

setUpBrowser();

const listed = () => page.locator("a.row").allInnerTexts();

test("the list keeps its scroll position and its filters, and finds a tag, or a user and a name", async () => {
  await box.startServer();
  await box.kill(await submitAs("ana", { name: "train", tags: ["team-x"] }));
  await submitAs("bo", { name: "train" });
  await submitAs("ana", { name: "report", tags: ["team-x"] });
  await Promise.all(Array.from({ length: 45 }, (_, n) => submitAs("cy", { name: `job ${n}` })));
  await open("/ui/apps");
  await link("report").scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  expect(scrolled).toBeGreaterThan(300);
  await link("report").click();
  await hasState("waiting");
  await page.goBack();
  await until(() => page.evaluate(() => scrollY)).toBe(scrolled);

  for (const [search, found] of Object.entries({
    "#team-x": ["report", "train"],
    "ana train": ["train"],
    train: ["train", "train"],
  })) {
    await page.getByRole("searchbox").fill(search);
    await until(listed).toEqual(found);
  }
  await link("ana").click();
  await link("Remove the filter user: ana").waitFor();
  await until(listed).toEqual(["train"]);
});

test("while the server is away a filter loses nothing, a change has an unknown result, and its error goes afterwards", async () => {
  const server = await box.startServer();
  await simulate([{ name: "sim" }]);
  await box.submit({ name: "kept", command: "work" });
  const node = await page.context().newPage();
  await Promise.all([open("/ui/apps"), open("/ui/nodes/sim", node)]);
  await Promise.all([link("kept").waitFor(), button("Freeze", node).waitFor()]);
  await server.kill();
  await Promise.all([
    page.waitForEvent("requestfailed", (request) => request.url().includes("state=failed")),
    link("Failed").click(),
  ]);
  await sees("The server is away");
  await button("Freeze", node).click();
  await sees("the result is unknown", node);
  expect(await listed()).toEqual(["kept"]);

  await box.startServer();
  await sees("No application matches");
  await until(() => node.getByRole("alert").count()).toBe(0);
});

test("a refusal of the form goes when what was refused is changed", async () => {
  await box.startServer();
  await open("/ui/submit?as=yaml");
  await yaml().fill("comand: ls");
  await button("Show the plan").click();
  await page.getByRole("alert").waitFor();
  await yaml().fill("command: ls");
  await page.getByRole("alert").waitFor({ state: "detached" });
});

test("the queue that is the limit stands out", async () => {
  await startServerWith("queues: { default: {}, lab: { max: { cpus: 10 } }, lab.a: {}, lab.b: {} }");
  await simulate([{ name: "sim" }]);
  for (const queue of ["lab.a", "lab.a", "lab.b"]) await box.submit({ queue, command: "work", resources: { cpus: 4 } });
  await open("/ui/queues");
  const limited = page.locator(".queue.limited");
  await sees("Its maximum holds back 1 application", limited);
  expect(await limited.locator("a.row").allInnerTexts()).toEqual(["lab"]);
  await sees("4 more asked for", limited);
  await page.getByRole("columnheader", { name: "Waiting apps" }).first().waitFor();
});

test("what wants no container is idle and not waiting, a per-node service has no Scale, and an amount has one form", async () => {
  await box.startServer();
  await simulate([{ name: "sim" }]);
  await box.submit({ name: "parked", type: "service", command: "work", instances: 0 });
  const perNode = await box.submit({ type: "service", command: "work", instances: "per-node" });
  const large = await box.submit({ name: "large", command: "work", resources: { mem: "9999G" } });
  const subscribe = { type: "SUBSCRIBE", subscribe: { framework_info: { user: "ana", name: "framework" } } };
  const headers = { "content-type": "application/json", accept: "application/json" };
  const stream = await fetch(`${box.url}/api/v1/scheduler`, {
    method: "POST",
    headers,
    body: JSON.stringify(subscribe),
  });

  await open("/ui/apps");
  await until(() => rows("Applications").filter({ hasText: "idle" }).locator("a.row").allInnerTexts()).toEqual([
    "parked",
  ]);
  await link("Waiting").click();
  await until(listed).toEqual(["large"]);
  await link("Overview").click();
  await until(() => fact("Waiting applications").innerText()).toBe("1");
  await link("Queues").click();
  await until(() => rows("Queues").getByRole("cell").last().innerText()).toBe("1");
  await sees("9999 GiB more asked for");
  await stream.body.cancel();

  await open(`/ui/apps/${large}`);
  await sees("needs 9999 GiB", region("Why it waits"));
  expect(await fact("Each instance").innerText()).toBe("1 CPU, 9999 GiB");
  await open(`/ui/apps/${perNode}`);
  await button("Kill").waitFor();
  expect(await button("Scale").count()).toBe(0);
});

test("the cache counts the jobs that share a file and not a repeated put, and tells of the entries that it hides", async () => {
  const [ana, bo] = await startServerWithTokens("ana", "bo");
  await box.upload("private", bo.token);
  box.token = ana.token;
  box.write("table.csv", "x".repeat(2048));
  for (let n = 0; n < 2; n++) expect(await box.creel(["cache", "put", "table.csv"])).toMatchObject({ code: 0 });
  await logIn(ana.token, "/ui/cache");
  await sees("They include 1 private entry of other users (7 B)");
  expect(await fact("Uploads saved").innerText()).toBe("0 B");

  const source = await box.upload("x".repeat(2048));
  for (let n = 0; n < 2; n++) await box.submit({ command: "true", files: [{ source, as: "data" }] });
  await page.reload();
  await sees("4 KiB", fact("Uploads saved"));
  await sees("2 of 2", fact("Hit rate"));
});

test("a chart leaves room for a time label at its very end", async () => {
  await box.startServer();
  await simulate([{ name: "sim" }]);
  await open("/");
  const [plot, canvas] = await Promise.all(
    [".u-over", "canvas"].map((part) => region("CPUs").locator(part).boundingBox()),
  );
  const labelWidth = await page.evaluate(() => {
    const font = `11px ${getComputedStyle(document.body).fontFamily}`;
    return Object.assign(document.createElement("canvas").getContext("2d"), { font }).measureText("00:00:00").width;
  });
  expect(canvas.x + canvas.width - (plot.x + plot.width)).toBeGreaterThanOrEqual(labelWidth / 2);
});
