import { links, useTitle } from "../address.ts";
import { counted, duration, memory, number, percent, printable, queueColour, resources, width } from "../format.ts";
import { useRoute } from "../live.ts";
import { State, Swatch, Table, Truncated } from "../parts/figures.tsx";
import { Pending } from "../parts/notices.tsx";
import type { Queue, QueueList } from "../types.ts";

const titles = { cpus: "CPUs", mem: "Memory", gpus: "GPUs" } as const;
type Resource = keyof typeof titles;
type Capacity = QueueList["capacity"];

const amount = (resource: Resource, value: number): string => (resource === "mem" ? memory : number)(value);
const barsFor = ({ gpus }: Capacity): Resource[] => (gpus > 0 ? ["cpus", "mem", "gpus"] : ["cpus", "mem"]);

const appColumns = [
  ["Running apps", "w-name end wide"],
  ["Waiting apps", "w-name end wide"],
] as const;

const columnsFor = (capacity: Capacity) =>
  [
    ["Queue", "w-tree roomy"],
    ...barsFor(capacity).map((resource) => [titles[resource]] as const),
    ["Weight", "w-type end wider"],
    ...appColumns,
  ] as const;

const userColumns = [
  ["User", "w-tree"],
  ["Queue", "w-queue wide"],
  ["In use"],
  ["Recent use", "w-figure end"],
  ...appColumns,
] as const;
const mostUsers = 200;

export function QueuesView() {
  useTitle("Queues");
  const list = useRoute<QueueList>("queues");
  const { queues = [], capacity } = list.data ?? {};
  return (
    <>
      <div class="head">
        <h1>Queues</h1>
        <ul class="legend">
          <li>
            <Swatch colour="var(--muted)" /> in use
          </li>
          <li>
            <i class="swatch wanted" /> asked for
          </li>
          <li>
            <i class="swatch guarantee" /> guarantee
          </li>
          <li>
            <Swatch colour="var(--track)" /> up to the maximum
          </li>
        </ul>
      </div>
      {capacity?.cpus === 0 && (
        <p class="notice warn">
          <span>
            The cluster has no capacity, so every share of it is zero. Guarantees and maximums show once{" "}
            <a href={links.nodes()}>a node</a> has joined.
          </span>
        </p>
      )}
      {capacity ? (
        <Table label="Queues" columns={columnsFor(capacity)}>
          {queues.map((queue) => (
            <Row key={queue.name} queue={queue} capacity={capacity} colour={queueColour(queue.name, queues)} />
          ))}
        </Table>
      ) : (
        <Pending of={list} />
      )}
      {queues.length === 1 && (
        <p class="muted">
          To share the cluster among teams, list <code>queues</code> in creel.yaml, or bring YARN's along with{" "}
          <code>creel config import DIR</code>.
        </p>
      )}
      <Users queues={queues} />
    </>
  );
}

function Users({ queues }: { queues: Queue[] }) {
  const rows = queues
    .flatMap(({ name, users }) => users.map((user) => ({ queue: name, ...user })))
    .sort((a, b) => b.used.cpus - a.used.cpus || b.recentShare - a.recentShare);
  if (rows.length === 0) return null;
  return (
    <>
      <div class="head">
        <h2>Users</h2>
      </div>
      <Table label="Users" columns={userColumns}>
        {rows.slice(0, mostUsers).map(({ queue, user, used, recentShare, runningApps, waitingApps }) => (
          <tr key={`${queue} ${user}`}>
            <td>
              <a class="row keyed" href={links.apps({ queue, user })} title={printable(`${user} in ${queue}`)}>
                <Swatch colour={queueColour(queue, queues)} /> <span class="cut">{printable(user)}</span>
              </a>
            </td>
            <td class="wide">
              <Truncated text={queue} />
            </td>
            <td class="wraps">{printable(resources({ ...used, ports: 0 }))}</td>
            <td class="end">{percent(recentShare, 1)}</td>
            <td class="end wide">{number(runningApps)}</td>
            <td class="end wide">{number(waitingApps)}</td>
          </tr>
        ))}
      </Table>
      <p class="muted">
        Recent use is the part of the queue's maximum that the user has recently held. In a full queue, those with less
        go first.
        {rows.length > mostUsers && ` These are the ${mostUsers} of ${number(rows.length)} who hold the most CPUs.`}
      </p>
    </>
  );
}

