import { expect, test } from "vitest";
import { tasks } from "../../src/cli/help.ts";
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

test("the help puts every command under a task, and fits a terminal", () => {
  const help = createProgram().helpInformation();
  expect(help.match(/^\w.*:$/gm)).toEqual(["Options:", ...Object.keys(tasks).map((task) => `${task}:`), "Get help:"]);
  expect(help).toMatch(/^Run jobs:\n {2}run +Run a job/m);
  for (const [path, command] of commands) {
    const tooWide = (line: string) => line.length > 80;
    expect(command.helpInformation().split("\n").filter(tooWide), path).toEqual([]);
  }
});

test("a job flag's help is the start of its key's description, with the default", () => {
  const [, run] = commands.find(([path]) => path === "creel run");
  expect(run.helpInformation().replace(/\s+/g, " ")).toContain(
    "--retries <count> How many more times a failed instance is tried. Default: 0. --",
  );
});
