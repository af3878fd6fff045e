import assert from "node:assert/strict";
import { currentAttempt } from "../../../src/model/yarn-attempts.ts";

export const workerLaunch = { command: { kind: "yarn", text: "work" }, env: {}, files: [] };

/** One attempt's master. As Hadoop's client does, it sends a count only when it has changed, and repeats a call whose answer it missed. */
export class SimulatedMaster {
  /** What it has been told, by id. */
  granted = new Map();
  ended = new Map();
  /** The last that it has heard of each node, by name. */
  nodeStates = new Map();
  #sim;
  #call = 0;
  #unanswered;

  constructor(sim, appId) {
    this.#sim = sim;
    this.ref = { appId, attempt: currentAttempt(sim.core.ledger.apps.get(appId).record) };
  }

  get isRepeating() {
    return this.#unanswered !== undefined;
  }

  register() {
    return this.#sim.do((core) => core.yarn.register(this.ref, { host: "here", rpcPort: 1, trackingUrl: "" }));
  }

  /** `places` are like `host:ash`; with `strict`, nothing else will do. */
  ask(
    count,
    { cpus = 1, mem = 512, counts = {}, priority = 1, places = [], strict = false, require = null } = {},
    more = {},
  ) {
    const line = {
      priority,
      requestId: "0",
      resources: { milliCpu: cpus * 1000, memoryMiB: mem, counts },
      count,
      require,
    };
    const asks = [
      { ...line, place: null, relaxed: !strict },
      ...places.map((place) => ({ ...line, place, relaxed: true })),
    ];
    return this.allocate({ asks, ...more });
  }

  /** With `missed`, the answer never arrives, and the next call is this one again. */
  allocate({ missed = false, ...said } = {}) {
    const usual = { call: this.#call, progress: 0, asks: [], releases: [], blacklist: { add: [], remove: [] } };
    const heartbeat = this.#unanswered ?? { ...usual, ...said };
    this.#unanswered = heartbeat;
    const answer = this.#sim.do((core) => core.yarn.allocate(this.ref, structuredClone(heartbeat)));
    // No answer leaves before its commit.
    if (missed) return answer;
    this.#sim.commit();
    this.#unanswered = undefined;
    this.#call++;
    for (const grant of answer.granted) {
      assert.ok(!this.granted.has(grant.id), `${grant.id} was granted twice`);
      this.granted.set(grant.id, grant);
    }
    for (const { id, exit } of answer.ended) {
      assert.ok(!this.ended.has(id), `the end of ${id} was told twice`);
      this.ended.set(id, exit);
    }
    for (const { node, state } of answer.changedNodes ?? []) this.nodeStates.set(node.name, state);
    return answer;
  }

  start(grants, more = {}) {
    for (const { id } of grants) this.#sim.do((core) => core.yarn.launch(this.ref, id, { ...workerLaunch, ...more }));
    return grants;
  }

  unregister(state = "succeeded", diagnostics = "") {
    this.#sim.do((core) => core.yarn.unregister(this.ref, state, diagnostics, ""));
  }
}
