import { delimiter, dirname, join } from "node:path";
import pty from "@lydell/node-pty";
import { expect, onTestFinished, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { installFromCondaForge } from "./support/install.js";
import { inline } from "./support/manual/examples.ts";

/** What is typed before Tab, and the words that `creel` then gets. */
const lines = [
  ["sta", "status"],
  ["cache rel", "cache release"],
  ["nodes --server http://127.0.0.1:1 dr", "nodes --server http://127.0.0.1:1 drain"],
  ["run --name 'a b' --max-per", "run --name a b --max-per-node"],
  ["ls --state fa", "ls --state failed"],
  ["server --auth=t", "server --auth=token"],
  ["run -f my", "run -f my job.yaml"],
  ["run --upload=my", "run --upload=my job.yaml"],
  ["config check ", "config check my job.yaml"],
  ["run --name my", "run --name my"],
];

const fromManual = (start: string) => inline("docs/reference/cli.md", start).replace("\\|", "|");

test.each([
  ["bash", "--norc", fromManual('eval "$(creel completion bash')],
  ["zsh", "--no-rcs", fromManual('eval "$(creel completion zsh')],
  ["zsh", "--no-rcs", "creel completion zsh >~/_creel; fpath+=(~); autoload -Uz compinit; compinit -u"],
  ["fish", "--no-config", fromManual("creel completion fish")],
])("Tab completes in %s %s, after %s", async (shell, bare, setUp) => {
  const shells = await installFromCondaForge("shells", ["zsh=5.9", "fish=4.6.0"]);
  const box = newSandbox();
  box.write("work/my job.yaml", "");
  // Only completion reaches the real program. Any other line is shown, and not run.
  const standIn = `#!/bin/sh
      case $1 in completion | __complete) exec '${process.execPath}' '${join(projectRoot, "bin/creel.js")}' "$@" ;; esac
      echo "got [$*]"`;
  const bin = dirname(box.write("bin/creel", standIn, { mode: 0o755 }));
  const env = { PATH: [bin, shells, process.env.PATH].join(delimiter), HOME: box.dir, LANG: "C.UTF-8" };
  const terminal = pty.spawn(shell, [bare, "-i"], { name: "xterm", cols: 200, cwd: box.path("work"), env });
  onTestFinished(() => terminal.kill("SIGKILL"));
  let screen = "";
  terminal.onData((data) => {
    screen += data;
    // fish waits for a terminal to say what it is.
    if (data.includes("\x1b[0c")) terminal.write("\x1b[?1;2c");
  });
  const enter = async (keys: string) => {
    screen = "";
    terminal.write(`${keys}\n`);
    await expect.poll(() => screen).toMatch(/got \[.*\]/);
    return /got \[(.*)\]/.exec(screen)[1];
  };
  expect(await enter(`${setUp}; creel ready`)).toBe("ready");
  for (const [typed, expected] of lines) expect(await enter(`creel ${typed}\t`)).toBe(expected);
});
