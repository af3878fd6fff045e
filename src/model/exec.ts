export interface TerminalSize {
  columns: number;
  rows: number;
}

/** A command to run inside a live container. */
export interface ExecCommand {
  /** Empty for a shell. */
  command: string[];
  /** Without one, the command gets pipes. `type` is its `TERM`. */
  terminal?: TerminalSize & { type: string };
}
