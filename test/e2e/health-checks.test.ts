import { existsSync, readFileSync, renameSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { example } from "../compat/support/manual/examples.ts";
import { clusterForFrameworks } from "../support/frameworks.ts";
import { isRunning, newSandbox, patience } from "../support/processes.ts";

const { box } = clusterForFrameworks([]);

/** Notes each request in the file `requests`, and answers as the file `mode` says. */
const webService = `const fs = require("node:fs");
const { DIR, HOST, PORT0 } = process.env;
require("node:http").createServer((request, response) => {
  const mode = fs.readFileSync(DIR + "/mode", "utf8");
  fs.appendFileSync(DIR + "/requests", request.url + " " + mode + "\\n");
  if (mode === "endless") (function more() { response.write("x".repeat(10000), (error) => error || more()); })();
  else if (mode === "upgrade") request.socket.write("HTTP/1.1 101 OK\\r\\nconnection: upgrade\\r\\nupgrade: x\\r\\n\\r\\n");
  else if (mode !== "hang") response.writeHead(Number(mode), { location: "/elsewhere" }).end("private words");
}).listen(Number(PORT0), HOST);`;

let services = 0;

async function startService(health: object | undefined, { mode = "200", host = "127.0.0.1", on = box, ...job } = {}) {
  const dir = `service-${services++}`;
  const setMode = (text: string) => {
    on.write(`${dir}/next`, text);
    renameSync(on.path(dir, "next"), on.path(dir, "mode"));
  };
  setMode(mode);
  const id = await on.submit({
    type: "service",
    command: [process.execPath, "-e", webService],
    env: { DIR: on.path(dir), HOST: host },
    resources: { cpus: 0.1, mem: 256, ports: 1 },
    health: health && { every: "100ms", timeout: "30s", ...health },
    ...job,
  });
  if (on === box) onTestFinished(() => on.kill(id));
  const path = (name: string) => on.path(dir, name);
  const lines = (name = "requests") =>
    existsSync(path(name)) ? readFileSync(path(name), "utf8").split("\n").slice(0, -1) : [];
  const attempt = async (number: number) => (await on.containers(id)).find((each) => each.attempt === number);
  const until = (number: number, facts: object) =>
    vi.waitFor(async () => expect(await attempt(number)).toMatchObject(facts), patience);
  /** Waits for so many more lines. */
  const more = (count: number, name?: string) =>
    expect.poll(() => lines(name).length).toBeGreaterThanOrEqual(lines(name).length + count);
  return { id, path, setMode, lines, attempt, until, more };
}

const stoppedFor = (message: string | RegExp) => ({
  exit: { cause: "unhealthy", message: typeof message === "string" ? message : expect.stringMatching(message) },
});

test.for(["0.0.0.0", "127.0.0.1"])("with no check, an instance on %s is ready once it listens", async (host) => {
  const gate = box.gate();
  const command = ["bash", "-c", `${gate.wait}; exec "$@"`, "bash", process.execPath, "-e", webService];
  const service = await startService(undefined, { host, command });
  await service.until(1, { health: "starting", healthProblem: expect.stringMatching(/port \d+ was refused/) });
  gate.open();
  await service.until(1, { health: "ready", healthProblem: null });
});

test("the manual's check shows a failure, and clears it at the next pass", async () => {
  const { health } = parse(example.healthJob);
  const service = await startService({ ...health, every: "100ms", failures: 1000 });
  await service.until(1, { health: "ready" });
  service.setMode("500");
  await service.until(1, { health: "unhealthy", healthProblem: "GET / answered 500" });
  service.setMode("200");
  await service.until(1, { health: "ready", healthProblem: null });
});

test("an instance leaves the rotation before it has stopped", async () => {
  const gate = box.gate();
  const health = { command: "[ $(cat $DIR/mode) = 200 ]", failures: 1 };
  const service = await startService(health, { command: `trap '' TERM; ${gate.wait}` });
  await expect.poll(async () => (await box.app(service.id)).ready).toBe(1);
  service.setMode("500");
  await expect.poll(async () => (await box.app(service.id)).ready).toBe(0);
  expect(await service.attempt(1)).toMatchObject({ exit: null, health: "unhealthy" });
  gate.open();
  await service.until(1, stoppedFor(/exited with code 1$/));
});

test("an instance that hangs is replaced", async () => {
  const service = await startService({ http: "/healthz", timeout: "1s", failures: 2 });
  await service.more(3);
  service.setMode("hang");
  await service.until(1, stoppedFor("its health check failed 2 times in a row: GET /healthz took longer than 1s"));
  service.setMode("200");
  await service.until(2, { health: "ready" });
});

test("failures count only in a row and after the first pass, and no message has the body or the query", async () => {
  const service = await startService({ http: "/healthz?key=private", failures: 30 }, { mode: "503" });
  await service.more(32);
  for (const mode of ["302", "500", "endless"]) {
    service.setMode(mode);
    await service.more(3);
  }
  service.setMode("404");
  await service.until(1, stoppedFor("its health check failed 30 times in a row: GET /healthz answered 404"));
  expect(service.lines().filter((line) => line.endsWith(" 404")).length).toBeGreaterThanOrEqual(30);
  expect(service.lines().filter((line) => !line.startsWith("/healthz?key=private "))).toEqual([]);
});

test("an answer that switches protocols is a failure", async () => {
  const service = await startService({ http: "/", failures: 1 });
  await service.more(2);
  service.setMode("upgrade");
  await service.until(1, stoppedFor("its health check failed: GET / was cut off without an answer"));
});

test.for([
  [{ tcp: true }, /^its health check did not pass within 300ms: connecting to port \d+ was refused$/],
  [{ http: "/up" }, /: GET \/up found nothing listening on port \d+$/],
  [{ command: "echo private; exit 3" }, /: the check's command exited with code 3$/],
  [{ command: ["no-such-program"] }, /: the check's command exited with code 127 \(not found\)$/],
])("an instance that is not ready in time is stopped, with the check %j", async ([health, message]) => {
  const service = await startService({ ...health, startWithin: "300ms" }, { command: "sleep 600" });
  await service.until(1, stoppedFor(message));
});

test("a command has the job's variables and folder, and leaves no process behind, even at its timeout", async () => {
  const command = `setsid sleep 600 & echo $! $PORT0 $(cat mine) >>$DIR/probes
    if [ $(cat $DIR/mode) = hang ]; then trap '' HUP TERM; wait; fi`;
  const service = await startService(
    { command, timeout: "2s", failures: 1 },
    { command: "echo here >mine; sleep 600" },
  );
  await service.more(3, "probes");
  const { ports } = await service.attempt(1);
  expect(service.lines("probes").at(-1)).toMatch(new RegExp(`^\\d+ ${ports[0]} here$`));
  const earlier = service.lines("probes").slice(0, -1);
  expect(earlier.map(Number.parseFloat).filter(isRunning)).toEqual([]);
  service.setMode("hang");
  await service.until(1, stoppedFor("its health check failed: the check's command took longer than 2s"));
});

test("checks go on without the server, on the advertised address, and across a restart of the agent", async () => {
  const on = newSandbox();
  const server = await on.startServer();
  const startAgent = () =>
    on.startAgent("ash", ["--advertise", "127.0.0.2"], { env: { http_proxy: "http://127.0.0.1:1" } });
  const agent = await startAgent();
  const web = await startService({ http: "/", failures: 1 }, { on, host: "127.0.0.2" });
  // It overwrites its variables, as a server that sets its title does.
  const titled = await startService(
    { command: `echo >>${on.path("probes")}; [ $PORT0 ]`, failures: 1 },
    { on, command: ["env", "-i", "sleep", "600"] },
  );
  const probed = () => titled.more(3, "../probes");
  await Promise.all([web.more(3), probed()]);

  await agent.kill("SIGTERM");
  web.setMode("500");
  await server.kill();
  on.launchAgent("ash", ["--advertise", "127.0.0.2"]);
  // One that had forgotten that it was ready would take this for its start-up.
  await expect.poll(() => web.lines().at(-1)).toBe("/ 500");
  await probed();
  web.setMode("200");
  await on.startServer();
  await web.until(1, stoppedFor("its health check failed: GET / answered 500"));
  await titled.until(1, { state: "running", healthProblem: expect.stringContaining("without the job's variables") });
  expect((await on.app(titled.id)).ready).toBe(1);
});
