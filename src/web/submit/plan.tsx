import { useLayoutEffect, useRef } from "preact/hooks";
import { go, links } from "../address.ts";
import { counted, number, printable } from "../format.ts";
import { useAction } from "../live.ts";
import { Table, Truncated } from "../parts/figures.tsx";
import { Problem, Waiting } from "../parts/notices.tsx";
import type { Job, Plan } from "../types.ts";
import { localSources } from "./job.ts";
import { submitOnce } from "./submission.ts";

const nodesShown = 12;

export function PlanPanel({ job, plan }: { job: Job; plan: Plan }) {
  const action = useAction();
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => heading.current?.focus(), []);
  const send = async (fields: FormData): Promise<void> =>
    go(links.app(await submitOnce(job, pickedFiles(job, fields))));

  return (
    <form
      class="panel job"
      aria-label="Plan"
      onSubmit={(event) => {
        event.preventDefault();
        void action.run(() => send(new FormData(event.currentTarget)));
      }}
    >
      <h2 ref={heading} tabIndex={-1}>
        {placedIn(plan)}
      </h2>
      <Placements plan={plan} />
      <FilePickers job={job} command="run" />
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
                <Truncated text={node} />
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

/** `command` is the one that can upload a folder. */
export function FilePickers({ job, command }: { job: Job; command: "run" | "deploy" }) {
  const sources = localSources(job);
  if (sources.length === 0) return null;
  return (
    <>
      <p class="muted">
        The job needs these files from your machine. For a folder, use <code>creel {command} -f job.yaml</code>.
      </p>
      {sources.map((source) => (
        <label key={source}>
          {printable(source)}
          <input type="file" name="file" required />
        </label>
      ))}
    </>
  );
}

/** By source, from the form that has the `FilePickers`. */
export const pickedFiles = (job: Job, fields: FormData): Map<string, File> =>
  new Map(localSources(job).map((source, position) => [source, fields.getAll("file")[position] as File]));
