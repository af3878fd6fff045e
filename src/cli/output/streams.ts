import { Rejection } from "../../model/errors.ts";
import { codeOf } from "../../util/errors.ts";

/** One of this process's own streams. A reader that has left, as `head` does, is no error. */
export class Output {
  readonly #name: "stdout" | "stderr";
  readonly #closed = new AbortController();
  #lastWrite: Promise<unknown> = Promise.resolve();
  #midLine = false;

  constructor(name: "stdout" | "stderr") {
    this.#name = name;
    process[name].on("error", () => {}); // Each write hears of its own failure.
  }

  /** Fires when the reader has left. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  get isTerminal(): boolean {
    return process[this.#name].isTTY === true;
  }

  /** Whether the last thing written lacks its line's end. */
  get midLine(): boolean {
    return this.#midLine;
  }

  /** Resolves once the system has taken the data, so a slow reader slows the writer. */
  async write(data: string | Uint8Array): Promise<void> {
    if (data.length === 0 || this.closed.aborted) return;
    this.#midLine = data.at(-1) !== (typeof data === "string" ? "\n" : 0x0a);
    if (this.isTerminal) hideStatusLine();
    const written = new Promise<Error | null | undefined>((resolve) => process[this.#name].write(data, resolve));
    if (this.isTerminal) showStatusLine();
    this.#lastWrite = written;
    const error = await written;
    if (!error || this.closed.aborted) return;
    if (codeOf(error) === "EPIPE" || codeOf(error) === "ECONNRESET") this.#closed.abort();
    else throw new Rejection("invalid", `cannot write to ${this.#name}: ${error.message}`);
  }

  async flush(): Promise<void> {
    await this.#lastWrite;
  }
}

export const stdout = new Output("stdout");
export const stderr = new Output("stderr");

const statusLine = { text: "", isShown: false };

/** A line that stays below all other output. Only for a stderr that is a terminal. */
export function setStatusLine(text: string): void {
  hideStatusLine();
  // A line that wraps cannot be drawn over.
  statusLine.text = text.slice(0, (process.stderr.columns || 80) - 1);
  showStatusLine();
}

function hideStatusLine(): void {
  if (statusLine.isShown) process.stderr.write("\r\x1b[K");
  statusLine.isShown = false;
}

function showStatusLine(): void {
  statusLine.isShown = statusLine.text !== "" && !stderr.midLine && !(stdout.midLine && stdout.isTerminal);
  if (statusLine.isShown) process.stderr.write(statusLine.text);
}

export function print(...lines: string[]): Promise<void> {
  return stdout.write(lines.map((line) => `${line}\n`).join(""));
}

/** JSON escapes the low control characters by itself, but a terminal also obeys some higher ones. */
export function toJson(value: unknown, indent?: number): string {
  const escaped = (hidden: string): string => `\\u${hidden.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, indent).replace(/[\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g, escaped);
}

/** A command's result, for programs or for people. */
export function report<T>({ json }: { json?: boolean }, value: T, describe: (value: T) => string[]): Promise<void> {
  return print((json ? [toJson(value, 2)] : describe(value)).join("\n"));
}

/** Progress and failures. The text must be printable already. */
export function note(text: string): void {
  const sharesLine = stderr.midLine || (stdout.midLine && stdout.isTerminal && stderr.isTerminal);
  stderr.write(`${sharesLine ? "\n" : ""}creel: ${text}\n`).catch(() => {});
}

/** Ends the process with `process.exitCode`, once all that was written has left it. */
export async function exit(): Promise<never> {
  await Promise.all([stdout.flush(), stderr.flush()]);
  process.exit();
}
