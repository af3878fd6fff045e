import { expect, test } from "vitest";
import { candidatesFor } from "../../src/cli/completion/candidates.ts";
import { createProgram } from "../../src/cli/program.ts";
import { everyCommand } from "../support/commands.ts";

const program = createProgram();
function offered(line: string) {
  const candidates = candidatesFor(program, line.split(" ").slice(1));
  return candidates === "files" ? candidates : candidates.map(([word]) => word);
}

test("every command and every flag is offered in its place", () => {
  for (const [path, command] of everyCommand(program).slice(1)) {
    expect(offered(path)).toContain(command.name());
    expect(offered(`${path} -`)).toEqual([
      ...command.options.filter((flag) => !flag.hidden).map((flag) => flag.long),
      "--help",
    ]);
  }
});

test.each([
  ["creel _", []],
  ["creel help cache r", ["release"]],
  ["creel nodes --server drain f", ["freeze"]],
  ["creel ls --state s", ["stopping", "succeeded"]],
  ["creel server --auth=t", ["token"]],
  ["creel completion ", ["bash", "zsh", "fish"]],
  ["creel completion bash ", []],
  ["creel run -f ", "files"],
  ["creel run --upload=da", "files"],
  ["creel run -- python3 --ver", "files"],
  ["creel run --name ", []],
  ["creel logs 1 --file ", []],
  ["creel cache use ", []],
  ["creel cache use --json 12 ", "files"],
  ["creel nonsense ", []],
])("%s", (line, expected) => expect(offered(line)).toEqual(expected));
