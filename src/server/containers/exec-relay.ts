import type { WebSocket } from "ws";
import { type ExecControl, frameBytes } from "../../link/exec-channel.ts";
import { Rejection } from "../../model/errors.ts";

/** Load balancers drop a connection that is silent for a minute. No answer is required, since a caller may be suspended. */
const pingEveryMs = 30_000;
const bufferedBytes = 4 * frameBytes;
const normalClose = 1005;

/** Passes messages between an exec's caller and its node, and reads none of them. When either goes, so does the other. */
export class ExecRelay {
  readonly #caller: WebSocket;
  #node: WebSocket | undefined;

  constructor(caller: WebSocket, onClosed: () => void) {
    this.#caller = caller;
    const pings = setInterval(() => {
      for (const socket of [caller, this.#node]) socket?.ping();
    }, pingEveryMs).unref();
    // An error is always followed by a close.
    caller.on("error", () => {});
    caller.on("message", () => {
      if (!this.#node) this.fail(new Rejection("invalid", 'nothing may be sent before "started"'));
    });
    caller.on("close", () => {
      clearInterval(pings);
      this.#node?.terminate();
      onClosed();
    });
  }

  join(node: WebSocket): void {
    node.on("error", () => {});
    if (this.#caller.readyState !== this.#caller.OPEN) {
      node.terminate();
      return;
    }
    this.#node = node;
    forward(this.#caller, node);
    forward(node, this.#caller);
    node.on("close", (code) => {
      if (code === normalClose) this.#close();
      else this.fail(new Rejection("unavailable", "the connection to the node broke off"));
    });
  }

  fail({ code, message }: Rejection): void {
    this.#caller.send(JSON.stringify({ kind: "error", code, message } satisfies ExecControl));
    this.#node?.terminate();
    this.#close();
  }

  /** The port is not closed until this socket is, so a caller that does not answer is not waited for. */
  abandon(): void {
    this.fail(new Rejection("unavailable", "the server is stopping"));
    this.#caller.terminate();
  }

  #close(): void {
    this.#caller.resume();
    this.#caller.close();
  }
}

function forward(from: WebSocket, to: WebSocket): void {
  from.on("message", (frame: Buffer, binary) => {
    to.send(frame, { binary }, () => to.bufferedAmount < bufferedBytes && from.resume());
    if (to.readyState === to.OPEN && to.bufferedAmount >= bufferedBytes) from.pause();
  });
}
