import type { App, RolloutOptions, RolloutResult, WaitOptions } from "./creel-types.ts";
import { CreelError, refuseUnknownKeys, unlessNotFound } from "./errors.ts";
import type { JobsClient } from "./jobs-client.ts";
import { RetryPolicy } from "./retry-policy.ts";
import { isRecord } from "./transport.ts";

interface Client {
  jobs: JobsClient;
  watch(id: string, options: WaitOptions): AsyncIterable<App>;
}

/** A lost server has answered before, with `started`, so it is waited for from the first request on. */
export async function waitForRollout(client: Client, started: App, options: RolloutOptions): Promise<RolloutResult> {
  refuseUnknownKeys("the options", options, ["onChange", "signal", "maxOutageMs"]);
  const { onChange, signal } = options;
  const awaited = isRecord(started) ? started.rollout : null;
  if (!awaited)
    throw new CreelError("invalid", "give the application that a service's deploy, rollback or restart has returned");
  const retryPolicy = new RetryPolicy(options);
  retryPolicy.answered();

  /** It may have ended just before the next began. */
  const resultOfEarlier = async ({ job }: App): Promise<RolloutResult["result"]> => {
    if (job === null || awaited.kind !== "deploy") return "superseded";
    const found = await client.jobs.get(job, { signal }).catch(unlessNotFound);
    const result = found?.versions.find(({ number }) => number === awaited.version)?.result;
    return result === "deployed" ? "succeeded" : "superseded";
  };

  return retryPolicy.call(async () => {
    let app = started;
    for await (app of client.watch(started.id, { maxOutageMs: 0, signal })) {
      retryPolicy.succeeded();
      if (app.rollout?.number !== awaited.number) return { result: await resultOfEarlier(app), app };
      await onChange?.(app);
      const { state } = app.rollout;
      if (state !== "rolling" && state !== "rollingBack") return { result: state, app };
    }
    return { result: "failed", app };
  });
}