/** Those that no bar shows. */
function limitsOf(queue: Queue, capacity: Capacity): string[] {
  const { maxRunningApps, maxRunningAppsPerUser, maxPriority, maxTimeoutSeconds } = queue;
  const custom = Object.entries(capacity.custom).map(([name, whole]) => {
    const [used = 0, guaranteed = 0, max = 0, each = 0] = [
      queue.used,
      queue.guaranteed,
      queue.max,
      queue.maxPerUser ?? queue.max,
    ].map((amounts) => new Map(Object.entries(amounts.custom)).get(name));
    const limits = [
      guaranteed > 0 && `${guaranteed} guaranteed`,
      max < whole && `at most ${max}`,
      each < max && `${each} for each user`,
    ].filter(Boolean);
    return (used > 0 || limits.length > 0) && [`${name}: ${used} in use`, ...limits].join(", ");
  });
  return [
    maxRunningApps !== null && `at most ${number(maxRunningApps)} running`,
    maxRunningAppsPerUser !== null && `${number(maxRunningAppsPerUser)} running for each user`,
    maxPriority !== null && `priority up to ${maxPriority}`,
    maxTimeoutSeconds !== null && `runs up to ${duration(maxTimeoutSeconds * 1000).replace(/ 0[hms]$/, "")}`,
    ...custom,
  ].flatMap((limit) => limit || []);
}

/** Which of its own limits the queue has reached, if any. */
function limitReached({ limitsReached, used, max }: Queue, capacity: Capacity): string {
  const told = limitsReached.map(
    ({ limit, apps }) => `${limit === "max" ? "Its maximum" : limit} holds back ${counted(apps, "application")}`,
  );
  const isFull = barsFor(capacity).some(
    (resource) => used[resource] > 0 && used[resource] >= max[resource] && max[resource] < capacity[resource],
  );
  return told.join("; ") || (isFull ? "At its maximum" : "");
}

function Row({ queue, capacity, colour }: { queue: Queue; capacity: Capacity; colour: string }) {
  const { name, preempt, submit, admins } = queue;
  const parts = name.split(".");
  const [limits, reached] = [limitsOf(queue, capacity), limitReached(queue, capacity)];
  const notes = [
    preempt && "preempts",
    submit && (submit.length > 0 ? `for ${submit.join(", ")}` : "closed"),
    admins.length > 0 && `run by ${admins.join(", ")}`,
  ].filter(Boolean);
  return (
    <tr class={reached ? "queue limited" : "queue"}>
      <td>
        <div style={{ paddingLeft: `${Math.min(6, parts.length - 1)}em` }}>
          <a class="row keyed" href={links.apps({ queue: name })} title={printable(name)}>
            <Swatch colour={colour} /> <span class="cut">{printable(parts.at(-1) ?? name)}</span>
          </a>
          {reached && (
            <div class="note">
              <State state="waiting">{reached}</State>
            </div>
          )}
          {notes.length > 0 && <Truncated class="muted note" text={notes.join("; ")} />}
          {limits.length > 0 && <div class="muted note wraps">{printable(limits.join("; "))}</div>}
        </div>
      </td>
      {barsFor(capacity).map((resource) => (
        <td key={resource}>
          <Share queue={queue} resource={resource} whole={capacity[resource]} colour={colour} />
        </td>
      ))}
      <td class="end wider muted">{number(queue.weight)}</td>
      {(["running", "waiting"] as const).map((state) => (
        <td key={state} class="end wide">
          {queue[`${state}Apps`] > 0 ? (
            <a href={links.apps({ queue: name, state })}>{number(queue[`${state}Apps`])}</a>
          ) : (
            <span class="muted">0</span>
          )}
        </td>
      ))}
    </tr>
  );
}

/** Every bar is on the scale of the whole cluster, so that queues can be compared. */
function Share({
  queue,
  resource,
  whole,
  colour,
}: {
  queue: Queue;
  resource: Resource;
  whole: number;
  colour: string;
}) {
  const [used, wanted] = [queue.used[resource], queue.wanted[resource]];
  const [guaranteed, max] = [queue.guaranteed[resource], queue.max[resource]];
  const each = queue.maxPerUser?.[resource] ?? max;
  const notes = [
    wanted > 0 && `${amount(resource, wanted)} more asked for`,
    guaranteed > 0 && `${amount(resource, guaranteed)} guaranteed`,
    max < whole && `at most ${amount(resource, max)}`,
    each < max && `${amount(resource, each)} for each user`,
  ].filter(Boolean);
  return (
    <>
      <span class="share" style={{ color: colour }} aria-hidden="true">
        <i class="maximum" style={{ width: whole > 0 ? width(max, whole) : "100%" }} />
        <i class="wanted" style={{ width: width(Math.min(max, used + wanted), whole) }} />
        <i class="used" style={{ width: width(used, whole) }} />
        {guaranteed > 0 && <i class="guarantee" style={{ left: width(guaranteed, whole) }} />}
      </span>
      <span class="shares">
        <span>{amount(resource, used)} in use</span>
        {notes.map((note) => (
          <span key={note} class="muted">
            {note}
          </span>
        ))}
      </span>
    </>
  );
}
