import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import type { ResourceName } from "../../model/resources.ts";
import { plainQueue, type QueueSettings, type Quota, quotaValue } from "../../model/settings.ts";
import { quote } from "../../util/wording.ts";
import { problemsWithQuotas } from "../cluster/queue-quotas.ts";
import { abbreviateList, type ImportReport, type Setting } from "./setting.ts";

/** A queue of either scheduler, on its way to Creel's form. */
export class ImportedQueue {
  readonly settings: QueueSettings;
  readonly children: ImportedQueue[] = [];
  /** From the root down to this queue. */
  readonly lineage: readonly ImportedQueue[];
  readonly acls: { submit?: Setting; administer?: Setting } = {};
  stopped = false;
  /** It is a parent even while no queue is below it. */
  isDeclaredParent = false;
  /** How many levels of queues the CapacityScheduler made below it on demand. */
  levelsOnDemand = 0;
  /** Creel makes no queues on demand. This one child takes the work of all that YARN made here. */
  standIn?: ImportedQueue;
  /** For creel.yaml, on a queue that YARN did not have. */
  comment?: string;
  readonly #childrenByName = new Map<string | undefined, ImportedQueue>();

  constructor(parent?: ImportedQueue, path = "") {
    this.settings = plainQueue(path);
    this.lineage = [...(parent?.lineage ?? []), this];
  }

  /** As Hadoop spells it. */
  get name(): string {
    return this.settings.path === "" ? "root" : `root.${this.settings.path}`;
  }

  get shortName(): string {
    return this.name.slice(this.name.lastIndexOf(".") + 1);
  }

  get isParent(): boolean {
    return this.lineage.length === 1 || this.isDeclaredParent || this.children.length > 0;
  }

  get standsIn(): boolean {
    return this.lineage.at(-2)?.standIn === this;
  }

  /** Parents come before their children. */
  get descendants(): ImportedQueue[] {
    return this.children.flatMap((child) => [child, ...child.descendants]);
  }

  get leaves(): ImportedQueue[] {
    return this.descendants.filter(({ children }) => children.length === 0);
  }

  get isPromisedRoom(): boolean {
    return this.lineage.some(({ settings }) =>
      Object.values(settings.guaranteed).some((quota) => quota && quotaValue(quota) > 0),
    );
  }

  /** Its guarantee or maximum, as an amount or as a percent of the whole cluster. */
  figure(kind: "guaranteed" | "max", resource: ResourceName): Quota {
    let fraction = 1;
    for (const { settings } of this.lineage.slice(1).reverse()) {
      const quota = settings[kind][resource] ?? (kind === "max" ? { percent: 100 } : { amount: 0 });
      if ("amount" in quota) return { amount: quota.amount * fraction };
      fraction *= quota.percent / 100;
    }
    return { percent: 100 * fraction };
  }

  childNamed(name: string | undefined): ImportedQueue | undefined {
    return this.#childrenByName.get(name);
  }

  /** The last of YARN's queues on this path, and how many parts are left after it. */
  follow(path: readonly (string | undefined)[]): { queue: ImportedQueue; missing: number } {
    const next = this.childNamed(path[0]);
    return next && !next.standsIn ? next.follow(path.slice(1)) : { queue: this, missing: path.length };
  }

  addStandIn(name = "others"): ImportedQueue {
    this.standIn ??= this.addOwnChild(name);
    this.standIn.comment = `For the queues that YARN made on demand below ${this.name}.`;
    return this.standIn;
  }

  /** Adds a queue that YARN did not have, under this name or one like it. */
  addOwnChild(name: string): ImportedQueue {
    return this.childNamed(name) ? this.addOwnChild(`${name}_`) : this.child(name, this.name);
  }

  /** Adds it, unless it is there. */
  child(name: string, place: string): ImportedQueue {
    const path = this.settings.path === "" ? name : `${this.settings.path}.${name}`;
    if (!/^[\w-]+$/.test(name) || path === "root")
      throw invalid(`${place}: ${quote(name)} cannot name a queue here; use letters, digits, _ and -, and not "root"`);
    if (this.lineage.length > limits.nesting || path.length > limits.nameLength)
      throw invalid(`${place}: a queue's path may have ${limits.nesting} parts and ${limits.nameLength} characters`);
    const known = this.childNamed(name);
    if (known) return known;
    const child = new ImportedQueue(this, path);
    this.#childrenByName.set(name, child);
    if (this.children.push(child) > limits.hadoopSiblings)
      throw invalid(`${place}: ${this.name} has more than the limit of ${limits.hadoopSiblings} queues below it`);
    return child;
  }
}

/** Rounded down, so that shares that made up a whole never come to more. */
export function percentOf(percent: number): Quota {
  return { percent: Math.min(100, Math.floor(percent * 1e4 + 1e-6) / 1e4) };
}

/** Creel has no weight of 0. This one gives a queue capacity only when the other queues have next to no demand. */
export function usableWeight(weight: number): number {
  return Math.min(1e6, Math.max(0.001, Number(weight.toFixed(4))));
}

/** Hadoop accepts promises that it cannot keep, and keeps what it can. Creel refuses them, so they are cut to that. */
export function fitGuarantees(root: ImportedQueue, report: ImportReport): void {
  const queues = new Map(root.descendants.map(({ settings }) => [settings.path, settings]));
  // A cut can show a new problem only further down.
  for (let round = 0; round <= 2 * limits.nesting; round++) {
    const cut = new Set<string>();
    for (const { cure, message } of [...problemsWithQuotas([...queues.values()])]) {
      const marks = cure.queues.map((path) => `${cure.resource} ${path}`);
      if (marks.some((mark) => cut.has(mark))) continue;
      for (const mark of marks) cut.add(mark);
      for (const { guaranteed } of cure.queues.flatMap((path) => queues.get(path) ?? [])) {
        const quota = guaranteed[cure.resource] as Quota;
        const figure = quotaValue(quota) * cure.factor;
        guaranteed[cure.resource] = "amount" in quota ? { amount: Math.floor(figure + 1e-6) } : percentOf(figure);
      }
      report.warn(
        `${message.replace(/; lower .*/, "")}; the guarantee of ${abbreviateList(cure.queues)} is lowered to fit`,
      );
    }
    if (cut.size === 0) return;
  }
}
