import { address, links, parameter, useTitle } from "../address.ts";
import { number } from "../format.ts";
import { useRoute } from "../live.ts";
import { Chip, Choices, CursorPager, cursor, filtered, Search } from "../parts/controls.tsx";
import { Ago, Table, Truncated, Until } from "../parts/figures.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import type { JobPage, NamedJob } from "../types.ts";
import { problemOf } from "./problem.ts";
import { describeRollout } from "./rollout.tsx";
import { RunState } from "./runs.tsx";
import { JobState } from "./state.tsx";

const columns = [
  ["Name"],
  ["State", "w-outcome"],
  ["User", "w-name wide"],
  ["Version", "w-type end wider"],
  ["Ready", "w-figure end wide"],
  ["Last run", "w-outcome wide"],
  ["Next run", "w-figure end wide"],
  ["Changed", "w-figure end wider"],
] as const;

export function JobsView() {
  useTitle("Jobs");
  const query = Object.fromEntries(["search", "type", "user"].map((name) => [name, parameter(name)]));
  // The address has dots between its cursors, and a name may have dots too, but never a tilde.
  const page = useRoute<JobPage>("jobs", { ...query, limit: 50, cursor: cursor()?.replaceAll("~", ".") });
  return (
    <>
      <div class="head">
        <h1>Jobs</h1>
        <a class="button" href={links.deploy()}>
          Deploy a job
        </a>
      </div>
      <div class="toolbar">
        <Search label="Search by name or user" />
        <Choices label="Type" name="type" options={{ All: "", Services: "service", Scheduled: "scheduled" }} />
        {query.user && <Chip without={{ user: "" }}>{`user: ${query.user}`}</Chip>}
      </div>
      {page.data ? <Results {...page.data} /> : <Pending of={page} />}
      {page.data && <Problem text={page.problem} />}
    </>
  );
}

function Results({ jobs, next }: JobPage) {
  if (jobs.length === 0 && address.value.search === "")
    return (
      <Empty title="No job has been deployed yet">
        A named job is a service, or a batch job with a schedule. <a href={links.deploy()}>Deploy one</a> here, or with{" "}
        <code>creel deploy -f job.yaml</code>
      </Empty>
    );
  if (jobs.length === 0)
    return (
      <Empty title="No job matches">
        <a href={links.jobs()}>Show all</a>
      </Empty>
    );
  return (
    <>
      <Table label="Jobs" columns={columns}>
        {jobs.map((job) => (
          <Row key={job.name} job={job} />
        ))}
      </Table>
      <CursorPager next={next?.replaceAll(".", "~") ?? null} />
    </>
  );
}

function Row({ job }: { job: NamedJob }) {
  const { name, user, type, version, versions, app, schedule, runs, nextTimes } = job;
  const [lastRun, newest] = [
    runs.findLast(({ outcome }) => outcome !== "queued" && outcome !== "skipped"),
    versions.at(-1),
  ];
  const rollout = app?.rollout?.state === "succeeded" ? undefined : app?.rollout;
  const aside = schedule ? `${schedule.cron} ${schedule.zone}` : rollout ? describeRollout(rollout) : problemOf(job);
  return (
    <tr>
      <td>
        <div class="named">
          <a class="row" href={links.job(name)}>
            <Truncated text={name} />
          </a>
          {aside && <Truncated class="muted aside" text={aside} />}
        </div>
      </td>
      <td>
        <JobState job={job} />
      </td>
      <td class="wide">
        <a class="quiet" href={filtered({ user })} tabIndex={-1}>
          <Truncated text={user} />
        </a>
      </td>
      <td class="end wider">{version}</td>
      <td class="end wide">{type === "service" && app && `${number(app.ready)} of ${number(app.instances.total)}`}</td>
      <td class="wide">{lastRun && <RunState run={lastRun} app={app} />}</td>
      <td class="end wide">{nextTimes[0] && <Until at={nextTimes[0]} />}</td>
      <td class="end wider muted">{newest && <Ago at={newest.createdAt} />}</td>
    </tr>
  );
}
