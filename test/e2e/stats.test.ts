import { expect, test } from "vitest";
import { clientOf, execIn } from "../support/exec.ts";
import { newSandbox } from "../support/processes.ts";
import { expectTrueStats } from "../support/stats.ts";

test("live use follows the job, reaches `creel status`, and a frozen node holds nothing up", async () => {
  const box = newSandbox();
  await box.startServer();
  const agent = await box.startAgent("ash", ["--isolation", "polling"]);
  const { id, container, now } = await expectTrueStats(box);
  expect((await box.creel(["status", id])).stdout).toMatch(/ CPU +MEM .*\n.* \d\.\d\d\/1\.5 +\d\dM\/512M /);
  expect(JSON.parse((await box.creel(["status", id, "--json"])).stdout).stats).toMatchObject([{ id: container }]);

  await execIn(box, container, "touch calm");
  await expect.poll(async () => (await now()).cpus).toBeLessThan(0.03);
  const { samples, limits } = await clientOf(box).statsHistory(container);
  expect(limits).toEqual({ cpus: 1.5, mem: 512 });
  expect(Math.max(...samples.map(({ cpus }) => cpus))).toBeGreaterThan(0.1);
  expect(samples.map(({ at }) => at)).toEqual(samples.map(({ at }) => at).sort());

  agent.child.kill("SIGSTOP");
  expect(await now()).toMatchObject({ cpus: null, mem: null });
  agent.child.kill("SIGCONT");
  await box.kill(id);
  expect([await now(), (await clientOf(box).statsHistory(container)).samples]).toEqual([undefined, []]);
});
