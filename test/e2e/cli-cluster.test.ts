import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { freePort } from "../support/ports.js";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { selfSigned } from "../support/self-signed.ts";

const fixture = (name) => join(projectRoot, "test/fixtures", name);

describe("nodes, queues and the configuration", () => {
  const box = new Sandbox();
  const json = async (...args) => JSON.parse((await box.creel([...args, "--json"])).stdout);
  const nodeOf = async (require) => {
    box.write("require.yaml", `command: ls\nplacement:\n  require: { ${require} }\n`);
    return (await json("plan", "-f", "require.yaml")).placements[0]?.node;
  };
  const startWithPort = async (name, attributes) => {
    const port = await freePort();
    await box.startAgent(name, ["--resources", `cpus:4;mem:4096;ports:[${port}-${port}]`, "--attributes", attributes]);
  };

  beforeAll(async () => {
    await box.startServer(["--config", box.write("creel.yaml", readFileSync(fixture("queues.yaml")))]);
    await startWithPort("ash", "rackid:r1;level:10;keys:[1000-1500]");
    await startWithPort("birch", "rackid:r2");
  });
  afterAll(() => box.close());

  test("a node shows its rack and its other attributes as written", async () => {
    const nodes = await json("nodes");
    const [fromLibrary] = await new CreelClient({ url: box.url }).nodes();
    for (const { rack, attributes } of [nodes[0], fromLibrary]) {
      expect({ rack, attributes }).toEqual({ rack: "r1", attributes: { level: "10", keys: "[1000-1500]" } });
    }
    expect((await box.creel(["nodes"])).stdout).toMatch(
      /^ash +active +r1 +0\/4 +0\/4G .* level:10;keys:\[1000-1500\]$/m,
    );
  });

  test("a whole number matches its decimal spelling, and a range the numbers in it", async () => {
    expect(await nodeOf("level: 10.0")).toBe("ash");
    expect(await nodeOf("keys: 1200")).toBe("ash");
    expect(await nodeOf("keys: 1501")).toBeUndefined();
  });

  test("a service that is spread answers from both racks", async () => {
    const id = (
      await box.creel(["run", "-d", "--queue", "services", "-f", fixture("rack-service/job.yaml")])
    ).stdout.trim();
    const greetings = async () => {
      const { containers } = await json("status", id);
      const replies = containers.map(async ({ host, ports }) => (await fetch(`http://${host}:${ports[0]}`)).text());
      return (await Promise.all(replies)).sort((a, b) => a.at(-2).localeCompare(b.at(-2)));
    };
    await expect
      .poll(greetings)
      .toEqual([expect.stringMatching(/ash in rack r1/), expect.stringMatching(/birch in rack r2/)]);
    expect((await box.creel(["queues"])).stdout).toMatch(/^services +1 +0 +0.5 cpu 256M +8 cpu 8G +2.4 cpu/m);
    expect((await box.creel(["kill", id])).code).toBe(0);
  });

  test("freeze, drain and activate decide where work may go", async () => {
    expect((await box.creel(["nodes", "freeze", "ash"])).stdout).toBe("ash is frozen, with 0 containers\n");
    expect(await json("nodes", "drain", "birch")).toMatchObject({ name: "birch", state: "drained" });
    expect(await nodeOf("")).toBeUndefined();
    const env = { CREEL_SERVER: "none" };
    await box.creel(["nodes", "--server", box.url, "activate", "birch"], { env });
    expect(await nodeOf("")).toBe("birch");
    await box.creel(["nodes", "activate", "ash", "--server", box.url], { env });
    expect((await box.node("ash")).state).toBe("active");
    expect(await box.creel(["nodes", "drain", "oak"])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("oak"),
    });
  });

  test("attributes match as text, and an edit at a restart starts what waited and harms nothing", async () => {
    const attributes = "rackid:42;os:deb12;kernel:5.10;keys:[10-20];";
    const agent = await box.startAgent("cedar", ["--attributes", `${attributes}\n`]);
    for (const require of ["rack: 42", "rackid: 42", "kernel: 5.10"]) expect(await nodeOf(require)).toBe("cedar");
    expect(await nodeOf("kernel: 5.1")).toBeUndefined();

    const gate = box.gate();
    const running = box.start([
      "run",
      "--require",
      "kernel=5.10",
      "--",
      "sh",
      "-c",
      `echo before; ${gate.wait}; echo after`,
    ]);
    const waiting = box.start(["run", "--require", "gpu=yes", "--", "printenv", "CREEL_NODE"]);
    await Promise.all([running.printed(/before/), waiting.printed(/waiting: no node has gpu=yes/)]);
    await agent.kill("SIGTERM");
    await box.startAgent("cedar", ["--attributes", `${attributes}gpu:yes\n`]);
    expect(await waiting.ended).toMatchObject({ code: 0, stdout: "cedar\n" });
    gate.open();
    expect(await running.ended).toMatchObject({ code: 0, stdout: "before\nafter\n" });
  });

  test("a refused reload says what check says, and leaves the last good configuration in force", async () => {
    const names = async () => (await json("queues")).map((queue) => queue.name);
    const original = await names();
    expect(await json("config", "check", fixture("queues.yaml"))).toEqual({ queues: expect.arrayContaining(original) });

    const path = box.write("creel.yaml", "queues: { default: {}, fresh: {} }");
    expect((await box.creel(["config", "reload"])).code).toBe(0);
    box.write("creel.yaml", "queues:\n  a: { guaranteed: 70% }\n  b: { guaranteed: 70% }\n");
    const checked = await box.creel(["config", "check", path], { env: { CREEL_SERVER: "none" } });
    expect(checked).toMatchObject({ code: 1, stderr: expect.stringMatching(/creel.yaml line \d.*140%/) });
    expect(await box.creel(["config", "reload"])).toEqual(checked);
    expect(await names()).toEqual(["default", "fresh"]);
    expect((await box.creel(["run", "--queue", "fresh", "--", "true"])).code).toBe(0);
  });
});

