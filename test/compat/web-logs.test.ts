import { expect, test } from "vitest";
import { box, field, hasState, link, open, page, region, rows, sees, setUpBrowser, until } from "./support/browser.ts";

setUpBrowser();

test("[quick] the page says where a rotated log begins, pages back to there, and says that a log was cut", async () => {
  await box.startServer(["--config", box.write("creel.yaml", "maxLogSize: 1M")]);
  await box.startAgent();
  const command = "seq -f 'line %.0f.' 200000; sleep 1000";

  const service = await box.submit({ type: "service", command });
  await expect.poll(async () => (await box.log(service).catch(() => "")).slice(-8)).toBe("200000.\n");
  await box.kill(service);
  const [first] = (await box.log(service)).split("\n", 1);
  await page.goto(`${box.url}/ui/apps/${service}/logs`);
  await sees(/This log is not whole: it now begins at byte \d+/);
  await sees("line 200000.");
  await page.getByRole("button", { name: "Start", exact: true }).click();
  await sees(first);
  expect(await page.locator(".lines > div").first().innerText()).toBe(first);
  expect(await page.getByText("Show earlier lines").count()).toBe(0);

  await page.goto(`${box.url}/ui/apps/${(await box.run({ command })).id}/logs`);
  await sees(/This log is not whole: the log was cut/);
});

async function search(text: string) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}
const count = () => region("Matches").getByRole("status").innerText();
const chosen = () => field("Container").evaluate((select) => select.selectedOptions[0].textContent);

test("a search follows a live log, and finds what the pane shows", async () => {
  await box.startServer();
  await box.startAgent();
  const [first, second] = [box.gate(), box.gate()];
  const command = String.raw`echo Échec; ${first.wait}; printf '\e[1mERROR:\e[0m \e[31mred'; ${second.wait}; printf '\e[0m\nerror again\n'`;
  await open(`/ui/apps/${await box.submit({ command })}/logs`);
  await sees("Échec", region("Log"));
  await search("error");
  await until(count).toBe("0 lines");
  first.open();
  await until(count).toBe("1 line");
  second.open();
  await hasState("succeeded");
  await until(count).toBe("2 lines");

  for (const [text, marked] of Object.entries({ "ERROR: red": ["ERROR: red"], échec: ["Échec"], "31m": [] })) {
    await search(text);
    await until(count).toMatch(new RegExp(`^${marked.length} line`));
    for (const name of ["Matches", "Log"])
      await until(() => region(name).locator("mark").allInnerTexts()).toEqual(marked);
  }
});

test("a match in progress output is scrolled into view", async () => {
  await box.startServer();
  await box.startAgent();
  const { id } = await box.run({ command: String.raw`seq -f 'step %.0f.' 1000 | tr '\n' '\r'` });
  await open(`/ui/apps/${id}/logs?search=step+600.`);
  await region("Matches")
    .getByRole("link", { name: /^step 600\./ })
    .click();
  const isInView = (mark) => {
    const [own, pane] = [mark, mark.closest(".text")].map((each) => each.getBoundingClientRect());
    return own.top >= pane.top && own.bottom <= pane.bottom;
  };
  await until(() => region("Log").locator(".target mark").evaluate(isInView)).toBe(true);
});

test("Logs opens on the attempt that explains a failure, and can list only the failed ones", async () => {
  await box.startServer();
  await box.startAgent("ash", ["--resources", "cpus:8;mem:8192"]);
  const command = "echo out; [ $CREEL_INDEX != 110 ] || { echo no such table >&2; exit 3; }";
  const { id } = await box.run({ command, instances: 120, retries: 1, resources: { cpus: 0.5, mem: 64 } });
  await page.setViewportSize({ width: 1000, height: 800 });
  await open(`/ui/apps/${id}`);
  await sees("no such table", region("Failure"));
  await link("Failed").click();
  await until(() => rows("Containers").locator("td:first-child").allInnerTexts()).toEqual([
    "Instance 110",
    "Instance 110, attempt 2",
  ]);

  await link("Logs").click();
  await sees("no such table", region("Log"));
  expect(await chosen()).toBe("Instance 110, attempt 2 on ash: exit 3");
  await link("Failed").click();
  await until(() => field("Container").locator("option").count()).toBe(2);
});

test("Logs of a service that keeps crashing opens on its latest crash", async () => {
  await box.startServer();
  await box.startAgent();
  const id = await box.submit({ type: "service", command: "echo out; echo crash $CREEL_ATTEMPT >&2; exit 1" });
  await until(async () => (await box.containers(id))[1]?.exit).toBeTruthy();
  await open(`/ui/apps/${id}/logs`);
  await sees(/^crash [2-9]/, region("Log"));
  expect(await chosen()).toMatch(/^Instance 0, attempt \d on ash: exit 1$/);
});
