import type { Argument, Command, Option } from "commander";

/** The words that may come next, each with its description, or else that the shell is to offer files. */
export type Candidates = [word: string, description: string][] | "files";

/** What the help calls a value that is a path. */
const pathValue = /\b(file|dir|folder|path|source|yaml|command)\b/;

const flagOf = (command: Command, word: string) =>
  command.options.find(({ long, short }) => word === long || word === short);

/** `words` are those after `creel`, up to the cursor, so the last may be empty. */
function cursorIn(program: Command, words: string[]) {
  let command = program;
  let position = 0;
  let awaitsValue: Option | undefined;
  let flagsHaveEnded = false;
  for (const word of words.slice(0, -1)) {
    if (awaitsValue) awaitsValue = undefined;
    else if (word === "--" && !flagsHaveEnded) flagsHaveEnded = true;
    else if (word.startsWith("-") && !flagsHaveEnded) {
      const flag = flagOf(command, word);
      awaitsValue = flag?.required ? flag : undefined;
    } else if (word !== "help" || command.commands.length === 0) {
      const subcommand = position === 0 && command.commands.find((each) => each.name() === word);
      if (subcommand) command = subcommand;
      else position++;
    }
  }

  const argument = command.registeredArguments.find(({ variadic }, index) => variadic || index === position);
  return { command, position, awaitsValue, flagsHaveEnded, argument, current: words.at(-1) ?? "" };
}

/** Whether the name of a job may come next, which only the server knows. */
export function takesJobName(program: Command, words: string[]): boolean {
  const { awaitsValue, argument, current } = cursorIn(program, words);
  return !awaitsValue && !current.startsWith("-") && /^job\b/.test(argument?.name() ?? "");
}

/** After `--flag=`, the candidates are its values. */
export function candidatesFor(program: Command, words: string[]): Candidates {
  const help = program.createHelp();
  const { command, position, awaitsValue, flagsHaveEnded, argument, current } = cursorIn(program, words);
  if (awaitsValue) return valuesOf(awaitsValue, awaitsValue.flags, current);
  if (current.startsWith("-") && !flagsHaveEnded) {
    const [, name = "", value] = /^(--[^=]+)=(.*)$/s.exec(current) ?? [];
    if (value === undefined)
      return startingWith(
        current,
        help.visibleOptions(command).map((flag) => [flag.long ?? flag.short ?? "", help.optionDescription(flag)]),
      );
    const flag = flagOf(command, name);
    return flag?.required || flag?.optional ? valuesOf(flag, flag.flags, value) : [];
  }
  if (command.commands.length > 0 && position === 0)
    return startingWith(
      current,
      help.visibleCommands(command).map((each) => [each.name(), help.subcommandDescription(each)]),
    );
  return argument ? valuesOf(argument, argument.name(), current) : [];
}

function valuesOf({ argChoices }: Argument | Option, usage: string, start: string): Candidates {
  if (argChoices)
    return startingWith(
      start,
      argChoices.map((choice) => [choice, ""]),
    );
  // A flag's own name says nothing of its value.
  return pathValue.test(usage.replace(/^-[^<[]*/, "")) ? "files" : [];
}

function startingWith(start: string, all: Exclude<Candidates, "files">): Candidates {
  return all.filter(([word]) => word.startsWith(start));
}
