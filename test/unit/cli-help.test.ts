import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { everyCommand } from "../support/commands.ts";

/** Parses a line as a user would type it, with every action left out. Returns the path of the command that would run. */
function parse(line: string) {
  const program = createProgram();
  let chosen;
  for (const [path, command] of everyCommand(program)) {
    command.exitOverride();
    command.action(() => {
      chosen = path;
    });
  }
  const words = line.match(/'[^']*'|"[^"]*"|[^\s]+/g).map((word) => word.replace(/^(['"])(.*)\1$/, "$2"));
  const end = words.findIndex((word) => /^[>|]/.test(word));
  program.parse(words.slice(1, end === -1 ? undefined : end), { from: "user" });
  return chosen;
}

const commands = everyCommand(createProgram());

test("the walk reaches the daemons and the nested commands", () => {
  expect(commands.map(([path]) => path)).toEqual(expect.arrayContaining(["creel up", "creel config import"]));
});

test.each(commands)("%s has a description, and examples that it accepts", (path, command) => {
  let help = "";
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  expect(command.description()).not.toBe("");
  const examples =
    help
      .split(/^Examples?:\n/m)[1]
      ?.trimEnd()
      .split("\n") ?? [];
  expect(examples).not.toEqual([]);
  // An example may stand inside `$(…)`.
  for (const example of examples) expect(`${parse(/creel [^)]*/.exec(example)[0])} `, example).toMatch(`${path} `);
});
