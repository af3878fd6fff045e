import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { CreelClient } from "../../src/client/index.ts";
import { limits } from "../../src/model/limits.ts";
import { unlessMissing } from "../../src/system/errors.ts";
import { expectLaunchFailure } from "../support/caches.ts";
import { patience, runningContainers } from "../support/processes.ts";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { filesHolding, newValue, printedLine, setSecret, startWithTokens } from "../support/secrets.ts";

const box = new Sandbox();
let cluster: Awaited<ReturnType<typeof startWithTokens>>;
let bo: string;
beforeAll(async () => {
  cluster = await startWithTokens(box);
  bo = await cluster.tokenOf("bo");
});
afterAll(() => box.close());

const withStdin = (text: string) => ({ prefix: ["bash", "-c", '"$@" <"$0"', box.write("stdin", text)] });

test("a secret reaches its job as a variable and as a file, and shows nowhere else", async () => {
  const [password, pem] = [newValue(), newValue()];
  const set = await box.creel(["secret", "set", "PASSWORD"], withStdin(`${password} '"$é\n`));
  expect(set).toMatchObject({ code: 0, stdout: "secret PASSWORD is set\n" });
  await setSecret(box, "PEM", `${pem}\n`);
  const gate = box.gate();
  const script = `printf %s "$PASSWORD" >a; cat a keys/key.pem | rev; stat -c %a keys/key.pem; rm a; echo up; ${gate.wait}`;
  const run = await box.creel([
    "run",
    "-d",
    "--secret",
    "PASSWORD",
    "--secret",
    "PEM:keys/key.pem",
    "--",
    "bash",
    "-c",
    script,
  ]);
  const id = run.stdout.trim();
  await printedLine(box, id, /^up$/m);
  expect((await box.log(id)).split("\n")[0]).toContain([...pem].reverse().join(""));
  expect(await box.log(id)).toMatch(/\n600\nup\n$/);

  expect(filesHolding(box.dir, password)).toEqual(["stdin"]);
  expect(filesHolding(box.path("data"), pem)).toEqual([]);
  const commandLines = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => unlessMissing(() => readFileSync(`/proc/${pid}/cmdline`, "latin1")));
  const replies = await Promise.all(
    ["/secrets", `/apps/${id}`, `/apps/${id}/containers`].map((path) => box.api("GET", path)),
  );
  const listed = await box.creel(["secret", "ls"]);
  expect(listed.stdout).toMatch(/^NAME +UPDATED\nPASSWORD +\d{4}.*\nPEM /);
  const shown = JSON.stringify([commandLines, replies, listed, cluster.server.stderr, cluster.agent.stderr]);
  for (const value of [password, pem]) expect(shown).not.toContain(value);
  expect(cluster.server.stderr).toMatch(/audit: action=secret.set outcome=done user=ana .*name=PASSWORD/);
  gate.open();
  expect(await box.finished(id)).toMatchObject({ state: "succeeded" });

  const exact = await box.run({
    command: 'printf %s "$PASSWORD"; cat f',
    secrets: ["PASSWORD", { name: "PEM", as: "f" }],
  });
  expect(exact.stdout).toBe(`${password} '"$é${pem}\n`);
});

test("a secret is one user's: another's job cannot name it, not even an admin's", async () => {
  await setSecret(box, "OWN", "ana's");
  for (const token of [bo, cluster.admin]) {
    await expect(box.submit({ command: "true", secrets: ["OWN"] }, token)).rejects.toThrow(/400.*has no secret OWN/);
    await expect(box.api("POST", "/plans", { command: "true", secrets: ["OWN"] }, token)).rejects.toThrow(
      /no secret OWN/,
    );
    await expect(box.api("DELETE", "/secrets/OWN", undefined, token)).rejects.toThrow(/^404/);
    expect(await box.api("GET", "/secrets", undefined, token)).toEqual({ secrets: [] });
  }
  await setSecret(box, "OWN", "bo's", bo);
  expect(await box.run({ command: "echo $OWN", secrets: ["OWN"] })).toMatchObject({ stdout: "ana's\n" });
});

