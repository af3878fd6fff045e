import type { Logger } from "pino";
import type { NodeServices } from "../../link/node-port.ts";
import type { MapReduceShuffle } from "./mapreduce/service.ts";
import type { ShuffleApps } from "./shuffle-apps.ts";
import type { SparkShuffleOnDemand } from "./spark/on-demand.ts";

/** Each is loaded at its first request: the agent forks, and so has to stay small. */
export function shuffleServices(
  apps: ShuffleApps,
  spark: SparkShuffleOnDemand,
  log: Logger,
): Omit<NodeServices, "takeHistory"> {
  let mapReduce: Promise<MapReduceShuffle> | undefined;
  return {
    sparkShuffle: (socket) => spark.serve(socket),
    async mapOutput(request, response) {
      mapReduce ??= import("./mapreduce/service.ts").then(({ MapReduceShuffle }) => new MapReduceShuffle(apps, log));
      await (await mapReduce).serve(request, response);
    },
  };
}
