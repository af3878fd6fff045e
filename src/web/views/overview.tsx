import { useMemo } from "preact/hooks";
import { links, numberParameter, useTitle } from "../address.ts";
import { amount, counted, number, percent } from "../format.ts";
import { useRoute } from "../live.ts";
import { Chart } from "../parts/chart.tsx";
import { Choices } from "../parts/controls.tsx";
import { Facts } from "../parts/figures.tsx";
import { NoNodes, Pending } from "../parts/notices.tsx";
import type { AppPage, UsageHistory } from "../types.ts";
import { AppTable, NoApps } from "./app-table.tsx";
import { Attention } from "./attention.tsx";

const spans = { "10 min": "600", "1 hour": "", "6 hours": "21600", "1 day": "86400" };

export function Overview() {
  useTitle("Overview");
  const usage = useRoute<UsageHistory>("usage", { seconds: numberParameter("seconds") });
  const waiting = useRoute<AppPage>("apps", { state: "waiting", idle: "false", limit: 5 });
  const latest = useRoute<AppPage>("apps", { state: "running,stopping,succeeded,failed,killed", limit: 10 });
  const head = (
    <div class="head">
      <h1>Overview</h1>
      {usage.data?.now.nodes !== 0 && <Choices label="Time span" name="seconds" options={spans} />}
    </div>
  );
  if (!usage.data || !waiting.data || !latest.data)
    return (
      <>
        {head}
        <Pending of={{ problem: usage.problem ?? waiting.problem ?? latest.problem }} />
      </>
    );
  const { now } = usage.data;
  const hasNoApps = waiting.data.apps.length + latest.data.apps.length === 0;
  return (
    <>
      {head}
      <Attention hasInactiveNodes={now.activeNodes < now.nodes} />
      <Facts
        large
        facts={{
          "Running applications": <a href={links.apps({ state: "running" })}>{number(now.runningApps)}</a>,
          "Waiting applications": <a href={links.apps({ state: "waiting" })}>{number(now.waitingApps)}</a>,
          Containers: number(now.containers),
          "Active nodes": (
            <a href={links.nodes()}>
              {number(now.activeNodes)}{" "}
              <small class={now.activeNodes < now.nodes ? "warn" : undefined}>of {number(now.nodes)}</small>
            </a>
          ),
        }}
      />
      {now.nodes === 0 ? <NoNodes /> : <Charts usage={usage.data} />}
      {hasNoApps && now.nodes > 0 && <NoApps />}
      <Some title="Waiting" page={waiting.data} href={links.apps({ state: "waiting" })} />
      <Some title="Latest" page={latest.data} href={links.apps()} />
    </>
  );
}

function Some({ title, page, href }: { title: string; page: AppPage; href: string }) {
  if (page.apps.length === 0) return null;
  return (
    <>
      <div class="head">
        <h2>{title}</h2>
        {page.next !== null && <a href={href}>See all</a>}
      </div>
      <AppTable label={title} apps={page.apps} />
    </>
  );
}

function Charts({ usage }: { usage: UsageHistory }) {
  const { samples, times } = useMemo(() => {
    const samples = [...usage.steps.filter(({ at }) => at < usage.now.at), usage.now];
    return { samples, times: samples.map(({ at }) => Date.parse(at) / 1000) };
  }, [usage]);
  const sampleAt = (position: number) => samples[position] ?? usage.now;
  return (
    <div class="charts">
      {(["cpus", "mem"] as const).map((resource) => (
        <Chart
          key={resource}
          title={resource === "mem" ? "Memory" : "CPUs"}
          times={times}
          values={samples.map(({ used }) => used[resource])}
          limits={samples.map(({ capacity }) => capacity[resource])}
          colour="--accent"
          isBinary={resource === "mem"}
          format={(value) => amount(resource, value)}
          describe={(position) => {
            const [used, capacity] = [sampleAt(position).used[resource], sampleAt(position).capacity[resource]];
            return [percent(used, capacity), `${amount(resource, used)} of ${amount(resource, capacity)}`];
          }}
        />
      ))}
      <Chart
        title="Waiting work"
        times={times}
        values={samples.map(({ waitingInstances }) => waitingInstances)}
        colour="--waiting"
        format={number}
        describe={(position) => {
          const { waitingInstances: count, waitingApps } = sampleAt(position);
          return [
            number(count),
            `${count === 1 ? "instance" : "instances"}; ${counted(waitingApps, "waiting application")}`,
          ];
        }}
      />
    </div>
  );
}
