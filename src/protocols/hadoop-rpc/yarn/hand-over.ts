import type { MessageInitShape } from "@bufbuild/protobuf";
import { tokenKinds } from "../../../hadoop/security/token-kinds.ts";
import { encode, sharing } from "../../../hadoop/wire/encoder.ts";
import { wireAttemptId, wireContainerId } from "../../../hadoop/wire/ids.ts";
import {
  ContainerIdSchema,
  ContainerSchema,
  type NodeTokenSchema,
  TokenSchema,
} from "../../../hadoop/wire/proto/records_pb.ts";
import { ContainerClaimSchema, NodeClaimSchema } from "../../../hadoop/wire/proto/tokens_pb.ts";
import { nodeIdOf } from "../../../hadoop/yarn/figures.ts";
import { numberInId } from "../../../model/ids.ts";
import { type Allocation, type AttemptRef, allocationExpiryMs } from "../../../model/yarn.ts";
import type { HadoopTokenService } from "../../../server/services.ts";
import { wireNodeId } from "./reports.ts";
import { wireSize } from "./resources.ts";

type WireContainer = MessageInitShape<typeof ContainerSchema>;

/** Each container with the token that starts it, and a token for each of their nodes. */
export function handOver(
  allocations: readonly Allocation[],
  ref: AttemptRef,
  user: string,
  tokens: HadoopTokenService,
) {
  const nodeTokens = new Map<string, MessageInitShape<typeof NodeTokenSchema>>();
  let run: { first: Allocation; containerWith: (id: string) => WireContainer } | undefined;
  const containers = allocations.map((allocation) => {
    if (run && isAlike(allocation, run.first)) return run.containerWith(allocation.id);
    const [node, address] = [wireNodeId(allocation.node), nodeIdOf(allocation.node)];
    if (!nodeTokens.has(address)) {
      const claim = encode(NodeClaimSchema, { attempt: wireAttemptId(ref), node, user });
      nodeTokens.set(address, { node, token: tokens.sign("node", claim, address) });
    }
    run = { first: allocation, containerWith: containersLike(allocation, user, tokens) };
    return run.containerWith(allocation.id);
  });
  return { containers, nodeTokens: [...nodeTokens.values()] };
}

/** Whether they differ only in the last part of their ids. Containers that were placed together belong to one attempt. */
function isAlike(a: Allocation, b: Allocation): boolean {
  const isSameAsk = a.resources === b.resources && a.priority === b.priority && a.requestId === b.requestId;
  return isSameAsk && a.placedAt === b.placedAt && a.node.host === b.node.host && a.node.port === b.node.port;
}

/** All that they have in common is encoded once. */
function containersLike(first: Allocation, user: string, tokens: HadoopTokenService): (id: string) => WireContainer {
  const { attempt } = wireContainerId(first.id);
  const address = nodeIdOf(first.node);
  const [size, priority] = [wireSize(first.resources, { echo: true }), { value: first.priority }];
  const idWith = sharing(ContainerIdSchema, { attempt });
  const claimWith = sharing(ContainerClaimSchema, {
    node: address,
    user,
    size,
    expiresAt: BigInt(first.placedAt + allocationExpiryMs),
    clusterTimestamp: attempt?.app?.clusterTimestamp,
    priority,
  });
  const tokenWith = sharing(TokenSchema, { kind: tokenKinds.container, service: address });
  const containerWith = sharing(ContainerSchema, {
    node: wireNodeId(first.node),
    httpAddress: address,
    size,
    priority,
    requestId: BigInt(first.requestId),
  });
  return (containerId) => {
    const id = idWith({ number: BigInt(numberInId(containerId)) });
    const { identifier, password } = tokens.sign(
      "container",
      encode(ContainerClaimSchema, claimWith({ container: id })),
    );
    return containerWith({ id, token: tokenWith({ identifier, password }) });
  };
}
