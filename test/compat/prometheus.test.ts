import { spawn, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { agentWithOwnPorts, deployed, webService } from "../support/traffic.ts";
import { runProgram, unpackFromDebian } from "./support/install.js";
import { example } from "./support/manual/examples.ts";

async function promtool(args: string[], input?: string) {
  // Later releases of Debian give it a package of its own.
  const isApart = (await runProgram("apt-cache", ["pkgnames", "promtool"])) !== "";
  const programs = await unpackFromDebian(isApart ? "promtool" : "prometheus");
  const { status, stdout, stderr } = spawnSync(join(programs, "promtool"), args, { input, encoding: "utf8" });
  return { status, printed: stdout + stderr };
}

test("[quick] promtool finds nothing wrong with the metrics, and the docs name each of them", async () => {
  const box = newSandbox();
  await box.startServer(["--config", box.write("creel.yaml", example.settings)]);
  const scrape = async () => (await box.request("GET", "/metrics")).text;
  expect(await promtool(["check", "metrics"], await scrape())).toEqual({ status: 0, printed: "" });

  await box.startAgent("ash", ["--attributes", 'rackid:ü"} 1 \\n #']);
  await box.run({ command: "true" });
  const metrics = await scrape();
  expect(await promtool(["check", "metrics"], metrics)).toEqual({ status: 0, printed: "" });

  const page = readFileSync(join(projectRoot, "docs/reference/monitoring.md"), "utf8");
  const expand = (name) =>
    /{(.*?)}/
      .exec(name)?.[1]
      .split(",")
      .flatMap((part) => expand(name.replace(/{.*?}/, part))) ?? name;
  const documented = page.match(/(?<=`)(creel|process)_[\w{},]+(?=`)/g).flatMap(expand);
  expect(new Set(documented)).toEqual(new Set(metrics.match(/(?<=^# TYPE )\w+/gm)));
});

test("Prometheus discovers a service's instances, follows a deploy, and keeps them while the server is down", async () => {
  const box = newSandbox();
  const server = await box.startServer(["--auth", "token"]);
  box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  const tokenOf = async (user: string, role = "user") => (await box.api("POST", "/tokens", { user, role })).token;
  await agentWithOwnPorts(box, "ash", [], { env: { CREEL_TOKEN: await tokenOf("ash", "agent") } });
  const shop = (VERSION: string) => webService({ instances: 2, tags: ["web"], env: { VERSION } });
  await Promise.all([deployed(box, "shop", shop("1")), deployed(box, "untagged", webService())]);

  box.write("creel.token", await tokenOf("prometheus"));
  const manual = example.discoverServices.replace("https://creel.example:8088", box.url);
  const config = box.write("prometheus.yml", `${manual}        refresh_interval: 1s\nglobal: { scrape_interval: 1s }`);
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    `--config.file=${config}`,
    `--web.listen-address=${address}`,
    `--storage.tsdb.path=${box.path("tsdb")}`,
  ];
  const prometheus = spawn(join(await unpackFromDebian("prometheus"), "prometheus"), flags, { stdio: "ignore" });
  onTestFinished(() => void prometheus.kill("SIGKILL"));
  const get = async (path: string) => (await fetch(`http://${address}${path}`)).text();
  const query = async (promql: string) =>
    JSON.parse(await get(`/api/v1/query?query=${promql}`)).data.result.map(
      ({ metric, value }) => `${metric.creel_job} ${value[1]}`,
    );

  await expect.poll(() => query("shop_version")).toEqual(["shop 1", "shop 1"]);
  await deployed(box, "shop", shop("2"));
  await expect.poll(() => query("shop_version")).toEqual(["shop 2", "shop 2"]);
  await server.kill();
  await expect.poll(() => get("/metrics")).toMatch(/^prometheus_sd_http_failures_total\S* \d\d/m);
  expect(await query("up")).toEqual(["shop 1", "shop 1"]);
});
