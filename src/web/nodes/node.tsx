import { describeShuffleWait, describeTakenPorts, separationMeanings } from "../../model/node.ts";
import { go, links, useTitle } from "../address.ts";
import { call, path } from "../api.ts";
import {
  amount,
  counted,
  dateAndTime,
  memory,
  number,
  printable,
  queueColour,
  resources,
  sentence,
  shortId,
} from "../format.ts";
import { useAction, useQueues, useRoute } from "../live.ts";
import { Crumb } from "../parts/controls.tsx";
import { ConfirmButton } from "../parts/dialogs.tsx";
import { Ago, Facts, NodeName, State, Swatch, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import { caller } from "../session.ts";
import { useStore } from "../store.ts";
import type { ClusterMap, MapNode } from "../types.ts";
import { describeDrain, Moves } from "./drain.tsx";
import { LossPaused } from "./loss-paused.tsx";
import { NodeAllocations } from "./map.tsx";

const columns = [
  ["Id", "w-id"],
  ["Application"],
  ["Queue", "w-queue wide"],
  ["Containers", "w-figure end wide"],
  ["CPUs", "w-type end"],
  ["Memory", "w-figure end"],
] as const;

const meanings: Partial<Record<MapNode["state"], string>> = {
  frozen: "It keeps what it has, and gets no new work.",
  draining: "It gets no new work. Its services move to other nodes, and its batch work is left to finish.",
  drained: "It is empty, and gets no work until it is activated.",
  disconnected: "Its agent is not connected. Its containers may still be running.",
  lost: "Its agent was silent for too long, and its containers were given up.",
};

export function NodeView({ name }: { name: string }) {
  useTitle(name);
  const map = useRoute<ClusterMap>("map", { attribute: `node:${name}` });
  const queues = useQueues().data ?? [];
  const role = useStore(caller)?.role;
  const node = map.data?.nodes.find((each) => each.name === name);
  const action = useAction({ about: node?.mode });
  if (!map.data) return <Pending of={map} />;
  if (!node)
    return (
      <Empty title={`There is no node named ${printable(name)}`}>
        <a href={links.nodes()}>Show all nodes</a>
      </Empty>
    );
  const order = (verb: string) => call(path`nodes/${name}/${verb}`, { method: "POST" });
  const { state, mode, problem, takenPorts, shuffleApps } = node;
  const ports = takenPorts.length > 0 && sentence(describeTakenPorts(takenPorts));
  const shuffle = state === "draining" && shuffleApps.length > 0 && sentence(describeShuffleWait(shuffleApps));
  const isAway = state === "disconnected" || state === "lost";
  const setting = isAway && mode !== "active" && `It is also ${mode}, so it gets no new work when it returns.`;
  const note = [meanings[state], setting, shuffle, problem && sentence(printable(problem)), ports]
    .filter(Boolean)
    .join(" ");
  return (
    <>
      <div class="head">
        <div class="title">
          <Crumb href={links.nodes()}>Nodes</Crumb>
          <h1>
            <NodeName name={name} />
          </h1>
          <State state={state} />
        </div>
        {(role === "admin" || role === "anyone") && (
          <div class="actions">
            {mode !== "active" && (
              <button type="button" onClick={() => action.run(() => order("activate"))}>
                Activate
              </button>
            )}
            {mode !== "frozen" && (
              <button type="button" title="Give it no new work" onClick={() => action.run(() => order("freeze"))}>
                Freeze
              </button>
            )}
            {mode !== "draining" && (
              <ConfirmButton
                verb="Drain"
                harms={node.lossPaused}
                question={`Drain ${printable(name.slice(0, 60))}?`}
                act={() => order("drain")}
              >
                <p>{describeDrain(node)}</p>
              </ConfirmButton>
            )}
            {isAway && <RemoveButton node={node} />}
          </div>
        )}
      </div>
      <Problem text={action.problem} />
      <LossPaused nodes={node.lossPaused ? 1 : 0} />
      {note && <p class={isAway ? "notice bad" : "notice warn"}>{note}</p>}
      {mode === "draining" && <Moves node={node} />}
      <NodeFacts node={node} />
      {state !== "lost" && (
        <div class="pair">
          {(["cpus", "mem"] as const).map((resource) => (
            <div key={resource} class="panel node">
              <div class="line">
                <h2>{resource === "mem" ? "Memory" : "CPUs"}</h2>
                <span class="muted">
                  {amount(resource, node.used[resource])} of {amount(resource, node.capacity[resource])}
                </span>
              </div>
              <NodeAllocations node={node} resource={resource} queues={queues} />
            </div>
          ))}
        </div>
      )}
      {node.apps.length === 0 ? (
        <Empty title="Nothing runs here" />
      ) : (
        <Table label="Applications on this node" columns={columns}>
          {node.apps.map((app) => (
            <tr key={app.id}>
              <td class="muted">{shortId(app.id)}</td>
              <td>
                <a class="row" href={links.app(app.id)}>
                  <Truncated text={app.name || app.id} />
                </a>
              </td>
              <td class="wide">
                <span class="keyed">
                  <Swatch colour={queueColour(app.queue, queues)} /> <Truncated text={app.queue} />
                </span>
              </td>
              <td class="end wide">{number(app.containers)}</td>
              <td class="end">{number(app.cpus)}</td>
              <td class="end">{memory(app.mem)}</td>
            </tr>
          ))}
        </Table>
      )}
    </>
  );
}

function RemoveButton({ node: { name, containers } }: { node: MapNode }) {
  const remove = async (fields: FormData): Promise<void> => {
    await call(path`nodes/${name}`, { method: "DELETE", query: { force: String(fields.has("force")) } });
    go(links.nodes());
  };
  return (
    <ConfirmButton verb="Remove" harms question={`Remove ${printable(name.slice(0, 60))}?`} act={remove}>
      <p>This is for a machine that is gone for good. If its agent does return, it joins as a new, active node.</p>
      {containers > 0 && (
        <label class="check">
          <input type="checkbox" name="force" /> Give up its {counted(containers, "container")}, which may still be
          running
        </label>
      )}
    </ConfirmButton>
  );
}

function describeImageSupport({ registries, mounts }: MapNode["images"]): string {
  const paths = mounts.map(({ path, readOnly }) => (readOnly ? `${path} (read-only)` : path));
  return `From ${registries.join(", ") || "any registry"}${paths.length > 0 ? `; jobs may mount ${paths.join(", ")}` : ""}`;
}

function NodeFacts({ node }: { node: MapNode }) {
  const attributes = Object.entries(node.attributes).map(([name, value]) => `${name}:${value}`);
  return (
    <Facts
      facts={{
        Rack: <a href={links.nodes({ attribute: `rack:${node.rack}` })}>{printable(node.rack)}</a>,
        Host: printable(node.host),
        Capacity: printable(resources({ ...node.capacity, ports: 0 })),
        Free: node.state === "active" && printable(resources(node.free)),
        Isolation: node.isolation,
        "Between users": separationMeanings[node.separation],
        Images: printable(
          node.images.problem === null ? describeImageSupport(node.images) : `No: ${node.images.problem}`,
        ),
        Version: printable(node.version),
        "Last heard": node.lastHeardIsExact ? (
          <Ago at={node.lastHeardAt} />
        ) : (
          `Before the server's start at ${dateAndTime(node.lastHeardAt)}`
        ),
        Attributes: attributes.length > 0 && (
          <span class="chips">
            {attributes.map((attribute) => (
              // In a filter, these two mean the node's real rack and name.
              <a
                key={attribute}
                class="chip"
                href={/^(rack|node):/.test(attribute) ? undefined : links.nodes({ attribute })}
              >
                <Truncated text={attribute} />
              </a>
            ))}
          </span>
        ),
      }}
    />
  );
}
