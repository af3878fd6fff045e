import { mkdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Journal } from "../../src/core/journal.ts";
import { byResource } from "../../src/model/usage.ts";
import { openSqlite } from "../../src/storage/state/sqlite.ts";
import { Store } from "../../src/storage/state/store.ts";
import { box, page, setUpBrowser } from "./support/browser.ts";

setUpBrowser({ timezoneId: "Europe/Berlin" });

const hourMs = 3_600_000;
const users = ["ana", "<i>bo</i>", ...Array.from({ length: 8 }, (_, n) => `user-${n}`)];

/** In March 2025 in Berlin, each user has a job on each day. Ana's has 10 CPUs for 10 hours, and a GPU that nobody measured. */
async function writeMarch(folder) {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const db = openSqlite(`${folder}/state.sqlite`);
  const journal = new Journal();
  for (let day = 0; day < 31; day++) {
    for (const [n, user] of users.entries()) {
      const from = Date.parse("2025-03-01T06:00+01:00") + day * 24 * hourMs;
      const ranMs = (n === 0 ? 10 : 1 + ((day * n) % 7)) * hourMs;
      const asked = { cpus: (10 - n) * 1000, mem: 16_384, gpus: n === 0 ? 1 : 0 };
      const usage = byResource((name) => {
        const measured = name === "gpus" ? 0 : asked[name] * ranMs;
        return { allocated: asked[name] * ranMs, measured, used: measured * 0.4 };
      });
      const labels = { user, queue: n % 2 ? "etl" : "default", tags: n < 3 ? ["nightly", `team-${n}`] : [] };
      journal.usage.usage.push({ ...labels, from, to: from + ranMs, usage });
      const peaks = { cpus: asked.cpus, mem: n === 1 ? 1500 : 15_000, gpus: null };
      journal.usage.sizings.push({ user, name: "<b>train", asked, peaks, ranMs, appId: "gone", date: from });
    }
  }
  await (await Store.open(db, Date.now())).commit(journal, []);
  await db.destroy();
}

test("the page charts a month in the browser's zone, narrows it, and saves it as CSV", async () => {
  await writeMarch(box.path("data/server"));
  await box.startServer();
  await page.goto(box.url);
  await page.getByRole("link", { name: "Usage" }).click();
  await page.getByText("Nothing ran in this period").waitFor();

  await page.getByLabel("First day").fill("2025-03-01");
  await page.getByLabel("Last day").fill("2025-03-31");
  const chart = page.getByRole("region", { name: "CPU hours by day" });
  await expect.poll(() => chart.locator(".step").count()).toBe(31);
  const cells = (table, name) => page.getByRole("table", { name: table }).getByRole("row", { name }).getByRole("cell");
  expect(await cells("Usage by user", "ana").allInnerTexts()).toEqual(
    "ana|3,100|1,240|4,960|1,984|310|not measured".split("|"),
  );
  await expect
    .poll(async () => (await cells("Oversized jobs", "train").allInnerTexts()).slice(0, 5))
    .toEqual(["<b>train", "<i>bo</i>", "16 GiB", "1.5 GiB", "2 GiB"]);
  await chart.locator(".step").last().hover();
  await chart.getByText("2025-03-31").waitFor();
  expect(await chart.getByRole("listitem").first().textContent()).toBe("ana100");

  await page.getByRole("link", { name: "ana", exact: true }).click();
  await cells("Usage by queue", "default").getByText("3,100").waitFor();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download CSV" }).click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toMatch(
    /\n2025-03-01T00:00:00\+01:00,2025-04-01T00:00:00\+02:00,default,3100.000000,.*,310.000000,,0.000000\r\n$/,
  );
  await page.getByRole("link", { name: "Tag", exact: true }).click();
  await cells("Usage by tag", "team-0").getByText("3,100").waitFor();
});