test("each launch gets the present value, and fails with the cause once the secret is removed", async () => {
  const client = new CreelClient({ url: box.url, token: box.token });
  await client.setSecret("CHANGING", "old");
  const job = { command: "echo $CHANGING; sleep 60", secrets: ["CHANGING"], type: "service", instances: 0 } as const;
  const { id } = await client.submit(job);
  await client.setSecret("CHANGING", new TextEncoder().encode("new"));
  await client.scale(id, 1);
  await printedLine(box, id, /^new$/m);
  await client.removeSecret("CHANGING");
  expect((await client.secrets()).map(({ name }) => name)).not.toContain("CHANGING");
  await client.scale(id, 2);
  const { exit } = await vi.waitUntil(async () => (await box.containers(id)).find(({ exit }) => exit), patience);
  expect(exit).toMatchObject({ cause: "launchFailed", message: expect.stringMatching(/ana has no secret CHANGING/) });
  await box.kill(id);
});

test("bad names, values and uses are refused, without repeating what may be a value", async () => {
  const binary = Buffer.concat([Buffer.of(0, 0xff), randomBytes(limits.secretBytes - 2)]);
  await setSecret(box, "BINARY", binary);
  const read = await box.run({ command: "base64 -w0 b", secrets: [{ name: "BINARY", as: "b" }] });
  expect(read.stdout).toBe(binary.toString("base64"));

  await expect(setSecret(box, "A", "")).rejects.toThrow(/400.*is empty/);
  await expect(setSecret(box, "A", Buffer.alloc(limits.secretBytes + 1, 65))).rejects.toThrow(/400.*at most 64 KiB/);
  for (const name of ["A=hunter2", "1A", "A".repeat(129)])
    await expect(setSecret(box, name, "x")).rejects.toThrow(/400.*letters, digits and _/);
  const typed = await box.creel(["secret", "set", "A=hunter2"]);
  expect(typed.stderr).toMatch(/letters, digits and _/);
  expect(typed.stderr + cluster.server.stderr).not.toContain("hunter2");

  const asFile = (as: string) => ({ name: "BINARY", as });
  const refusals: [object, RegExp][] = [
    [{ secrets: ["BINARY"] }, /not text/],
    [{ secrets: ["BINARY"], env: { BINARY: "x" } }, /secrets\[0\]: BINARY is in env too/],
    [{ secrets: ["PWD"] }, /bash sets PWD itself/],
    [{ secrets: ["SECONDS"] }, /bash sets SECONDS itself/],
    [{ secrets: ["CREEL_NODE"] }, /Creel sets this variable/],
    [{ secrets: [asFile("../out")] }, /inside the working folder/],
    [{ secrets: [asFile("a"), asFile("a")] }, /secrets\[1\]: two files/],
    [{ secrets: [asFile("env/key")], files: [{ source: "file:///bin", as: "env" }] }, /lies inside the file/],
    [{ secrets: [..."abcdefghi"].map(asFile) }, /together above the limit/],
  ];
  for (const [keys, reason] of refusals) await expect(box.submit({ command: "true", ...keys })).rejects.toThrow(reason);

  const many = await cluster.tokenOf("many");
  const sets = Array.from({ length: limits.secretsOfUser + 1 }, (_, n) => setSecret(box, `S${n}`, "x", many));
  const refused = (await Promise.allSettled(sets)).filter(({ status }) => status === "rejected");
  expect(refused).toMatchObject([{ reason: { message: expect.stringMatching(/at most 100 secrets/) } }]);
});

