import { useLayoutEffect, useRef } from "preact/hooks";
import { go, links } from "../address.ts";
import { counted, number, printable } from "../format.ts";
import { useAction } from "../live.ts";
import { NodeName, Table, Truncated } from "../parts/figures.tsx";
import { Problem, Waiting } from "../parts/notices.tsx";
import type { Job, Plan } from "../types.ts";
import { FilePickers } from "./file-pickers.tsx";
import { picksIn } from "./files.ts";
import { submitOnce } from "./submission.ts";

const nodesShown = 12;

export function PlanPanel({ job, plan }: { job: Job; plan: Plan }) {
  const action = useAction({ keepsDoubt: true });
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => heading.current?.focus(), []);
  const send = async (form: HTMLFormElement): Promise<void> => go(links.app(await submitOnce(job, picksIn(form))));

  return (
    <form
      class="panel job"
      aria-label="Plan"
      onSubmit={(event) => {
        event.preventDefault();
        void action.run(() => send(event.currentTarget));
      }}
    >
      <h2 ref={heading} tabIndex={-1}>
        {placedIn(plan)}
      </h2>
      <Placements plan={plan} />
      <FilePickers job={job} />
      <Problem text={action.problem} />
      <div class="buttons">
        <button type="submit" class="primary" aria-disabled={action.busy}>
          {action.busy ? "Submitting…" : "Submit"}
        </button>
      </div>
    </form>
  );
}

export function placedIn({ instances, placements, queue }: Plan): string {
  const placed = placements.reduce((sum, each) => sum + each.instances, 0);
  return `${number(placed)} of ${counted(instances, "instance")} would start now, in queue ${printable(queue)}`;
}

export function Placements({ plan: { placements, waiting } }: { plan: Plan }) {
  return (
    <>
      {placements.length > 0 && (
        <Table label="Placements" columns={[["Node"], ["Rack"], ["Instances", "w-figure end"]]}>
          {placements.slice(0, nodesShown).map(({ node, rack, instances }) => (
            <tr key={node}>
              <td>
                <NodeName name={node} />
              </td>
              <td>
                <Truncated text={rack} />
              </td>
              <td class="end">{number(instances)}</td>
            </tr>
          ))}
        </Table>
      )}
      {placements.length > nodesShown && (
        <p class="muted">And {counted(placements.length - nodesShown, "more node")}.</p>
      )}
      {waiting && (
        <Waiting title={placements.length > 0 ? "Why the rest would wait" : "Why it would wait"} why={waiting} />
      )}
    </>
  );
}
