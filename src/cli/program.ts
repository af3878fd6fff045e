import { Command } from "commander";
import { version } from "../system/version.ts";
import { addClientCommands } from "./commands/definitions.ts";
import { addCompletionCommands } from "./completion/commands.ts";
import { addDaemonCommands } from "./daemon/commands.ts";
import { groupByTask, helpLayout } from "./help.ts";

/** Every command, with nothing parsed or run yet. A daemon starts sooner without the others, if its name is given. */
export function createProgram(chosen?: string): Command {
  const program = new Command("creel")
    .description("Run batch jobs and services on a team's machines.")
    .version(version, "-V, --version", "Print Creel's version.")
    .helpOption("-h, --help", "Show this help.")
    .configureHelp(helpLayout)
    .showSuggestionAfterError(false)
    .enablePositionalOptions()
    .configureOutput({ outputError: () => {} })
    .addHelpText(
      "after",
      "\n`creel COMMAND --help` shows a command's flags.\n\nExample:\n  creel run --local -- echo hello",
    );
  if (!["up", "server", "agent"].includes(chosen ?? "")) addClientCommands(program);
  addDaemonCommands(program);
  addCompletionCommands(program);
  return groupByTask(program);
}
