import { expect, test } from "vitest";
import { adviceOnFailure } from "../../src/cli/run/advice.ts";
import { newSandbox } from "../support/processes.ts";

function advice(job, app = {}) {
  const box = newSandbox();
  for (const name of ["train.py", "src/main.py", "out.txt", "größe.csv"]) box.write(name, "");
  return adviceOnFailure(job, box.dir, { reason: "instanceFailed", exitCode: 1, ...app });
}

test.for([
  [{ command: ["python3", "train.py"] }, "your train.py; if it needs that, add train.py"],
  [{ command: "./train.py --fast" }, "your train.py;"],
  [{ command: "./train.py --data=größe.csv", files: ["train.py"] }, "your größe.csv;"],
  [{ command: ["bash", "-c", "wc < 'out.txt'"] }, "your out.txt;"],
  // An upload keeps only its base name.
  [{ command: "python3 src/main.py", files: ["src/main.py"] }, "your src/main.py; if it needs that, add src to"],
])("%j is told of the file that it lacks", ([job, words]) => {
  expect(advice(job)).toContain(words);
});

test.for([
  { command: "python3 train.py > out.txt", files: ["/home/ana/train.py"] },
  { command: "python3 src/main.py", files: ["src/"] },
  { command: "python3 src/main.py", files: [{ source: "output:12", as: "src/main.py" }] },
  { command: "python3 train.py", workdir: "/data" },
  { command: `ls src . /etc/passwd ../train.py train.py/x ${"x".repeat(5000)}` },
  { image: "127.0.0.1:5000/train" },
])("job %# lacks no file", (job) => {
  expect(advice(job)).toBeUndefined();
});

test("a job that was killed, or never ran, gets no advice", () => {
  expect(advice({ command: "./train.py" }, { reason: "killed", exitCode: 143 })).toBeUndefined();
  expect(advice({ command: "./train.py" }, { exitCode: null })).toBeUndefined();
});

test("a line of shell in one word is told to name a shell", () => {
  expect(advice({ command: ["echo hi > x"] }, { exitCode: 127 })).toContain("bash -c");
  expect(advice({ command: ["/opt/my tool"] })).toBeUndefined();
  expect(advice({ command: "no such program" }, { exitCode: 127 })).toBeUndefined();
});
