import { address, go, links, numberParameter, parameter, useTitle } from "../address.ts";
import { amount, counted, number, percent, printable, queueColour, resources, shortId, width } from "../format.ts";
import { useQueues, useRoute } from "../live.ts";
import { Chip, Choices, filtered, Pager, Search, Select } from "../parts/controls.tsx";
import { NodeName, State, Swatch, Truncated } from "../parts/figures.tsx";
import { Empty, NoNodes, Pending } from "../parts/notices.tsx";
import type { ClusterMap, MapNode, Queue, Resource } from "../types.ts";
import { LossPaused } from "./loss-paused.tsx";

const pageSize = 40;
const nodeStates: MapNode["state"][] = ["active", "frozen", "draining", "drained", "unhealthy", "disconnected", "lost"];

interface Drawing {
  resource: Resource;
  queues: readonly Queue[];
}

const chosenAttributes = (): string[] => address.value.searchParams.getAll("attribute");

/** An attribute has one value, so a new choice takes the place of the last. */
function withAttribute(name: string, value: string): string {
  const others = chosenAttributes().filter((each) => !each.startsWith(`${name}:`));
  return filtered({ attribute: [...others, `${name}:${value}`] });
}

export function MapView() {
  useTitle("Nodes");
  const [page, chosen] = [numberParameter("page") || 1, chosenAttributes()];
  const filter = { attribute: chosen, state: parameter("state"), search: parameter("search") };
  const map = useRoute<ClusterMap>("map", { ...filter, offset: (page - 1) * pageSize, limit: pageSize });
  const queues = useQueues().data;
  const attributes = map.data?.attributes ?? [];
  return (
    <>
      <div class="head">
        <h1>
          Nodes <span class="muted">{map.data && number(map.data.matching)}</span>
        </h1>
        <Choices label="Resource" name="by" options={{ CPUs: "", Memory: "mem" }} />
      </div>
      <LossPaused nodes={map.data?.lossPaused ?? 0} />
      <div class="toolbar">
        <Search label="Search by name" />
        <Select label="State" name="state" any="Any state" values={nodeStates} />
        {attributes.map(({ name, values }) => (
          <select
            key={name}
            aria-label={printable(name)}
            value={chosen.find((each) => each.startsWith(`${name}:`))?.slice(name.length + 1) ?? ""}
            onChange={({ currentTarget: { value } }) =>
              go(
                value
                  ? withAttribute(name, value)
                  : filtered({ attribute: chosen.filter((each) => !each.startsWith(`${name}:`)) }),
              )
            }
          >
            <option value="">Any {printable(name)}</option>
            {values.map((value) => (
              <option key={value} value={value}>
                {printable(name)}: {printable(value)}
              </option>
            ))}
          </select>
        ))}
        {chosen
          .filter((each) => !attributes.some(({ name, values }) => values.some((value) => each === `${name}:${value}`)))
          .map((each) => (
            <Chip key={each} without={{ attribute: chosen.filter((other) => other !== each) }}>
              {each}
            </Chip>
          ))}
        {!filter.state && map.data && <Inactive states={map.data.states} />}
      </div>
      {map.data && queues ? (
        <Racks map={map.data} page={page} resource={parameter("by") === "mem" ? "mem" : "cpus"} queues={queues} />
      ) : (
        <Pending of={map} />
      )}
    </>
  );
}

/** On a map of several pages, these would have to be hunted for. */
function Inactive({ states }: Pick<ClusterMap, "states">) {
  const data = nodeStates.slice(1).flatMap((state) => (states[state] ? { state, nodes: states[state] } : []));
  if (data.length === 0) return null;
  return (
    <nav class="legend" aria-label="Nodes that are not active">
      {data.map(({ state, nodes }) => (
        <a key={state} href={filtered({ state })}>
          <State state={state}>{`${number(nodes)} ${state}`}</State>
        </a>
      ))}
    </nav>
  );
}

/** The domain that all of these have, if any. A tile is too narrow to show that domain. */
function sharedDomain(nodes: readonly MapNode[]): string {
  const [domain = "", ...others] = new Set(nodes.map(({ name }) => /^[^.]+(\.[a-z].*)$/i.exec(name)?.[1]));
  return others.length === 0 ? domain : "";
}

