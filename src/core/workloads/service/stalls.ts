import type { ContainerRecord } from "../../../model/container.ts";
import { plural } from "../../../util/wording.ts";
import type { App } from "../../apps/app.ts";
import type { Context } from "../../context.ts";
import { explain } from "../../explain/explain.ts";
import type { Demand } from "../../scheduling/demand.ts";
import type { Ledger } from "../../scheduling/ledger/ledger.ts";
import { limitRefusal } from "../../scheduling/limits.ts";
import { chooseNext } from "../../scheduling/placement/placement.ts";
import type { Instances } from "./instances.ts";
import type { LateReplacements } from "./late-replacements.ts";
import type { RolloutPlan } from "./rollout-plan.ts";
import type { Steps } from "./steps.ts";

/** How long a replacement waits for capacity before an old instance makes way. A pod takes longer to come than a job to end. */
const patienceMs = { usual: 10_000, withPools: 120_000 };
const startWithinMs = 600_000;

interface Actions {
  review(index: number): void;
  resize(instances: number): void;
}

/** What a rollout does about replacements that do not start: it passes them over, makes way for them, or gives up. */
export class Stalls {
  readonly #context: Context;
  readonly #app: App;
  readonly #instances: Instances;
  readonly #steps: Steps;
  readonly #late: LateReplacements;
  readonly #plan: RolloutPlan;
  readonly #actions: Actions;

  constructor(
    context: Context,
    app: App,
    instances: Instances,
    steps: Steps,
    late: LateReplacements,
    plan: RolloutPlan,
    actions: Actions,
  ) {
    this.#context = context;
    this.#app = app;
    this.#instances = instances;
    this.#steps = steps;
    this.#late = late;
    this.#plan = plan;
    this.#actions = actions;
  }

  /** Gives the reason why the rollout must fail, if a step has run out of time. No wait counts from before `resumedAt`. */
  reviewSteps(resumedAt: number): string | undefined {
    const { ledger, timers } = this.#context;
    // A large image or file can take longer to fetch than any fixed limit.
    const { health } = this.#app.spec(this.#plan.current.target.version).launch;
    const limitMs = Math.max(startWithinMs, health?.startWithinMs ?? 0);
    for (const { index, since } of this.#steps.all) {
      this.#actions.review(index);
      if (!this.#steps.has(index) || this.#instances.staying(index)?.startedAt) continue;
      const heldUp = this.#instances.at(index).find((each) => this.#late.isHeldUp(each));
      if (heldUp) {
        this.#passOver(heldUp);
        continue;
      }
      const waitedMs = timers.now - Math.max(since, resumedAt);
      const demand = this.#instances.demandAt(index);
      if (waitedMs >= limitMs && this.#plan.rollout.state !== "rollingBack") {
        const why = this.#whyWaiting(demand);
        return `instance ${index} did not start within ${Math.round(limitMs / 60_000)} minutes${why && `: ${why}`}`;
      }
      const isBlocked = this.#instances.pendingAt(index) && hasNowhereToGo(ledger, demand);
      if (isBlocked && (this.#plan.current.isCramped || waitedMs >= this.#patienceMs)) this.#makeWay(index, demand);
    }
    return undefined;
  }

  /** For a deploy that only waits for further instances: what it says in the end, once those have nowhere to go. */
  whyTheRestWait(fillingSince: number | undefined): string | undefined {
    const { ledger, timers } = this.#context;
    const { record, instances, ready } = this.#app;
    const { waitingInstances } = instances;
    if (fillingSince === undefined || timers.now - fillingSince < this.#patienceMs) return undefined;
    const areOthersReady = ready.size > 0 && ready.size + waitingInstances >= record.progress.instances;
    if (!areOthersReady || !hasNowhereToGo(ledger, instances)) return undefined;
    return `${plural(waitingInstances, "instance")} must still wait: ${this.#whyWaiting(instances)}`;
  }

  get #patienceMs(): number {
    return this.#context.ledger.settings.pools.length > 0 ? patienceMs.withPools : patienceMs.usual;
  }

  #passOver({ index, node }: ContainerRecord): void {
    const { canaries } = this.#plan.current;
    this.#steps.giveUp(index);
    this.#plan.rollout.toReplace--;
    if (canaries !== undefined) this.#plan.amend({ canaries: canaries + 1 });
    if (this.#plan.rollout.state !== "rollingBack")
      this.#plan.rollout.message = `an instance whose node takes no work, such as ${node.name}, is replaced once it does`;
  }

  #makeWay(index: number, demand: Demand): void {
    const { record, containers } = this.#app;
    const { instances } = this.#plan.current.target;
    const why = this.#plan.current.isCramped ? "" : this.#whyWaiting(demand);
    if (this.#steps.makeWay(index)) {
      if (this.#plan.current.isCramped) return;
      this.#plan.amend({ isCramped: true });
      if (this.#plan.rollout.state !== "rollingBack")
        this.#plan.rollout.message = `each old instance stops before its replacement starts, which had to wait: ${why.replace(/;.*/s, "")}`;
      return;
    }
    // Fewer and larger instances may fit only where those have been that the new version does without.
    const hasSurplus = instances !== "per-node" && record.progress.instances > instances;
    const isStill = containers.size <= record.progress.instances && this.#app.ready.size >= containers.size;
    if (hasSurplus && isStill && this.#context.ledger.nodeSets.get(demand.selector).couldEverFit(demand.resources))
      this.#actions.resize(record.progress.instances - 1);
  }

  #whyWaiting(demand: Demand): string {
    const { ledger, timers } = this.#context;
    return demand.waitingInstances > 0 ? explain(ledger, demand, timers.now, () => undefined).message : "";
  }
}

function hasNowhereToGo(ledger: Ledger, demand: Demand): boolean {
  return demand.isPending && (limitRefusal(demand, 1) !== undefined || !chooseNext(ledger, demand));
}
