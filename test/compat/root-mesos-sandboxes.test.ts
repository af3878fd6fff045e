import { expect, test } from "vitest";
import { Framework, task } from "../support/mesos.js";
import { newAccountsMachine } from "./support/accounts-machine.ts";

test("a root agent checks a sandboxed task's health, and serves its files but none of root's", async () => {
  const machine = await newAccountsMachine();
  const { box } = machine;
  await machine.startServer();
  const agent = await machine.startAgent("root", ["--mesos-port", "0"]);
  const url = `http://127.0.0.1:${(await agent.printed(/agent API on port (\d+)/))[1]}`;
  expect((await box.node()).separation).toBe("uid+sandbox");
  const { token } = await box.api("POST", "/tokens", { user: "ana" });
  const framework = await Framework.subscribe(box, {}, { password: token });
  const health_check = {
    command: { value: 'test -e "$MESOS_SANDBOX/made"' },
    delay_seconds: 0,
    grace_period_seconds: 600,
  };
  const command = "ln -s /mnt/box/agent.token link; id -u > made; sleep 600";
  await framework.launch(task("t", command, { health_check }));
  await framework.update("t");
  expect(await framework.update("t")).toMatchObject({ healthy: true });

  const state = await (await fetch(`${url}/state`, { headers: { authorization: `Bearer ${token}` } })).json();
  const [{ directory, container }] = state.frameworks[0].executors;
  const download = (name: string) => fetch(`${url}/files/download?path=${directory}/${name}`);
  await expect.poll(async () => Number(await (await download("made")).text())).toBeGreaterThan(0);
  box.write(`ash/agent/containers/${container}/work/roots`, "hush");
  for (const name of ["link", "roots"]) expect((await download(name)).status).toBe(404);
});
