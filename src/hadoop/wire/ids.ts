import type { MessageInitShape } from "@bufbuild/protobuf";
import { Rejection } from "../../model/errors.ts";
import { formatContainerId, numberInId, parseAppId, parseContainerId } from "../../model/ids.ts";
import type { AttemptRef } from "../../model/yarn.ts";
import { present } from "../../util/errors.ts";
import type {
  AppId,
  AppIdSchema,
  AttemptId,
  AttemptIdSchema,
  ContainerId,
  ContainerIdSchema,
} from "./proto/records_pb.ts";

/** Ids, between their text and their protobuf form. */

export function appIdOf(wire: AppId | undefined): string {
  const id = wire && parseAppId(`application_${wire.clusterTimestamp}_${wire.sequence}`)?.id;
  if (!id) throw new Rejection("invalid", "the application id is missing or malformed");
  return id;
}

export function attemptOf(wire: AttemptId | undefined): AttemptRef {
  return { appId: appIdOf(wire?.app), attempt: wire?.number ?? 0 };
}

export function containerIdOf(wire: ContainerId | undefined): string {
  const { appId, attempt } = attemptOf(wire?.attempt);
  return formatContainerId(appId, attempt, Number(wire?.number));
}

export function wireAppId(id: string): MessageInitShape<typeof AppIdSchema> {
  const { clusterTimestamp, sequence } = present(parseAppId(id), "a well-formed id");
  return { clusterTimestamp: BigInt(clusterTimestamp), sequence };
}

export function wireAttemptId({ appId, attempt }: AttemptRef): MessageInitShape<typeof AttemptIdSchema> {
  return { app: wireAppId(appId), number: attempt };
}

export function wireContainerId(id: string): MessageInitShape<typeof ContainerIdSchema> {
  const attempt = wireAttemptId(present(parseContainerId(id), "a well-formed id"));
  return { attempt, number: BigInt(numberInId(id)) };
}
