import type { Command, CommanderError } from "commander";
import { meantBy } from "../util/spelling.ts";
import { printable } from "../util/wording.ts";

const pathOf = (command: Command): string =>
  command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();

/** Commander's own suggestions reach too far: for `stop` it would offer `logs`. */
function suggestionFor({ code, message }: CommanderError, command: Command): string | undefined {
  const help = command.createHelp();
  const flags = help.visibleOptions(command).flatMap(({ long }) => long ?? []);
  if (code === "commander.unknownOption") return meantBy(/'([^'=]*)/.exec(message)?.[1] ?? "", flags);
  const subcommands = help.visibleCommands(command).map((each) => each.name());
  // `nodes` and `jobs` also run by themselves, and so take a wrong subcommand for an argument.
  const isAboutWords = /unknownCommand|excessArguments/.test(code) || message.startsWith("error: command-argument");
  return isAboutWords ? meantBy(command.args[0] ?? "", [...subcommands, ...(command.parent ? [] : flags)]) : undefined;
}

/** Commander's complaint on one line, with what was probably meant and where to look. */
export function describeMisuse(error: CommanderError, command: Command): string {
  const meant = suggestionFor(error, command);
  const isFlag = error.code === "commander.unknownOption";
  const complaint =
    meant && !isFlag ? `unknown command '${command.args[0]}'` : error.message.replace(/^error: |\.$/g, "");
  const hint = meant ? ` (did you mean ${meant}?)` : isFlag && !command.parent ? "; flags go after the command" : "";
  return `${printable(complaint)}${hint}; see \`${pathOf(command)} --help\``;
}
