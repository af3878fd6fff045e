import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { type Readable, Writable } from "node:stream";
import { ReadStream } from "node:tty";
import { Rejection } from "../../model/errors.ts";
import type { TerminalSize } from "../../model/exec.ts";
import { libcFunction } from "../../system/libc.ts";
import { codeOf } from "../../util/errors.ts";

/** A command's standard streams: a terminal, or three pipes. */
export interface Streams {
  /** The command's ends, for its descriptors 0 to 2. */
  theirs: [number, number, number];
  /** Call when the command has its ends. */
  handedOver(): void;
  stdin: Writable;
  /** Stdout, and stderr if that is apart. */
  outputs: Output[];
  resize(size: TerminalSize): void;
  close(): void;
}

interface Output {
  stream: Readable;
  descriptor: number;
}

/** The most that a pipe holds, unless root has allowed more. */
const largestPipeBytes = 1024 * 1024;
const fullTerminalRetryMs = 10;
const [setDescriptorFlags, closeOnExec] = [2, 1];

/**
 * Once `over` has fired, this ends with what has been written by then. The stream's own end will not do, because a process
 * that has escaped may hold a pipe open, and Node drops the last bytes of a terminal that is hung up.
 */
export async function* bytesUntil(over: AbortSignal, { stream, descriptor }: Output): AsyncIterable<Buffer> {
  for (let bytesLeft = largestPipeBytes; bytesLeft > 0 && !stream.destroyed; ) {
    const chunk: Buffer | null = stream.read() ?? (over.aborted ? readNow(descriptor) : null);
    if (chunk) {
      if (over.aborted) bytesLeft -= chunk.length;
      yield chunk;
    } else if (over.aborted) return;
    else await once(stream, "readable", { signal: over }).catch(() => {});
  }
}

function readNow(descriptor: number): Buffer | null {
  const buffer = Buffer.alloc(64 * 1024);
  try {
    const size = readSync(descriptor, buffer);
    return size > 0 ? buffer.subarray(0, size) : null;
  } catch {
    return null;
  }
}

/** Node's own "pipes" are sockets, which `echo failed >/dev/stderr` cannot open. So bash makes real ones. */
export async function openPipes(bash: string): Promise<Streams> {
  const script = "exec 3< <(:) 4< <(:) 5< <(:) && echo && read";
  const maker = spawn(bash, ["--norc", "-c", script], { env: {}, stdio: ["pipe", "pipe", "ignore"] });
  const opened: number[] = [];
  const open = (pipe: number, flags: number): number => {
    const descriptor = openSync(`/proc/${maker.pid}/fd/${pipe}`, flags);
    opened.push(descriptor);
    return descriptor;
  };
  try {
    await once(maker, "spawn");
    await once(maker.stdout, "readable");
    const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;
    const theirs: Streams["theirs"] = [open(3, O_RDONLY), open(4, O_WRONLY), open(5, O_WRONLY)];
    const input = open(3, O_WRONLY | O_NONBLOCK);
    const outputs = [open(4, O_RDONLY | O_NONBLOCK), open(5, O_RDONLY | O_NONBLOCK)].map((descriptor) => ({
      descriptor,
      stream: new Socket({ fd: descriptor, writable: false }).on("error", () => {}),
    }));
    // A command need not read its input.
    const stdin = new Socket({ fd: input, readable: false }).on("error", () => {});
    // Ending a socket would shut it down, which means nothing to a pipe.
    stdin.once("finish", () => stdin.destroy());
    return {
      theirs,
      handedOver: () => theirs.forEach((descriptor) => void closeSync(descriptor)),
      stdin,
      outputs,
      resize() {},
      close() {
        for (const stream of [stdin, ...outputs.map((output) => output.stream)]) stream.destroy();
      },
    };
  } catch (error) {
    for (const descriptor of opened) closeSync(descriptor);
    throw error;
  } finally {
    maker.stdin?.destroy();
    maker.stdout?.destroy();
  }
}

/** The native half of node-pty. Its JavaScript half reads from both ends, and blocks the process when a terminal is full. */
interface Pty {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
  resize(master: number, columns: number, rows: number): void;
}

function loadPty(): Pty | undefined {
  try {
    const main = createRequire(import.meta.url).resolve("@lydell/node-pty");
    return createRequire(main)("./requireBinary.js").requireBinary("pty.node");
  } catch {
    return undefined;
  }
}

export function openTerminal({ columns, rows }: TerminalSize): Streams {
  const [pty, fcntl] = [loadPty(), libcFunction("int fcntl(int, int, int)")];
  if (!pty || !fcntl) {
    const problem = `a terminal needs the optional package ${pty ? "koffi" : "@lydell/node-pty"}, which this node lacks`;
    throw new Rejection("invalid", `${problem}; install it there, or run the command without a terminal`);
  }
  const { master, slave, pty: path } = pty.open(columns, rows);
  // Every process that the agent starts would otherwise inherit the terminal.
  fcntl(master, setDescriptorFlags, closeOnExec);
  const stream = new ReadStream(master).on("error", () => {});
  let theirs: number;
  try {
    // This one blocks, as programs expect.
    theirs = openSync(path, constants.O_RDWR | constants.O_NOCTTY);
  } catch (error) {
    stream.destroy();
    throw error;
  } finally {
    closeSync(slave);
  }
  const write = (bytes: Buffer, done: (error?: Error) => void): void => {
    let rest = bytes;
    try {
      while (rest.length > 0 && !stream.destroyed) rest = rest.subarray(writeSync(master, rest));
    } catch (error) {
      if (codeOf(error) === "EAGAIN") {
        setTimeout(write, fullTerminalRetryMs, rest, done);
        return;
      }
    }
    done();
  };
  return {
    theirs: [theirs, theirs, theirs],
    // The command's end stays open here, so that the terminal is not hung up with output still in it.
    handedOver() {},
    stdin: new Writable({ write: (bytes, _, done) => write(bytes, done) }).on("error", () => {}),
    outputs: [{ stream, descriptor: master }],
    resize(size) {
      if (!stream.destroyed) pty.resize(master, size.columns, size.rows);
    },
    close() {
      stream.destroy();
      closeSync(theirs);
    },
  };
}
