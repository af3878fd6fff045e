import { links } from "../address.ts";
import { call } from "../api.ts";
import { counted } from "../format.ts";
import { problemOf } from "../jobs/problem.ts";
import { useLive, useRoute } from "../live.ts";
import { LossPaused } from "../nodes/loss-paused.tsx";
import type { ClusterMap, JobPage } from "../types.ts";

const everyMs = 10_000;
const jobsShown = 5;

/** The nodes and the named jobs that somebody should look at. */
export function Attention({ hasInactiveNodes }: { hasInactiveNodes: boolean }) {
  const readMap = async (signal: AbortSignal) =>
    hasInactiveNodes ? call<ClusterMap>("map", { query: { limit: 0 }, signal }) : undefined;
  const map = useLive(String(hasInactiveNodes), readMap, { everyMs: 5000 }).data;
  const nodes = (["lost", "disconnected", "unhealthy"] as const).flatMap((state) => {
    const count = map?.states[state];
    return count ? { state, count } : [];
  });
  const jobs = (useRoute<JobPage>("jobs", { limit: 200 }, everyMs).data?.jobs ?? []).flatMap((job) => {
    const problem = problemOf(job);
    return problem ? { name: job.name, problem } : [];
  });
  if (nodes.length + jobs.length === 0) return null;
  return (
    <>
      <LossPaused nodes={map?.lossPaused ?? 0} />
      <section class="notice warn" aria-label="Needs attention">
        <h2>Needs attention</h2>
        <ul>
          {nodes.map(({ state, count }) => (
            <li key={state}>
              <a href={links.nodes({ state })}>{counted(count, "node")}</a> {count === 1 ? "is" : "are"} {state}.
            </li>
          ))}
          {jobs.slice(0, jobsShown).map(({ name, problem }) => (
            <li key={name}>
              <a href={links.job(name)}>{name}</a>: {problem}.
            </li>
          ))}
          {jobs.length > jobsShown && (
            <li>
              And <a href={links.jobs()}>{counted(jobs.length - jobsShown, "more job")}</a>.
            </li>
          )}
        </ul>
      </section>
    </>
  );
}
