import { expect, test } from "vitest";
import { properties, siblings } from "../support/hadoop-conf.ts";
import { newSandbox } from "../support/processes.ts";
import { job, YarnRest } from "../support/yarn-rest.ts";

// Jobs that ran on YARN run after the import, or a warning has said why not. minimum-allocation.test.ts has one more.

async function importInto(box, files, flags = []) {
  for (const [name, content] of Object.entries(files)) box.write(`conf/${name}`, content);
  const { code, stdout, stderr } = await box.creel(["config", "import", "conf", ...flags]);
  expect(code, stderr).toBe(0);
  box.write("creel.yaml", stdout);
  return { yaml: stdout, stderr };
}

async function startImported(box) {
  await box.startServer(["--config", "creel.yaml"]);
  await box.startAgent("ash");
  return new YarnRest(box.url);
}

test("a job that names an unknown queue runs in default as the placement rules say, and maxRunningApps of 0 closes a queue", async () => {
  const box = newSandbox();
  await importInto(box, {
    "fair-scheduler.xml": `<allocations>
      <queue name="etl"/><queue name="closed"><maxRunningApps>0</maxRunningApps></queue>
      <queuePlacementPolicy><rule name="specified" create="false"/><rule name="default"/></queuePlacementPolicy>
    </allocations>`,
  });
  const rest = await startImported(box);
  expect(await rest.run(job("true", { queue: "nowhere" }))).toMatchObject({
    finalStatus: "SUCCEEDED",
    queue: "root.default",
  });
  expect(await rest.run(job("true", { queue: "etl" }))).toMatchObject({ finalStatus: "SUCCEEDED", queue: "root.etl" });
  expect(await box.creel(["run", "--queue", "closed", "--", "true"])).toMatchObject({
    code: expect.toSatisfy((code) => code > 0),
    stderr: expect.stringMatching(/queue closed is closed/),
  });
  const { id, status } = await rest.offer(job("true", { queue: "closed" }));
  expect(status === 202 ? (await rest.ended(id)).diagnostics : `refused with ${status}`).toMatch(
    /is closed|refused with 40/,
  );
});

test("where YARN did not check memory, a warning says that jobs will fail, and the fix that it names works", async () => {
  const box = newSandbox();
  const site = { "nodemanager.pmem-check-enabled": false, "scheduler.minimum-allocation-mb": 128 };
  const { yaml, stderr } = await importInto(box, { "yarn-site.xml": properties(site, "yarn.") });
  expect(stderr).toMatch(
    /^creel: warning: .*pmem-check-enabled: .* will fail, so raise its request, or minimumAllocation/m,
  );
  box.write("creel.yaml", yaml.replace("mem: 128M", "mem: 512M"));
  const rest = await startImported(box);
  const script = box.write("use.js", "Buffer.alloc(200 * 2 ** 20, 1); setTimeout(() => {}, 600)");
  const hungry = job(`${process.execPath} ${script}`, { resource: { memory: 128 } });
  expect(await rest.run(hungry)).toMatchObject({ finalStatus: "SUCCEEDED" });
});

test("with the proxy at the web address, the command on the first line starts", async () => {
  const box = newSandbox();
  // Only a port that has just been free can stand in the file.
  const probe = await box.startServer();
  const { host } = new URL(box.url);
  await probe.kill("SIGTERM");
  const addresses = { "resourcemanager.webapp.address": host, "web-proxy.address": host };
  const { yaml } = await importInto(box, { "yarn-site.xml": properties(addresses, "yarn.") });
  const words = yaml.split("\n")[0].replace("# creel ", "").split(" ");
  await box.start([...words, "--data", box.path("up-data")]).printed(/listening on /);
  expect(await box.run({ command: "true" })).toMatchObject({ state: "succeeded" });
});

test("members come from --groups, and a job above the user limit runs as its one container did on YARN", async () => {
  const box = newSandbox();
  const queues = {
    ...siblings({ default: 75, etl: 25 }),
    "queue-mappings": "g:data:etl",
    "root.etl.user-limit-factor": 1,
  };
  const files = {
    "capacity-scheduler.xml": properties(queues, "yarn.scheduler.capacity."),
    "yarn-site.xml": properties({ "yarn.scheduler.maximum-allocation-mb": 2048 }),
  };
  const members = box.write("members", "ana:x:1000:50::/:\ndata:x:50:\n");
  const { yaml } = await importInto(box, files, ["--groups", members, "--cluster", "cpus:4;mem:4G"]);
  expect(yaml).toContain("maxPerUser: { mem: 75% }");
  const rest = await startImported(box);
  const large = job("true", { resource: { memory: 2048 } });
  expect(await rest.run(large, "?user.name=ana")).toMatchObject({ finalStatus: "SUCCEEDED", queue: "root.etl" });
  expect(await rest.run(large, "?user.name=bo")).toMatchObject({ queue: "root.default" });
});
