import { links, useTitle } from "../address.ts";
import { amount, number, printable, queueColour, width } from "../format.ts";
import { useQueues, useRoute } from "../live.ts";
import { Swatch, Table, Truncated } from "../parts/figures.tsx";
import { Pending } from "../parts/notices.tsx";
import type { Queue, Resource, UsageHistory } from "../types.ts";

const columns = [
  ["Queue", "w-tree"],
  ["CPUs"],
  ["Memory"],
  ["Weight", "w-type end wider"],
  ["Running", "w-type end wide"],
  ["Waiting", "w-type end wide"],
] as const;

export function QueuesView() {
  useTitle("Queues");
  const queues = useQueues(2000);
  const capacity = useRoute<UsageHistory>("usage", { seconds: 0 }).data?.now.capacity;
  return (
    <>
      <div class="head">
        <h1>Queues</h1>
        <ul class="legend">
          <li>
            <Swatch colour="var(--muted)" /> in use
          </li>
          <li>
            <i class="swatch wanted" /> waiting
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
      {queues.data && capacity ? (
        <Table label="Queues" columns={columns}>
          {queues.data.map((queue) => (
            <Row key={queue.name} queue={queue} capacity={capacity} colour={queueColour(queue.name, queues.data)} />
          ))}
        </Table>
      ) : (
        <Pending of={queues} />
      )}
      {queues.data?.length === 1 && (
        <p class="muted">
          To share the cluster among teams, list <code>queues</code> in creel.yaml, or bring YARN's along with{" "}
          <code>creel config import DIR</code>.
        </p>
      )}
    </>
  );
}

function Row({ queue, capacity, colour }: { queue: Queue; capacity: Record<Resource, number>; colour: string }) {
  const { name, preempt, submit, admins } = queue;
  const parts = name.split(".");
  const notes = [
    preempt && "preempts",
    submit && (submit.length > 0 ? `for ${submit.join(", ")}` : "closed"),
    admins.length > 0 && `run by ${admins.join(", ")}`,
  ].filter(Boolean);
  return (
    <tr class="queue">
      <td>
        <div style={{ paddingLeft: `${Math.min(6, parts.length - 1)}em` }}>
          <a class="row keyed" href={links.apps({ queue: name })} title={printable(name)}>
            <Swatch colour={colour} /> <span class="cut">{printable(parts.at(-1) ?? name)}</span>
          </a>
          {notes.length > 0 && <Truncated class="muted note" text={notes.join("; ")} />}
        </div>
      </td>
      {(["cpus", "mem"] as const).map((resource) => (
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
  const notes = [
    wanted > 0 && `${amount(resource, wanted)} waiting`,
    guaranteed > 0 && `${amount(resource, guaranteed)} guaranteed`,
    max < whole && `at most ${amount(resource, max)}`,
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
