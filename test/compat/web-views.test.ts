import { readFileSync } from "node:fs";
import axe from "axe-core";
import { expect, test } from "vitest";
import { box, button, field, logIn, open, page, sees, setUpBrowser, until, yaml } from "./support/browser.ts";
import { startBusyCluster } from "./support/busy-cluster.ts";

setUpBrowser();

const screens = { laptop: { width: 1366, height: 768 }, phone: { width: 375, height: 740 } };
/** With `SCREENSHOTS=folder`, each view is also saved there. */
const folder = process.env.SCREENSHOTS;

/** In both themes and at both widths: what axe finds serious, and whether the page is wider than the screen. */
async function faultsOf(view: string) {
  const faults = [];
  await until(() => page.locator(".pending, [aria-busy=true]").count()).toBe(0);
  // The page's policy forbids a script element.
  await page.evaluate(`window.axe || (() => { ${axe.source} })()`);
  for (const [screen, size] of Object.entries(screens)) {
    for (const theme of ["light", "dark"]) {
      await page.setViewportSize(size);
      await page.emulateMedia({ colorScheme: theme });
      await page.locator(`html[data-theme=${theme}]`).waitFor();
      const name = `${view}-${screen}-${theme}`;
      const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
      for (const { id, impact, nodes } of violations)
        if (impact === "serious" || impact === "critical")
          faults.push(`${name}: ${id} in ${nodes[0].html.slice(0, 200)}`);
      if ((await page.evaluate(() => document.documentElement.scrollWidth)) > size.width)
        faults.push(`${name}: too wide`);
      if (folder) await page.screenshot({ path: `${folder}/${name}.png`, fullPage: true });
    }
  }
  return faults;
}

test("[quick] every view of a busy cluster passes axe and fits its screen", async () => {
  const faults = [];
  for (const [view, path] of Object.entries(await startBusyCluster())) {
    await open(path);
    await page.locator("main :is(h1, .empty)").first().waitFor();
    faults.push(...(await faultsOf(view)));
  }
  await open("/ui/submit?as=yaml");
  await yaml().fill("command: python3 count.py\ninstances: 30\nfiles: [count.py, texts]");
  await button("Show the plan").click();
  await button("Submit").waitFor();
  faults.push(...(await faultsOf("plan")));
  await open("/ui/jobs/api");
  await button("Roll back").click();
  await sees("CACHE_SIZE", page.getByRole("dialog"));
  faults.push(...(await faultsOf("dialog")));
  expect(faults).toEqual([]);
});

test("[quick] so do the login, an empty cluster and a view whose server is away", async () => {
  const server = await box.startServer(["--auth", "token"]);
  await open("/");
  await field("Token").waitFor();
  const faults = await faultsOf("login");
  await logIn(readFileSync(box.path("data/admin.token"), "utf8").trim(), "/");
  await sees("No node has joined yet");
  faults.push(...(await faultsOf("empty")));
  await server.kill();
  await sees("The server is away");
  faults.push(...(await faultsOf("away")));
  expect(faults).toEqual([]);
});
