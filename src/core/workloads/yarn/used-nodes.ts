import type { ContainerRecord } from "../../../model/container.ts";
import type { NodeNotice } from "../../../model/yarn.ts";
import type { App } from "../../apps/app.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import type { StoredMap } from "../../stored-maps.ts";
import type { Outbox } from "./outbox.ts";

/** With the state that its AM knows, or is about to be told. */
type UsedNode = NodeNotice & { hasShuffleData?: true };

/**
 * The nodes on which one application has had workers. What those wrote there outlasts them, so the AM has to hear when such
 * a node goes, and a drain has to wait for the application. It is stored, because a lost node cannot say what it had.
 */
export class UsedNodes {
  readonly #ledger: Ledger;
  readonly #appId: string;
  readonly #outbox: Outbox;
  /** By node id. */
  readonly #nodes: StoredMap<UsedNode>;

  constructor(ledger: Ledger, { record, stored }: App, outbox: Outbox) {
    this.#ledger = ledger;
    this.#appId = record.id;
    this.#outbox = outbox;
    this.#nodes = stored.open("usedNodes");
    for (const { node, hasShuffleData } of this.#nodes.values())
      if (hasShuffleData) ledger.nodes.get(node.id)?.shuffleApps.add(record.id);
  }

  add({ node, rack }: Pick<ContainerRecord, "node" | "rack">): void {
    if (!this.#nodes.get(node.id)) this.#nodes.set(node.id, { node, rack, state: "active" });
  }

  /** For a worker that is about to use one of the node's shuffle services. */
  noteShuffle(container: ContainerRecord): void {
    this.add(container);
    const used = this.#nodes.get(container.node.id);
    if (!used || used.hasShuffleData) return;
    this.#nodes.set(used.node.id, { ...used, hasShuffleData: true });
    this.#ledger.nodeOf(container).shuffleApps.add(this.#appId);
  }

  /** Call when the node's record has changed. */
  review({ record: { id, name, host, port, lost, mode } }: Node): void {
    const used = this.#nodes.get(id);
    if (!used) return;
    const state = lost ? "lost" : mode === "draining" ? "draining" : "active";
    // An AM knows a node by its address, and reducers would ask the old one for ever.
    const hasMoved = host !== used.node.host || port !== used.node.port;
    if (hasMoved && used.state !== "lost") this.#tell({ ...used, state: "lost" });
    if (!hasMoved && state === used.state) return;
    const changed = { ...used, node: { id, name, host, port }, state } as const;
    this.#nodes.set(id, changed);
    this.#tell(changed);
  }

  /** A new AM may take over the output of the last one's tasks, and has heard nothing of their nodes. */
  tellAgain(): void {
    for (const used of this.#nodes.values()) if (used.state !== "active") this.#tell(used);
  }

  release(): void {
    for (const { node } of this.#nodes.values()) this.#ledger.nodes.get(node.id)?.shuffleApps.delete(this.#appId);
  }

  #tell({ node, rack, state }: NodeNotice): void {
    this.#outbox.nodeNotices.set(`${node.id} ${node.port} ${node.host.slice(0, 100)}`, { node, rack, state });
  }
}
