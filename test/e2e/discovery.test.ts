import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { defaultSettings } from "../../src/model/settings.ts";
import { CommitLoop } from "../../src/server/engine/commit-loop.ts";
import { Directory } from "../../src/server/traffic/directory.ts";
import { createLog } from "../../src/system/log.ts";
import { liveContainers, newSandbox } from "../support/processes.ts";
import { agentWithOwnPorts, deployed, webService } from "../support/traffic.ts";

test("the lists have the ready instances of named services, for any user's token", async () => {
  const box = newSandbox();
  await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const tokenOf = async (user: string, role = "user") => (await box.api("POST", "/tokens", { user, role })).token;
  const [ana, bo] = [await tokenOf("ana"), await tokenOf("bo")];
  await agentWithOwnPorts(box, "ash", [], { env: { CREEL_TOKEN: await tokenOf("ash", "agent") } });
  const list = (path: string) => box.api("GET", `/discovery/${path}`, undefined, bo);
  expect([Object.keys((await list("traefik")).http), await list("prometheus")]).toEqual([
    ["middlewares", "serversTransports"],
    [],
  ]);

  const idle = { type: "service", command: box.gate().wait, resources: { cpus: 0.1, mem: 64, ports: 1 } };
  await box.api("PUT", "/jobs/starting", idle, bo);
  await box.api("PUT", "/jobs/portless", { ...idle, resources: { cpus: 0.1, mem: 64 } }, bo);
  await box.submit(webService({ name: "Shop" }), bo);
  const id = await deployed(box, "Shop", webService({ tags: ["web"], resources: { mem: 256, ports: 2 } }), ana);
  await expect(box.api("PUT", "/jobs/shop", webService(), bo)).rejects.toThrow(/409 .*differs only in case from Shop/);
  const [{ ports }] = await liveContainers(box, id);

  const { routers, services } = (await list("traefik")).http;
  expect([routers.Shop.rule, routers.starting.rule]).toEqual(["Host(`shop.localhost`)", "Host(`starting.localhost`)"]);
  expect(services).toEqual({
    Shop: { loadBalancer: { serversTransport: "creel", servers: [{ url: `http://127.0.0.1:${ports[0]}` }] } },
    starting: { loadBalancer: { serversTransport: "creel" } },
  });
  expect(
    (await list("traefik?tag=web&domain=apps.example&entryPoints=a,b&middlewares=login@file")).http.routers,
  ).toEqual({
    Shop: {
      rule: "Host(`shop.apps.example`)",
      priority: 2,
      service: "Shop",
      entryPoints: ["a", "b"],
      middlewares: ["login@file", "creel-retry"],
    },
  });
  await expect(list("traefik?domain=a%60b")).rejects.toThrow(/400 .*domain/);
  const labels = { creel_job: "Shop", __meta_creel_user: "ana", __meta_creel_tags: ",web,", __meta_creel_node: "ash" };
  expect(await list("prometheus")).toMatchObject([{ targets: [`127.0.0.1:${ports[0]}`], labels }]);
  expect(await list("prometheus?port=1&user=ana")).toMatchObject([{ targets: [`127.0.0.1:${ports[1]}`] }]);
  expect([await list("prometheus?port=2"), await list("prometheus?user=bo")]).toEqual([[], []]);

  const statusWith = async (path: string, token: string) =>
    (await box.request("GET", `/creel/v1/${path}`, { token: null, headers: { "creel-token": token } })).status;
  expect([await statusWith("discovery/traefik", bo), await statusWith("discovery/traefik", "wrong")]).toEqual([
    200, 401,
  ]);
  expect(await statusWith("apps", bo)).toBe(401);

  // An instance is out of the lists for as long as it drains.
  await box.api("PUT", "/jobs/Shop", webService({ update: { drain: "1h" }, env: { VERSION: "2" } }), ana);
  await expect
    .poll(async () => (await list("prometheus")).map(({ targets }) => targets[0]))
    .not.toContain(`127.0.0.1:${ports[0]}`);
  expect(await list("prometheus")).toHaveLength(1);
  expect(await liveContainers(box, id)).toMatchObject([{ state: "running" }, { state: "running" }]);
});

test("a server that stands by or is loading refuses, and gives no empty list", () => {
  const neverLoads = { load: () => new Promise(() => {}) };
  const commitLoop = new CommitLoop(neverLoads, defaultSettings, createLog("server", "error"));
  onTestFinished(() => commitLoop.stop());
  const directory = new Directory(commitLoop);
  expect(() => directory.list()).toThrow(/standby/);
  void commitLoop.lead({ isOver: false });
  expect(() => directory.list()).toThrow(/load/);
});
