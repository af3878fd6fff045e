import { type Command, Help, type HelpConfiguration, type Option } from "commander";
import { jobKeys } from "../config/descriptions/job-keys.ts";
import { connectionHeading, KeyFlag } from "./commands/flags.ts";

/** The commands by what a user wants to do, in the order of `creel --help` and of the manual. */
export const tasks: Record<string, string[]> = {
  "Run jobs": ["run", "plan", "wait", "get", "rerun", "kill"],
  "Look at jobs": ["ls", "status", "logs", "why", "exec", "spec"],
  "Deploy services and schedules": ["deploy", "jobs", "rollback", "promote", "restart", "scale"],
  "Manage your secrets and files": ["secret", "cache", "space", "outputs"],
  "Look at the cluster": ["nodes", "queues", "usage"],
  "Run a cluster": ["up", "server", "agent", "config", "token", "backup", "restore", "copy-cluster"],
  "Set up your shell": ["env", "completion"],
};

export function groupByTask(program: Command): Command {
  const order = Object.values(tasks).flat();
  // Commander lists the groups and their commands in the order of this array.
  (program.commands as Command[]).sort((a, b) => order.indexOf(a.name()) - order.indexOf(b.name()));
  for (const [task, names] of Object.entries(tasks))
    for (const command of program.commands) if (names.includes(command.name())) command.helpGroup(`${task}:`);
  return program.commandsGroup("Get help:").helpCommand(true);
}

const firstSentence = (text: string): string => text.replace(/(?<=\.) [A-Z`].*/s, "");

/** A flag's own sentences, or the start of its key's, with what the flag's definition says of its values. */
export function describeFlag(flag: Option): string {
  const { description, argChoices, defaultValue, envVar } = flag;
  if (flag instanceof KeyFlag) {
    if (description) return flag.parseArg ? `${description} Repeat it for several.` : description;
    return firstSentence(jobKeys[flag.key]) + (/ Default: .*/.exec(jobKeys[flag.key])?.[0] ?? "");
  }
  const usual = envVar ? `$${envVar}` : defaultValue;
  return [
    description,
    argChoices && `One of ${argChoices.map((choice) => `\`${choice}\``).join(", ")}.`,
    usual !== undefined && `Default: \`${usual}\`.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export const helpLayout: HelpConfiguration = {
  subcommandTerm: (command) => command.name(),
  subcommandDescription: (command) =>
    command.name() === "help" ? "Show the help of a command." : firstSentence(command.description()),
  optionDescription: describeFlag,
  argumentDescription: ({ description }) => description,
  groupItems(all, visible, headingOf) {
    const groups = [...Help.prototype.groupItems(all, visible, headingOf)];
    return new Map(groups.sort(([a], [b]) => Number(a === connectionHeading) - Number(b === connectionHeading)));
  },
  // The longest flags would otherwise leave too little room on 80 columns, and their text would not be wrapped.
  minWidthToWrap: 30,
};
