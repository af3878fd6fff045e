import { Fragment } from "preact";
import type { OversizedJob, UsageReport } from "../../client/usage-client.ts";
import { isPartlyMeasured } from "../../model/usage-report.ts";
import { address, changed, numberParameter, parameter, useTitle } from "../address.ts";
import { call, callForBytes } from "../api.ts";
import { saveFile } from "../download.ts";
import { dateAndTime, number } from "../format.ts";
import { useAction, useLive, useRoute } from "../live.ts";
import { Chip, Choices, filtered, Pager } from "../parts/controls.tsx";
import { Facts, Swatch, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import { UsageChart } from "./chart.tsx";
import { groupColour, groupName, type Hours, hours, type Measure, measures } from "./hours.ts";
import { OversizedJobs } from "./oversized.tsx";
import { PeriodChoice, periodQuery } from "./period.tsx";

const everyMs = 10_000;
const pageSize = 25;
const groupings = { User: "", Queue: "queue", Tag: "tag" };
const charts = { CPU: "", Memory: "memGiBHours", GPU: "gpuHours" };
const allMeasures = Object.keys(measures) as Measure[];

export function UsageView() {
  useTitle("Usage");
  const period = periodQuery();
  const by = parameter("by");
  // Tags are summed over all users and queues, so each kind of report takes only its own filters.
  const filter = Object.fromEntries(
    (by === "tag" ? ["tag"] : ["user", "queue"]).map((name) => [name, parameter(name)]),
  );
  const query = { ...period, by, ...filter };
  const report = useRoute<UsageReport>("usage/report", { ...query, steps: "true" }, everyMs);
  const isNarrowed = Boolean(filter.queue || filter.tag);
  const oversized = useLive(
    address.value.search,
    async (signal) =>
      isNarrowed
        ? { jobs: [] }
        : call<{ jobs: OversizedJob[] }>("usage/oversized", { query: { ...period, user: filter.user }, signal }),
    { everyMs, keep: true },
  );
  const download = useAction();
  const saveCsv = async (): Promise<void> =>
    saveFile(`usage-by-${by || "user"}.csv`, await callForBytes("usage/report.csv", { query }));
  return (
    <>
      <div class="head">
        <h1>Usage</h1>
        <button type="button" disabled={download.busy || !report.data} onClick={() => download.run(saveCsv)}>
          Download CSV
        </button>
      </div>
      <div class="toolbar">
        <PeriodChoice shown={report.data} />
        <Choices label="Group by" name="by" options={groupings} />
        <Choices label="Chart" name="chart" options={charts} />
        {Object.entries(filter).map(
          ([name, value]) => value && <Chip key={name} without={{ [name]: "" }}>{`${name}: ${value}`}</Chip>,
        )}
      </div>
      <Problem text={download.problem} />
      {report.data ? <Report report={report.data} /> : <Pending of={report} />}
      {report.data && <OversizedJobs jobs={oversized.data?.jobs ?? []} />}
    </>
  );
}

function Report({ report }: { report: UsageReport }) {
  const { total, groups, since, recordedSince, complete } = report;
  const beginning = recordedSince && recordedSince > since && `The record begins at ${dateAndTime(recordedSince)}. `;
  if (groups.length === 0)
    return (
      <Empty title="Nothing ran in this period">
        {beginning}The hours that each user, queue and tag has had are summed up here.
      </Empty>
    );
  const charted = allMeasures.find((each) => each === parameter("chart")) ?? "cpuHours";
  const shown = allMeasures.filter((measure) => total[measure].allocated > 0 || measure === charted);
  const hasPartial = groups.some((group) => shown.some((measure) => isPartlyMeasured(group[measure])));
  const facts = shown.map((measure) => [
    measures[measure],
    <Fragment key={measure}>
      {hours(total[measure].allocated)} <small>{describeUse(total[measure])}</small>
    </Fragment>,
  ]);
  return (
    <>
      <Facts large facts={Object.fromEntries(facts)} />
      <UsageChart report={report} measure={charted} />
      <Groups report={report} shown={shown} charted={charted} />
      {(beginning || hasPartial || !complete) && (
        <p class="muted">
          {beginning}
          {!complete && `These are the ${number(groups.length)} largest of many tags. `}
          {hasPartial && "* Only a part of the time was measured, so the real use may be higher."}
        </p>
      )}
    </>
  );
}

const describeUse = ({ used, measured }: Hours): string =>
  used === null ? "use not measured" : `${Math.round((used / (measured || 1)) * 100)}% used`;

function Groups({
  report: { by, groups },
  shown,
  charted,
}: {
  report: UsageReport;
  shown: Measure[];
  charted: Measure;
}) {
  const page = Math.max(1, numberParameter("page") ?? 1);
  const first = (page - 1) * pageSize;
  // A narrow screen has only the columns of the chart.
  const classOf = (measure: Measure): string => (measure === charted ? "end" : "end wide");
  const columns = shown.flatMap((measure) => [
    [measures[measure], `w-name ${classOf(measure)}`] as const,
    ["Used", `w-queue ${classOf(measure)}`] as const,
  ]);
  // A user's hours are then shown by queue, and a queue's by user.
  const closerLook = (name: string): string =>
    by === "tag" ? changed({ tag: name, page: "" }) : filtered({ [by]: name, by: by === "user" ? "queue" : "" });
  return (
    <>
      <Table label={`Usage by ${by}`} columns={[[{ user: "User", queue: "Queue", tag: "Tag" }[by]], ...columns]}>
        {groups.slice(first, first + pageSize).map((group, place) => (
          <tr key={group.name}>
            <td>
              <a class="row keyed" href={closerLook(group.name)}>
                <Swatch colour={groupColour(first + place)} />
                <Truncated text={groupName(group.name)} />
              </a>
            </td>
            {shown.map((measure) => {
              const { allocated, used } = group[measure];
              return (
                <Fragment key={measure}>
                  <td class={classOf(measure)}>{hours(allocated)}</td>
                  <td class={`${classOf(measure)} muted`}>
                    {used === null ? "not measured" : hours(used) + (isPartlyMeasured(group[measure]) ? "*" : "")}
                  </td>
                </Fragment>
              );
            })}
          </tr>
        ))}
      </Table>
      <Pager page={page} size={pageSize} total={groups.length} />
    </>
  );
}