test("secret files go at the container's end, before its logs have left the node, and also under a later agent", async () => {
  const value = newValue();
  await setSecret(box, "FILE", value);
  const gate = box.gate();
  const outside = box.write("outside/moved", "not the secret");
  const id = await box.submit({
    command: `mv keys elsewhere; ln -s ${box.path("outside")} keys; echo $PWD; ${gate.wait}`,
    secrets: [
      { name: "FILE", as: "stays" },
      { name: "FILE", as: "keys/moved" },
    ],
  });
  const work = await printedLine(box, id, /^\/.*$/m);
  await cluster.agent.kill();
  cluster.agent = await cluster.startAgent();
  cluster.server.child.kill("SIGSTOP");
  try {
    gate.open();
    await expect.poll(() => existsSync(`${work}/stays`)).toBe(false);
    expect(readFileSync(`${work}/elsewhere/moved`, "utf8")).toBe("");
    expect(readFileSync(outside, "utf8")).toBe("not the secret");
  } finally {
    cluster.server.child.kill("SIGCONT");
  }
  await box.finished(id);
});

test("a container's token has its user's ordinary rights, outlasts the server, and ends with the application", async () => {
  const command = `${process.execPath} ${projectRoot}bin/creel.js secret ls --json; echo $CREEL_SERVER $CREEL_TOKEN | rev; sleep 60`;
  const id = await box.submit({ command }, cluster.admin);
  await runningContainers(box, id);
  const line = await vi.waitUntil(async () => {
    const [container] = await box.containers(id);
    return /^\[\]\n(.+)\n/.exec(
      await box.api("GET", `/containers/${container.id}/logs/stdout`, undefined, cluster.admin),
    );
  }, patience);
  const [server, token] = [...line[1]].reverse().join("").split(" ");
  expect(server).toBe(box.url);
  expect(filesHolding(box.dir, token)).toEqual([]);
  const call = (method: string, path: string, body?: object) => box.api(method, path, body, token);
  expect(await call("GET", "/caller")).toMatchObject({ user: "admin", role: "user" });
  await expect(call("POST", "/tokens", { user: "admin" })).rejects.toThrow(/^403/);
  const forged = token.replace(/_\d+_(?=[0-9a-f]{64}$)/, "_000002_");
  await expect(box.api("GET", "/caller", undefined, forged)).rejects.toThrow(/^401/);

  await cluster.server.kill();
  cluster.server = await box.startServer(["--auth", "token"]);
  const { tokens } = await call("GET", "/hadoop-access");
  const sized = (base64: string) => [Buffer.of(Buffer.from(base64, "base64").length), Buffer.from(base64, "base64")];
  const delegation = Buffer.concat([
    ...sized(tokens.store.identifier),
    ...sized(tokens.store.password),
    Buffer.of(0, 0),
  ]);
  const listing = `/webhdfs/v1/?op=LISTSTATUS&delegation=${delegation.toString("base64url")}`;
  expect(await box.request("GET", listing, { token: null })).toMatchObject({ status: 200 });

  await box.api("POST", `/apps/${id}/kill`, undefined, cluster.admin);
  await box.finished(id);
  await expect(call("GET", "/caller")).rejects.toThrow(/^401.*ended with its application/);
  expect((await box.request("GET", listing, { token: null })).text).toMatch(/expired with the application/);

  const env = { CREEL_SERVER: "mine", CREEL_TOKEN: "own" };
  expect(await box.run({ command: "echo $CREEL_SERVER $CREEL_TOKEN", env })).toMatchObject({ stdout: "mine own\n" });
  const elsewhere = { command: "echo $CREEL_SERVER; printenv CREEL_TOKEN", env: { CREEL_SERVER: "theirs" } };
  expect(await box.run(elsewhere)).toMatchObject({ stdout: "theirs\n" });
});

test("with tokens on, an agent lends its AWS credentials for no bucket by default", async () => {
  const run = await box.run({ command: "true", files: ["s3://payroll/salaries"] });
  expectLaunchFailure(run, /does not lend its credentials.*--allow-bucket payroll/);
});
