import { afterAll, beforeAll, expect, test } from "vitest";
import { YarnClient } from "../../src/client/index.ts";
import { yarnClientSuite } from "../support/yarn-client-suite.ts";
import { startHadoop } from "./support/hadoop.ts";
import { runProgram } from "./support/install.js";

let hadoop;
beforeAll(async () => {
  hadoop = await startHadoop();
});
afterAll(() => hadoop?.stop());

yarnClientSuite("hadoop", () => hadoop.url);

test("YarnClient runs a command on Hadoop and reads its exit code", async () => {
  const client = new YarnClient({ url: hadoop.url, user: "ana" });
  const ended = await client.wait(await client.submit({ command: "exit 7", maxAttempts: 1 }));
  expect(ended).toMatchObject({ user: "ana", state: "FAILED", diagnostics: expect.stringContaining("exitCode: 7") });
});

test("the test cluster has one node of the stated size", async () => {
  const { clusterMetrics } = await (await fetch(`${hadoop.url}/ws/v1/cluster/metrics`)).json();
  expect(clusterMetrics).toMatchObject({ activeNodes: 1, totalMB: 16384, totalVirtualCores: 16 });
});

test("the test cluster's NodeManager serves its own API", async () => {
  const { nodes } = await (await fetch(`${hadoop.url}/ws/v1/cluster/nodes`)).json();
  const { port } = new URL(`http://${nodes.node[0].nodeHTTPAddress}`);
  const { nodeInfo } = await (await fetch(`http://127.0.0.1:${port}/ws/v1/node/info`)).json();
  expect(nodeInfo).toMatchObject({ id: nodes.node[0].id, vmemCheckEnabled: false });
});

test("the test cluster listens on loopback only", async () => {
  const sockets = (await runProgram("ss", ["--listening", "--tcp", "--udp", "--numeric", "--processes"])).split("\n");
  const addresses = sockets.filter((line) => line.includes(`pid=${hadoop.pid},`)).map((line) => line.split(/\s+/)[4]);
  expect(new Set(addresses.map((address) => address.replace(/:\d+$/, "")))).toEqual(new Set(["127.0.0.1"]));
});
