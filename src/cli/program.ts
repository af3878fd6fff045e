import { Command } from "commander";
import { version } from "../system/version.ts";
import { addClientCommands } from "./commands/definitions.ts";
import { addCompletionCommands } from "./completion/commands.ts";
import { addDaemonCommands } from "./daemon/commands.ts";

/** Every command, with nothing parsed or run yet. */
export function createProgram(): Command {
  const program = new Command("creel")
    .description("Run batch jobs and services on a team's machines.")
    .version(version)
    .enablePositionalOptions()
    .configureOutput({ outputError: () => {} })
    .addHelpText("after", "\nExample:\n  creel run --local -- echo hello");
  addClientCommands(program);
  addDaemonCommands(program);
  addCompletionCommands(program);
  return program;
}
