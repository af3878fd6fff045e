import { links } from "../address.ts";
import { clock, counted, dateAndTime, number, printable, shortId } from "../format.ts";
import { Ago, State, Table, Until } from "../parts/figures.tsx";
import { Empty } from "../parts/notices.tsx";
import type { App, NamedJob } from "../types.ts";

type Run = NamedJob["runs"][number];

const columns = [
  ["Due"],
  ["Result", "w-outcome"],
  ["Id", "w-id"],
  ["Version", "w-type end wider"],
  ["Started", "w-figure end wide"],
] as const;

/** `app` is the job's live run. */
export function RunState({ run: { outcome, state, appId }, app }: { run: Run; app: App | null }) {
  return <State state={outcome === "started" ? (state ?? (app?.id === appId ? app.state : "running")) : outcome} />;
}

function remarkOn({ outcome, count, dueAt, lastDueAt, message }: Run): string {
  const cause = {
    started: "",
    refused: message,
    queued: "it waits for the run before it",
    skipped: "the run before had not ended",
    missed: "the server was away",
  }[outcome];
  if (count === 1 || lastDueAt === null) return cause;
  const isSameDay = new Date(lastDueAt).toDateString() === new Date(dueAt ?? 0).toDateString();
  return `${count === null ? "many times" : counted(count, "time")} until ${(isSameDay ? clock : dateAndTime)(lastDueAt)}: ${cause}`;
}

export function Runs({ job }: { job: NamedJob }) {
  return (
    <div class="pair runs">
      {job.runs.length === 0 ? (
        <Empty title="It has not run yet">Each run is listed here, with the times that were skipped or missed.</Empty>
      ) : (
        <Table label="Runs" columns={columns}>
          {job.runs.toReversed().map((run) => (
            <tr key={run.dueAt ?? run.appId}>
              <td>
                <div class="named">
                  <span class="figures">{run.dueAt === null ? "By request" : dateAndTime(run.dueAt)}</span>
                  <span class="remark">{printable(remarkOn(run))}</span>
                </div>
              </td>
              <td>
                <RunState run={run} app={job.app} />
              </td>
              <td>
                {run.appId && (
                  <a class="row" href={links.app(run.appId)} title={run.appId}>
                    {shortId(run.appId)}
                  </a>
                )}
              </td>
              <td class="end wider">{run.version !== null && number(run.version)}</td>
              <td class="end wide muted">{run.startedAt && <Ago at={run.startedAt} />}</td>
            </tr>
          ))}
        </Table>
      )}
      {job.paused ? (
        <Empty title="It is paused">No time falls due until it is resumed.</Empty>
      ) : (
        <NextTimes times={job.nextTimes} />
      )}
    </div>
  );
}

export function NextTimes({ times }: { times: readonly string[] }) {
  return (
    <Table label="Next runs" columns={[["Next runs, in your time"], ["Due", "w-figure end"]]}>
      {times.map((at) => (
        <tr key={at}>
          <td class="figures">{dateAndTime(at)}</td>
          <td class="end muted">
            <Until at={at} />
          </td>
        </tr>
      ))}
    </Table>
  );
}
