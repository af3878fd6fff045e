import type { Socket } from "node:net";
import { finished, Writable } from "node:stream";

const bytesPerTurn = 1024 * 1024;
/** For a client that neither sends nor closes after the instance has closed its side. */
const halfClosedMs = 60_000;

/** Bounds what one service's connections copy in a turn of the event loop, so that agents and other services are heard. */
export class Pacer {
  readonly #waiting: { bytes: number; send: () => void }[] = [];
  #spent = 0;

  run(bytes: number, send: () => void): void {
    if (this.#spent >= bytesPerTurn) {
      this.#waiting.push({ bytes, send });
      return;
    }
    if (this.#spent === 0) setImmediate(() => this.#nextTurn());
    this.#spent += bytes;
    send();
  }

  #nextTurn(): void {
    this.#spent = 0;
    for (const { bytes, send } of this.#waiting.splice(0)) this.run(bytes, send);
  }
}

/** With a reset, so that the peer does not take what it has got for all that there is. Node cannot reset after an `end`. */
export function cut(socket: Socket): void {
  if (socket.destroyed || socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

/** Copies both ways. Each way ends by itself, and is read only as fast as it can be written. */
export function relay(client: Socket, instance: Socket, pacer: Pacer, bytes: { in: number; out: number }): void {
  const copy = (from: Socket, to: Socket, direction: keyof typeof bytes): void => {
    // A write that fails closes `to`, and the other direction acts on that.
    const sink = new Writable({
      write(chunk: Buffer, _encoding, done) {
        bytes[direction] += chunk.length;
        pacer.run(chunk.length, () => to.write(chunk, () => done()));
      },
      final: (done) => void to.end(() => done()),
    });
    from.pipe(sink);
    from.once("close", () => (from.readableEnded ? finished(sink, () => to.destroy()) : cut(to)));
  };
  copy(client, instance, "in");
  copy(instance, client, "out");
  client.once("finish", () => client.setTimeout(halfClosedMs, () => client.destroy()));
}
