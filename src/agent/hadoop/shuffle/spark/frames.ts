import { invalid } from "../../../../model/errors.ts";
import { int, long, Reader, sized, tagged } from "./encoding.ts";

/** Spark's transport. A frame is its own length as a long, a byte for its type, and that type's fields. */

export const lengthBytes = 8;

const types = {
  chunkRequest: 0,
  chunk: 1,
  chunkFailure: 2,
  call: 3,
  reply: 4,
  callFailure: 5,
  streamRequest: 6,
  stream: 7,
  streamFailure: 8,
  upload: 10,
  mergedMetaRequest: 11,
} as const;

export type Request =
  | { kind: "call"; id: bigint; body: Buffer }
  /** For the next block of a stream. It has a `name` if the client means to write the block to its disk as it arrives. */
  | { kind: "block"; streamId: bigint; index: number; name?: string }
  /** One that only push-based shuffle sends, and to which a call's failure is the answer. */
  | { kind: "push"; id: bigint };

export type BlockRequest = Extract<Request, { kind: "block" }>;

/** Takes a frame without its length. */
export function readRequest(frame: Buffer): Request {
  const reader = new Reader(frame);
  const type = reader.byte();
  switch (type) {
    case types.call:
      return { kind: "call", id: reader.long(), body: reader.bytes() };
    case types.chunkRequest:
      return { kind: "block", streamId: reader.long(), index: reader.int() };
    case types.streamRequest: {
      const [name, streamId = "", index] = /^(\d{1,18})_(\d{1,9})$/.exec(reader.string()) ?? [];
      if (!name) throw invalid("a stream's name must be its number and a block's, such as 7_0");
      return { kind: "block", streamId: BigInt(streamId), index: Number(index), name };
    }
    case types.upload:
    case types.mergedMetaRequest:
      return { kind: "push", id: reader.long() };
    default:
      throw invalid(`a frame of type ${type} is not a request to a shuffle service`);
  }
}

/** The frame's length also counts the bytes that the caller sends after this. */
const frameOf = (head: Buffer, bytesToCome = 0): Buffer =>
  Buffer.concat([long(lengthBytes + head.length + bytesToCome), head]);

export const reply = (id: bigint, body: Buffer): Buffer => frameOf(tagged(types.reply, long(id), sized(body)));

export const callFailure = (id: bigint, message: string): Buffer =>
  frameOf(tagged(types.callFailure, long(id), sized(message)));

/** The block's bytes follow it. */
export function blockHead({ streamId, index, name }: BlockRequest, length: number): Buffer {
  if (name !== undefined) return frameOf(tagged(types.stream, sized(name), long(length)));
  return frameOf(tagged(types.chunk, long(streamId), int(index)), length);
}

export function blockFailure({ streamId, index, name }: BlockRequest, message: string): Buffer {
  if (name !== undefined) return frameOf(tagged(types.streamFailure, sized(name), sized(message)));
  return frameOf(tagged(types.chunkFailure, long(streamId), int(index), sized(message)));
}
