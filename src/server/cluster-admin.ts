import type { Caller } from "../model/caller.ts";
import { Rejection } from "../model/errors.ts";
import type { NodeMode } from "../model/node.ts";
import type { Resources } from "../model/resources.ts";
import type { Settings } from "../model/settings.ts";
import type { NodeView, QueueView } from "../model/views.ts";
import { QueueCounts } from "./apps/queue-counts.ts";
import type { CommitLoop } from "./engine/commit-loop.ts";
import { Activity } from "./observe/activity.ts";
import type { Audit } from "./observe/audit.ts";
import type { PodPools } from "./pools/pod-pools.ts";
import type { ClusterService } from "./services.ts";

export class ClusterAdmin implements ClusterService {
  readonly activity: Activity;
  readonly queueCounts: QueueCounts;
  readonly #commitLoop: CommitLoop;
  readonly #audit: Audit;
  readonly #readSettings: (() => Settings) | undefined;
  readonly #pools: PodPools;

  constructor(commitLoop: CommitLoop, readSettings: (() => Settings) | undefined, pools: PodPools, audit: Audit) {
    this.#pools = pools;
    this.activity = new Activity(commitLoop);
    this.queueCounts = new QueueCounts(commitLoop);
    this.#commitLoop = commitLoop;
    this.#audit = audit;
    this.#readSettings = readSettings;
  }

  get settings(): Settings {
    return this.#commitLoop.settings;
  }

  nodes(): Promise<NodeView[]> {
    return this.#commitLoop.run((cluster) => cluster.inspect().nodes());
  }

  queues(): Promise<QueueView> {
    return this.#commitLoop.run((cluster) => cluster.inspect().queues());
  }

  queuePaths(name: string): Promise<string[]> {
    return this.#commitLoop.run((cluster) => cluster.inspect().queuePaths(name));
  }

  queuesOpenTo(user: string): Promise<{ queues: string[]; automatic: string | null }> {
    return this.#commitLoop.run(({ ledger }) => ledger.queues.openTo(user));
  }

  largestNode(): Resources | undefined {
    return this.#commitLoop.tell((cluster) => cluster.ledger.largestNode);
  }

  customResources(): string[] {
    return Object.keys(this.largestNode()?.counts ?? {}).filter((name) => name !== "gpus" && name !== "ports");
  }

  setNodeMode(caller: Caller, name: string, mode: NodeMode): Promise<NodeView> {
    const changed = this.#commitLoop.run((cluster) => cluster.setNodeMode(name, mode));
    return this.#audit.record(caller, "node.mode", { node: name, mode }, changed);
  }

  removeNode(caller: Caller, name: string, force: boolean): Promise<NodeView> {
    const removed = this.#commitLoop.run((cluster) => cluster.retireNode(name, force));
    return this.#audit.record(caller, "node.remove", { node: name }, removed, ({ containers }) => ({ containers }));
  }

  reload(caller: Caller): Promise<void> {
    return this.#audit.record(caller, "config.reload", {}, this.#reload());
  }

  async #reload(): Promise<void> {
    if (!this.#readSettings)
      throw new Rejection("invalid", "the server was started without --config, so there is no file to reload");
    const settings = this.#readSettings();
    await this.#pools.check(settings);
    await this.#commitLoop.reconfigure(settings);
  }
}