describe("tokens and TLS", () => {
  const box = new Sandbox();
  const creel = (args, env = {}) => box.creel(args, { env: { NODE_EXTRA_CA_CERTS: box.path("cert.pem"), ...env } });
  const refusal = (message) => ({ code: 1, stdout: "", stderr: expect.stringMatching(message) });

  beforeAll(async () => {
    const { cert, key } = selfSigned();
    await box.startServer([
      "--auth",
      "token",
      "--tls-cert",
      box.write("cert.pem", cert),
      "--tls-key",
      box.write("key.pem", key),
    ]);
    box.token = readFileSync(box.path("data/admin.token"), "utf8").trim();
  });
  afterAll(() => box.close());

  test("each way of missing the server names its fix", async () => {
    expect(await box.creel(["ls"])).toMatchObject(refusal(/^creel: .*set NODE_EXTRA_CA_CERTS.*\n$/));
    expect(await creel(["ls", "--server", box.url.replace("https", "http")])).toMatchObject(refusal(/write https:/));
    expect(await creel(["ls"], { CREEL_TOKEN: "" })).toMatchObject(refusal(/set CREEL_TOKEN/));
  });

  test("a token is printed alone, acts as its user, and stops working when revoked", async () => {
    const { stdout: token } = await creel(["token", "create", "--user", "ana"]);
    expect(token).toMatch(/^\S+\n$/);
    const asAna = ["--token-file", box.write("ana.token", token)];
    const id = (await creel(["run", "-d", ...asAna, "--", "true"])).stdout.trim();
    expect((await creel(["status", id])).stdout).toMatch(/^User +ana$/m);
    expect(await creel(["token", "ls", ...asAna])).toMatchObject(refusal(/admin/));

    const { stdout: listing } = await creel(["token", "ls"]);
    expect(listing).not.toContain(token.trim());
    expect((await creel(["token", "revoke", /^(\w+) +ana +user/m.exec(listing)[1]])).code).toBe(0);
    expect(await creel(["ls", ...asAna])).toMatchObject(refusal(/revoked/));
  });

  test("an agent's token needs no user, and any other does", async () => {
    await creel(["token", "create", "--agent"]);
    await creel(["token", "create", "--admin", "--user", "bo"]);
    const tokens = JSON.parse((await creel(["token", "ls", "--json"])).stdout);
    expect(tokens.slice(-2)).toMatchObject([{ role: "agent" }, { user: "bo", role: "admin" }]);
    expect(await creel(["token", "create", "--admin"])).toMatchObject(refusal(/--user NAME/));
  });
});
