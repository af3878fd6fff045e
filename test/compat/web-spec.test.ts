import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { box, fact, logIn, newUser, page, setUpBrowser, startServerWithTokens } from "./support/browser.ts";

setUpBrowser();

test("the page finds an application by name or age, and shows its job.yaml as text, to its owner alone", async () => {
  const [ana, bo] = await startServerWithTokens("ana", "bo");
  box.token = ana.token;
  const id = await box.submit({ name: "my/job", command: "echo '<b>bold</b>'\nexit 0\n" });
  await logIn(ana.token, "/ui/apps/my%2Fjob/logs");
  await page.waitForURL(`**/ui/apps/${id}/logs`);
  await page.getByRole("link", { name: "Summary" }).click();
  expect(await fact("Command").textContent()).toBe("echo '<b>bold</b>'\nexit 0");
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

  const stranger = await logIn(bo.token, `/ui/apps/${id}/spec`, await newUser());
  await stranger.getByText("User bo may not read the spec").waitFor();
});
