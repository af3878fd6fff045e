import { expect, test } from "vitest";
import { properties } from "../support/hadoop-conf.ts";
import { newSandbox } from "../support/processes.ts";
import { job, YarnRest } from "../support/yarn-rest.ts";
import { size, YarnRpc } from "../support/yarn-rpc.ts";

test("after an import, a job that asks for 128 MB and uses 200 runs as it did on YARN, and its status says why", async () => {
  const box = newSandbox();
  box.write("conf/yarn-site.xml", properties({ "yarn.scheduler.minimum-allocation-mb": 768 }));
  box.write("creel.yaml", (await box.creel(["config", "import", "conf"])).stdout);
  await box.startServer(["--config", "creel.yaml"]);
  await box.startAgent("ash");
  const rest = new YarnRest(box.url);
  // The pause is for an agent that has no cgroups, and polls.
  const script = box.write("use.js", "Buffer.alloc(200 * 2 ** 20, 1); setTimeout(() => {}, 600)");
  const id = await rest.submit(job(`${process.execPath} ${script}`, { resource: { memory: 128 } }));
  expect(await box.finished(id)).toMatchObject({
    state: "succeeded",
    resources: { mem: 768 },
    raisedMem: { from: 128, to: 768 },
  });
  expect((await box.creel(["status", id])).stdout).toMatch(
    /Raised\W+a request for 128M gets 768M, by minimumAllocation/,
  );
  expect((await rest.get("/scheduler-overview")).minimumAllocation).toMatchObject({ memory: "768" });

  const rpc = await YarnRpc.of(box);
  expect(await box.app(await rpc.submit("true", { size: size(100) }))).toMatchObject({ resources: { mem: 768 } });
  const am = await rpc.unmanagedAm();
  expect(await am.ask(1, { size: size(68) })).toMatchObject([{ size: { memory: 768n } }]);
});
