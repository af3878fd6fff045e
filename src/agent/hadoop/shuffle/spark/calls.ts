import { invalid, type Rejection } from "../../../../model/errors.ts";
import { quote } from "../../../../util/wording.ts";
import { int, type List, list, long, Reader, sized, tagged } from "./encoding.ts";

/** What executors and the driver ask of a shuffle service, and its answers. Each begins with a byte for its type. */

const types = {
  openBlocks: 0,
  registerExecutor: 2,
  streamHandle: 3,
  removeBlocks: 7,
  blocksRemoved: 8,
  fetchShuffleBlocks: 9,
  getLocalDirs: 10,
  localDirs: 11,
  finalizeMerge: 13,
  fetchMergedChunks: 15,
  diagnoseCorruption: 16,
  corruptionCause: 17,
  /** These two begin the two ways to authenticate. */
  sasl: 0xea,
  keyExchange: 0xfb,
} as const;

/** The partitions from `start` up to `end`, but without it, of one map's output. */
export interface ShuffleBlock {
  kind: "shuffle";
  shuffleId: number;
  mapId: bigint;
  start: number;
  end: number;
}

export type Block = ShuffleBlock | { kind: "rdd"; name: string };

export type Login =
  | { kind: "sasl"; appId: string; token: Buffer }
  | { kind: "keyExchange"; appId: string; salt: Buffer; sealedKey: Buffer };

export type AppCall = { appId: string } & (
  | { kind: "register"; executor: string; dirs: List<string>; subDirs: number; manager: string }
  | { kind: "open"; executor: string; blocks: List<Block> }
  | { kind: "remove"; executor: string; names: List<string> }
  | { kind: "localDirs"; executors: List<string> }
  | { kind: "diagnose"; executor: string; block: ShuffleBlock; checksum: bigint; algorithm: string }
);

export const noPush = (): Rejection =>
  invalid("push-based shuffle is not supported; set spark.shuffle.push.enabled=false");

export function readCall(body: Buffer): Login | AppCall {
  const reader = new Reader(body);
  const type = reader.byte();
  const ofApp = () => ({ appId: reader.string() });
  const ofExecutor = () => ({ ...ofApp(), executor: reader.string() });
  switch (type) {
    case types.sasl:
      return { kind: "sasl", ...ofApp(), token: reader.bytes() };
    case types.keyExchange:
      return { kind: "keyExchange", ...ofApp(), salt: reader.bytes(), sealedKey: reader.bytes() };
    case types.registerExecutor:
      return {
        kind: "register",
        ...ofExecutor(),
        dirs: reader.strings(),
        subDirs: reader.int(),
        manager: reader.string(),
      };
    case types.fetchShuffleBlocks:
      return { kind: "open", ...ofExecutor(), blocks: readShuffleBlocks(reader) };
    case types.openBlocks:
      return { kind: "open", ...ofExecutor(), blocks: reader.list((each) => blockNamed(each.string())) };
    case types.removeBlocks:
      return { kind: "remove", ...ofExecutor(), names: reader.list((each) => blockFileName(each.string())) };
    case types.getLocalDirs:
      return { kind: "localDirs", ...ofApp(), executors: reader.strings() };
    case types.diagnoseCorruption:
      return {
        kind: "diagnose",
        ...ofExecutor(),
        block: shuffleBlock(reader.int(), reader.long(), reader.int()),
        checksum: reader.long(),
        algorithm: reader.string(),
      };
    case types.finalizeMerge:
    case types.fetchMergedChunks:
      throw noPush();
    default:
      throw invalid(`a message of type ${type} is not a call to a shuffle service`);
  }
}

function shuffleBlock(shuffleId: number, mapId: bigint, start: number, end = start + 1): ShuffleBlock {
  return { kind: "shuffle", shuffleId, mapId, start, end };
}

/** Each map has a list of partitions. In a batch fetch, that list is the start and the end of one range. */
function readShuffleBlocks(reader: Reader): List<Block> {
  const shuffleId = reader.int();
  const mapIds = reader.list((each) => each.long());
  const partitionLists = reader.list((each) => each.list((partition) => partition.int()));
  const isBatch = reader.byte() !== 0;
  if (mapIds.length !== partitionLists.length) throw invalid("a fetch must have one list of partitions for each map");
  let length = 0;
  for (const partitions of partitionLists) {
    if (isBatch && partitions.length !== 2) throw invalid("a batch fetch must have one range for each map");
    length += isBatch ? 1 : partitions.length;
  }
  return {
    length,
    *[Symbol.iterator]() {
      const maps = mapIds[Symbol.iterator]();
      for (const partitions of partitionLists) {
        const mapId = maps.next().value;
        if (isBatch) yield shuffleBlock(shuffleId, mapId, ...([...partitions] as [number, number]));
        else for (const partition of partitions) yield shuffleBlock(shuffleId, mapId, partition);
      }
    },
  };
}

function blockNamed(name: string): Block {
  if (/^rdd_\d{1,10}_\d{1,10}$/.test(name)) return { kind: "rdd", name };
  const [, shuffleId, mapId, partition] = /^shuffle_(\d{1,10})_(\d{1,19})_(\d{1,10})$/.exec(name) ?? [];
  if (mapId) return shuffleBlock(Number(shuffleId), BigInt(mapId), Number(partition));
  throw name.startsWith("shuffleChunk_") ? noPush() : invalid(`${quote(name)} is no block of a shuffle or an RDD`);
}

function blockFileName(name: string): string {
  if (/^(shuffle|rdd)_[\w.]{1,100}$/.test(name)) return name;
  throw invalid(`${quote(name)} is no file of a shuffle or an RDD`);
}

/** In the order of their numbers. */
const causes = ["disk", "network", "unknown", "none", "unknownAlgorithm"] as const;
export type CorruptionCause = (typeof causes)[number];

export const answers = {
  registered: Buffer.alloc(0),
  opened: (streamId: bigint, blocks: number): Buffer => tagged(types.streamHandle, long(streamId), int(blocks)),
  removed: (count: number): Buffer => tagged(types.blocksRemoved, int(count)),
  diagnosed: (cause: CorruptionCause): Buffer => tagged(types.corruptionCause, Buffer.of(causes.indexOf(cause))),
  localDirs(byExecutor: ReadonlyMap<string, readonly string[]>): Buffer {
    const dirs = [...byExecutor.values()];
    const counts = dirs.map(({ length }) => int(length));
    return tagged(types.localDirs, list([...byExecutor.keys()].map(sized)), list(counts), list(dirs.flat().map(sized)));
  },
  /** The client's own message has this form too. */
  keyExchange: (appId: string, salt: Buffer, sealedKey: Buffer): Buffer =>
    tagged(types.keyExchange, sized(appId), sized(salt), sized(sealedKey)),
};
