import { Rejection } from "../../../../model/errors.ts";
import type { Block } from "./calls.ts";
import type { List } from "./encoding.ts";

export interface BlockStream {
  appId: string;
  executor: string;
  blocks: List<Block>;
  /** Gives back the memory that its request was charged. */
  release(): void;
}

/** A client names the blocks that it wants, which opens a stream, and then asks for each in turn. */
export class Streams {
  readonly #open = new Map<bigint, BlockStream & { rest: Iterator<Block>; next: number }>();
  #lastId = 0n;

  add(stream: BlockStream): bigint {
    const id = ++this.#lastId;
    if (stream.blocks.length === 0) stream.release();
    else this.#open.set(id, { ...stream, rest: stream.blocks[Symbol.iterator](), next: 0 });
    return id;
  }

  take(id: bigint, index: number): { stream: BlockStream; block: Block } {
    const stream = this.#open.get(id);
    if (!stream) throw new Rejection("notFound", `this connection has no open stream ${id}`);
    if (index !== stream.next)
      throw new Rejection("invalid", `the next block of stream ${id} is ${stream.next}, and not ${index}`);
    if (++stream.next === stream.blocks.length) {
      this.#open.delete(id);
      stream.release();
    }
    return { stream, block: stream.rest.next().value };
  }

  close(): void {
    for (const { release } of this.#open.values()) release();
    this.#open.clear();
  }
}
