import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { seededRandom } from "../support/random.js";
import { outagesIn, violationsIn } from "./support/drill/checker.ts";
import { agentNames, buildSite, separations } from "./support/drill/site.ts";

const seed = Number(process.env.SEED ?? 1);
const faultCount = Number(process.env.FAULTS ?? 5);
/** Where to write the history, as a line of JSON for each event, and the daemons' logs beside it. */
const historyFile = process.env.HISTORY;

/** Every run begins with one of each of these. */
const basicFaults = ["partition", "kill", "freeze", "cut", "database restart"];
const allFaults = [...basicFaults, "clean stop", "quick restart", "timed freeze", "timed cut"];

function startLoad({ box, hub, servers }, history) {
  const task = {
    servers: Object.fromEntries(Object.entries(servers).map(([name, { url }]) => [name, url])),
    token: box.token,
    file: box.write("input", "a job's file"),
    seed,
    bareNode: agentNames.find((name) => separations[name] === "none"),
  };
  const script = fileURLToPath(new URL("support/drill/load.js", import.meta.url));
  const [program, ...args] = [...hub.prefix, process.execPath, script, JSON.stringify(task)];
  const load = spawn(program, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  onTestFinished(() => void load.kill());
  load.on("message", (event) => history.push(event));
  return load;
}

test(
  `no job is lost or run twice, and one server leads at a time, through ${faultCount} faults of seed ${seed} [quick]`,
  async () => {
    const site = await buildSite();
    const random = seededRandom(seed);
    const history = [];
    onTestFinished(() => {
      if (!historyFile) return;
      writeFileSync(historyFile, history.map((event) => `${JSON.stringify(event)}\n`).join(""));
      writeFileSync(`${historyFile}.log`, site.logs().join("\n"));
    });
    const load = startLoad(site, history);

    /** The first such answer to a request that is sent from now on. */
    async function next(kind: string, matches = (_event) => true) {
      const [from, now] = [history.length, Date.now()];
      const find = () =>
        history.slice(from).find((event) => event.kind === kind && event.sentAt > now && matches(event));
      await expect.poll(() => find() ?? load.exitCode).not.toBeNull();
      expect(load.exitCode, "the load's exit code").toBeNull();
      return find();
    }

    let cutOffAgent;
    const heal = () => {
      if (cutOffAgent) site.plugIn(cutOffAgent, "front");
      cutOffAgent = undefined;
    };

    async function inflict(fault: string, leader: string) {
      const server = site.servers[leader];
      const note = (victim = leader) => history.push({ kind: "fault", fault, victim, at: Date.now() });
      // A timed fault may end just before the lease does, or just after.
      const lasting = random.below(12_000);
      const endure = () =>
        fault.startsWith("timed") ? sleep(lasting) : next("write", (write) => write.server !== leader);
      if (fault === "partition") {
        heal();
        cutOffAgent = agentNames[random.below(agentNames.length)];
        site.unplug(cutOffAgent, "front");
        note(cutOffAgent);
        return;
      }
      if (fault === "database restart") {
        await site.postgres.stop({ crash: random.below(2) === 0 });
        await sleep(random.below(4) === 0 ? lasting : 0);
        await site.postgres.resume();
        note("postgres");
      } else if (fault.endsWith("freeze")) {
        server.process.child.kill("SIGSTOP");
        note();
        await endure();
        server.process.child.kill("SIGCONT");
      } else if (fault.endsWith("cut")) {
        site.unplug(leader, "back");
        note();
        await endure();
        site.plugIn(leader, "back");
      } else {
        const ended = server.process.kill(fault === "clean stop" ? "SIGTERM" : "SIGKILL");
        if (fault === "clean stop") await ended;
        note();
        await ended;
        if (fault !== "quick restart") await endure();
        await server.start();
      }
      // An agent's partition lasts through the fault after it.
      heal();
    }

    for (let count = 0; count < faultCount; count++) {
      await next("read", ({ connected }) =>
        agentNames.every((name) => name === cutOffAgent || connected.includes(name)),
      );
      await sleep(500 + random.below(1500));
      const { server: leader } = await next("write");
      await inflict(basicFaults[count] ?? allFaults[random.below(allFaults.length)], leader);
    }
    heal();
    await next("write");
    load.send("finish");
    const timeout = 300_000 + faultCount * 10_000;
    await expect.poll(() => load.exitCode !== null || history.at(-1).kind === "finished", { timeout }).toBe(true);
    expect(history.at(-1)).toMatchObject({ kind: "finished", separations });
    for (const event of [...site.journaled(), ...(await site.witnessed())]) history.push(event);

    const count = (kind: string) => history.filter((event) => event.kind === kind).length;
    const longest = {};
    for (const { fault, ms } of outagesIn(history)) longest[fault] = Math.max(longest[fault] ?? 0, ms);
    const counts = ["fault", "takeover", "commit", "acknowledged", "refused", "ran", "deployed", "due"].map(
      (kind) => `${kind}: ${count(kind)}`,
    );
    console.log(counts.join(", "), "\nthe longest wait for a write, in ms:", longest);
    expect(violationsIn(history)).toEqual([]);
    expect(site.logs().filter((line) => /^\s+at /.test(line))).toEqual([]);
    expect(count("acknowledged")).toBeGreaterThan(faultCount);
    expect(count("commit")).toBeGreaterThan(count("acknowledged"));
    const ran = history.filter(({ kind }) => kind === "ran");
    expect(new Set(ran.map(({ workload }) => workload))).toEqual(new Set(["job", "array", "service", "schedule"]));
    expect(new Set(ran.map(({ node }) => node))).toEqual(new Set(agentNames));
  },
  600_000 + faultCount * 60_000,
);

const outcome = { kind: "outcome", id: "job", state: "succeeded", printed: ["job/0\n"], outputs: ["result: job/0\n"] };
const deployed = { kind: "deployed", number: 1, version: 1, result: "succeeded", instances: 1 };
const sound = [
  { kind: "takeover", server: "a", epoch: 1, at: 0 },
  { kind: "commit", server: "a", at: 5 },
  { kind: "acknowledged", id: "job", instances: 1 },
  { kind: "fault", fault: "kill", at: 10 },
  { kind: "takeover", server: "b", epoch: 2, at: 20 },
  { kind: "write", server: "b", id: "next", sentAt: 30, at: 40 },
  { kind: "ran", workload: "schedule", id: "job/0" },
  outcome,
  { kind: "due", outcome: "started", from: 0, until: 2, id: "job" },
  { kind: "due", outcome: "missed", from: 2, until: 8, id: null },
  deployed,
  { kind: "ran", workload: "service", id: "web/1/0" },
  { kind: "stopped", workload: "service", id: "web/1/0" },
  { kind: "ran", workload: "service", id: "web/2/0" },
];

test.each([
  [{ kind: "acknowledged", id: "lost", instances: 1 }, /lost was acknowledged/],
  [{ ...outcome, outputs: [] }, /job was acknowledged/],
  [{ ...outcome, printed: [""] }, /job was acknowledged/],
  [{ kind: "ran", id: "job/0" }, /ran 2 times/],
  [{ ...deployed, version: 2 }, /deploy 1 made version 2/],
  [{ ...deployed, result: "rolledBack" }, /and rolledBack/],
  [{ ...deployed, instances: 2 }, /never ran/],
  [{ ...deployed, number: 2, version: 2 }, /never stopped/],
  [{ kind: "due", outcome: "skipped", from: 10, until: 12 }, /8 is not listed/],
  [{ kind: "due", outcome: "skipped", from: 6, until: 8 }, /6 is listed twice/],
  [{ kind: "ran", workload: "schedule", id: "extra/0" }, /for no due time/],
  [{ kind: "write", server: "b", id: "job", sentAt: 50, at: 60 }, /issued twice/],
  [{ kind: "commit", server: "a", at: 50 }, /a committed at 50, in b's epoch 2/],
  [{ kind: "read", server: "a", sentAt: 21, at: 22 }, /a served a read/],
  [{ kind: "fault", fault: "cut", at: -15_000 }, /no server took a write for 15040 ms/],
])("the drill's checker finds %j [quick]", (event, complaint) => {
  expect(violationsIn(sound)).toEqual([]);
  expect(violationsIn([...sound, event])).toEqual([expect.stringMatching(complaint)]);
});
