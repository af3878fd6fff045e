import { expect } from "vitest";
import { clientOf, startJob } from "./exec.ts";
import type { Sandbox } from "./sandbox.js";

/** The job holds 60 MiB beside 100 MiB of page cache, and spends its time in processes too short for any reading to see. */
export async function expectTrueStats(box: Sandbox) {
  const hold = `${process.execPath} -e 'held = Buffer.alloc(60 * 2 ** 20, 1); console.log("held"); setInterval(() => {}, 1e6)'`;
  const command = `head -c 100M /dev/zero >cached; ${hold} & while [ ! -e calm ]; do /bin/true; done; wait`;
  const job = await startJob(box, { command, resources: { cpus: 1.5, mem: 512 } });
  const now = async () => (await clientOf(box).stats(job.id))[0];
  await expect.poll(() => box.log(job.id)).toBe("held\n");
  await expect.poll(now).toSatisfy(({ cpus, mem }) => cpus > 0.1 && cpus < 1.6 && mem > 60 && mem < 100);
  expect(await now()).toMatchObject({ id: job.container, index: 0, limits: { cpus: 1.5, mem: 512 } });
  return { ...job, now };
}
