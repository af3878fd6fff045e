import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** A JVM that runs a command for each line of tab-separated words, and ends each answer with a NUL and its status. */
export function startJavaCommands(args: string[], cwd: string, env) {
  const java = spawn("java", ["-XX:TieredStopAtLevel=1", ...args], {
    cwd,
    env: { ...process.env, LC_ALL: "C.UTF-8", ...env },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(java, "close");
  const lines = createInterface(java.stdout)[Symbol.asyncIterator]();
  return {
    /** Gives all that the command printed, and throws that if it failed. */
    async run(...words: string[]) {
      java.stdin.write(`${words.join("\t")}\n`);
      let printed = "";
      for (let isLast = false; !isLast; ) {
        const { value, done } = await lines.next();
        if (done) throw new Error(`Java ended:\n${printed}`);
        printed += `${value}\n`;
        isLast = value.includes("\0");
      }
      const [output, status] = printed.split("\0");
      if (Number(status) !== 0) throw new Error(output);
      return output;
    },
    async stop() {
      java.kill("SIGKILL");
      await closed;
    },
  };
}
