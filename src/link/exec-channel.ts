import type { ErrorCode } from "../model/errors.ts";
import type { TerminalSize } from "../model/exec.ts";

/** What passes between the caller of an exec and the agent, through the server. The web page uses this too, so it needs no Node. */

/** The first byte of a binary message. */
export const streamNumbers = { stdin: 0, stdout: 1, stderr: 2 } as const;

/**
 * The most bytes that either side may send ahead of the other's acknowledgements. Pausing the socket would not do: a browser
 * cannot, and behind input that nobody reads, a resize or the caller's leaving would never be seen.
 */
export const windowBytes = 1024 * 1024;
export const frameBytes = 64 * 1024;

export type ExecControl =
  | { kind: "ack"; bytes: number }
  /** From the caller. */
  | ({ kind: "resize" } & TerminalSize)
  | { kind: "endInput" }
  /** To the caller. The last two come after all output, and before the close. */
  | { kind: "started" }
  | { kind: "exit"; code: number }
  | { kind: "error"; code: ErrorCode; message: string };

export type ExecMessage = Exclude<ExecControl, { kind: "ack" }> | { kind: "data"; stream: number; bytes: Uint8Array };

/** Either end of an exec's WebSocket. */
export class ExecChannel {
  readonly #send: (message: string | Uint8Array<ArrayBuffer>) => void;
  #unacknowledged = 0;
  #waiting: (() => void)[] = [];
  #isClosed = false;

  constructor(send: (message: string | Uint8Array<ArrayBuffer>) => void) {
    this.#send = send;
  }

  tell(control: ExecControl): void {
    if (!this.#isClosed) this.#send(JSON.stringify(control));
  }

  /** Resolves when the window has let all the bytes out. Call it again for the same stream only after that. */
  async write(stream: number, bytes: Uint8Array): Promise<void> {
    for (let start = 0; start < bytes.length; start += frameBytes) {
      const part = bytes.subarray(start, start + frameBytes);
      while (!this.#isClosed && this.#unacknowledged + part.length > windowBytes) await this.#nextAck();
      if (this.#isClosed) return;
      const frame = new Uint8Array(1 + part.length);
      frame[0] = stream;
      frame.set(part, 1);
      this.#unacknowledged += part.length;
      this.#send(frame);
    }
  }

  async untilAcknowledged(): Promise<void> {
    while (!this.#isClosed && this.#unacknowledged > 0) await this.#nextAck();
  }

  /** Returns nothing for an acknowledgement. The caller acknowledges data once it has passed that on. */
  receive(message: string | Uint8Array): ExecMessage | undefined {
    if (typeof message !== "string") return { kind: "data", stream: message[0] ?? -1, bytes: message.subarray(1) };
    const control: ExecControl = JSON.parse(message);
    if (control.kind !== "ack") return control;
    if (!Number.isInteger(control.bytes) || control.bytes < 0 || control.bytes > this.#unacknowledged)
      throw new Error("an ack must count bytes that have been sent, and not acknowledged before");
    this.#unacknowledged -= control.bytes;
    this.#wake();
    return undefined;
  }

  /** Whatever is written from now on is dropped. */
  close(): void {
    this.#isClosed = true;
    this.#wake();
  }

  #nextAck(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #wake(): void {
    for (const resume of this.#waiting.splice(0)) resume();
  }
}
