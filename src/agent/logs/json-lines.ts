import type { Readable, Writable } from "node:stream";

/** Calls `receive` with all the values that have arrived together. */
export function readJsonLines<Value>(stream: Readable, receive: (values: Value[]) => void): void {
  let rest = "";
  stream.setEncoding("utf8").on("data", (text) => {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    receive(lines.map((line) => JSON.parse(line)));
  });
}

/** Writes all that one turn of the event loop has to say at once, since each write wakes the other process. */
export class JsonLinesWriter<Value> {
  readonly #stream: Writable;
  #batch: { text: string; written: Promise<unknown> } | undefined;

  constructor(stream: Writable) {
    this.#stream = stream.on("error", () => {});
  }

  /** Resolves when the kernel has the value, or the other process has gone. */
  write(value: Value): Promise<unknown> {
    this.#batch ??= { text: "", written: new Promise((resolve) => setImmediate(() => this.#flush(resolve))) };
    this.#batch.text += `${JSON.stringify(value)}\n`;
    return this.#batch.written;
  }

  #flush(onWritten: (error: unknown) => void): void {
    this.#stream.write(this.#batch?.text, onWritten);
    this.#batch = undefined;
  }
}
