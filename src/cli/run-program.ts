import { type Command, CommanderError } from "commander";
import { describeFailure, describeMisuse, ownFailureCode } from "./failure.ts";
import { exit, note } from "./output/streams.ts";
import { createProgram } from "./program.ts";

/** Carries out this process's arguments, and ends it. */
export async function runProgram(): Promise<never> {
  const program = createProgram(process.argv[2]);
  let chosen = program;
  function track(command: Command): void {
    command.exitOverride().hook("preSubcommand", (_, subcommand) => {
      chosen = subcommand;
    });
    command.commands.forEach(track);
  }
  track(program);

  try {
    await program.parseAsync();
  } catch (error) {
    const isCommander = error instanceof CommanderError;
    if (!isCommander) note(describeFailure(error));
    else if (error.exitCode !== 0 && error.code !== "commander.help") note(describeMisuse(error.message, chosen));
    // Low codes from `creel run`, `wait` and `exec` are the command's.
    if (!isCommander || error.exitCode !== 0)
      process.exitCode = ["run", "wait", "exec"].includes(chosen.name()) ? ownFailureCode : 1;
  }
  return exit();
}
