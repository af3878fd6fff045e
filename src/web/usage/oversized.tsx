import type { OversizedJob } from "../../client/usage-client.ts";
import { tooLargeIn } from "../../model/sizing.ts";
import { links } from "../address.ts";
import { counted, memory } from "../format.ts";
import { Table, Truncated } from "../parts/figures.tsx";
import { hours } from "./hours.ts";

const columns = [
  ["Job"],
  ["User", "w-queue wide"],
  ["Asks for"],
  ["Used at most", "wide"],
  ["Ask for"],
  ["Hours run", "w-figure end wider"],
] as const;

function amounts(job: OversizedJob, size: OversizedJob["peak"]): string {
  return tooLargeIn(job)
    .map((name) => (name === "mem" ? memory(size.mem ?? 0) : counted(size[name] ?? 0, name === "cpus" ? "CPU" : "GPU")))
    .join(", ");
}

export function OversizedJobs({ jobs }: { jobs: readonly OversizedJob[] }) {
  if (jobs.length === 0) return null;
  return (
    <>
      <div class="head">
        <h2>Jobs that ask for far more than they use</h2>
      </div>
      <Table label="Oversized jobs" columns={columns}>
        {jobs.map((job) => (
          <tr key={JSON.stringify([job.user, job.name, job.asked])}>
            <td>
              <a class="row" href={links.app(job.appId)}>
                <Truncated text={job.name} />
              </a>
            </td>
            <td class="wide">
              <Truncated text={job.user} />
            </td>
            <td>
              <Truncated text={amounts(job, job.asked)} />
            </td>
            <td class="wide muted">
              <Truncated text={amounts(job, job.peak)} />
            </td>
            <td>
              <Truncated text={amounts(job, job.suggested)} />
            </td>
            <td class="end wider">{hours(job.hours)}</td>
          </tr>
        ))}
      </Table>
    </>
  );
}
