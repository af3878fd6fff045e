import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreelClient } from "../../client/creel-client.ts";
import type { Job } from "../../client/creel-types.ts";
import { invalid } from "../../model/errors.ts";
import type { ClusterFlags } from "../commands/flags.ts";
import { connect } from "../connect.ts";
import type { LocalCluster } from "../daemon/local-cluster.ts";

/** Does the work on the cluster that the flags name. A temporary one is gone when this settles. */
export async function withCluster<T>(
  flags: ClusterFlags,
  job: Job,
  work: (client: CreelClient, gone?: AbortSignal) => Promise<T>,
): Promise<T> {
  if (!flags.local) {
    if (flags.config !== undefined) throw invalid("--config goes only with --local; a server has its own");
    return work(connect(flags));
  }
  if (flags.server !== undefined || flags.tokenFile !== undefined) {
    const flag = flags.server === undefined ? "--token-file" : "--server";
    throw invalid(`--local starts a cluster of its own, so it cannot go with ${flag}; remove one of the two`);
  }
  if (job.secrets?.length || job.imageSecret !== undefined) {
    const instead = job.imageSecret === undefined ? ", or give it those values with --env or --upload" : "";
    throw invalid(`--local starts a cluster of its own, which has no secrets; run the job on \`creel up\`${instead}`);
  }
  const cluster = await startFor(job, flags.config);
  const gone = new AbortController();
  try {
    return await Promise.race([
      work(new CreelClient({ url: cluster.url, actAs: flags.as }), gone.signal),
      cluster.failed,
    ]);
  } finally {
    gone.abort();
    await cluster.stop();
  }
}

/** A job that was written for a real cluster runs here unchanged: its queue is made for it, and its files fit the cache. */
async function startFor({ queue, files }: Job, config: string | undefined): Promise<LocalCluster> {
  const { startTemporaryCluster } = await import("../daemon/local-cluster.ts");
  // A name that no queue can have is left for the submission to refuse.
  const queues = /^(?!root$)[\w-]+(\.[\w-]+)*$/.test(queue ?? "") ? { [String(queue)]: {} } : undefined;
  if (config !== undefined || !(queues || files)) return startTemporaryCluster(config);
  const folder = await mkdtemp(join(tmpdir(), "creel-"));
  try {
    const path = join(folder, "creel.yaml");
    await writeFile(path, JSON.stringify({ queues, cache: { maxSize: "512T" } }));
    return await startTemporaryCluster(path);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
