import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { DriverPorts } from "../../src/agent/hadoop/shuffle/spark/driver-ports.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";

test("two executors of one application that name different ports at once can both start", async () => {
  const { dir } = newSandbox();
  const ports = new DriverPorts(
    { stateFolder: () => dir },
    { host: "127.0.0.1", port: 1 },
    (socket) => socket.end(),
    console,
  );
  onTestFinished(() => ports.forget("app"));
  const [first, second] = [await freePort(), await freePort()];
  await Promise.all([ports.open("app", first), ports.open("app", second)]);
  expect(await once(connect(second, "127.0.0.1").resume(), "close")).toEqual([false]);
});
