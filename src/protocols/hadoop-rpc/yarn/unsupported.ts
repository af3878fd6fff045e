import type { Methods } from "../transport/dispatcher.ts";
import { type YarnClass, YarnRefusal } from "./errors.ts";

/** YARN's other methods. They fail with a class on which a client gives up even when it has other servers to try. */
function refusing(advice: Record<string, string>, yarnClass: YarnClass = "YarnException"): Methods<unknown> {
  return Object.fromEntries(
    Object.entries(advice).flatMap(([names, text]) =>
      names
        .split(" ")
        .map((name) => [name, () => Promise.reject(new YarnRefusal(yarnClass, `${name} is not supported: ${text}`))]),
    ),
  );
}

export const unsupportedClientCalls = {
  ...refusing({
    "getDelegationToken renewDelegationToken cancelDelegationToken":
      "`creel env` writes tokens, which last as long as their Creel token",
    "getNewReservation submitReservation updateReservation deleteReservation listReservations":
      "use a queue with a guarantee",
    "getNodeToLabels getLabelsToNodes getClusterNodeAttributes getAttributesToNodes getNodesToAttributes":
      "each node's report has its labels and attributes",
    "failApplicationAttempt signalToContainer": "only a whole application can be killed",
  }),
  // DistributedShell always asks, and goes on only after this exception.
  ...refusing({ "getResourceProfiles getResourceProfile": "ask for a size" }, "YARNFeatureNotEnabledException"),
};

export const unsupportedNodeCalls = refusing({
  "increaseContainersResource updateContainer localize reInitializeContainer restartContainer rollbackLastReInitialization commitLastReInitialization":
    "a container does not change once it is started; ask for a new one",
  "signalToContainer getLocalizationStatuses": "an AM can start and stop its containers, and read their status",
});
