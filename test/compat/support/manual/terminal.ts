import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";

/** A shell that keeps its variables and folder between examples, and ends at the first command that fails. */
export class Terminal {
  printed = "";
  #shell;
  #ended;

  constructor([program, ...args]: string[], env: object) {
    // Detached, it has a process group for Ctrl-C, and no terminal for a password prompt.
    this.#shell = spawn(program, [...args, "bash", "-e", "-o", "pipefail"], { env: { ...env }, detached: true });
    this.#ended = once(this.#shell, "close");
    for (const stream of [this.#shell.stdout, this.#shell.stderr])
      stream.setEncoding("utf8").on("data", (text) => {
        this.printed += text;
        this.#shell.emit("printed");
      });
    this.#shell.stdin.on("error", () => {}).write("exec 2>&1\n");
  }

  /** Runs commands to their end, and returns all that they printed. */
  async run(commands: string, input = "") {
    const done = `done-${randomUUID()}`;
    // bash -e overlooks a failure before the last command of an && list.
    const printed = await this.leave(`${commands}\n(exit $?); echo ${done}`, new RegExp(done), input);
    return printed.slice(0, printed.indexOf(done));
  }

  /** Leaves commands running once they have printed `ready`, and returns what they have printed so far. */
  async leave(commands: string, ready: RegExp, input = "") {
    const from = this.printed.length;
    this.#shell.stdin.write(`{\n${commands}\n} < <(printf %s '${input}')\n`);
    for (let hasEnded = false; !ready.test(this.printed.slice(from)); ) {
      if (hasEnded)
        throw new Error(`This failed:\n${commands}\n\nIt printed:\n${this.printed.slice(from).slice(-3000)}`);
      hasEnded = await Promise.race([once(this.#shell, "printed").then(() => false), this.#ended.then(() => true)]);
    }
    return this.printed.slice(from);
  }

  /** Presses Ctrl-C, and waits until all that ran here has ended. */
  async interrupt() {
    process.kill(-this.#shell.pid, "SIGINT");
    this.#shell.stdin.end();
    await this.#ended;
  }
}
