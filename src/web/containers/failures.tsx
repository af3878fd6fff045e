import type { FailureGroup } from "../../client/creel-types.ts";
import { path } from "../api.ts";
import { counted, printable } from "../format.ts";
import { useRoute } from "../live.ts";
import { Truncated } from "../parts/figures.tsx";
import type { App } from "../types.ts";

/** For a job of several instances. Reading them looks at every container, so it is asked for seldom. */
export function Failures({ app }: { app: App }) {
  const { data } = useRoute<{ groups: FailureGroup[] }>(path`apps/${app.id}/failures`, {}, 15_000);
  return (
    <>
      {data?.groups.map(({ cause, code, message, count, instances }) => (
        <details
          key={`${cause} ${code} ${message}`}
          class="panel failures"
          open={data.groups.length === 1 && count <= 5}
        >
          <summary>
            {counted(count, "instance")} {cause === "exited" ? `exited with code ${code}` : "failed"}
            {message && `: ${printable(message)}`}
          </summary>
          {instances.map(({ index, node, row }) => (
            <div key={index}>
              <Truncated
                text={[`Instance ${index} on ${node}`, ...Object.entries(row ?? {}).map((pair) => pair.join("="))].join(
                  " · ",
                )}
              />
            </div>
          ))}
        </details>
      ))}
    </>
  );
}
