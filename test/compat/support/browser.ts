import { readFileSync } from "node:fs";
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { startSimulatedAgents } from "../../../bench/simulated-agents.js";
import { launchChromium } from "../../support/chromium.js";
import { Sandbox } from "../../support/sandbox.js";

/** The set-up of every test of the web page. Each test has its own `box` and `page`. */

export let box;
export let page;
/** The requests of `page` that have failed, as the browser logs them. */
export let failedRequests;
/** A test fails on any: console errors, uncaught exceptions, alerts, and requests to anywhere but the server. */
export let complaints;
let browser;
let cleanUps;

export function setUpBrowser(contextOptions = {}) {
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());
  beforeEach(async () => {
    [box, failedRequests, complaints, cleanUps] = [new Sandbox(), [], [], []];
    page = await newUser(contextOptions);
  });
  afterEach(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
    await box.close();
    expect(complaints).toEqual([]);
  });
}

/** A page that shares no storage with the others. */
export async function newUser(contextOptions = {}) {
  const context = await browser.newContext(contextOptions);
  cleanUps.push(() => context.close());
  context.setDefaultTimeout(Number(process.env.PAGE_TIMEOUT_MS ?? 60_000));
  const tab = await context.newPage();
  tab.on("console", (message) => {
    if (!["error", "warning"].includes(message.type())) return;
    (message.text().startsWith("Failed to load resource") ? failedRequests : complaints).push(message.text());
  });
  tab.on("pageerror", (error) => complaints.push(error.stack));
  tab.on("dialog", (dialog) => complaints.push(`an alert: ${dialog.message()}`));
  tab.on("request", (request) => request.url().includes(box.url) || complaints.push(request.url()));
  return tab;
}

/** Nodes that start no process. Returns the way to cut them off. */
export async function simulate(nodes, token?) {
  const agents = await startSimulatedAgents({ url: box.url, nodes, token });
  cleanUps.push(agents.stop);
  return agents;
}

export const startServerWith = (config: string, flags = []) =>
  box.startServer(["--config", box.write("creel.yaml", config), ...flags]);

/** `box` then acts as the admin. Returns a token, with its id, for each of these users. */
export async function startServerWithTokens(...users) {
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  return Promise.all(users.map((user) => box.api("POST", "/tokens", { user })));
}

export const open = (path: string, tab = page) => tab.goto(box.url + path);
export const sees = (text, within = page) => within.getByText(text).first().waitFor();
export const link = (name, within = page) => within.getByRole("link", { name, exact: true });
export const button = (name, within = page) => within.getByRole("button", { name, exact: true });
export const region = (name) => page.getByRole("region", { name, exact: true });
export const field = (name, within = page) => within.getByLabel(name, { exact: true });
export const yaml = () => page.getByRole("textbox", { name: "YAML" });
export const rows = (name) => page.getByRole("table", { name, exact: true }).locator("tbody tr");
export const fact = (name) =>
  page.locator(".facts > div", { has: page.locator(`dt:text-is("${name}")`) }).locator("dd");
export const hasState = (state) => page.locator(".title .state", { hasText: state }).waitFor();
export const until = (read) => expect.poll(read, { timeout: Number(process.env.PAGE_TIMEOUT_MS ?? 60_000) });

export async function confirm(verb: string, within = page.locator(".head")) {
  await button(verb, within).click();
  await button(verb, page.getByRole("dialog")).click();
}

export async function logIn(token: string, path: string, tab = page) {
  await open(path, tab);
  await field("Token", tab).fill(token);
  await button("Log in", tab).click();
  await tab.locator(".tools .cut:not(:empty)").waitFor();
  return tab;
}

/** The server gets the next request for such an address, and the page gets no answer. */
export const loseReply = (pattern: string) =>
  page.route(pattern, (route) => route.fetch().then(() => route.abort()), { times: 1 });
