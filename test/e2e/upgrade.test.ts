import { mkdirSync, readFileSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";

test("state of format version 1 opens whole, and its live work goes on", async () => {
  const box = newSandbox();
  mkdirSync(box.path("data/server"), { recursive: true });
  const dump = readFileSync(new URL("../fixtures/state-v1.sql", import.meta.url), "utf8");
  new Sqlite(box.path("data/server/state.sqlite")).exec(dump).close();
  // Retention must not take the fixture for old history, and its node is never coming back.
  await box.startServer(["--config", box.write("creel.yaml", "{ retention: { apps: 3650d }, nodeTimeout: 5s }")]);

  const { apps } = await box.api("GET", "/apps");
  const ids = Object.fromEntries(apps.map(({ name, id }) => [name, id]));
  expect(Object.keys(ids)).toEqual(["outside", "plain", "waits", "broke", "done"]);
  expect(apps.slice(3)).toMatchObject([{ exitCode: 3 }, { state: "succeeded", tags: ["nightly"] }]);
  expect((await box.request("GET", "/webhdfs/v1/user/ana/data?op=GETFILESTATUS")).status).toBe(200);
  const rpc = await YarnRpc.of(box);
  expect((await rpc.call("getApplications")).reports).toHaveLength(5);
  expect((await rpc.report(ids.outside)).masterToken.kind).toBe("YARN_AM_RM_TOKEN");

  await box.startAgent("birch", ["--attributes", "disk:ssd"]);
  expect([(await box.finished(ids.waits)).state, await box.log(ids.waits)]).toEqual(["succeeded", "at last\n"]);
  expect(await box.finished(ids.plain)).toMatchObject({ state: "succeeded", containers: 2 });
});
