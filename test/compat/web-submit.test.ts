import { beforeEach, describe, expect, test } from "vitest";
import { sha256 } from "../support/caches.ts";
import {
  box,
  button,
  field,
  hasState,
  link,
  loseReply,
  open,
  page,
  sees,
  setUpBrowser,
  startServerWith,
  startServerWithTokens,
  until,
  yaml,
} from "./support/browser.ts";

setUpBrowser();

const press = (name, tab = page) => button(name, tab).click();
const follow = (name, tab = page) => link(name, tab).click();
const command = (tab = page) => tab.getByRole("textbox", { name: "Command" });
const alert = () => page.getByRole("form", { name: "Plan" }).getByRole("alert").innerText();
const names = async () => (await box.api("GET", "/apps")).apps.map(({ name }) => name).sort();

async function plan(text: string) {
  await yaml().fill(text);
  await press("Show the plan");
}

/** Waits for the page of an application, or for the form's reason for staying. */
async function submit() {
  await press("Submit");
  await page.locator(".title .state, form [role=alert]").waitFor();
}

describe("with tokens on", () => {
  let ana;
  let bo;
  beforeEach(async () => {
    [ana, bo] = await startServerWithTokens("ana", "bo");
  });

  async function logIn({ token }, tab = page) {
    await field("Token", tab).fill(token);
    await press("Log in", tab);
    await follow("Submit", tab);
  }

  async function typeSecret(tab) {
    await tab.goto(`${box.url}/ui/submit`);
    await logIn(ana, tab);
    await command(tab).fill("load --password hunter2");
  }

  test("[quick] nothing that a user typed outlasts Log out, in any tab", async () => {
    const [other, away] = [await page.context().newPage(), await page.context().newPage()];
    for (const tab of [page, other, away]) await typeSecret(tab);
    await away.goto(`${box.url}/healthz`);

    await press("Log out");
    await logIn(bo);
    expect(await command().inputValue()).toBe("");
    await away.goBack();
    for (const tab of [other, away]) {
      await logIn(bo, tab);
      expect(await command(tab).inputValue()).toBe("");
      expect(await tab.evaluate(() => JSON.stringify([sessionStorage, localStorage]))).not.toContain(ana.token);
    }
  });

  test("a revoked token takes its user's draft with it, and leaves another user's tab alone", async () => {
    const other = await page.context().newPage();
    await other.goto(box.url);
    await logIn(bo, other);
    await command(other).fill("kept");
    await typeSecret(page);
    await box.api("DELETE", `/tokens/${ana.id}`);
    await page.getByText("has been revoked").waitFor();
    await logIn(bo);
    expect([await command().inputValue(), await command(other).inputValue()]).toEqual(["", "kept"]);
  });
});

test("the fields give a job its workdir and its limit on disk", async () => {
  await box.startServer();
  await box.startAgent();
  await page.goto(`${box.url}/ui/submit`);
  await command().fill("pwd; head -c 3000000 /dev/zero >$TMPDIR/big; sleep 100");
  await page.getByText("Image, secrets and more").click();
  await field("Disk limit").fill("2M");
  await field("Start in folder").fill("/usr");
  await press("Show the plan");
  await submit();
  const id = page.url().split("/").at(-1);
  expect((await box.finished(id)).diagnostics).toContain("its limit is 2 MiB");
  expect(await box.log(id)).toBe("/usr\n");
});

