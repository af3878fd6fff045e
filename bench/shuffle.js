import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fetchMapOutput, indexOf, jobToken, mapOutputPath } from "../test/support/map-output.js";
import { Sandbox } from "../test/support/sandbox.js";
import { comparison, median } from "./figures.js";
import { peakResidentMiB } from "./process-readings.js";
import { counted, sized } from "./sizes.js";

const megabyte = 1_000_000;
const [smallMB, largeMB, rounds] = sized([200, 2000, 5], [1, 10, 1]);
/** As many as one reducer makes at once. */
const fetchers = 5;
const key = "the job's key";

/** Starts a YARN application that uses the shuffle service, and returns its folder on the node. */
async function startJob(sandbox) {
  const { id } = await sandbox.api("POST", "/app-ids");
  const spec = {
    commands: { command: `echo $LOCAL_DIRS $NM_PORT ><LOG_DIR>/stdout; ${sandbox.gate().wait}` },
    "service-data": { entry: [{ key: "mapreduce_shuffle", value: jobToken(key).toString("base64") }] },
  };
  const body = JSON.stringify({ "application-id": id, "am-container-spec": spec });
  const headers = { "content-type": "application/json" };
  const { status, text } = await sandbox.request("POST", "/ws/v1/cluster/apps", { body, headers });
  if (status !== 202) throw new Error(`the job was refused: ${text}`);
  while (!(await sandbox.log(id)).includes("\n")) await sleep(20);
  const [folder, port] = (await sandbox.log(id)).trim().split(" ");
  return { id, folder, port: Number(port) };
}

/** It is synced, so that writing it out slows nothing that is timed. */
function writeMap({ folder }, megabytes) {
  const path = `${folder}/output/m${megabytes}/file.out`;
  mkdirSync(`${folder}/output/m${megabytes}`, { recursive: true });
  const block = randomBytes(megabyte);
  for (let left = megabytes; left > 0; left--) appendFileSync(path, block, { flush: left === 1 });
  writeFileSync(`${path}.index`, indexOf([[0, megabytes * megabyte]]));
  return path;
}

/** In MB/s, of all the fetchers together. */
async function rateOf(port, { id }, megabytes) {
  const before = performance.now();
  const fetch = async () => {
    const response = await fetchMapOutput(port, mapOutputPath(id, 0, `m${megabytes}`), key);
    let bytes = 0;
    await once(
      response.on("data", (chunk) => (bytes += chunk.length)),
      "end",
    );
    if (bytes < megabytes * megabyte) throw new Error(`only ${bytes} bytes came, with status ${response.statusCode}`);
  };
  await Promise.all(Array.from({ length: fetchers }, fetch));
  return (fetchers * megabytes * 1000) / (performance.now() - before);
}

export async function benchShuffle() {
  const sandbox = new Sandbox();
  let bare;
  try {
    await sandbox.startServer();
    const { pid } = (await sandbox.startAgent()).child;
    const job = await startJob(sandbox);
    bare = fork(new URL("bare-file-server.js", import.meta.url), [writeMap(job, smallMB)]);
    const [barePort] = await once(bare, "message");
    const [creel, baseline] = [[], []];
    for (let round = 0; round < rounds; round++) {
      creel.push(await rateOf(job.port, job, smallMB));
      baseline.push(await rateOf(barePort, job, smallMB));
    }
    const afterSmall = peakResidentMiB(pid);
    writeMap(job, largeMB);
    await rateOf(job.port, job, largeMB);
    return [
      comparison(`the shuffle of ${smallMB} MB parts, against a bare Node file server`, {
        value: median(creel),
        base: median(baseline),
        unit: "MB/s",
        atLeast: 0.8,
      }),
      comparison(`the agent's peak memory after ${counted(largeMB)} MB parts, against ${smallMB} MB`, {
        value: peakResidentMiB(pid),
        base: afterSmall,
        unit: "MiB",
        atMost: 1.2,
      }),
    ];
  } finally {
    bare?.kill();
    await sandbox.close();
  }
}
