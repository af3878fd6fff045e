/** Each command that the help lists, with the words that lead to it, such as `creel config import`. */
export const everyCommand = (command, path = "creel") => [
  [path, command],
  ...command
    .createHelp()
    .visibleCommands(command)
    .filter((child) => child.name() !== "help")
    .flatMap((child) => everyCommand(child, `${path} ${child.name()}`)),
];
