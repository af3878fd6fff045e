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

/** The kernel keeps each in 16 bits. */
export const largestTerminalSide = 65_535;

export function isTerminalSize({ columns, rows }: TerminalSize): boolean {
  return [columns, rows].every((side) => Number.isInteger(side) && side >= 1 && side <= largestTerminalSide);
}
