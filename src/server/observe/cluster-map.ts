import type { Cluster } from "../../core/cluster.ts";
import type { Ledger } from "../../core/scheduling/ledger/ledger.ts";
import type { Node } from "../../core/scheduling/ledger/node.ts";
import { valueMatches } from "../../model/attributes.ts";
import { Holding, type MapFilter, type MapView, type RackSummary } from "../../model/overview.ts";
import { bump, getOrAdd } from "../../util/collections/maps.ts";
import { lazy } from "../../util/lazy.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";

/** These keep the answer small, whatever the size of the cluster. */
const most = { racks: 200, appsOnNode: 100, attributes: 50, values: 100 };

/** `node2` before `node10`. */
const collator = lazy(() => new Intl.Collator("en", { numeric: true }));
const naturally = (a: string, b: string): number => collator().compare(a, b);

/** Every rack in sum, and one page of nodes in full. */
export class ClusterMap {
  readonly #commitLoop: CommitLoop;

  constructor(commitLoop: CommitLoop) {
    this.#commitLoop = commitLoop;
  }

  read(filter: MapFilter): Promise<MapView> {
    return this.#commitLoop.run((cluster) => draw(cluster, filter));
  }
}

function draw(cluster: Cluster, { attributes, state, search = "", offset, limit }: MapFilter): MapView {
  const [inspector, { ledger }] = [cluster.inspect(), cluster];
  const part = search.toLowerCase();
  const byRack = new Map<string, Node[]>();
  const tally: Pick<MapView, "states" | "lossPaused"> = { states: {}, lossPaused: 0 };
  for (const node of ledger.nodes.values()) {
    if (state !== undefined && node.state !== state) continue;
    if (!node.record.name.toLowerCase().includes(part)) continue;
    if (!attributes.every(([name, value]) => valueMatches(node.attribute(name), value))) continue;
    getOrAdd(byRack, node.rack, () => []).push(node);
    tally.states[node.state] = (tally.states[node.state] ?? 0) + 1;
    if (node.isLossPaused) tally.lossPaused++;
  }
  const racks = [...byRack].sort(([a], [b]) => naturally(a, b));
  const page: Node[] = [];
  let matching = 0;
  for (const [, nodes] of racks) {
    // Only the racks on the page are sorted.
    const [from, to] = [Math.max(0, offset - matching), offset + limit - matching];
    if (from < nodes.length && to > 0)
      page.push(...nodes.sort((a, b) => naturally(a.record.name, b.record.name)).slice(from, to));
    matching += nodes.length;
  }
  return {
    matching,
    ...tally,
    racks: racks.slice(0, most.racks).map(([name, nodes]) => summarise(ledger, name, nodes)),
    nodes: page.map((node) => ({ node: inspector.node(node), apps: appsOn(ledger, node) })),
    attributes: attributesOf(ledger),
  };
}

function holdingsBy<Key>(nodes: readonly Node[], keyOf: (appId: string) => Key): [Key, Holding][] {
  const holdings = new Map<Key, Holding>();
  for (const node of nodes) {
    for (const { appId, resources } of node.containers) {
      const holding = getOrAdd(holdings, keyOf(appId), () => new Holding());
      holding.containers++;
      holding.milliCpu += resources.milliCpu;
      holding.memoryMiB += resources.memoryMiB;
    }
  }
  return [...holdings];
}

function summarise(ledger: Ledger, name: string, nodes: readonly Node[]): RackSummary {
  const capacity = { milliCpu: 0, memoryMiB: 0 };
  const connected = nodes.filter((node) => node.connected);
  for (const { record } of connected) {
    capacity.milliCpu += record.capacity.milliCpu;
    capacity.memoryMiB += record.capacity.memoryMiB;
  }
  const queues = holdingsBy(connected, (id) => ledger.apps.get(id)?.record.queue ?? "");
  return {
    name,
    nodes: nodes.length,
    activeNodes: nodes.filter((node) => node.state === "active").length,
    capacity,
    queues: queues.map(([name, holding]) => ({ name, ...holding })).sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}

function appsOn(ledger: Ledger, node: Node): MapView["nodes"][number]["apps"] {
  const moving = new Map<string, number>();
  for (const { appId, superseded } of node.containers) if (superseded) bump(moving, appId, 1);
  return holdingsBy([node], (id) => ledger.apps.get(id)?.record)
    .sort(([, a], [, b]) => b.milliCpu - a.milliCpu || b.memoryMiB - a.memoryMiB)
    .slice(0, most.appsOnNode)
    .flatMap(([app, holding]) =>
      app ? { id: app.id, name: app.name, queue: app.queue, moving: moving.get(app.id) ?? 0, ...holding } : [],
    );
}

function attributesOf({ nodes, settings }: Ledger): MapView["attributes"] {
  const found = new Map<string, Set<string>>();
  for (const node of nodes.values()) {
    // In a filter, `rack` and `node` mean the node's rack and its name, so an attribute of such a name would match nothing.
    const own = Object.entries(node.record.attributes).filter(
      ([name]) => !["rack", "node", settings.rackAttribute].includes(name),
    );
    for (const [name, value] of [["rack", node.rack] as const, ...own]) {
      if (found.size >= most.attributes && !found.has(name)) continue;
      const values = getOrAdd(found, name, () => new Set<string>());
      if (values.size < most.values) values.add(value);
    }
  }
  return [...found]
    .map(([name, values]) => ({ name, values: [...values].sort(naturally) }))
    .sort((a, b) => Number(b.name === "rack") - Number(a.name === "rack") || naturally(a.name, b.name));
}
