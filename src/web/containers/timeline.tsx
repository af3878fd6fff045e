import { changed, links, numberParameter, parameter } from "../address.ts";
import { call, path, withQuery } from "../api.ts";
import { serverNow } from "../clock.ts";
import { amount, clock, duration, fraction, number, printable, width } from "../format.ts";
import { useLive, useRoute } from "../live.ts";
import { Choices, CursorPager, cursor, Pager } from "../parts/controls.tsx";
import { Meter, NodeName, State, Swatch, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { App, Container, ContainerStats, Resource } from "../types.ts";
import { nameOf, outcomeOf } from "./words.ts";

const pageSize = 50;
const phases = { waiting: "Waiting", fetching: "Fetching files", running: "Running" };

interface Span {
  phase: keyof typeof phases;
  from: number;
  to: number;
}

/** Known only of an instance that was wanted from the start, or whose last attempt is on the same page. */
function wantedSince(container: Container, app: App, page: readonly Container[]): string | null | undefined {
  const { index, attempt, number } = container;
  if (attempt > 1) return page.find((other) => other.index === index && other.attempt === attempt - 1)?.finishedAt;
  return app.type === "batch" || number === 1 ? app.submittedAt : undefined;
}

function spansOf(container: Container, app: App, page: readonly Container[], now: number): Span[] {
  const { placedAt, startedAt, finishedAt, filesSeconds, state, exit } = container;
  const end = finishedAt === null ? now : Date.parse(finishedAt);
  const [placed, started] = [Date.parse(placedAt), startedAt === null ? end : Date.parse(startedAt)];
  // A container that is allocated to an ApplicationMaster still waits, until that AM starts it.
  const wasHeld =
    app.type === "yarn" &&
    (startedAt !== null || (state !== "starting" && !["launchFailed", "nodeFault"].includes(exit?.cause ?? "")));
  const launched = wasHeld ? Math.max(placed, started - (filesSeconds ?? 0) * 1000) : placed;
  const spans: Span[] = [
    { phase: "waiting", from: Date.parse(wantedSince(container, app, page) ?? placedAt), to: launched },
    { phase: "fetching", from: launched, to: started },
    { phase: "running", from: started, to: end },
  ];
  return spans.filter(({ from, to }) => to > from);
}

export function Timeline({ app }: { app: App }) {
  const [page, only] = [numberParameter("page") || 1, ["live", "failed"].find((each) => each === parameter("show"))];
  const query = only ? { [only]: "true", after: cursor() } : { after: (page - 1) * pageSize };
  const found = useRoute<{ containers: Container[] }>(
    path`apps/${app.id}/containers`,
    { ...query, limit: pageSize + 1 },
    1000,
  );
  if (!found.data) return <Pending of={found} />;
  if (app.containers === 0)
    return <Empty title={app.finishedAt === null ? "No container has been placed yet" : "It never had a container"} />;
  const containers = found.data.containers.slice(0, pageSize);
  const next = found.data.containers.length > pageSize ? String(containers.at(-1)?.number) : null;
  return (
    <>
      <div class="toolbar">
        <h2>
          Containers <span class="muted">{number(app.containers)}</span>
        </h2>
        <Choices label="Containers" name="show" options={{ All: "", "Not ended": "live", Failed: "failed" }} />
        <ul class="legend wide">
          {Object.entries(phases).map(([phase, words]) => (
            <li key={phase}>
              <Swatch colour={`var(--${phase})`} /> {words}
            </li>
          ))}
        </ul>
      </div>
      {containers.length > 0 ? (
        <Rows app={app} containers={containers} />
      ) : (
        <Empty title="No container to show">
          <a href={changed({ show: "", page: "", cursor: "" })}>Show all</a>
        </Empty>
      )}
      {only ? <CursorPager next={next} /> : <Pager page={page} size={pageSize} total={app.containers} />}
    </>
  );
}

function Rows({ app, containers }: { app: App; containers: readonly Container[] }) {
  const now = serverNow();
  const stats = useStats(app, containers);
  const rows = containers.map((container) => ({ container, spans: spansOf(container, app, containers, now) }));
  const times = rows.flatMap(({ container, spans }) => [
    Date.parse(container.placedAt),
    ...spans.flatMap(({ from, to }) => [from, to]),
  ]);
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const axis = (
    <span class="axis">
      <span>{clock(start)}</span>
      <span>+{duration(end - start)}</span>
    </span>
  );
  const columns = [
    [app.type === "mesos" ? "Task" : app.type === "yarn" ? "Container" : "Instance", "w-instance"],
    ...(app.job && app.type === "service" ? [["Version", "w-type wide"] as const] : []),
    ["Node", "w-queue wide"],
    ["State", "w-outcome"],
    [axis, "wide"],
    ["Run time", "w-figure end wider"],
    ["CPUs", "w-cpus wider"],
    ["Memory, now or at its peak", "w-memory wide"],
    [<span class="unseen">Logs</span>, "w-logs"],
  ] as const;
  return (
    <Table label="Containers" columns={columns}>
      {rows.map(({ container, spans }) => {
        const [state, words] = outcomeOf(container);
        const told = spans.map(({ phase, from, to }) => `${phases[phase]} ${duration(to - from)}`).join(", ");
        const ran = spans.find(({ phase }) => phase === "running");
        const use = stats.find(({ id }) => id === container.id);
        const { exit, resources: limits } = container;
        const inside = links.inside(app.id, { container: container.number });
        return (
          <tr key={container.id}>
            <td title={container.id}>
              <Truncated text={nameOf(container, app)} />
            </td>
            {app.job && app.type === "service" && <td class="wide">{container.version}</td>}
            <td class="wide">
              <a class="quiet" href={links.node(container.node)}>
                <NodeName name={container.node} shown={[container.node, ...container.ports.slice(0, 1)].join(":")} />
              </a>
            </td>
            <td title={printable(container.exit?.message ?? container.healthProblem ?? "")}>
              <State state={state}>{words}</State>
            </td>
            <td class="wide">
              <span class="track" role="img" aria-label={told} title={told}>
                {spans.map(({ phase, from, to }) => (
                  <i
                    key={phase}
                    class={phase}
                    style={{ left: width(from - start, end - start), width: width(to - from, end - start) }}
                  />
                ))}
              </span>
            </td>
            <td class="end wider">{ran && duration(ran.to - ran.from)}</td>
            <td class="wider" title="In use now">
              {!exit && (
                <a class="quiet" href={inside}>
                  <Use resource="cpus" used={use?.cpus} limit={limits.cpus} />
                </a>
              )}
            </td>
            <td class="wide" title={exit ? "Its peak" : "In use now"}>
              <Use resource="mem" used={exit ? exit.peakMem : use?.mem} limit={limits.mem} />
            </td>
            <td>
              <a
                class="row"
                href={links.logs(app.id, { container: container.number })}
                aria-label={`Logs of ${nameOf(container, app)}`}
              >
                Logs
              </a>
            </td>
          </tr>
        );
      })}
    </Table>
  );
}

function Use({ resource, used, limit }: { resource: Resource; used: number | null | undefined; limit: number }) {
  // Only memory ends a container at its limit.
  const isTight = resource === "mem" && fraction(used ?? 0, limit) > 0.9;
  return (
    <span class="peak">
      <Meter part={used ?? 0} whole={limit} colour={isTight ? "var(--bad)" : undefined} />
      <span>
        {typeof used === "number" ? amount(resource, used) : "–"}{" "}
        <span class="muted">of {amount(resource, limit)}</span>
      </span>
    </span>
  );
}

/** Of the containers on the page that have not ended. */
function useStats(app: App, containers: readonly Container[]): ContainerStats[] {
  const live = containers.filter(({ exit }) => !exit);
  const [route, query] = [path`apps/${app.id}/stats`, { after: (live[0]?.number ?? 1) - 1, limit: live.length }];
  const load = async (signal: AbortSignal) =>
    live.length === 0 ? [] : (await call<{ containers: ContainerStats[] }>(route, { query, signal })).containers;
  return useLive(withQuery(route, query), load, { keep: true }).data ?? [];
}
