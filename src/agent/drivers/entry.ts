/** What somebody wants to run inside a container. */
export interface EntryRequest {
  /** Empty for the container's own shell. Text is for that shell to run. */
  command: readonly string[] | string;
  hasTerminal: boolean;
  /** The command must get these on top of the job's. The agent finds its processes by one of them. */
  variables: Record<string, string>;
}

/**
 * How to start a process inside a container. The agent runs `argv` with its own rights and no variables, in `/`, as the
 * leader of a new session, with the caller's streams as descriptors 0 to 2. Its exit status is taken for the command's.
 *
 * A terminal is not yet any session's controlling terminal. Whichever process is to get Ctrl-C has to lead a session and
 * take it, as `setsid --ctty` does. Under `nsenter --pid` that is the child, since `nsenter` itself would die of the signal.
 */
export interface Entry {
  argv: readonly string[];
  /** The process first writes `0` to each of these, and so joins the container's cgroup. */
  cgroupFiles: readonly string[];
  /**
   * What it gets as descriptors 3, 4 and so on, and must close before the command runs. Bytes arrive on a socket, which then
   * ends. A number is an open file, which the agent closes once the process has it.
   */
  descriptors: readonly (Buffer | number)[];
  /** Who is given the terminal or the pipes, so that the command can open them again. Nothing, for the agent's own account. */
  owner: { uid: number; gid: number } | undefined;
  /** An earlier agent started the job, and the job has overwritten its own copy of its variables. */
  lacksVariables?: boolean;
}

/** The program and its arguments, in a container that has this shell. */
export function wordsOf({ command }: EntryRequest, shell: string): readonly string[] {
  if (typeof command === "string") return [shell, "-c", command];
  return command.length > 0 ? command : [shell];
}
