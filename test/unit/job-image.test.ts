import { expect, test } from "vitest";
import { parseJob, toSubmission } from "../../src/config/job/job.ts";

const image = "127.0.0.1:5000/team/train:1";
const submissionOf = (job: object) => toSubmission(parseJob({ image, ...job }), "application_1_0001", "ana");

test.each([
  [undefined, "train", { kind: "entrypoint", args: [] }],
  [["--epochs", "3"], "train", { kind: "entrypoint", args: ["--epochs", "3"] }],
  [["python", "-V"], "python", { kind: "argv", argv: ["python", "-V"] }],
  ["ls -l", "ls", { kind: "shell", text: "ls -l" }],
])("with an image, the command %j gives the name %s", (command, name, expected) => {
  expect(submissionOf({ command })).toMatchObject({ name, launch: { command: expected } });
});

test("a mount is a map or Docker's short form, and its target is its source by default", () => {
  const mounts = ["/a", "/b:RO", "/c:/d", "/e:/f:ro", "/g:/h:rw", { source: "/i:j", readOnly: true }];
  expect(submissionOf({ mounts }).launch.image.mounts.map(Object.values)).toEqual([
    ["/a", "/a", false],
    ["/b", "/b", true],
    ["/c", "/d", false],
    ["/e", "/f", true],
    ["/g", "/h", false],
    ["/i:j", "/i:j", true],
  ]);
});

test.each([
  [{ image: undefined }, /command.* is missing/],
  [{ image: undefined, command: "ls", mounts: ["/a"] }, /mounts.* only for a job with an image/],
  [{ image: undefined, command: "ls", imageSecret: "A" }, /imageSecret.* only for a job with an image/],
  [{ image: "" }, /image.* an image's name/],
  [{ image: "docker://debian" }, /image.* no scheme/],
  [{ imageSecret: "ana:password" }, /^(?!.*password)imageSecret.* letters/],
  [{ command: "" }, /command.* is empty/],
  [{ mounts: ["data"] }, /mounts\[0\]\.source.* absolute/],
  [{ mounts: ["/data/../etc"] }, /no "\.\." part/],
  [{ mounts: ["/a\n"] }, /control character/],
  [{ mounts: ["/a://"] }, /target.* would hide the image/],
  [{ mounts: ["/a:/b:z"] }, /"z" after its target/],
  [{ mounts: ["/a:/./proc/sys"] }, /cannot be in \/proc/],
  [{ mounts: ["/a:/c", "/b:/c/"] }, /mounts\[1\].* for two mounts/],
  [{ mounts: Array.from({ length: 101 }, (_, index) => `/${index}`) }, /more than 100 mounts/],
])("%j is refused", (job, message) => {
  expect(() => submissionOf(job)).toThrow(message);
});
