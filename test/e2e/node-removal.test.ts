import { expect, test } from "vitest";
import { isRunning, newSandbox, printedPids } from "../support/processes.ts";

test("a node is removed only when its agent is away, and with containers only by force", async () => {
  const box = newSandbox();
  let server = await box.startServer();
  const agent = await box.startAgent("ash");
  const id = await box.submit({ command: "echo $$; exec sleep 100", retries: 0 });
  const [pid] = await printedPids(box, id);
  const remove = (...more: string[]) => box.creel(["nodes", "remove", "ash", ...more]);
  expect(await remove("--force")).toMatchObject({ code: 1, stderr: expect.stringContaining("ash is connected") });

  await box.api("POST", "/nodes/ash/freeze");
  await agent.kill();
  await expect.poll(() => box.node()).toMatchObject({ state: "disconnected" });
  expect((await remove()).stderr).toContain("has 1 container, which may still be running");
  await expect(box.api("DELETE", "/nodes/ash?force=false")).rejects.toThrow(/^409/);
  expect(JSON.parse((await remove("--force", "--json")).stdout)).toMatchObject({ name: "ash", containers: 1 });
  expect(await box.finished(id)).toMatchObject({ state: "failed" });
  expect((await box.containers(id))[0].exit).toMatchObject({ cause: "lost", message: "the node was removed" });
  await expect.poll(() => server.stderr).toMatch(/action=node.remove outcome=done .*node=ash containers=1/);

  await server.kill("SIGTERM");
  server = await box.startServer();
  await expect(box.api("DELETE", "/nodes/ash")).rejects.toThrow(/^404/);

  // The machine was not gone after all.
  const returned = await box.startAgent("ash");
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(await box.node()).toMatchObject({ state: "active", containers: 0 });
  await returned.kill();
  await expect.poll(() => box.node()).toMatchObject({ state: "disconnected" });
  expect((await remove()).stdout).toBe("ash is removed\n");
});
