import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { launchChromium } from "../support/chromium.js";
import { newSandbox } from "../support/processes.ts";

test("the page finds an application by name or age, and shows its job.yaml as text, to its owner alone", async () => {
  const box = newSandbox();
  await box.startServer(["--auth", "token"]);
  const admin = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const [ana, bo] = await Promise.all(["ana", "bo"].map((user) => box.api("POST", "/tokens", { user }, admin)));
  box.token = ana.token;
  const id = await box.submit({ name: "my/job", command: "echo '<b>bold</b>'\nexit 0\n" });
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const visit = async ({ token }, path) => {
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    await page.goto(`${box.url}/ui/apps/${path}`);
    await page.locator("input[type=password]").fill(token);
    await page.keyboard.press("Enter");
    return page;
  };

  const page = await visit(ana, "my%2Fjob/logs");
  await page.waitForURL(`**/ui/apps/${id}/logs`);
  await page.getByRole("link", { name: "Spec" }).click();
  const { stdout } = await box.creel(["spec", id]);
  expect(await page.locator("pre").textContent()).toBe(stdout);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download" }).click(),
  ]);
  expect([download.suggestedFilename(), readFileSync(await download.path(), "utf8")]).toEqual(["job.yaml", stdout]);

  await page.goto(`${box.url}/ui/apps?hours=0`);
  await page.getByText("No application matches").waitFor();
  await page.getByRole("link", { name: "Last hour" }).click();
  await page.getByRole("link", { name: "my/job" }).waitFor();

  const stranger = await visit(bo, `${id}/spec`);
  await stranger.getByText("User bo may not read the spec").waitFor();
});
