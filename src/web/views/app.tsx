import { useEffect } from "preact/hooks";
import { isAppName } from "../../model/ids.ts";
import { address, go, links, useTitle } from "../address.ts";
import { call, path } from "../api.ts";
import { Failures } from "../containers/failures.tsx";
import { Timeline } from "../containers/timeline.tsx";
import { Trouble } from "../containers/trouble.tsx";
import { between, counted, dateAndTime, memory, number, printable, resources, sentence, shortId } from "../format.ts";
import { InsideTab } from "../inside/tab.tsx";
import { RolloutNotice } from "../jobs/rollout.tsx";
import { useLive } from "../live.ts";
import { LogsTab } from "../logs/tab.tsx";
import { OutputsTab } from "../outputs/tab.tsx";
import { Crumb, Tabs } from "../parts/controls.tsx";
import { AppState, Facts, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem, printableLines, Waiting } from "../parts/notices.tsx";
import type { App, Why } from "../types.ts";
import { AppActions } from "./app-actions.tsx";
import { Command, SpecTab } from "./spec.tsx";

export function AppView({ id, tab }: { id: string; tab: string | undefined }) {
  const showsSummary = !["logs", "outputs", "inside", "spec"].includes(tab ?? "");
  const route = path`apps/${id}/why`;
  // What a name means depends on who asks, and on when. So the page moves on to the id's address.
  const method = isAppName(id) ? "GET" : undefined;
  const why = useLive(route, (signal) => call<Why>(route, { method, signal }), { everyMs: 1000 });
  const foundId = isAppName(id) ? why.data?.app.id : undefined;
  useEffect(() => {
    if (foundId) go(links.app(foundId) + (tab ? path`/${tab}` : "") + address.value.search, { replace: true });
  }, [foundId]);
  useTitle(why.data?.app.name ?? id);
  if (!why.data && why.problem !== undefined)
    return (
      <Empty title={sentence(printable(why.problem))}>
        <a href={links.apps()}>Show all applications</a>
      </Empty>
    );
  if (!why.data || foundId) return <Pending of={why} />;
  const { app, waiting } = why.data;
  return (
    <>
      <div class="head">
        <div class="title">
          <Crumb href={links.apps()}>Applications</Crumb>
          <h1>
            <Truncated text={app.name || app.id} />
          </h1>
          <AppState app={app} />
          <code class="muted id">{app.id}</code>
        </div>
        <AppActions app={app} />
      </div>
      <Problem text={why.problem} />
      <Tabs label="Application" tabs={tabsOf(app, tab)} current={showsSummary ? "Summary" : sentence(tab ?? "")} />
      {showsSummary && <Summary app={app} waiting={waiting} />}
      {tab === "logs" && <LogsTab app={app} />}
      {tab === "outputs" && <OutputsTab app={app} />}
      {tab === "inside" && <InsideTab app={app} />}
      {tab === "spec" && <SpecTab app={app} />}
    </>
  );
}

const tabsOf = ({ id, type, finishedAt }: App, tab: string | undefined): Record<string, string> => ({
  Summary: links.app(id),
  Logs: links.logs(id),
  ...(type === "batch" && { Outputs: links.outputs(id) }),
  ...((finishedAt === null || tab === "inside") && { Inside: links.inside(id) }),
  ...((type === "batch" || type === "service") && { Spec: links.spec(id) }),
});

/** What is wrong comes first. */
function Summary({ app, waiting }: Why) {
  const hasEndedOtherwise = (app.state === "killed" || app.state === "stopping") && app.diagnostics;
  return (
    <>
      <RolloutNotice app={app} />
      <Trouble app={app} />
      {hasEndedOtherwise && <p class="notice diagnostics">{sentence(printableLines(app.diagnostics))}</p>}
      {waiting && <Waiting title={whoWaits(app)} why={waiting} />}
      {app.type === "batch" && app.instances.failed > 0 && app.instances.total > 1 && <Failures app={app} />}
      <AppFacts app={app} />
      {(app.type === "batch" || app.type === "service") && <Command app={app} />}
      <Timeline app={app} />
    </>
  );
}

function whoWaits({ type, instances: { waiting, running } }: App): string {
  if (type === "mesos") return "What limits its offers";
  const noun = type === "batch" || type === "service" ? "instance" : "container";
  return running === 0 ? "Why it waits" : `Why ${counted(waiting, noun)} ${waiting === 1 ? "waits" : "wait"}`;
}

function AppFacts({ app }: { app: App }) {
  const { total, ...counts } = app.instances;
  const instances = Object.entries(counts).flatMap(([state, count]) => (count > 0 ? `${number(count)} ${state}` : []));
  return (
    <Facts
      facts={{
        User: <a href={links.apps({ user: app.user })}>{printable(app.user)}</a>,
        Queue: <a href={links.apps({ queue: app.queue })}>{printable(app.queue)}</a>,
        Job: app.job && (
          <>
            <a href={links.job(app.job)}>{app.job}</a>,{" "}
            <a href={links.versions(app.job, { version: app.version })}>version {app.version}</a>
          </>
        ),
        Type: app.type,
        Instances: instances.join(", ") || number(total),
        Ready: app.type === "service" && app.finishedAt === null && number(app.ready),
        [app.type === "yarn" ? "ApplicationMaster" : "Each instance"]:
          app.type !== "mesos" && app.resources.mem > 0 && printable(resources(app.resources)),
        "Raised memory":
          app.raisedMem &&
          `A request for ${memory(app.raisedMem.from)} gets ${memory(app.raisedMem.to)}, by minimumAllocation`,
        Image: app.image && <Truncated text={app.image.name} />,
        Digest: app.image?.digest && <Truncated text={app.image.digest} />,
        "Reused instances": app.reused > 0 && number(app.reused),
        After: app.after.length > 0 && (
          <span class="chips">
            {app.after.map((id) => (
              <a key={id} class="chip" href={links.app(id)}>
                {shortId(id)}
              </a>
            ))}
          </span>
        ),
        Priority: app.priority !== 0 && app.priority,
        Submitted: dateAndTime(app.submittedAt),
        "Run time": between(app.startedAt, app.finishedAt),
        "Times out": app.finishedAt === null && app.deadline && dateAndTime(app.deadline),
        "Exit code": app.exitCode !== 0 && app.exitCode,
        Tags: app.tags.length > 0 && (
          <span class="chips">
            {app.tags.map((tag) => (
              <a key={tag} class="chip" href={links.apps({ tag })}>
                <Truncated text={tag} />
              </a>
            ))}
          </span>
        ),
      }}
    />
  );
}