function Racks({ map, page, ...drawing }: { map: ClusterMap; page: number } & Drawing) {
  if (map.matching === 0) {
    if (!["attribute", "state", "search"].some(parameter)) return <NoNodes />;
    return (
      <Empty title="No node matches">
        <a href={links.nodes()}>Show all</a>
      </Empty>
    );
  }
  const inUse = new Set(map.racks.flatMap((rack) => rack.queues.map(({ name }) => name)));
  const beyond = map.matching - map.racks.reduce((sum, rack) => sum + rack.nodes, 0);
  const domain = sharedDomain(map.nodes);
  return (
    <>
      <ul class="legend" aria-label="Queues">
        {[...inUse].sort().map((name) => (
          <li key={name}>
            <Swatch colour={queueColour(name, drawing.queues)} /> <Truncated text={name} />
          </li>
        ))}
        <li>
          <Swatch colour="var(--track)" /> free
        </li>
      </ul>
      {map.matching > pageSize && map.racks.length > 1 && (
        <nav class="racks" aria-label="Racks">
          {map.racks.map((rack) => (
            <RackTile key={rack.name} rack={rack} {...drawing} />
          ))}
        </nav>
      )}
      {beyond > 0 && <p class="muted">Further racks, with {counted(beyond, "node")}, have no tile.</p>}
      {map.nodes.length === 0 && <Empty title="This page is past the last node" />}
      {[...new Set(map.nodes.map(({ rack }) => rack))].map((name) => {
        const rack = map.racks.find((each) => each.name === name);
        const nodes = map.nodes.filter((node) => node.rack === name);
        return (
          <section key={name} class="rack" aria-label={`Rack ${printable(name)}`}>
            <h2>
              <Truncated text={`Rack ${name}`} />
              {rack && (
                <span class="muted">
                  {counted(rack.nodes, "node")}, {busyShare(rack, drawing.resource)} in use
                  {nodes.length < rack.nodes && `; ${nodes.length} on this page`}
                </span>
              )}
            </h2>
            <div class="nodes">
              {nodes.map((node) => (
                <NodeTile key={node.id} node={node} domain={domain} {...drawing} />
              ))}
            </div>
          </section>
        );
      })}
      <Pager page={page} size={pageSize} total={map.matching} />
    </>
  );
}

type Rack = ClusterMap["racks"][number];

const busyShare = ({ queues, capacity }: Rack, resource: Resource): string =>
  percent(
    queues.reduce((sum, queue) => sum + queue[resource], 0),
    capacity[resource],
  );

function RackTile({ rack, resource, queues }: { rack: Rack } & Drawing) {
  const out = rack.nodes - rack.activeNodes;
  const told = `${counted(rack.nodes, "node")}, ${out} not active, ${busyShare(rack, resource)} in use`;
  return (
    <a href={withAttribute("rack", rack.name)} title={`${printable(rack.name)}: ${told}`}>
      <span class="line">
        <span class="cut">{printable(rack.name)}</span>
        {out > 0 ? <span class="warn">{out} out</span> : <span class="muted">{busyShare(rack, resource)}</span>}
      </span>
      <span class="bar">
        {rack.queues.map((queue) => (
          <i
            key={queue.name}
            style={{
              width: width(queue[resource], rack.capacity[resource]),
              background: queueColour(queue.name, queues),
            }}
          />
        ))}
      </span>
    </a>
  );
}

function NodeTile({ node, domain, resource, queues }: { node: MapNode; domain: string } & Drawing) {
  return (
    <div class={`panel node ${node.state}`}>
      <div class="line">
        <a class="row" href={links.node(node.name)}>
          <NodeName name={node.name} shown={node.name.slice(0, node.name.length - domain.length)} />
        </a>
        {node.state === "active" ? (
          <span class="muted">
            {amount(resource, node.used[resource])} of{" "}
            {resource === "cpus" ? counted(node.capacity.cpus, "CPU") : amount(resource, node.capacity.mem)}
          </span>
        ) : (
          <State state={node.state} />
        )}
      </div>
      <NodeAllocations node={node} resource={resource} queues={queues} />
    </div>
  );
}

/** A block for each container, as wide as its share of the node. */
export function NodeAllocations({ node, resource, queues }: { node: MapNode } & Drawing) {
  const apps = node.apps.toSorted((a, b) => (a.queue + a.id < b.queue + b.id ? -1 : 1));
  const unlisted = node.used[resource] - apps.reduce((sum, app) => sum + app[resource], 0);
  const whole = node.capacity[resource];
  return (
    <div class="holdings">
      {apps.map((app) => {
        const told = `${printable(app.name.slice(0, 100))} (${shortId(app.id)}) in ${printable(app.queue)}: ${counted(app.containers, "container")}, ${resources(app)}`;
        // Blocks too thin to tell apart are drawn as one.
        const blocks = app[resource] / app.containers / whole < 0.02 ? 1 : app.containers;
        const style = {
          width: width(app[resource], whole),
          color: queueColour(app.queue, queues),
          backgroundSize: `${100 / blocks}% 100%`,
        };
        return (
          <a key={app.id} href={links.app(app.id)} title={told} tabIndex={-1} style={style}>
            <span class="unseen">{told}</span>
          </a>
        );
      })}
      {unlisted > 0.0005 && <i title="Other applications" style={{ width: width(unlisted, whole) }} />}
    </div>
  );
}
