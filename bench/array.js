import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** Milliseconds from the submission until the job has succeeded. Output this small is stored with each task's end. */
export async function runArray(call, command, instances) {
  const before = performance.now();
  const { id } = await call("POST", "/app-ids");
  let app = await call("PUT", `/apps/${id}`, { command, instances, resources: { mem: "1G" } });
  for (; !app.finishedAt; app = await call("GET", `/apps/${id}`)) await sleep(20);
  assert.equal(app.state, "succeeded");
  return performance.now() - before;
}
