import { useEffect } from "preact/hooks";
import { isAppName } from "../../model/ids.ts";
import { limits } from "../../model/limits.ts";
import { address, go, links, useTitle } from "../address.ts";
import { call, path } from "../api.ts";
import { between, counted, dateAndTime, memory, number, printable, resources, sentence, shortId } from "../format.ts";
import { InsideTab } from "../inside/tab.tsx";
import { Restart } from "../jobs/actions.tsx";
import { RolloutNotice } from "../jobs/rollout.tsx";
import { useLive } from "../live.ts";
import { LogsTab } from "../logs/tab.tsx";
import { OutputsTab } from "../outputs/tab.tsx";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Facts, State, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem, printableLines, Waiting } from "../parts/notices.tsx";
import type { App, Why } from "../types.ts";
import { Failures } from "./failures.tsx";
import { SpecTab } from "./spec.tsx";
import { Timeline } from "./timeline.tsx";

export function AppView({ id, tab }: { id: string; tab: string | undefined }) {
  const showsContainers = !["logs", "outputs", "inside", "spec"].includes(tab ?? "");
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
        <a href={links.apps()}>Show all</a>
      </Empty>
    );
  if (!why.data || foundId) return <Pending of={why} />;
  const { app, waiting } = why.data;
  return (
    <>
      <div class="head">
        <div class="title">
          <h1>
            <Truncated text={app.name || app.id} />
          </h1>
          <State state={app.state} />
          <code class="muted id">{app.id}</code>
        </div>
        <Actions app={app} />
      </div>
      <Problem text={why.problem} />
      {showsContainers && <RolloutNotice app={app} />}
      {showsContainers && <AppFacts app={app} />}
      {showsContainers && waiting && <Waiting title={whoWaits(app)} why={waiting} />}
      {showsContainers &&
        !waiting &&
        app.state !== "succeeded" &&
        app.state !== "running" &&
        app.reason !== "deployFailed" &&
        app.diagnostics && (
          <p class={`notice diagnostics ${app.state === "failed" ? "bad" : ""}`}>
            {sentence(printableLines(app.diagnostics))}
          </p>
        )}
      {showsContainers && app.type === "batch" && app.instances.failed > 0 && app.instances.total > 1 && (
        <Failures app={app} />
      )}
      <nav class="tabs" aria-label="Application">
        <a href={links.app(app.id)} aria-current={showsContainers ? "page" : undefined}>
          Containers <span class="muted">{number(app.containers)}</span>
        </a>
        <a href={links.logs(app.id)} aria-current={tab === "logs" ? "page" : undefined}>
          Logs
        </a>
        {app.type === "batch" && (
          <a href={links.outputs(app.id)} aria-current={tab === "outputs" ? "page" : undefined}>
            Outputs
          </a>
        )}
        {(app.finishedAt === null || tab === "inside") && (
          <a href={links.inside(app.id)} aria-current={tab === "inside" ? "page" : undefined}>
            Inside
          </a>
        )}
        {(app.type === "batch" || app.type === "service") && (
          <a href={links.spec(app.id)} aria-current={tab === "spec" ? "page" : undefined}>
            Spec
          </a>
        )}
      </nav>
      {showsContainers && <Timeline app={app} />}
      {tab === "logs" && <LogsTab app={app} />}
      {tab === "outputs" && <OutputsTab app={app} />}
      {tab === "inside" && <InsideTab app={app} />}
      {tab === "spec" && <SpecTab app={app} />}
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
        [app.type === "yarn" ? "Its master" : "Each instance"]:
          app.type !== "mesos" && app.resources.mem > 0 && printable(resources(app.resources)),
        Raised:
          app.raisedMem &&
          `A request for ${memory(app.raisedMem.from)} gets ${memory(app.raisedMem.to)}, by minimumAllocation`,
        Image: app.image && <Truncated text={app.image.name} />,
        Digest: app.image?.digest && <Truncated text={app.image.digest} />,
        Reused: app.reused > 0 && number(app.reused),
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

function Reruns({ app }: { app: App }) {
  const rerun = (failed: boolean) => async () => {
    const { id } = await call<{ id: string }>("app-ids", { method: "POST" });
    await call(path`apps/${app.id}/reruns`, { method: "POST", body: { id, failed } });
    go(links.app(id));
  };
  return (
    <div class="actions">
      {app.state !== "succeeded" && app.instances.succeeded > 0 && (
        <ConfirmButton verb="Rerun failed" question="Run the instances that did not succeed?" act={rerun(true)}>
          <p>The others keep their outputs, in a new application.</p>
        </ConfirmButton>
      )}
      <ConfirmButton verb="Rerun" question="Run this job again?" act={rerun(false)}>
        <p>It becomes a new application.</p>
      </ConfirmButton>
    </div>
  );
}

function Actions({ app }: { app: App }) {
  if (app.finishedAt !== null && app.type === "batch") return <Reruns app={app} />;
  if (app.state !== "waiting" && app.state !== "running") return null;
  const name = `“${printable(app.name.slice(0, 60) || app.id)}”`;
  const scale = (fields: FormData) =>
    call(path`apps/${app.id}/scale`, { method: "POST", body: { instances: Number(fields.get("instances")) } });
  return (
    <div class="actions">
      {/* A framework names its page itself, so the address may be anything. */}
      {app.url !== null && /^https?:\/\//i.test(app.url) && (
        <a class="button" href={app.url} target="_blank" rel="noopener noreferrer">
          {app.finishedAt === null ? "Open its UI" : "Open its history"}
        </a>
      )}
      {app.type === "service" && (
        <ConfirmButton verb="Scale" question={`Scale ${name}`} act={scale}>
          <label>
            Instances
            <input
              name="instances"
              type="number"
              min="0"
              max={limits.instances}
              required
              defaultValue={String(app.instances.total)}
              onFocus={(event) => event.currentTarget.select()}
            />
          </label>
        </ConfirmButton>
      )}
      <Restart app={app} />
      <ConfirmButton
        harms
        verb="Kill"
        question={`Kill ${name}?`}
        act={() => call(path`apps/${app.id}/kill`, { method: "POST" })}
      >
        <p>
          This ends {printable(app.user)}'s application, with {counted(app.instances.running, "running container")}. Its
          logs are kept.
        </p>
      </ConfirmButton>
    </div>
  );
}
