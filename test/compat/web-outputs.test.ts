import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { box, confirm, loseReply, page, sees, setUpBrowser } from "./support/browser.ts";

setUpBrowser();

test("[quick] the page shows a sweep's failures and outputs as text, and runs the failures again", async () => {
  await box.startServer();
  await box.startAgent();
  const each = { columns: ["WORD"], rows: [["good"], ["<i>bad</i>"]] };
  const command = `echo "$WORD" >"<b>word.txt"; [ "$WORD" = good ] || [ -e ${box.path("mended")} ]`;
  const { id } = await box.run({ each, command });
  await page.goto(`${box.url}/ui/apps/${id}`);
  await page.getByText("Instance 1 on ash · WORD=<i>bad</i>").waitFor();

  await page.getByRole("link", { name: "Outputs" }).click();
  await page.getByRole("link", { name: "Instance 0" }).click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("row", { name: "<b>word.txt" }).getByRole("button", { name: "Download" }).click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toBe("good\n");

  box.write("mended", "");
  await loseReply("**/reruns");
  await confirm("Rerun failed");
  await sees("the result is unknown");
  await page.getByRole("dialog").getByRole("button", { name: "Rerun failed" }).click();
  await page.waitForURL("**/ui/apps/*_0002");
  expect(await box.finished("2")).toMatchObject({ state: "succeeded", reused: 1, containers: 1 });
  expect((await box.api("GET", "/apps")).apps).toHaveLength(2);

  await page.getByRole("link", { name: "Storage" }).click();
  const largest = page.getByRole("table", { name: "Largest outputs" });
  await largest.getByRole("button", { name: "Remove" }).first().click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await expect.poll(() => largest.getByRole("link").count()).toBe(1);
  await expect(box.api("GET", `/apps/${id}/outputs`)).rejects.toThrow(/have been removed/);
});
