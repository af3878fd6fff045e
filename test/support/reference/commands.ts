import type { Command, Option } from "commander";
import { connectionHeading, KeyFlag } from "../../../src/cli/commands/flags.ts";
import { describeFlag, tasks } from "../../../src/cli/help.ts";
import { createProgram } from "../../../src/cli/program.ts";
import { code, table } from "./table.ts";

const program = createProgram();
const named = (name: string) => program.commands.find((command) => command.name() === name);

/** Flags that several commands share. The page lists each set once, under this heading, and links to it. */
const sharedFlags: Record<string, (flag: Option) => boolean> = {
  "Connection flags": (flag) => flag.helpGroupHeading === connectionHeading,
  "Job flags": (flag) => flag instanceof KeyFlag,
  "Daemon flags": (flag) => flag.helpGroupHeading === "This process:",
  "Server flags": (flag) => flag.helpGroupHeading === "The server:",
  "Agent flags": (flag) => flag.helpGroupHeading === "The agent:",
};

const flagRow = (flag: Option) => [code(flag.flags), describeFlag(flag)];

export function sharedFlagTable(heading: string): string {
  const flags = [named("plan"), named("up")].flatMap(({ options }) => options).filter(sharedFlags[heading]);
  if (heading !== "Job flags") return table(["Flag", "Meaning"], flags.map(flagRow));
  const rows = flags.map((flag: KeyFlag) => [code(flag.flags), code(flag.key), flag.description && describeFlag(flag)]);
  return table(["Flag", "Key", "Note"], rows);
}

const term = (argument) => {
  const name = argument.name() + (argument.variadic ? "..." : "");
  return argument.required ? `<${name}>` : `[${name}]`;
};
const usage = (command: Command): string =>
  [command.parent === program ? "creel" : `creel ${command.parent.name()}`, command.name()]
    .concat(command.registeredArguments.map(term))
    .join(" ");

/** The page explains an application's id once, and `--json` too. */
function rowsOf(command: Command): string[][] {
  const ofAnId = named("status").registeredArguments[0].description;
  const isOwn = (flag: Option) =>
    !flag.hidden && flag.long !== "--json" && !Object.values(sharedFlags).some((isShared) => isShared(flag));
  return [
    ...command.registeredArguments
      .filter(({ description }) => description !== ofAnId)
      .map((argument) => [code(term(argument)), argument.description]),
    ...command.options.filter(isOwn).map(flagRow),
    ...command.commands.flatMap((child) => [[`**${code(usage(child))}**`, child.description()], ...rowsOf(child)]),
  ];
}

const both = new Intl.ListFormat("en-GB");

function sharedBy({ options }: Command): string {
  const links = Object.entries(sharedFlags)
    .filter(([heading, isShared]) => heading !== "Connection flags" && options.some(isShared))
    .map(([heading]) => `[${heading.toLowerCase()}](#${heading.toLowerCase().replace(" ", "-")})`);
  const refused = options.filter((flag) => flag instanceof KeyFlag && flag.hidden).map(({ long }) => code(long));
  const except = refused.length > 0 ? `, except ${both.format(refused)}` : "";
  return links.length > 0 ? ` It takes the ${both.format(links)}${except}.` : "";
}

function section(command: Command): string {
  // Subcommands often take the same argument, which is explained for the first.
  const rows = [...new Map(rowsOf(command).map((row) => [row.join(), row])).values()];
  return [
    `### ${code(`creel ${command.name()}`)}`,
    command.description() + sharedBy(command),
    rows.length > 0
      ? table([code(usage(command)), "Meaning"], rows)
      : command.registeredArguments.length > 0 && `Usage: ${code(usage(command))}`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

export const commandSections = (): string =>
  Object.entries(tasks)
    .flatMap(([task, names]) => [`## ${task}`, ...names.map((name) => section(named(name)))])
    .join("\n\n");

export const commandIndex = (): string =>
  table(
    ["Task", "Commands"],
    Object.entries(tasks).map(([task, names]) => [
      task,
      names.map((name) => `[${code(name)}](#creel-${name})`).join(", "),
    ]),
  );
