import { expect } from "vitest";
import { liveContainers } from "./processes.ts";
import type { Sandbox } from "./sandbox.js";

/** It is ready as soon as it has made the file `up`, which the version with `BROKEN` set never does. */
export const service = (more = {}) => ({
  name: "web",
  type: "service",
  command: 'echo "says $WORD"; [ -n "$BROKEN" ] && echo "no database" >&2 || touch up; exec sleep 600',
  resources: { cpus: 0.1, mem: 64 },
  health: { command: "test -e up", every: "100ms", timeout: "30s" },
  update: { drain: "0s" },
  ...more,
});

export const scheduled = (more = {}) => ({
  name: "report",
  command: "echo done",
  schedule: { cron: "30 2 1 1 *", zone: "Asia/Kolkata" },
  ...more,
});

/** Each job gets a file of its own, so that tests may run side by side. */
export function startDeploy(box: Sandbox, job, flags: string[] = [], options?) {
  return box.start(["deploy", "-f", box.write(`${job.name}.yaml`, JSON.stringify(job)), ...flags], options);
}

export async function expectDone(ending) {
  const { code, stdout, stderr } = await (ending.ended ?? ending);
  expect(code, stderr).toBe(0);
  return stdout;
}

/** What each live container of the job is, by index. */
export async function instancesOf(box: Sandbox, name: string) {
  const live = await liveContainers(box, name);
  return live.sort((a, b) => a.index - b.index).map(({ id, version, health }) => ({ id, version, health }));
}
