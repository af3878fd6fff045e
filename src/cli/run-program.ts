import { type Command, CommanderError } from "commander";
import { describeFailure, ownFailureCode } from "./failure.ts";
import { describeMisuse } from "./misuse.ts";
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
    else if (error.exitCode !== 0 && error.code !== "commander.help") note(describeMisuse(error, chosen));
    // Low codes from these commands are the job's. `creel jobs run` only shares a name with one.
    const passesOnCodes = chosen.parent === program && ["run", "rerun", "wait", "exec"].includes(chosen.name());
    if (!isCommander || error.exitCode !== 0) process.exitCode = passesOnCodes ? ownFailureCode : 1;
  }
  return exit();
}
