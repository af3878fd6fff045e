import { Argument, type Command } from "commander";

const completion = () => import("./completion.ts");

export function addCompletionCommands(program: Command): void {
  program
    .command("completion")
    .description("Print the script for tab completion in a shell.")
    .addArgument(new Argument("<shell>", "The shell: `bash`, `zsh` or `fish`.").choices(["bash", "zsh", "fish"]))
    .addHelpText("after", '\nExamples:\n  eval "$(creel completion bash)"\n  creel completion fish | source')
    .action(async (shell) => (await completion()).printScript(shell));

  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words) => (await completion()).complete(program, words));
}
