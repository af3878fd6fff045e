import { links } from "../address.ts";
import { path } from "../api.ts";
import { outcomeOf } from "../containers/words.ts";
import { between, number, printable } from "../format.ts";
import { useRoute } from "../live.ts";
import { CursorPager, cursor } from "../parts/controls.tsx";
import { NodeName, State, Table } from "../parts/figures.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import { useMayManage } from "../session.ts";
import type { App, Container, NamedJob } from "../types.ts";
import { Restart } from "./actions.tsx";

const pageSize = 50;

export function Instances({ job: { app, appId } }: { job: NamedJob }) {
  if (app) return <LiveInstances key={app.id} app={app} />;
  return (
    <Empty title="No instance runs">{appId && <a href={links.app(appId)}>Show the containers that it had</a>}</Empty>
  );
}

function LiveInstances({ app }: { app: App }) {
  const query = { live: "true", after: cursor(), limit: pageSize + 1 };
  const found = useRoute<{ containers: Container[] }>(path`apps/${app.id}/containers`, query, 1000);
  const mayRestart = useMayManage(app.user);
  if (!found.data) return <Pending of={found} />;
  const containers = found.data.containers.slice(0, pageSize);
  const next = found.data.containers.length > pageSize ? String(containers.at(-1)?.number) : null;
  const columns = [
    ["Instance", "w-type"],
    ["Version", "w-type"],
    ["Health"],
    ["Node", "w-tree wide"],
    ["Run time", "w-figure end wide"],
    ["Logs", "w-logs"],
    ...(mayRestart ? [[<span class="unseen">Action</span>, "w-figure wide"] as const] : []),
  ] as const;
  return (
    <>
      {containers.length === 0 ? (
        <Empty title={cursor() ? "No more instances" : "No instance runs"} />
      ) : (
        <Table label="Instances" columns={columns}>
          {/* A replacement stands under the instance that it replaces. */}
          {containers
            .toSorted((a, b) => a.index - b.index)
            .map((container) => {
              const { id, index, version, healthProblem, node, ports, startedAt } = container;
              const [state, words] = outcomeOf(container);
              return (
                <tr key={id}>
                  <td title={id}>{number(index)}</td>
                  <td>{version}</td>
                  <td>
                    <div class="named">
                      <State state={state}>{words}</State>
                      {healthProblem && <span class="remark">{printable(healthProblem)}</span>}
                    </div>
                  </td>
                  <td class="wide">
                    <a class="quiet" href={links.node(node)}>
                      <NodeName name={node} shown={[node, ...ports.slice(0, 1)].join(":")} />
                    </a>
                  </td>
                  <td class="end wide">{between(startedAt, null)}</td>
                  <td>
                    <a
                      class="row"
                      href={links.logs(app.id, { container: container.number })}
                      aria-label={`Logs of instance ${index}, version ${version}`}
                    >
                      Logs
                    </a>
                  </td>
                  {mayRestart && (
                    <td class="end wide small">{state !== "leaving" && <Restart app={app} index={index} />}</td>
                  )}
                </tr>
              );
            })}
        </Table>
      )}
      <CursorPager next={next} />
    </>
  );
}
