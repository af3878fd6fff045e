import { Argument, type Command } from "commander";

const completion = () => import("./completion.ts");

export function addCompletionCommands(program: Command): void {
  program
    .command("completion")
    .description("print the script with which a shell completes creel's commands, flags and jobs' names")
    .addArgument(new Argument("<shell>", "the shell").choices(["bash", "zsh", "fish"]))
    .addHelpText("after", '\nExamples:\n  eval "$(creel completion bash)"\n  creel completion fish | source')
    .action(async (shell) => (await completion()).printScript(shell));

  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words) => (await completion()).complete(program, words));
}
