import type { WebSocket } from "ws";
import { largestMessageBytes } from "./protocol.ts";

/** The receiver acknowledges whenever this much has arrived, and no frame is cut shorter. */
const stepBytes = 8 * 1024;
const smallestWindowBytes = 2 * stepBytes;
const largestWindowBytes = 32 * stepBytes;
/** The window holds what the link has carried in about this time, so an urgent message waits about this long at most. */
const windowMs = 500;
const newline = "\n".charCodeAt(0);

/** A message in the form in which it is queued. Many channels can share one. */
export function encodeLine(message: unknown): Buffer {
  return Buffer.from(`${JSON.stringify(message)}\n`);
}

/**
 * One end of the link: JSON messages over a WebSocket, in two lanes. Urgent messages are the lines of a text frame, which is sent at once.
 * Queued messages are lines in a stream of binary frames, which keeps their order and has flow control: only a window of
 * bytes may be unacknowledged. An acknowledgement is a text frame with the number of bytes.
 *
 * TCP's own back-pressure would not do, because the kernel accepts megabytes, and a ping would wait behind them all.
 */
export class Channel<Outgoing extends object> {
  readonly #socket: WebSocket;
  readonly #queue: (Outgoing | Buffer)[] = [];
  /** How many messages at the front of the queue have been taken. Removing each one singly would cost the queue's length. */
  #taken = 0;
  #current: { line: Buffer; sentBytes: number } | undefined;
  #isFlushDue = false;
  #inFlightBytes = 0;
  /** The acknowledged bytes, each of which counts for less as it ages. */
  #carried = { bytes: 0, at: 0 };
  #framesSent = 0;
  #incoming = { parts: [] as Buffer[], bytes: 0 };
  #unacknowledgedBytes = 0;

  constructor(socket: WebSocket) {
    this.#socket = socket;
  }

  /** How many queued messages have not been sent in full. */
  get backlog(): number {
    return this.#queue.length - this.#taken + (this.#current ? 1 : 0);
  }

  /** Grows for as long as the queue moves. */
  get framesSent(): number {
    return this.#framesSent;
  }

  sendUrgent(...messages: Outgoing[]): void {
    this.#write(messages.map((message) => JSON.stringify(message)).join("\n"));
  }

  /** The message must not change afterwards, since it is encoded only when its turn comes. A Buffer is from `encodeLine`. */
  enqueue(message: Outgoing | Buffer): void {
    this.#queue.push(message);
    if (this.#isFlushDue) return;
    this.#isFlushDue = true;
    // The messages that are queued together then share a frame.
    queueMicrotask(() => {
      this.#isFlushDue = false;
      this.#flush();
    });
  }

  /** Takes one frame, and returns the JSON of the messages that it completes. */
  receive(frame: Buffer, isBinary: boolean): string[] {
    if (isBinary) return this.#readLines(frame);
    const text = frame.toString();
    if (!/^\d+$/.test(text)) return text.split("\n");
    const bytes = Math.min(Number(text), this.#inFlightBytes);
    this.#inFlightBytes -= bytes;
    this.#carried = { bytes: this.#recentBytes + bytes, at: performance.now() };
    this.#flush();
    return [];
  }

  get #recentBytes(): number {
    return this.#carried.bytes * Math.exp((this.#carried.at - performance.now()) / windowMs);
  }

  #flush(): void {
    const windowBytes = Math.min(Math.max(this.#recentBytes, smallestWindowBytes), largestWindowBytes);
    // Each frame and each acknowledgement is a sign of life, so a slow link gets small frames.
    const frameBytes = Math.max(stepBytes, Math.floor(windowBytes / 4));
    while (this.backlog > 0 && this.#inFlightBytes < windowBytes) {
      const frame = this.#nextFrame(frameBytes);
      this.#inFlightBytes += frame.length;
      this.#framesSent++;
      this.#write(frame);
    }
    if (this.#taken * 2 < this.#queue.length) return;
    this.#queue.splice(0, this.#taken);
    this.#taken = 0;
  }

  #nextFrame(mostBytes: number): Buffer {
    const parts: Buffer[] = [];
    for (let leftBytes = mostBytes; leftBytes > 0 && this.backlog > 0; ) {
      this.#current ??= { line: this.#takeLine(), sentBytes: 0 };
      const { line, sentBytes } = this.#current;
      const part = line.subarray(sentBytes, sentBytes + leftBytes);
      parts.push(part);
      leftBytes -= part.length;
      this.#current.sentBytes += part.length;
      if (this.#current.sentBytes === line.length) this.#current = undefined;
    }
    return joined(parts);
  }

  #takeLine(): Buffer {
    const message = this.#queue[this.#taken++];
    return Buffer.isBuffer(message) ? message : encodeLine(message);
  }

  #readLines(frame: Buffer): string[] {
    this.#unacknowledgedBytes += frame.length;
    if (this.#unacknowledgedBytes >= stepBytes) {
      this.#write(String(this.#unacknowledgedBytes));
      this.#unacknowledgedBytes = 0;
    }
    const lines: string[] = [];
    let start = 0;
    for (let end = frame.indexOf(newline); end !== -1; end = frame.indexOf(newline, start)) {
      lines.push(joined([...this.#incoming.parts, frame.subarray(start, end)]).toString());
      this.#incoming = { parts: [], bytes: 0 };
      start = end + 1;
    }
    if (start < frame.length) this.#incoming.parts.push(frame.subarray(start));
    this.#incoming.bytes += frame.length - start;
    if (this.#incoming.bytes > largestMessageBytes)
      throw new Error(`a message on the link is above the limit of ${largestMessageBytes / 1024 ** 2} MiB`);
    return lines;
  }

  #write(frame: string | Buffer): void {
    if (this.#socket.readyState === this.#socket.OPEN) this.#socket.send(frame);
  }
}

/** A single part is not copied. */
function joined(parts: Buffer[]): Buffer {
  return (parts.length === 1 && parts[0]) || Buffer.concat(parts);
}