describe("a job.yaml", () => {
  beforeEach(async () => {
    await box.startServer();
    await page.goto(`${box.url}/ui/submit?as=yaml`);
  });

  /** As the browser's own dialog picks a file. Playwright's way would report a change whether or not there was one. */
  async function pick(selector: string, path: string) {
    await page.locator(selector).waitFor();
    const devTools = await page.context().newCDPSession(page);
    const { root } = await devTools.send("DOM.getDocument");
    const { nodeId } = await devTools.send("DOM.querySelector", { nodeId: root.nodeId, selector });
    await devTools.send("DOM.setFileInputFiles", { nodeId, files: [path] });
  }

  const loseRequest = () => page.route("**/creel/v1/apps/*", (route) => route.abort(), { times: 1 });

  test("[quick] that is opened again after a change is read again", async () => {
    for (const name of ["old", "new"]) {
      await pick("input[accept]", box.write("job.yaml", `{ name: ${name}, command: ls }`));
      await expect.poll(() => yaml().inputValue(), { timeout: 20_000 }).toContain(name);
    }
    await press("Show the plan");
    await submit();
    expect(await names()).toEqual(["new"]);
  });

  test("gets the newest bytes of a file that is picked again after a failed submit", async () => {
    await box.startAgent();
    await plan("{ command: cat note, files: [note] }");
    await pick("input[name=file]", box.write("note", "old"));
    await loseRequest();
    await submit();
    await pick("input[name=file]", box.write("note", "newer"));
    await press("Submit");
    await page.waitForURL(/\/ui\/apps\//);
    expect(await box.finished(page.url().split("/").at(-1))).toMatchObject({ state: "succeeded" });
    await follow("Logs");
    expect(await page.locator(".lines > div").first().innerText()).toBe("newer");
  });

  test("[quick] runs once when the reply is lost and the user looks at another view", async () => {
    await plan("{ name: once, command: ls }");
    await loseReply("**/creel/v1/apps/*");
    await submit();
    await follow("Applications");
    await page.goBack();
    await press("Show the plan");
    await submit();
    expect(await names()).toEqual(["once"]);
    expect(page.url()).toMatch(/_0001$/);

    await page.goBack();
    await press("Show the plan");
    await submit();
    expect(await names()).toEqual(["once", "once"]);
  });

  test.each(["reloaded", "changed"])("that is %s after a lost reply is held back once, and told why", async (how) => {
    await plan("{ name: first, command: ls }");
    await loseReply("**/creel/v1/apps/*");
    await submit();
    if (how === "reloaded") await page.reload();
    await plan("{ name: second, command: ls }");
    await submit();
    expect(await names()).toEqual(["first"]);
    expect(await alert()).toContain("did arrive, and is application 0001");
    await press("Submit");
    await page.waitForURL(/\/ui\/apps\//);
    expect(await names()).toEqual(["first", "second"]);
  });

  test("runs once when a proxy answers 500 for a job that was stored", async () => {
    await plan("{ name: once, command: ls }");
    await page.route("**/creel/v1/apps/*", (route) => route.fetch().then(() => route.fulfill({ status: 500 })), {
      times: 1,
    });
    await submit();
    await press("Submit");
    await page.waitForURL(/\/ui\/apps\//);
    expect(await names()).toEqual(["once"]);
  });

  test("gets its files by their names, however they are picked, and a whole folder", async () => {
    await box.startAgent();
    const deep = `${"größe/".repeat(20)}part.txt`;
    box.write(`texts/${deep}`, "deep ".repeat(200));
    box.write("texts/empty", "");
    await plan(`{ command: "cat a.sh b.sh texts/empty; wc -c <texts/${deep}", files: [a.sh, b.sh, texts] }`);
    await field("a.sh").setInputFiles(box.write("b.sh", "B"));
    await field("b.sh").setInputFiles(box.write("a.sh", "A"));
    await field("texts is a folder").check();
    await field("texts").setInputFiles(box.path("texts"));
    await submit();
    await hasState("succeeded");
    expect(await box.log("1")).toBe("AB1000\n");
  });

  test.each([
    ["[a.sh, b.sh]", ["a.sh", "c.sh"], "c.sh was picked for b.sh"],
    ["[texts]", ["a.sh"], "pick the file or the folder of that name"],
    [`[{ source: a.sh, sha256: ${sha256("other")} }]`, ["a.sh"], `a.sh has the SHA-256 ${sha256("a.sh")}`],
  ])("with the files %s refuses the picks %j", async (files, picks, reason) => {
    await plan(`{ command: ls, files: ${files} }`);
    for (const [position, name] of picks.entries())
      await page.locator("input[name=file]").nth(position).setInputFiles(box.write(name, name));
    await submit();
    expect(await names()).toEqual([]);
    expect(await alert()).toContain(reason);
  });
});

test("[quick] a secret is set on its page, used by the form, and removed, and is never shown", async () => {
  await box.startServer();
  await box.startAgent();
  await page.goto(`${box.url}/ui/secrets`);
  await field("Secrets of user").fill("ana");
  await field("Name").fill("WORD");
  await page.getByRole("textbox", { name: "Value" }).fill("hunter2");
  await press("Set");
  const row = page.getByRole("row", { name: "WORD" });
  await row.waitFor();
  expect(await page.getByRole("textbox", { name: "Value" }).inputValue()).toBe("");
  expect(await page.content()).not.toContain("hunter2");

  await follow("Submit");
  await command().fill('test "$WORD $(cat word.txt)" = "$(rev <<<2retnuh) $WORD"');
  await page.getByText("Image, secrets and more").click();
  await field("Secrets").fill("WORD, WORD:word.txt");
  await press("Show the plan");
  await submit();
  expect(await box.finished("1")).toMatchObject({ state: "succeeded", user: "ana" });

  await follow("Secrets");
  await row.getByRole("button", { name: "Remove" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await page.getByText("You have no secrets").waitFor();
});

test("without a queue named default, the form begins with one that takes the user's work", async () => {
  await startServerWith("queues: { closed: { submit: [bo] }, open: {} }");
  await open("/ui/submit");
  const queues = page.getByRole("combobox", { name: "Queue" });
  await until(() => queues.locator("option").allTextContents()).toEqual(["open"]);
  await command().fill("true");
  await press("Show the plan");
  await sees("in queue open");
  await field("Submit as").fill("bo");
  await until(() => queues.locator("option").allTextContents()).toEqual(["closed", "open"]);
});
