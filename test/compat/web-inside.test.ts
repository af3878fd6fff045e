import { expect, test } from "vitest";
import { startJob } from "../support/exec.ts";
import { isRunning } from "../support/processes.ts";
import { startWithTokens } from "../support/secrets.ts";
import { box, logIn, newUser, page, setUpBrowser } from "./support/browser.ts";

setUpBrowser({ viewport: { width: 1300, height: 850 } });

test("[quick] the page shows a container's use, and gives its owner a terminal, within the page's policy", async () => {
  const { tokenOf } = await startWithTokens(box);
  const { id } = await startJob(box, { env: { GREETING: "héllo" } });
  const loaded = [];
  page.on("request", (request) => loaded.push(request.url()));
  await logIn(box.token, `/ui/apps/${id}`);
  await page.getByText(/^\d+ MiB of 256 MiB/).waitFor();
  await page.getByRole("link", { name: /of 0\.5/ }).click();
  await page.getByRole("region", { name: "CPUs in use" }).getByText("of its share of 0.5").waitFor();
  await page.getByRole("region", { name: "Memory in use" }).locator("canvas").waitFor();
  expect(loaded.filter((url) => url.includes("/assets/shell"))).toEqual([]);

  const screen = () => page.locator(".xterm-rows").innerText();
  const type = (line) => page.keyboard.type(`${line}\n`);
  const open = async () => {
    await page.getByRole("button", { name: "Open a terminal" }).click();
    await expect.poll(screen).toMatch(/[$#]\s*$/);
  };
  await open();
  await type(String.raw`printf '\e[32m%s \e[38;2;1;2;3m%s\e[0m\n' $GREETING $((6 * 7))`);
  const colourOf = (text) => page.getByText(text, { exact: true }).evaluate((span) => getComputedStyle(span).color);
  await expect.poll(() => Promise.all(["héllo", "42"].map(colourOf))).toEqual(["rgb(78, 154, 6)", "rgb(1, 2, 3)"]);

  await type(
    `clear; bash -c 'trap "echo now \\$(stty size)" WINCH; echo was $(stty size); while :; do sleep 0.05; done'`,
  );
  await expect.poll(screen).toMatch(/was \d+ 1\d\d/);
  await page.setViewportSize({ width: 700, height: 850 });
  await expect.poll(screen).toMatch(/now \d+ \d\d\b/);
  await page.keyboard.press("Control+c");
  await expect.poll(screen).toMatch(/\^C.*[$#]\s*$/s);
  // The page's own use of Escape must not take it from an editor.
  await type("echo $((7 * 8)); read -sn1 key; [ $key = $'\\e' ] && exit 7");
  await expect.poll(screen).toContain("56");
  await page.keyboard.press("Escape");
  await page.getByText("The shell has ended with code 7.").waitFor();

  await open();
  await type("echo pid $$.");
  await expect.poll(screen).toMatch(/pid \d+\./);
  const pid = Number(/pid (\d+)/.exec(await screen())[1]);
  await page.getByRole("link", { name: "Logs", exact: true }).click();
  await expect.poll(() => isRunning(pid)).toBe(false);

  const stranger = await logIn(await tokenOf("bo"), `/ui/apps/${id}/inside`, await newUser());
  await stranger.getByRole("button", { name: "Open a terminal" }).click();
  await stranger.getByText("User bo may not run commands").waitFor();

  await page.getByRole("link", { name: "Inside" }).click();
  await open();
  await box.kill(id);
  await page.getByText("The container has ended").waitFor();
});
