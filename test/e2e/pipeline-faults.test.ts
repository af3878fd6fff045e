import { createHash } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Sandbox } from "../support/sandbox.js";

const box = new Sandbox();
beforeAll(async () => {
  await box.startServer(["--config", box.write("creel.yaml", "maxOutputSize: 1M")]);
  await box.startAgent();
});
afterAll(() => box.close());

const next = async ({ id }) =>
  box.finished(await box.submit({ command: "true", files: [{ source: `output:${id}`, as: "in" }] }));
const rerun = async ({ id }) => {
  const { id: newId } = await box.api("POST", "/app-ids");
  await box.api("POST", `/apps/${id}/reruns`, { id: newId, failed: true });
  return box.finished(newId);
};

test("a job does not start on outputs that are not whole", async () => {
  const first = await box.run({ command: "echo 1 >a.part; truncate -s 2M b.part" });
  expect((await next(first)).diagnostics).toContain('not whole: "b.part" of instance 0 would pass maxOutputSize');
});

test("a job fails, and does not wait, when the server has lost an output", async () => {
  const first = await box.run({ command: "head -c 100000 /dev/zero >large" });
  const sha256 = createHash("sha256").update(Buffer.alloc(100_000)).digest("hex");
  const blobs = box.path("data/server/blobs");
  for (const path of readdirSync(blobs, { recursive: true })) if (path.includes(sha256)) rmSync(`${blobs}/${path}`);
  expect((await next(first)).diagnostics).toContain(`copy of "large" is missing`);
});

test("rerun --failed goes on from the checkpoint, with its links and its exact times", async () => {
  const save = "touch -d @1700000000.25 ck/a; ln -s $PWD/ck/a ck/latest; exit 1";
  const failed = await box.run({ checkpoint: "ck", command: `date -r ck/latest +%s.%2N >seen || { ${save}; }` });
  const again = await rerun(failed);
  expect([failed.state, again.state]).toEqual(["failed", "succeeded"]);
  await box.creel(["get", again.id, "resumed"]);
  expect(readFileSync(box.path("resumed/seen"), "utf8")).toBe("1700000000.25\n");
});

test("plan and rerun say that a dependency has failed", async () => {
  const first = await box.run({ command: "false" });
  await expect(rerun(await next(first))).rejects.toThrow(/comes after application \d+, which failed.*creel spec/);
  const plan = box.api("POST", "/plans", { command: "true", files: [{ source: `output:${first.id}`, as: "in" }] });
  await expect(plan).rejects.toThrow("would fail at once");
});

test("reuse keeps equal rows apart, and takes no outputs that are not whole", async () => {
  const command = "case $CREEL_INDEX in 1) exit 1;; 2) truncate -s 2M large;; esac";
  const job = { reuse: true, each: { columns: ["A"], rows: [["1"], ["1"], ["1"]] }, command };
  await rerun(await box.run(job));
  expect((await box.api("POST", "/plans", job)).reused).toBe(1);
});

test("what an earlier attempt could not keep is not held against the job", async () => {
  const app = await box.run({ retries: 1, command: "[ $CREEL_ATTEMPT = 2 ] || { truncate -s 2M junk; exit 1; }" });
  expect(app).toMatchObject({ state: "succeeded", missingFiles: null });
});
