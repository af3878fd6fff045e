import { address, links, numberParameter, parameter, useTitle } from "../address.ts";
import { call, type Query } from "../api.ts";
import { serverNow } from "../clock.ts";
import { useLive, useQueues } from "../live.ts";
import { Chip, Choices, CursorPager, cursor, filtered, Search, Select } from "../parts/controls.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import type { AppPage } from "../types.ts";
import { AppTable, NoApps } from "./app-table.tsx";

const pageSize = 50;
const states = {
  All: "",
  Running: "running",
  Waiting: "waiting",
  Succeeded: "succeeded",
  Failed: "failed",
  Killed: "killed",
};
const periods = { "Any time": "", "Last hour": "1", "Last day": "24", "Last week": "168" };

type Found = AppPage & { isSearching: boolean };

/** The server searches a stretch of the history at a time, so a page may take several requests. */
async function fillPage(query: Query, signal: AbortSignal, show: (early: Found) => void): Promise<Found> {
  let found: Found = { apps: [], next: cursor() ?? null, isSearching: true };
  const hours = numberParameter("hours");
  const since = hours === undefined ? undefined : new Date(Math.max(0, serverNow() - hours * 3_600_000)).toISOString();
  while (found.isSearching) {
    const paging = { cursor: found.next, limit: pageSize - found.apps.length };
    const { apps, next } = await call<AppPage>("apps", { query: { ...query, since, ...paging }, signal });
    found = { apps: [...found.apps, ...apps], next, isSearching: next !== null && apps.length < paging.limit };
    show(found);
  }
  return found;
}

export function AppsView() {
  useTitle("Applications");
  const query = Object.fromEntries(["search", "state", "queue", "user", "tag"].map((name) => [name, parameter(name)]));
  if (query.state === "waiting") query.idle = "false";
  const found = useLive<Found>(address.value.search, (signal, show) => fillPage(query, signal, show), { keep: true });
  const queues = useQueues().data ?? [];
  return (
    <>
      <div class="head">
        <h1>Applications</h1>
      </div>
      <div class="toolbar">
        <Search label="Search by name, user, tag or id" />
        <Choices label="State" name="state" options={states} />
        <Choices label="Submitted" name="hours" options={periods} />
        <Select label="Queue" name="queue" any="All queues" values={queues.map(({ name }) => name)} />
        {["user", "tag"].map(
          (name) => query[name] && <Chip key={name} without={{ [name]: "" }}>{`${name}: ${query[name]}`}</Chip>,
        )}
      </div>
      {found.data ? <Results found={found.data} /> : <Pending of={found} />}
      {found.data && <Problem text={found.problem} />}
    </>
  );
}

function Results({ found: { apps, next, isSearching } }: { found: Found }) {
  if (apps.length === 0 && !isSearching) {
    if (address.value.search === "") return <NoApps />;
    return (
      <Empty title="No application matches">
        <a href={links.apps()}>Show all</a>
      </Empty>
    );
  }
  return (
    <>
      {apps.length > 0 && <AppTable label="Applications" apps={apps} narrowed={filtered} />}
      {isSearching ? (
        <p class="muted" role="status">
          Searching older applications…
        </p>
      ) : (
        <CursorPager next={next} />
      )}
    </>
  );
}
