import { setTimeout as sleep } from "node:timers/promises";
import type { ContainerRecord } from "../../model/container.ts";
import type { StatsSample } from "../../model/stats.ts";
import type { Agents } from "../agents/agents.ts";
import type { StatsService } from "../services.ts";

/** A node that has frozen must not hold up the figures of the others. */
const answerMs = 2000;

/** Asks the nodes, once each, when somebody looks. So containers that nobody looks at cost the server nothing. */
export class ContainerStats implements StatsService {
  readonly #agents: Agents;

  constructor(agents: Agents) {
    this.#agents = agents;
  }

  async read(containers: readonly ContainerRecord[], withHistory: boolean): Promise<Map<string, StatsSample[]>> {
    const idsByNode = new Map<string, Set<string>>();
    for (const { id, node, state } of containers)
      if (state === "running" || state === "stopping")
        idsByNode.set(node.id, (idsByNode.get(node.id) ?? new Set<string>()).add(id));
    const found = new Map<string, StatsSample[]>();
    const asking = [...idsByNode].map(async ([nodeId, ids]) => {
      const answer = await this.#agents.linkTo(nodeId)?.requestStats({ containerIds: [...ids], withHistory });
      // Ages, because the node's clock may be wrong.
      const now = Date.now();
      for (const { id, samples } of answer ?? [])
        if (ids.has(id))
          found.set(
            id,
            samples.map(({ ageMs, ...use }) => ({ at: now - ageMs, ...use })),
          );
    });
    await Promise.race([Promise.allSettled(asking), sleep(answerMs, undefined, { ref: false })]);
    return found;
  }
}
