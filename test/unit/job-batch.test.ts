import { expect, test } from "vitest";
import { parseJob, toSubmission } from "../../src/config/job/job.ts";
import { isLinkInside } from "../../src/model/outputs.ts";

const each = { columns: ["A"], rows: [["1"]] };
const image = "127.0.0.1:5000/train";

test.each([
  [{ type: "service", outputs: [] }, /outputs.* only for batch jobs/],
  [{ type: "service", files: [{ source: "output:1", as: "in" }] }, /only in a batch job/],
  [{ outputs: ["../x"] }, /inside the working folder/],
  [{ outputs: ["/tmp/x"] }, /inside the working folder/],
  [{ outputs: ["*.csv"] }, /cannot have a wildcard/],
  [{ checkpoint: "in/ckpt", files: [{ source: "output:1", as: "in" }] }, /folder of its own/],
  [{ files: ["output:1"] }, /has no name in the working folder/],
  [{ files: [{ source: "output:1", as: "in", unpack: true }] }, /takes no unpack/],
  [{ placement: { leader: true } }, /only for a gang/],
  [{ maxRunning: 2, placement: { gang: true } }, /cannot go with a gang/],
  [{ each, instances: 2 }, /cannot go with each/],
  [{ each, env: { A: "2" } }, /"A" is in env or secrets too/],
  [{ each: { columns: ["A"], rows: [["1", "2"]] } }, /row of instance 0 has 2 values/],
  [{ each: { columns: ["A"], rows: [["\0"]] } }, /NUL/],
  [{ each: "p.csv" }, /local path, which the server cannot read/],
  [{ reuse: true, workdir: "/data" }, /cannot go with a workdir/],
  [{ reuse: true, image }, /name the image by its digest/],
  [{ reuse: true, image: `${image}@sha256:${"a".repeat(64)}`, mounts: ["/data"] }, /cannot go with mounts/],
  [{ reuse: true, files: ["file:///data/x"] }, /"x", which can change; give its sha256/],
  [{ reuse: true, placement: { gang: true } }, /cannot go with a gang/],
])("%j is refused", (job, message) => {
  expect(() => toSubmission(parseJob({ command: "true", ...job }), "application_1_0002", "ana")).toThrow(message);
});

test.each([
  ["a", "b/c", true],
  ["a/b", "../c", true],
  ["a/b", "..", true],
  ["a", "../b", false],
  ["a", "/etc", false],
  // With `up` a link to the top, this would leave it.
  ["a/b", "up/..", false],
])("the link %s to %s stays inside: %s", (path, target, expected) => {
  expect(isLinkInside({ path, target })).toBe(expected);
});
