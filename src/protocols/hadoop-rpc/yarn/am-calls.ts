import { containerIdOf, wireContainerId } from "../../../hadoop/wire/ids.ts";
import * as calls from "../../../hadoop/wire/proto/calls_pb.ts";
import type { Ask } from "../../../hadoop/wire/proto/records_pb.ts";
import { formatAcl } from "../../../hadoop/yarn/acls.ts";
import { queueOf, roundedDown } from "../../../hadoop/yarn/figures.ts";
import { finalStatuses } from "../../../hadoop/yarn/states.ts";
import { invalid } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import type { Resources } from "../../../model/resources.ts";
import {
  AmRefusal,
  type AskChange,
  type AttemptRef,
  hostLocation,
  type ResourceLocation,
  rackLocation,
} from "../../../model/yarn.ts";
import { hasUnregistered } from "../../../model/yarn-attempts.ts";
import type { Services } from "../services.ts";
import { type Methods, method } from "../transport/dispatcher.ts";
import { noticeReport } from "./cluster-reports.ts";
import { handOver } from "./hand-over.ts";
import { containerStatus } from "./reports.ts";
import {
  badAsk,
  readSize,
  requireGuaranteed,
  requireWithin,
  wireMaximum,
  wireResourceTypes,
  wireSize,
} from "./resources.ts";
import { aclAccess, readLabels } from "./submission.ts";
import { checkedText } from "./texts.ts";

const memoryAndCpu = [0, 1];
const longestUrlBytes = 4096;

const outcomes = {
  UNDEFINED: "failed",
  SUCCEEDED: "succeeded",
  FAILED: "failed",
  KILLED: "killed",
  ENDED: "succeeded",
} as const;

/** The protocol between an AM and the server. */
export function amCalls({ apps, ams, cluster, hadoopTokens }: Services): Methods<AttemptRef> {
  return {
    registerApplicationMaster: method(calls.RegisterSchema, calls.RegisteredSchema, async (request, ref) => {
      if (request.placementConstraints.length > 0)
        throw invalid("placement constraints are not supported; ask by host, rack or label");
      const inherited = await ams.register(ref, {
        host: checkedText("the AM's host", request.host),
        rpcPort: request.rpcPort,
        trackingUrl: readUrl(request.trackingUrl),
      });
      const app = await apps.get(ref.appId);
      const { containers, nodeTokens } = handOver(inherited, ref, app.user, hadoopTokens);
      return {
        maximum: wireMaximum(cluster.largestNode()),
        acls: (["view", "modify"] as const).map((name) => ({
          access: aclAccess[name],
          who: formatAcl({ users: app.acls[name], groups: app.acls[`${name}Groups`] ?? [] }),
        })),
        inherited: containers,
        queue: queueOf(app),
        nodeTokens,
        scheduledBy: memoryAndCpu,
        // DistributedShell replaces its own table with these, and cannot do without memory and vcores.
        resourceTypes: wireResourceTypes(cluster.customResources()),
      };
    }),

    allocate: method(calls.AllocateSchema, calls.AllocatedSchema, async (request, ref) => {
      if (request.resizes.length > 0) throw badAsk("changing a container's size is not supported; ask for a new one");
      if (request.schedulingRequests.length > 0)
        throw badAsk("scheduling requests are not supported; ask by host, rack or label");
      const largest = request.asks.length > 0 ? cluster.largestNode() : undefined;
      const { granted, ended, changedNodes, preempted, headroom, nodes, priority, user } = await ams.allocate(ref, {
        call: request.call,
        progress: Math.min(1, Math.max(0, request.progress || 0)),
        asks: request.asks.map((ask) => readAsk(ask, largest)),
        releases: request.releases.map(containerIdOf),
        blacklist: {
          add: request.blacklist?.add.map(readLocation) ?? [],
          remove: request.blacklist?.remove.map(readLocation) ?? [],
        },
        trackingUrl: readUrl(request.trackingUrl) || undefined,
      });
      const { containers, nodeTokens } = handOver(granted, ref, user, hadoopTokens);
      return {
        call: (request.call + 1) & 0x7fffffff,
        granted: containers,
        ended: ended.map(({ id, exit }) => containerStatus(id, exit)),
        changedNodes: changedNodes?.map(noticeReport),
        headroom: wireSize(roundedDown(headroom)),
        nodes,
        preemption:
          preempted.length > 0
            ? { certain: { containers: preempted.map((id) => ({ id: wireContainerId(id) })) } }
            : undefined,
        nodeTokens,
        priority: { value: priority },
      };
    }),

    finishApplicationMaster: method(calls.UnregisterSchema, calls.ConfirmedSchema, async (request, ref) => {
      // A long stack trace is no reason to lose the verdict.
      const diagnostics = request.diagnostics.slice(0, limits.diagnosticsBytes).replaceAll("\0", "");
      const state = outcomes[finalStatuses[request.finalStatus] ?? "UNDEFINED"];
      await ams.unregister(ref, state, diagnostics, readUrl(request.trackingUrl)).catch(async (error) => {
        // An unmanaged AM's application can end with the first call, whose answer may have been lost.
        if (!(error instanceof AmRefusal && hasUnregistered(await apps.get(ref.appId), ref.attempt))) throw error;
      });
      return { done: true };
    }),
  };
}

function readUrl(text: string): string {
  const url = checkedText("the tracking URL", text.trim(), longestUrlBytes);
  return url === "N/A" ? "" : url;
}

function readLocation(name: string): ResourceLocation {
  if (name === "" || name === "*") throw badAsk("a resource's name has to be a host or a rack");
  return (name.startsWith("/") ? rackLocation : hostLocation)(checkedText("a host or rack", name, 255));
}

function readAsk(ask: Ask, largest: Resources | undefined): AskChange {
  if (ask.count < 0 || ask.count > limits.instances)
    throw badAsk(`an ask must be for 0 to ${limits.instances} containers`);
  const resources = readSize(ask.size);
  if (ask.count > 0) requireWithin(largest, resources);
  requireGuaranteed(ask);
  return {
    priority: ask.priority?.value ?? 0,
    requestId: String(ask.requestId),
    resources,
    place: ask.place === "*" ? null : readLocation(ask.place),
    count: ask.count,
    relaxed: ask.relaxed,
    require: readLabels(ask.labels),
  };
}
