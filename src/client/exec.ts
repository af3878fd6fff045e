import { Readable, Writable } from "node:stream";
import { ExecChannel, frameBytes, streamNumbers } from "../link/exec-channel.ts";
import { isTerminalSize } from "../model/exec.ts";
import { openWebSocket } from "../system/http/web-socket.ts";
import type { Exec } from "./creel-types.ts";
import { CreelError, codeOfStatus } from "./errors.ts";
import type { ActiveRoute } from "./transport.ts";

/** Output that is acknowledged only as fast as it is read, so that a slow reader slows the command. */
class Output extends Readable {
  readonly #channel: ExecChannel;
  #owed = 0;

  constructor(channel: ExecChannel) {
    super();
    this.#channel = channel;
  }

  add(bytes: Uint8Array): void {
    this.#owed += bytes.length;
    if (this.destroyed || this.push(bytes)) this._read();
  }

  override _read(): void {
    if (this.#owed > 0) this.#channel.tell({ kind: "ack", bytes: this.#owed });
    this.#owed = 0;
  }

  /** What nobody will read must not hold up the other stream. */
  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this._read();
    done(error);
  }
}

/** Uses a ticket, and resolves when its command has started. */
export async function openExec({ http, url, headers, timeoutMs }: ActiveRoute, signal?: AbortSignal): Promise<Exec> {
  signal?.throwIfAborted();
  const ended = new AbortController();
  const socket = openWebSocket(http, url, { headers, maxPayload: 1 + frameBytes }, ended.signal);
  const channel = new ExecChannel((message) => socket.send(message));
  const [stdout, stderr] = [new Output(channel), new Output(channel)];
  const stdin = new Writable({
    write: (bytes, _, done) => void channel.write(streamNumbers.stdin, bytes).then(() => done()),
    final(done) {
      channel.tell({ kind: "endInput" });
      done();
    },
  });
  const brokeOff = (cause?: unknown): CreelError =>
    new CreelError("unreachable", "the connection to the command broke off", { cause });
  let onStarted = (): void => {};
  const started = new Promise<void>((resolve) => {
    onStarted = resolve;
  });
  const timeout = setTimeout(() => socket.terminate(), timeoutMs);
  const exitCode = new Promise<number>((resolve, reject) => {
    signal?.addEventListener("abort", () => reject(signal.reason), { signal: ended.signal });
    socket.on("error", (error) => reject(brokeOff(error))).on("close", () => reject(brokeOff()));
    socket.on("upgrade", (response) => response.socket.setKeepAlive(true, 15_000));
    socket.on("unexpected-response", (_, { statusCode: status = 0 }) => {
      const problem = `${url.origin} answered ${status} to a WebSocket; a proxy in between must pass upgrades on`;
      reject(new CreelError(codeOfStatus(status), problem, { status }));
    });
    socket.on("message", (frame: Buffer, isBinary) => {
      if (ended.signal.aborted) return;
      try {
        const message = channel.receive(isBinary ? frame : frame.toString());
        if (message?.kind === "data") (message.stream === streamNumbers.stderr ? stderr : stdout).add(message.bytes);
        else if (message?.kind === "started") onStarted();
        else if (message?.kind === "exit") resolve(message.code);
        else if (message?.kind === "error")
          reject(new CreelError(message.code === "standby" ? "unavailable" : message.code, message.message));
      } catch (cause) {
        reject(new CreelError("badResponse", "the command's connection did not keep to the protocol", { cause }));
      }
    });
  }).finally(() => {
    ended.abort();
    channel.close();
    socket.terminate();
    for (const output of [stdout, stderr]) output.push(null);
  });
  // A caller that reads the output first must not meet an unhandled rejection.
  exitCode.catch(() => {});
  await Promise.race([started, exitCode]).finally(() => clearTimeout(timeout));
  return {
    stdin,
    stdout,
    stderr,
    exitCode,
    resize({ columns, rows }) {
      if (!isTerminalSize({ columns, rows }))
        throw new CreelError("invalid", "a terminal's size is { columns, rows }, in whole numbers above 0");
      channel.tell({ kind: "resize", columns, rows });
    },
  };
}
