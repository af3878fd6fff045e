import type { Socket } from "node:net";
import { invalid } from "../../../../model/errors.ts";
import { ByteReader } from "../../../../util/byte-reader.ts";
import { lengthBytes } from "./frames.ts";
import type { Ciphers } from "./key-exchange.ts";

/** A socket's bytes, which are encrypted from the point at which the client has asked for that. */
export class Channel {
  ciphers: Ciphers | undefined;
  readonly #socket: Socket;
  readonly #reader: ByteReader;

  constructor(socket: Socket) {
    this.#socket = socket;
    this.#reader = new ByteReader(socket, () => new Error("the connection has ended within a frame"));
  }

  /** How many bytes of the next frame follow its length. Nothing, when the client has closed. */
  async nextLength(): Promise<number | undefined> {
    if (await this.#reader.isAtEnd()) return undefined;
    const length = Number((await this.read(lengthBytes)).readBigInt64BE()) - lengthBytes;
    if (length < 1) throw invalid("a frame is too short to have a type");
    return length;
  }

  /** The bytes share their memory with no others, so that keeping them costs only their own size. */
  async read(count: number): Promise<Buffer> {
    const whole = Buffer.alloc(count);
    let filled = 0;
    for await (const bytes of this.#reader.stream(count))
      filled += (this.ciphers?.incoming.update(bytes) ?? bytes).copy(whole, filled);
    return whole;
  }

  /** Resolves once the kernel has them. So a client that does not read holds up only itself, and the buffers are free again. */
  write(...parts: Buffer[]): Promise<void> {
    return new Promise((resolve, reject) => {
      const finish = (error?: Error | null): void => (error ? reject(error) : resolve());
      this.#socket.cork();
      for (const [index, part] of parts.entries())
        this.#socket.write(
          this.ciphers?.outgoing.update(part) ?? part,
          index === parts.length - 1 ? finish : undefined,
        );
      this.#socket.uncork();
    });
  }
}
