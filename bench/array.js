import assert from "node:assert/strict";

/** Milliseconds from the submission until the job has succeeded. Output this small is stored with each task's end. */
export async function runArray(call, command, instances) {
  const before = performance.now();
  const { id } = await call("POST", "/app-ids");
  let app = await call("PUT", `/apps/${id}`, { command, instances, resources: { mem: "1G" } });
  // With a revision that is never passed, the call waits for the end.
  while (!app.finishedAt) app = await call("GET", `/apps/${id}?afterRevision=${Number.MAX_SAFE_INTEGER}`);
  assert.equal(app.state, "succeeded");
  return performance.now() - before;
}
