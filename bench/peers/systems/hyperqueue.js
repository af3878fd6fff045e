import { spawn } from "node:child_process";
import { openSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { installFromPyPI } from "../../../test/compat/support/install.js";

const version = "0.27.0";

function configure({ installed: python, cpus }) {
  const waiting = [];
  let child;
  const ask = (...order) =>
    new Promise((resolve) => {
      waiting.push(resolve);
      child.stdin.write(`${JSON.stringify(order)}\n`);
    });
  return {
    start() {
      const program = [join(import.meta.dirname, "run_hyperqueue.py"), cpus];
      const log = openSync("hyperqueue.log", "a");
      child = spawn(python, program, { stdio: ["pipe", log, log, "pipe"] });
      child.once("exit", (code) => {
        throw new Error(`hyperqueue ended with ${code}`);
      });
      createInterface(child.stdio[3]).on("line", (line) => waiting.shift()(JSON.parse(line)));
    },
    submit: (command) => ask("submit", command),
    // A task has ended within a millisecond of its timestamp.
    untilIdle() {},
    runArray: (words, count) => ask("array", words, count),
    describe: () => `HyperQueue ${version}, which stores no state and sets no limits`,
  };
}

export const hyperqueue = { install: () => installFromPyPI("hyperqueue", [`hyperqueue==${version}`]), configure };
