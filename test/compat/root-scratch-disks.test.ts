import { chmodSync, mkdirSync } from "node:fs";
import { expect, test } from "vitest";
import { containerIdOf } from "../../src/hadoop/wire/ids.ts";
import { newSandbox } from "../support/processes.ts";
import { YarnRpc } from "../support/yarn-rpc.ts";
import { newNamespace } from "./support/root.ts";

test("a node with sandboxes goes on when one disk vanishes and another turns read-only, also after a restart", async () => {
  const box = newSandbox();
  const { prefix, sh } = await newNamespace("mount");
  chmodSync(box.dir, 0o755);
  const [gone, readOnly, sound] = ["gone", "read-only", "sound"].map((name) => box.path(name));
  for (const disk of [gone, readOnly, sound]) {
    mkdirSync(disk);
    sh(`mount -t tmpfs -o size=4g creel-test '${disk}'`);
  }
  await box.startServer();
  const flags = ["--sandbox", "on", "--run-as", "nobody", "--local-dir", [gone, readOnly, sound].join()];
  const agent = await box.startAgent("ash", flags, { prefix });
  const am = await (await YarnRpc.of(box)).unmanagedAm();
  async function disksOfTask() {
    const [container] = await am.ask(1);
    await am.start(container, "echo $LOCAL_DIRS");
    expect(await am.nextEnd()).toMatchObject({ exitStatus: 0 });
    const printed = await box.api("GET", `/containers/${containerIdOf(container.id)}/logs/stdout`);
    return printed.split(",").map((folder) => folder.replace(/\/creel-[^/]+\/application_.*/s, ""));
  }
  expect(await disksOfTask()).toEqual([gone, readOnly, sound]);

  sh(`umount '${gone}'; mount -o remount,ro '${readOnly}'`);
  // More than the sandboxes that the agent has made ahead.
  for (let task = 0; task < 4; task++) expect(await disksOfTask()).toEqual([sound]);

  await agent.kill();
  sh(`mount -t tmpfs -o ro creel-test '${gone}'`);
  const restarted = await box.startAgent("ash", flags, { prefix });
  await restarted.printed(/new containers do not get .*read-only/);
  expect(await disksOfTask()).toEqual([sound]);
});
