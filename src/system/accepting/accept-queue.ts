import { closeSync, writeSync } from "node:fs";
import { type Server, type ServerOpts, Socket } from "node:net";
import { limits } from "../../model/limits.ts";
import { lazy } from "../../util/lazy.ts";
import { libcFunction } from "../libc.ts";
import { mostOpenFiles } from "../open-files.ts";

/** For `listen`: Linux's usual most of connections that wait to be accepted, where Node would allow 511. */
export const backlog = 4096;
/** After connections in this many turns in a row, more are likely to be waiting. A quiet port never loads koffi. */
const busyTurns = 4;
/** Each becomes a request in the next turn, which has to stay short. */
const servedPerTurn = 64;
const [closeOnExec, nonBlocking] = [0o2000000, 0o4000];
const peek = 2;
const [readBytes, mostReads] = [64 * 1024, 16];

const machine = lazy(() => ({
  accept: libcFunction("int accept4(int, intptr_t, intptr_t, int)"),
  receive: libcFunction("long recv(int, void *, size_t, int)"),
  mostQueued: Math.min(limits.waitingConnections, Math.floor(mostOpenFiles() / 4)),
  space: Buffer.allocUnsafe(readBytes),
}));
/** On all of this process's ports, since they share its descriptors. */
let queued = 0;
let hasAccepted = false;

/** While connections keep coming. Without koffi their number is unknown, since they wait in the kernel. */
export const mayManyConnectionsWait = (): boolean => !hasAccepted || queued > machine().mostQueued / 8;

/** From the first bytes of a connection that cannot wait: what to write before it is closed, or null to serve it after all. */
export type RefusalFor = (first: string) => string | null;

export interface KnownRefusals {
  /** The whole requests that would be refused now, as Latin-1. */
  current(): Pick<ReadonlySet<string>, "size" | "has">;
}

export interface AcceptOptions {
  /** As the server was made with. */
  socket: Pick<ServerOpts, "allowHalfOpen" | "noDelay" | "keepAlive" | "keepAliveInitialDelay">;
  /** Without it, a connection that cannot wait is only closed. */
  refusalFor?: RefusalFor;
  /** A connection that brings one of these gets `refusalFor` at once. */
  knownRefusals?: KnownRefusals;
  onRefused?: () => void;
}

/** Node has no public way to get the descriptor, or to count a connection that it has not accepted itself. */
type Listener = Server & { _handle: { fd: number } | null; _connections: number };

/**
 * Node accepts one connection in each turn of its event loop, so a flood overflows the kernel's backlog. The kernel then drops
 * handshakes, and their clients get a timeout or a reset. This empties that backlog in every turn, into a queue of bare
 * descriptors. When that is full too, its oldest connection is refused, at a small part of what a request costs.
 */
export function acceptFloods(server: Server, options: AcceptOptions): void {
  new AcceptQueue(server as Listener, options);
}

class AcceptQueue {
  readonly #server: Listener;
  readonly #options: AcceptOptions;
  readonly #waiting: { descriptor: number; since: number }[] = [];
  #turnsInARow = 0;
  #hasNew = false;
  #isWatching = false;

  constructor(server: Listener, options: AcceptOptions) {
    this.#server = server;
    this.#options = options;
    server.on("connection", () => {
      this.#hasNew = true;
      if (!this.#isWatching) setImmediate(() => this.#endTurn());
      this.#isWatching = true;
    });
  }

  #endTurn(): void {
    this.#turnsInARow = this.#hasNew || this.#waiting.length > 0 ? this.#turnsInARow + 1 : 0;
    this.#isWatching = this.#turnsInARow > 0;
    if (this.#isWatching) setImmediate(() => this.#endTurn());
    if (this.#turnsInARow >= busyTurns) this.#work();
    this.#hasNew = false;
  }

  #work(): void {
    const { accept, mostQueued } = machine();
    const listening = this.#server._handle?.fd;
    if (listening === undefined) while (this.#waiting.length > 0) closeSync(this.#take());
    if (listening === undefined || !accept) return;
    const now = performance.now();
    let spared = 0;
    const shed = (): void => {
      if (this.#refuse(this.#take(), spared < servedPerTurn)) this.#options.onRefused?.();
      else spared++;
    };
    // Bounded, since clients may connect as quickly as this accepts.
    for (let left = backlog; left > 0; left--) {
      const descriptor = accept(listening, 0, 0, closeOnExec | nonBlocking);
      if (descriptor < 0) break;
      this.#waiting.push({ descriptor, since: now });
      queued++;
      hasAccepted = true;
      // A port keeps a few places while another is flooded.
      if (queued > mostQueued && this.#waiting.length > Math.min(servedPerTurn, mostQueued)) shed();
    }
    while (now - (this.#waiting[0]?.since ?? now) > limits.connectionWaitMs) shed();
    const known = this.#options.knownRefusals?.current();
    for (let left = servedPerTurn; left > 0 && this.#waiting.length > 0 && this.#hasRoom; ) {
      const descriptor = this.#take();
      if (known?.size && known.has(whatHasCome(descriptor, peek))) {
        this.#refuse(descriptor, false);
        this.#options.onRefused?.();
      } else {
        this.#serve(descriptor);
        left--;
      }
    }
  }

  get #hasRoom(): boolean {
    return !(this.#server._connections >= this.#server.maxConnections);
  }

  #take(): number {
    queued--;
    return this.#waiting.shift()?.descriptor as number;
  }

  /** False if it was served after all. */
  #refuse(descriptor: number, maySpare: boolean): boolean {
    const first = whatHasCome(descriptor);
    const refusal = this.#options.refusalFor?.(first);
    if (refusal === null && maySpare && this.#hasRoom) {
      this.#serve(descriptor, Buffer.from(first, "latin1"));
      return false;
    }
    // A close with bytes unread is a reset, which could overtake the refusal.
    for (let left = mostReads; left > 0 && whatHasCome(descriptor) !== ""; ) left--;
    try {
      writeSync(descriptor, refusal ?? this.#options.refusalFor?.("") ?? "");
    } catch {
      // The client has left.
    }
    closeSync(descriptor);
    return true;
  }

  #serve(descriptor: number, first?: Buffer): void {
    const { allowHalfOpen, noDelay = false, keepAlive = false, keepAliveInitialDelay } = this.#options.socket;
    const socket = new Socket({ fd: descriptor, readable: true, writable: true, allowHalfOpen });
    socket.setNoDelay(noDelay).setKeepAlive(keepAlive, keepAliveInitialDelay);
    this.#server._connections++;
    Object.assign(socket, { server: this.#server, _server: this.#server });
    if (first) socket.unshift(first);
    this.#server.emit("connection", socket);
  }
}

/** Not through `readSync`, whose error when nothing has come would be the dearest part of a refusal. */
function whatHasCome(descriptor: number, flags = 0): string {
  const { receive, space } = machine();
  return space.toString("latin1", 0, Math.max(0, receive?.(descriptor, space, space.length, flags) ?? 0));
}
