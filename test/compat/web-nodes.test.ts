import { expect, test } from "vitest";
import {
  box,
  button,
  confirm,
  fact,
  field,
  hasState,
  open,
  page,
  region,
  sees,
  setUpBrowser,
  simulate,
  startServerWith,
  until,
} from "./support/browser.ts";

setUpBrowser();

const onNode = (node) => ({ command: "work", placement: { require: { node } } });

test("while loss is paused the page says so, and the dialog says that a drain gives the node up at once", async () => {
  await startServerWith("nodeTimeout: 5s");
  const agents = await simulate(["a", "b", "c"].map((name) => ({ name })));
  const id = await box.submit(onNode("a"));
  await until(async () => (await box.containers(id))[0]?.state).toBe("running");
  agents.stop();
  for (const path of ["/", "/ui/nodes", "/ui/nodes/a"]) {
    await open(path);
    await region("Node loss is paused").waitFor();
  }
  await button("Drain").click();
  await sees("gives the node up at once, with its 1 container, batch work included", page.getByRole("dialog"));
  await button("Drain", page.getByRole("dialog")).click();
  await hasState("lost");
  await sees("It is also draining");
});

test("a drain that cannot move a service gives the reason", async () => {
  await box.startServer();
  await simulate([{ name: "large" }, { name: "small", cpus: 2 }]);
  await box.submit({ name: "database", type: "service", command: "work", resources: { cpus: 8 } });
  await open("/ui/nodes/large");
  await confirm("Drain");
  await sees("The drain cannot finish", region("Drain"));
  await sees(/database cannot move yet: no node that it could use takes work/, region("Drain"));
  await simulate([{ name: "other" }]);
  await hasState("drained");
  await region("Drain").waitFor({ state: "detached" });
});

test("nodes that are away count as no capacity, and a restart keeps the history and when a lost one was last heard", async () => {
  const config = "nodeTimeout: 5s";
  const server = await startServerWith(config);
  await simulate([{ name: "live" }, { name: "also", cpus: 4 }]);
  const [gone, late] = [await simulate([{ name: "gone", cpus: 300 }]), await simulate([{ name: "late", cpus: 300 }])];
  await box.submit({ ...onNode("live"), resources: { cpus: 15 } });
  gone.stop();
  await until(async () => (await box.node("gone")).state).toBe("lost");
  const { lastHeardAt } = await box.node("gone");
  const past = async () => (await box.api("GET", "/usage?seconds=600")).steps.map(({ capacity }) => capacity.cpus);
  await until(past).toContain(320);
  await server.kill();
  late.stop();
  await startServerWith(config);

  await open("/?seconds=600");
  await sees("75% 15 of 20", region("CPUs"));
  const plot = await region("CPUs").locator(".u-over").boundingBox();
  const seen = new Set();
  for (let x = plot.width - 1; x > 0; x -= 8) {
    await page.mouse.move(plot.x + x, plot.y + 20);
    seen.add(await region("CPUs").locator("p").innerText());
  }
  expect([...seen]).toContain("5% 15 of 320");

  await open("/ui/nodes/gone");
  expect(await fact("Last heard").locator("time").getAttribute("datetime")).toBe(lastHeardAt);
  expect(await fact("Free").count()).toBe(0);
  await open("/ui/nodes/late");
  await sees("Before the server's start", fact("Last heard"));
});

test("a small map has one filter for racks, and long names keep the ends in which they differ", async () => {
  await box.startServer();
  const name = (n) => `production-general-purpose-compute-worker-00${n}.eu.example`;
  await simulate([1, 2, 3].map((n) => ({ name: name(n), attributes: { rackid: `r${n % 2}`, rack: "decoy" } })));
  await page.setViewportSize({ width: 360, height: 700 });
  await open("/ui/nodes");
  await until(() => field("rack").locator("option").allTextContents()).toEqual(["Any rack", "rack: r0", "rack: r1"]);
  await field("rack").selectOption("r1");
  const isInside = (end) => end.getBoundingClientRect().right <= end.closest(".node").getBoundingClientRect().right;
  await until(() => page.locator(".node .tail").allInnerTexts()).toEqual(["rker-001", "rker-003"]);
  expect(await page.locator(".node .tail").first().evaluate(isInside)).toBe(true);
});
