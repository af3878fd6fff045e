import { expect, test } from "vitest";
import { authorize } from "../../src/model/authorize.ts";

const principals = {
  owner: { user: "ana", role: "user" },
  listed: { user: "bo", role: "user", groups: ["data"], adminOf: ["lab"] },
  stranger: { user: "cy", role: "user" },
  admin: { user: "root", role: "admin" },
  agent: { user: "ash", role: "agent" },
  tokenless: { user: "dr.who", role: "anyone" },
};
const everybody = Object.keys(principals).join(" ");

const app = (acls = {}) => ({
  id: "application_1_0001",
  user: "ana",
  queue: "labs",
  acls: { view: [], modify: [], ...acls },
});
const inLab = { ...app(), queue: "lab.etl" };
const file = (mode) => ({ owner: "ana", mode });
const [read, write] = [4, 2];

/** An action, what it is done to, and all who may. */
test.each([
  ["route.call", { requiredRole: "user" }, "owner listed stranger admin tokenless"],
  ["route.call", { requiredRole: "admin" }, "admin tokenless"],
  ["route.call", { requiredRole: "agent" }, "agent tokenless"],

  ["app.view", app(), "owner admin tokenless"],
  ["app.view", app({ view: ["bo"] }), "owner listed admin tokenless"],
  ["app.view", app({ modify: ["bo"] }), "owner listed admin tokenless"],
  ["app.view", app({ view: ["*"] }), everybody],
  ["app.modify", app({ view: ["*"] }), "owner admin tokenless"],
  ["app.modify", app({ modify: ["bo"] }), "owner listed admin tokenless"],
  ["app.modify", app({ modify: ["*"] }), everybody],
  ["app.view", app({ viewGroups: ["data"] }), "owner listed admin tokenless"],
  ["app.view", app({ view: ["@data", "data"], viewGroups: ["cy"] }), "owner admin tokenless"],
  ["app.modify", app({ modifyGroups: ["data"] }), "owner listed admin tokenless"],
  ["app.view", inLab, "owner listed admin tokenless"],
  ["app.administer", inLab, "owner listed admin tokenless"],
  ...["modify", "exec", "readSpec", "outputs"].map((action) => [`app.${action}`, inLab, "owner admin tokenless"]),
  ["app.readSpec", app({ view: ["*"], modify: ["*"] }), "owner admin tokenless"],
  ["app.exec", app({ view: ["*"], modify: ["*"] }), "owner admin tokenless"],
  ["app.actAs", app({ modify: ["*"] }), "owner tokenless"],

  ["queue.submit", { submit: null }, everybody],
  ["queue.submit", { submit: ["*"] }, everybody],
  ["queue.submit", { submit: ["bo"] }, "listed"],
  ["queue.submit", { submit: [] }, ""],
  ["queue.administer", { path: "" }, "admin tokenless"],
  ["queue.administer", { path: "lab" }, "listed admin tokenless"],

  ["cache.use", { public: false, owners: ["ana", "bo"] }, "owner listed"],
  ["cache.use", { public: true, owners: ["ana"] }, everybody],
  ["cache.see", { public: false, owners: ["ana"] }, "owner admin tokenless"],
  ["cache.see", { public: true, owners: ["ana"] }, everybody],
  ["cache.releaseForOthers", null, "admin"],

  ["file.access", { file: file(0o644), wanted: read }, everybody],
  ["file.access", { file: file(0o644), wanted: read + write }, "owner admin tokenless"],
  ["file.access", { file: file(0o070), wanted: read }, "admin tokenless"],
  ["file.access", { file: file(0o004), wanted: read }, "listed stranger admin agent tokenless"],
  ["file.access", { file: { ...file(0o040), access_group: "data" }, wanted: read }, "listed admin tokenless"],
  ["file.access", { file: { ...file(0o004), access_group: "data" }, wanted: read }, "stranger admin agent tokenless"],
  ["file.access", { file: { ...file(0o040), group_name: "data" }, wanted: read }, "admin tokenless"],
  ["file.chgrp", { group: "data" }, "listed admin tokenless"],
  ["file.unlink", { folder: file(0o777), owner: "bo" }, everybody],
  ["file.unlink", { folder: file(0o1777), owner: "bo" }, "owner listed admin tokenless"],
  ["file.chmod", file(0o777), "owner admin tokenless"],
  ["file.administer", null, "admin tokenless"],
])("%s of %j", (action, target, allowed) => {
  const found = Object.keys(principals).filter((name) => authorize(principals[name], action, target));
  expect(found.join(" ")).toBe(allowed);
});
