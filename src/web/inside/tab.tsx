import { useMemo, useRef } from "preact/hooks";
import { changed, go, links, numberParameter } from "../address.ts";
import { call, path } from "../api.ts";
import { nameOf } from "../containers/words.ts";
import { amount, percent, printable } from "../format.ts";
import { useLive, useRoute } from "../live.ts";
import { Chart } from "../parts/chart.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { App, Container, StatsHistory } from "../types.ts";
import { TerminalPanel } from "./terminal.tsx";

const offered = 100;

/** One running container's use of CPU and memory, and a terminal in it. */
export function InsideTab({ app }: { app: App }) {
  const wanted = numberParameter("container");
  const query = { live: "true", after: Math.max(0, (wanted ?? 0) - offered / 2), limit: offered };
  const found = useRoute<{ containers: Container[] }>(path`apps/${app.id}/containers`, query);
  const running = found.data?.containers.filter(({ startedAt }) => startedAt !== null) ?? [];
  // A container that ends stays on the page, with what its terminal has shown.
  const shown = useRef<Container>();
  if (!shown.current || shown.current.number !== (wanted ?? shown.current.number))
    shown.current = running.find(({ number }) => number === (wanted ?? number));
  const container = shown.current;
  if (!found.data) return <Pending of={found} />;
  if (!container)
    return (
      <Empty title={wanted === undefined ? "No container is running" : "That container is not running"}>
        The graphs and the terminal need a container that runs.{" "}
        <a href={links.logs(app.id, { container: wanted })}>Show the logs</a>
      </Empty>
    );
  const isRunning = running.some(({ id }) => id === container.id);
  return (
    <>
      <div class="toolbar">
        <select
          aria-label="Container"
          class="container"
          value={container.number}
          onChange={(event) => go(changed({ container: event.currentTarget.value }))}
        >
          {(isRunning ? running : [container, ...running]).map((each) => (
            <option key={each.id} value={each.number}>
              {nameOf(each, app)} on {printable(each.node)}
              {each === container && !isRunning && ", ended"}
            </option>
          ))}
        </select>
      </div>
      {isRunning && <UseCharts id={container.id} />}
      <TerminalPanel key={container.id} containerId={container.id} canOpen={isRunning} />
    </>
  );
}

function UseCharts({ id }: { id: string }) {
  const route = path`containers/${id}/stats`;
  const history = useLive(route, (signal) => call<StatsHistory>(route, { signal }));
  const times = useMemo(() => history.data?.samples.map(({ at }) => Date.parse(at) / 1000) ?? [], [history.data]);
  if (!history.data) return <Pending of={history} />;
  const { samples, limits } = history.data;
  if (samples.length === 0) return <p class="notice">Its node has given no figures.</p>;
  return (
    <div class="charts">
      {(["cpus", "mem"] as const).map((resource) => (
        <Chart
          key={id + resource}
          title={resource === "mem" ? "Memory in use" : "CPUs in use"}
          times={times}
          values={samples.map((sample) => sample[resource])}
          limits={samples.map(() => limits[resource])}
          leastTop={limits[resource]}
          colour="--accent"
          isBinary={resource === "mem"}
          format={(value) => amount(resource, value)}
          describe={(position) => {
            const [used, limit] = [samples[position]?.[resource] ?? 0, limits[resource]];
            const share = used > limit ? "above" : `${percent(used, limit)} of`;
            const bound = resource === "mem" ? "limit" : "share";
            return [amount(resource, used), `${share} its ${bound} of ${amount(resource, limit)}`];
          }}
        />
      ))}
    </div>
  );
}
