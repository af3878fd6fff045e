import { once } from "node:events";
import { cpSync, symlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import { basename, join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { buildLastRelease } from "../test/compat/support/last-release.js";
import { projectRoot, Sandbox } from "../test/support/sandbox.js";
import { comparison, median } from "./figures.js";
import { commandFor, timestampIn, wallClockMs } from "./first-instruction.js";
import { jsonClient } from "./json-client.js";
import { yarnSubmitter } from "./launch.js";
import { childrenOf, residentMiB } from "./process-readings.js";
import { sized } from "./sizes.js";

// The builds take turns, so that all of them meet the same machine.

const [rounds, idleMs] = sized([11, 10_000], [1, 100]);

/** Node itself parses that file before any program runs, which takes 40 ms where it names all of a system's authorities. */
const env = { NODE_EXTRA_CA_CERTS: undefined };

function ownSubmitter(url) {
  const call = jsonClient(`${url}/creel/v1`);
  return { submit: async (command) => call("PUT", `/apps/${(await call("POST", "/app-ids")).id}`, { command }) };
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function untilListening(port, daemon) {
  for (; daemon.child.exitCode === null; await sleep(10)) {
    const socket = connect(port, "127.0.0.1");
    const isOpen = await once(socket, "connect").catch(() => false);
    socket.destroy();
    if (isOpen) return;
  }
  throw new Error(`creel up has ended:\n${daemon.stderr}`);
}

const treeMiB = (pid) => childrenOf(pid).reduce((sum, child) => sum + treeMiB(child), residentMiB(pid));

/** From the spawn of `creel up` on an empty folder to the first instruction of a job that is submitted once the port is open. */
async function coldStart(program, submitter, readsMemory) {
  const box = new Sandbox();
  try {
    const port = await freePort();
    const ports = ["--port", `${port}`, "--proxy-port", "0", "--rpc-ports", "0,0,0"];
    const args = ["up", "--data", box.path("data"), "--resources", "cpus:16;mem:16384", ...ports];
    const before = wallClockMs();
    const up = box.start(args, { entry: relative(projectRoot, program), env });
    await untilListening(port, up);
    await submitter(`http://127.0.0.1:${port}`).submit(commandFor(box.path("first")));
    const ms = (await timestampIn(box.path("first"))) - before;
    if (readsMemory) await sleep(idleMs);
    const miB = readsMemory ? treeMiB(up.child.pid) : undefined;
    await up.kill("SIGTERM");
    return { ms, miB };
  } finally {
    await box.close();
  }
}

/** As this build runs under another Node than the one that installed it. */
function copyWithoutCache(box) {
  const filter = (path) => basename(path) !== "code-cache";
  for (const name of ["package.json", "bin", "dist/bin", "dist/web"])
    cpSync(join(projectRoot, name), box.path(name), { recursive: true, filter });
  symlinkSync(join(projectRoot, "node_modules"), box.path("node_modules"));
  return box.path("bin/creel.js");
}

export async function benchColdStart() {
  const box = new Sandbox();
  try {
    const [release, current] = [await buildLastRelease(), join(projectRoot, "bin/creel.js")];
    const cases = {
      release: [release, yarnSubmitter],
      current: [current, yarnSubmitter],
      uncached: [copyWithoutCache(box), yarnSubmitter],
      releaseOwn: [release, ownSubmitter],
      currentOwn: [current, ownSubmitter],
    };
    const samples = Object.fromEntries(Object.keys(cases).map((name) => [name, []]));
    for (let round = 0; round < rounds; round++)
      for (const [name, [program, submitter]] of Object.entries(cases))
        samples[name].push(await coldStart(program, submitter, round === 0 && ["release", "current"].includes(name)));
    const msOf = (name) => median(samples[name].map(({ ms }) => ms));
    const times = (name, base) => ({ value: msOf(name), base: msOf(base), unit: "ms" });
    const memory = { value: samples.current[0].miB, base: samples.release[0].miB, unit: "MiB" };
    return [
      comparison("cold start to the first job, against the last release", {
        ...times("current", "release"),
        atMost: 0.65,
      }),
      comparison("the same, with no code cache", times("uncached", "release")),
      comparison("the same, with the cache and a job through Creel's own API", times("currentOwn", "releaseOwn")),
      comparison("idle memory after the first job, against the last release", memory),
    ];
  } finally {
    await box.close();
  }
}
