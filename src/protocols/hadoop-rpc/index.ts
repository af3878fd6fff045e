import { isPassing, Rejection } from "../../model/errors.ts";
import type { AdmissionService, RpcProtocol } from "../../server/services.ts";
import { messageOf } from "../../util/errors.ts";
import type { Services } from "./services.ts";
import { Connection } from "./transport/connection.ts";
import type { Dispatcher, Method, Methods, Peer } from "./transport/dispatcher.ts";
import { amCalls } from "./yarn/am-calls.ts";
import { appChanges, appReads } from "./yarn/app-calls.ts";
import { AppClients, cacheCalls } from "./yarn/cache-calls.ts";
import { amOf, clientOf, connectionTokenKinds, nodeCallerOf, type PresentedToken } from "./yarn/callers.ts";
import { clusterReads } from "./yarn/cluster-calls.ts";
import { explain } from "./yarn/errors.ts";
import { nodeCalls } from "./yarn/node-calls.ts";
import { unsupportedClientCalls, unsupportedNodeCalls } from "./yarn/unsupported.ts";

type ProtocolMethods = [name: string, methods: Map<string, Method<Peer<PresentedToken>>>];

/** `identify` says who the peer is to this protocol, or refuses it. */
function protocol<Context>(
  name: string,
  admissionControl: AdmissionService,
  identify: (peer: Peer<PresentedToken>) => Context,
  methods: Methods<Context>,
): ProtocolMethods {
  const guarded = Object.entries(methods).map(([method, run]): [string, Method<Peer<PresentedToken>>] => [
    method,
    async (request, peer) => {
      const context = identify(peer);
      const who = peer.token?.identifier.toString("latin1") ?? peer.claimedUser;
      return admissionControl.pass(`${method} ${who}`, () => run(request, context), /^get(?!New)/.test(method), who);
    },
  ]);
  return [`org.apache.hadoop.yarn.api.${name}`, new Map(guarded)];
}

const refuseAsStandby = () => Promise.reject(new Rejection("standby", "this server is a standby"));

const plainAddress = (address = ""): string => address.replace(/^::ffff:/, "");

/** YARN's four protocols over Hadoop's RPC. docs/reference/yarn-rpc.md describes them. */
export const hadoopRpcProtocol: RpcProtocol<Services> = (services, log) => {
  const { admissionControl } = services;
  // The key comes from the caller's token. Without tokens there is none, and the cluster is on loopback.
  const requiresPrivacy = services.info.auth === "token" && services.addresses.own().secure;
  const appClients = new AppClients();
  const forNodes = protocol("ContainerManagementProtocolPB", admissionControl, nodeCallerOf, {
    ...nodeCalls(services, log),
    ...unsupportedNodeCalls,
  });
  const forClients = {
    ...appChanges(services, appClients),
    ...appReads(services),
    ...clusterReads(services),
    ...unsupportedClientCalls,
  };
  const dispatcherOf = (protocols: Map<ProtocolMethods[0], ProtocolMethods[1]>): Dispatcher<PresentedToken> => ({
    requiresPrivacy,
    passwords: (identifier) =>
      connectionTokenKinds.map((kind) => ({
        password: services.hadoopTokens.sign(kind, identifier).password,
        token: { kind, identifier },
      })),
    find(name, method) {
      const found = protocols.get(name)?.get(method);
      // Before any token is looked at: a standby's list of them may be behind.
      return found && !services.servers.isLeader ? refuseAsStandby : found;
    },
    isTrusted: ({ token }) => token !== undefined || (services.info.auth === "none" && protocols.size > 1),
    explain: (error) => explain(error, log),
  });
  const everything = dispatcherOf(
    new Map([
      protocol("ApplicationClientProtocolPB", admissionControl, (peer) => clientOf(peer, services), forClients),
      protocol("ApplicationMasterProtocolPB", admissionControl, amOf, amCalls(services)),
      protocol("ClientSCMProtocolPB", admissionControl, (peer) => peer, cacheCalls(services, appClients)),
      forNodes,
    ]),
  );
  // A node's port can be open to a network when the server's is not, so it leads to nothing that needs no token.
  const nodesOnly: Dispatcher<PresentedToken> = {
    ...dispatcherOf(new Map([forNodes])),
    // A node's client knows of no standby, and would give up. Its next try is relayed to the new leader.
    explain: (error) => explain(isPassing(error) ? new Rejection("unavailable", messageOf(error)) : error, log),
  };
  return {
    direct(socket) {
      new Connection(socket, everything, {
        address: plainAddress(socket.remoteAddress),
        dialled: plainAddress(socket.localAddress),
      });
    },
    relayed: (stream) => void new Connection(stream, nodesOnly, { address: "", dialled: "" }),
  };
};
