import { expect, test } from "vitest";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { task } from "../support/mesos.js";
import { patience } from "../support/processes.ts";

const { box, subscribe } = clusterForFrameworks();

const grace = (seconds: number) => ({ kill_policy: { grace_period: { nanoseconds: seconds * 1e9 } } });

/** Launches a task that outlasts SIGTERM until the gate opens, and sends a KILL with this policy. */
async function killStubborn(own: object, ofKill: object) {
  const [framework, gate] = [await subscribe(), box.gate()];
  await framework.launch(task("t", `trap 'echo term' TERM; echo up; ${gate.wait}; exit 7`, own));
  await framework.update("t");
  await expect.poll(() => box.log(framework.id), patience).toBe("up\n");
  const kill = (policy: object) => framework.call("KILL", { task_id: { value: "t" }, ...policy });
  await kill(ofKill);
  const exitCode = async () => {
    expect(await framework.end("t")).toMatchObject({ state: "TASK_KILLED" });
    return (await box.containers(framework.id))[0].exit.code;
  };
  const warned = () => expect.poll(() => box.log(framework.id), patience).toContain("term");
  return { kill, warned, gate, exitCode };
}

test("a KILL's grace period takes the place of the task's, and may be longer", async () => {
  const { warned, gate, exitCode } = await killStubborn(grace(0), grace(3600));
  await warned();
  gate.open();
  expect(await exitCode()).toBe(7);
});

test("a second KILL cuts a task's own grace period short", async () => {
  const { warned, kill, exitCode } = await killStubborn(grace(3600), {});
  await warned();
  await kill(grace(0));
  expect(await exitCode()).toBe(137);
});
