import { CreelError } from "../../client/errors.ts";
import { links, useTitle } from "../address.ts";
import { call, path } from "../api.ts";
import { Trouble } from "../containers/trouble.tsx";
import { dateAndTime, number, printable, resources, sentence, shortId } from "../format.ts";
import { useLive } from "../live.ts";
import { Crumb, Tabs } from "../parts/controls.tsx";
import { Facts, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem, printableLines, Waiting } from "../parts/notices.tsx";
import type { NamedJob, Why } from "../types.ts";
import { JobActions } from "./actions.tsx";
import { Instances } from "./instances.tsx";
import { RolloutNotice } from "./rollout.tsx";
import { Runs } from "./runs.tsx";
import { JobState } from "./state.tsx";
import { Versions } from "./versions.tsx";

const overlaps = { skip: "The new run is skipped", queue: "The new run waits", replace: "The old run is killed" };

/** The job lacks the reason why its application waits, and the whole application once that has ended. */
async function readJob(name: string, signal: AbortSignal): Promise<{ job: NamedJob; why?: Why }> {
  const job = await call<NamedJob>(path`jobs/${name}`, { signal });
  const needsMore = job.app ? job.app.instances.waiting > 0 : job.type === "service";
  if (!needsMore || job.appId === null) return { job };
  try {
    return { job, why: await call<Why>(path`apps/${job.appId}/why`, { signal }) };
  } catch (error) {
    // A job outlasts the history of its applications.
    if (error instanceof CreelError && error.code === "notFound") return { job };
    throw error;
  }
}

export function JobView({ name, tab }: { name: string; tab: string | undefined }) {
  useTitle(name);
  const found = useLive(name, (signal) => readJob(name, signal), { everyMs: 1000 });
  if (found.problem !== undefined && (!found.data || found.isGone))
    return (
      <Empty title={found.isGone ? `There is no job named “${printable(name)}”` : sentence(printable(found.problem))}>
        <a href={links.jobs()}>Show all jobs</a>
      </Empty>
    );
  if (!found.data) return <Pending of={found} />;
  const { job, why } = found.data;
  const showsVersions = tab === "versions";
  return (
    <>
      <div class="head">
        <div class="title">
          <Crumb href={links.jobs()}>Jobs</Crumb>
          <h1>
            <Truncated text={job.name} />
          </h1>
          <JobState job={job} />
          <span class="muted">version {job.version}</span>
        </div>
        <JobActions job={job} />
      </div>
      <Problem text={found.problem} />
      <Tabs
        label="Job"
        tabs={{ Summary: links.job(name), Versions: links.versions(name) }}
        current={showsVersions ? "Versions" : "Summary"}
      />
      {showsVersions ? <Versions job={job} /> : <Summary job={job} why={why} />}
    </>
  );
}

/** What is wrong comes first. */
function Summary({ job, why }: { job: NamedJob; why?: Why }) {
  const app = job.app ?? why?.app;
  return (
    <>
      {app && <RolloutNotice app={app} />}
      {job.app && <Trouble app={job.app} />}
      {app?.finishedAt && app.reason !== "deployFailed" && (
        <p class="notice diagnostics">{sentence(printableLines(app.diagnostics))}. A deploy starts it again.</p>
      )}
      {why?.waiting && (
        <Waiting title={job.type === "service" ? "Why an instance waits" : "Why its run waits"} why={why.waiting} />
      )}
      <JobFacts job={job} />
      <div class="head">
        <h2>{job.type === "service" ? "Instances" : "Runs"}</h2>
      </div>
      {job.type === "service" ? <Instances job={job} /> : <Runs job={job} />}
    </>
  );
}

function JobFacts({ job: { user, type, appId, app, expose, schedule, createdAt } }: { job: NamedJob }) {
  const service = type === "service" ? app : null;
  return (
    <Facts
      facts={{
        User: <a href={links.jobs({ user })}>{printable(user)}</a>,
        Application: type === "service" && appId && <a href={links.app(appId)}>{shortId(appId)}</a>,
        Queue: service && <a href={links.apps({ queue: service.queue })}>{printable(service.queue)}</a>,
        Ready: service && `${number(service.ready)} of ${number(service.instances.total)}`,
        "Each instance": service && printable(resources(service.resources)),
        Image: service?.image && <Truncated text={service.image.name} />,
        "Exposed at": expose && `${location.hostname}:${expose}`,
        Schedule: schedule && <code>{printable(schedule.cron)}</code>,
        "Time zone": schedule && printable(schedule.zone),
        "If runs overlap": schedule && overlaps[schedule.overlap],
        Created: dateAndTime(createdAt),
      }}
    />
  );
}
