import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Logger } from "pino";
import { containerIdOf } from "../../../hadoop/wire/ids.ts";
import { decode } from "../../../hadoop/wire/messages.ts";
import * as calls from "../../../hadoop/wire/proto/calls_pb.ts";
import type { ContainerFailureSchema, ContainerId, LaunchContext } from "../../../hadoop/wire/proto/records_pb.ts";
import { ContainerClaimSchema } from "../../../hadoop/wire/proto/tokens_pb.ts";
import { nodeIdOf } from "../../../hadoop/yarn/figures.ts";
import { shufflePortBytes } from "../../../hadoop/yarn/service-data.ts";
import type { ContainerRecord } from "../../../model/container.ts";
import { invalid, isPassing, Rejection } from "../../../model/errors.ts";
import type { ValidLaunch } from "../../../model/launch-validation.ts";
import { AmRefusal } from "../../../model/yarn.ts";
import type { Services } from "../services.ts";
import { type Methods, method } from "../transport/dispatcher.ts";
import type { NodeCaller } from "./callers.ts";
import { explain, YarnRefusal } from "./errors.ts";
import {
  ConfigurationRefusal,
  readLaunchContext,
  requireSparkAuthentication,
  requireUsableSparkShuffle,
} from "./launch-context.ts";
import { containerStatus } from "./reports.ts";

/** What an AM asks of a node. The node relays it, and the server answers from the ledger. */
export function nodeCalls({ apps, ams, hadoopTokens, info }: Services, log: Logger): Methods<NodeCaller> {
  /** One container's refusal goes inside a successful reply. One that will pass fails the call, so that it is repeated. */
  async function forEach<Item extends { id: ContainerId }, Result>(
    items: Item[],
    step: (item: Item) => Promise<Result>,
  ) {
    const done: Result[] = [];
    const failures: MessageInitShape<typeof ContainerFailureSchema>[] = [];
    for (const [index, outcome] of (await Promise.allSettled(items.map(step))).entries()) {
      if (outcome.status === "fulfilled") done.push(outcome.value);
      else if (isPassing(outcome.reason)) throw outcome.reason;
      else failures.push({ id: items[index]?.id, exception: { ...explain(outcome.reason, log), trace: "" } });
    }
    return { done, failures };
  }

  async function find(id: ContainerId, { appId, nodeId }: NodeCaller): Promise<ContainerRecord> {
    const container = await apps.container(containerIdOf(id));
    if (container?.appId === appId && nodeIdOf(container.node) === nodeId) return container;
    throw new YarnRefusal("YarnException", `this application has no container ${containerIdOf(id)} on ${nodeId}`);
  }

  async function readLaunch(context: LaunchContext | undefined, caller: NodeCaller): Promise<ValidLaunch> {
    try {
      const launch = readLaunchContext(context);
      if (info.auth !== "none") requireSparkAuthentication(launch);
      requireUsableSparkShuffle(launch, info.auth !== "none");
      return launch;
    } catch (error) {
      // Spark only logs a refused start, and would ask for another container for ever.
      if (error instanceof ConfigurationRefusal)
        await ams.giveUp(caller, `its containers cannot start: ${error.message}`);
      throw error;
    }
  }

  return {
    startContainers: method(calls.StartSchema, calls.StartedSchema, async ({ starts }, caller) => {
      const claims = starts.map(({ launch, token }) => {
        const claim = token && decode(ContainerClaimSchema, token.identifier, "the container's token");
        if (!claim?.container || !token) throw invalid("a container cannot be started without its token");
        return { id: claim.container, node: claim.node, token, launch };
      });
      const started = await forEach(claims, async ({ id, node, token, launch: context }) => {
        if (!hadoopTokens.isSigned("container", token))
          throw new Rejection("unauthenticated", "the container's token is wrong");
        if (node !== caller.nodeId) throw invalid(`the container was granted on ${node}, not on ${caller.nodeId}`);
        const launch = await readLaunch(context, caller);
        await ams.launch(caller, containerIdOf(id), launch).catch(async (error) => {
          // A short command can have ended by the time that its start is repeated.
          const hasEnded = error instanceof AmRefusal && error.kind === "noSuchContainer";
          const stored = hasEnded ? await apps.container(containerIdOf(id)) : undefined;
          if (stored?.appId !== caller.appId || !stored.allocation?.launched) throw error;
        });
        return id;
      });
      const port = Number(caller.nodeId.split(":").at(-1));
      return { ...started, services: [{ name: "mapreduce_shuffle", data: shufflePortBytes(port) }] };
    }),

    stopContainers: method(calls.AboutContainersSchema, calls.StoppedSchema, ({ ids }, caller) =>
      forEach(
        ids.map((id) => ({ id })),
        async ({ id }) => {
          const container = await find(id, caller);
          if (!container.allocation) throw invalid("an AM cannot stop its own container; it unregisters, and exits");
          await ams.stopContainer(caller, container.id);
          return id;
        },
      ),
    ),

    getContainerStatuses: method(calls.AboutContainersSchema, calls.StatusesSchema, async ({ ids }, caller) => {
      const { done, failures } = await forEach(
        ids.map((id) => ({ id })),
        ({ id }) => find(id, caller),
      );
      return { statuses: done.map(({ id, exit, resources }) => containerStatus(id, exit, resources)), failures };
    }),
  };
}
