import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { awaitGate, startMapReduceSite } from "./support/mapreduce-site.ts";

/** Rows have 100 bytes. */
async function generate(rows: number, options = {}) {
  const site = await startMapReduceSite(options);
  const job = site.ana.example("teragen", [`${rows}`, "rows"], { "mapreduce.job.maps": 6 });
  await site.succeeded(job);
  const checksum = BigInt(/CHECKSUM=(\d+)/.exec(job.printed())[1]).toString(16);

  /** TeraValidate reports each row that is out of order, and the sum of all rows' checksums. */
  async function expectSorted(sort, folder: string) {
    await site.succeeded(sort);
    expect(sort.counter("Reduce output records")).toBe(rows);
    await site.succeeded(site.ana.example("teravalidate", [folder, `${folder}-report`]));
    expect(await site.ana.output(`/user/ana/${folder}-report`)).toEqual([`checksum\t${checksum}`]);
  }
  return { ...site, expectSorted };
}

test("TeraSort sorts 1 GB, on two disks of each node", async () => {
  const { box, ana, expectSorted } = await generate(10_000_000, { agentFlags: ["--local-dir", ".,/srv"] });
  const sort = ana.example("terasort", ["rows", "sorted"], { "mapreduce.job.reduces": 3 });
  await expectSorted(sort, "sorted");
  expect(sort.counter("Reduce shuffle bytes")).toBeGreaterThan(1e9);
  expect([sort.counter("Failed Shuffles"), (await box.node()).shuffleApps]).toEqual([0, []]);
}, 1_800_000);

test("TeraSort is right across a SIGKILL of an agent, a drain, and the loss of a node with map output", async () => {
  const { box, ana, daemons, onNode, openGate, expectSorted } = await generate(600_000, {
    settings: "nodeTimeout: 30s",
  });

  /** Returns when all the maps have ended, and the reducers wait for the gate. `node` has map output, and not the AM. */
  async function sortUpToShuffle(folder: string) {
    const java = `#!/bin/sh\n${awaitGate}\nexec /usr/bin/java "$@"`;
    for (const name of ["ash", "birch"])
      await onNode(name, `rm -f /srv/open; mkdir -p /srv/bin; echo '${java}' >/srv/bin/java; chmod 755 /srv/bin/java`);
    const sort = ana.example("terasort", ["rows", folder], {
      "mapreduce.job.reduces": 2,
      "mapreduce.job.reduce.slowstart.completedmaps": 1,
      "mapreduce.map.speculative": false,
      "mapreduce.reduce.env": "JAVA_HOME=/srv",
    });
    const id = await sort.submitted();
    await sort.until(async () => (await box.containers(id)).filter(({ startedAt }) => startedAt).length === 1 + 6 + 2);
    const node = (await box.containers(id))[0].node === "ash" ? "birch" : "ash";
    const maps = readdirSync(box.path(node, "agent/apps", id, "output")).length;
    expect(maps).toBeGreaterThan(0);
    return { ...sort, id, node, maps };
  }

  const killed = await sortUpToShuffle("killed");
  await daemons[killed.node].process.kill();
  await openGate();
  const reducers = (await box.containers(killed.id)).slice(-2).filter(({ node }) => node !== killed.node);
  const logOf = ({ id }) => box.api("GET", `/containers/${id}/logs/syslog.shuffle`).catch(() => "");
  for (const reducer of reducers)
    await expect.poll(() => logOf(reducer), { timeout: 20_000 }).toMatch(/about to shuffle/);
  await daemons[killed.node].start();
  await expectSorted(killed, "killed");
  expect([killed.counter("Launched map tasks"), killed.counter("Failed Shuffles")]).toEqual([6, 0]);

  const drained = await sortUpToShuffle("drained");
  expect(await box.api("POST", `/nodes/${drained.node}/drain`)).toMatchObject({
    state: "draining",
    shuffleApps: [drained.id],
  });
  await openGate();
  await drained.submit.ended;
  await expect.poll(async () => (await box.node(drained.node)).state).toBe("drained");
  await box.api("POST", `/nodes/${drained.node}/activate`);
  await expectSorted(drained, "drained");
  expect(drained.counter("Launched map tasks")).toBe(6);

  const lost = await sortUpToShuffle("lost");
  await daemons[lost.node].process.kill();
  await openGate([lost.node === "ash" ? "birch" : "ash"]);
  await expectSorted(lost, "lost");
  expect(lost.counter("Launched map tasks")).toBe(6 + lost.maps);
  const [am] = await box.containers(lost.id);
  expect(await box.api("GET", `/containers/${am.id}/logs/syslog`)).toMatch(/ran on unusable node/);
}, 1_800_000);
