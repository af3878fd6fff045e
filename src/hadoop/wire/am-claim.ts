import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { AttemptRef } from "../../model/yarn.ts";
import { wireAppId } from "./ids.ts";

/**
 * The `AmClaim` of tokens.proto. Every YARN application's first container waits for one, and this spares a server's
 * first job the 20 ms that it takes to load the schemas.
 */
export function encodeAmClaim({ appId, attempt }: AttemptRef): Buffer {
  const { sequence = 0, clusterTimestamp = 0n } = wireAppId(appId);
  const writer = new BinaryWriter();
  writer.tag(1, WireType.LengthDelimited).fork();
  writer.tag(1, WireType.LengthDelimited).fork();
  writer.tag(1, WireType.Varint).int32(sequence).tag(2, WireType.Varint).int64(clusterTimestamp).join();
  return Buffer.from(writer.tag(2, WireType.Varint).int32(attempt).join().finish());
}
