import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import type { Logger } from "pino";
import type { AgentMessage, LogAnswer, ShippedLog } from "../../link/agent-messages.ts";
import type { HadoopAccess, LaunchSecrets, LogQuery } from "../../link/protocol.ts";
import type { ContainerReport, LaunchOrder } from "../../model/container.ts";
import { parseContainerId } from "../../model/ids.ts";
import { messageOf } from "../../util/errors.ts";
import type { AgentContext } from "../context.ts";
import type { ContainerStats } from "../drivers/driver.ts";
import type { Connection } from "../link/connection.ts";
import type { ReportBatcher } from "../link/report-batcher.ts";
import { ServerRefusal } from "../link/server-access.ts";
import { LogCollector } from "../logs/collector.ts";
import { Metering } from "../metering/metering.ts";
import { Container } from "./container.ts";
import { ContainerFolder } from "./container-folder.ts";
import { UsedFolders } from "./used-folders.ts";

const logPollMs = 50;
const firstShipRetryMs = 250;
const longestShipRetryMs = 15_000;
const shipmentsAtOnce = 4;

/** Every container that the server has not yet told this agent to forget. */
export class Containers {
  readonly metering: Metering;
  readonly #folder: string;
  readonly #context: AgentContext;
  readonly #connection: Connection;
  readonly #reports: ReportBatcher;
  readonly #log: Logger;
  readonly #byId = new Map<string, { container: Container; ended: Promise<void>; logs?: ShippedLog[] }>();
  readonly #shipments = pLimit(shipmentsAtOnce);
  #lastShipProblem = "";
  #abandon: ((container: Container) => void) | undefined;

  constructor(
    agentFolder: string,
    context: Omit<AgentContext, "collector" | "usedFolders">,
    connection: Connection,
    log: Logger,
  ) {
    this.#folder = join(agentFolder, "containers");
    this.#context = { ...context, collector: new LogCollector(log), usedFolders: new UsedFolders(context.sweeper) };
    this.#connection = connection;
    this.#reports = connection.reports;
    this.#log = log;
    this.metering = new Metering(() => this.#all, context.gpus);
  }

  get reports(): ContainerReport[] {
    return this.#all.map((container) => container.report);
  }

  /** The reports with logs that the server has not yet acknowledged. */
  get shipped(): AgentMessage[] {
    return [...this.#byId.values()].flatMap(({ container, logs }) =>
      logs ? { kind: "container", report: container.report, logs } : [],
    );
  }

  /** The running containers' stats, by id. */
  stats(): Map<string, ContainerStats> {
    const byId = new Map<string, ContainerStats>();
    for (const container of this.#all) {
      const stats = container.stats();
      if (stats) byId.set(container.id, stats);
    }
    return byId;
  }

  get running(): number {
    return this.reports.filter((report) => !report.end).length;
  }

  /** Takes back what an earlier agent started. What that agent had not started is swept away, and the server orders it again. */
  async recover(): Promise<void> {
    mkdirSync(this.#folder, { recursive: true, mode: 0o711 });
    const removals: Promise<void>[] = [];
    for (const id of readdirSync(this.#folder)) {
      const container = this.#newContainer(id);
      const recovered = await container.recover();
      for (const name of recovered?.damaged ?? []) this.#log.warn(describeDamage(container.folder, name));
      if (recovered) this.#track(container, recovered.ended);
      else removals.push(this.#context.sweeper.remove(container.folder.setAside()));
    }
    this.#context.driver.keepOnly(new Set(this.#byId.keys()));
    await Promise.all(removals);
  }

  launch(order: LaunchOrder, hadoop: HadoopAccess, secrets: LaunchSecrets): void {
    if (this.#byId.has(order.id)) return;
    if (parseContainerId(order.id)?.id !== order.id || parseContainerId(order.id)?.appId !== order.appId)
      throw new Error("the server sent a malformed container id");
    const container = this.#newContainer(order.id);
    this.#abandon?.(container);
    this.#track(container, container.launch(withRow(order), hadoop, secrets));
  }

  get(id: string): Container | undefined {
    return this.#byId.get(id)?.container;
  }

  stop(id: string, timeoutMs?: number): void {
    this.#byId.get(id)?.container.stop(undefined, timeoutMs);
  }

  async stopAll(): Promise<void> {
    for (const container of this.#all) container.stop();
    await Promise.all([...this.#byId.values()].map((entry) => entry.ended));
  }

  /** Stops all that runs, and starts nothing more. Resolves when the server has stored every end and every log. */
  async abandonAll(message: string, withinMs: number): Promise<void> {
    const killAt = performance.now() + withinMs;
    this.#abandon = (container) => container.abandon(message, killAt);
    this.#all.forEach(this.#abandon);
    while (this.#byId.size > 0) await sleep(logPollMs);
  }

  forget(id: string): void {
    const entry = this.#byId.get(id);
    if (!entry?.logs) return;
    this.#byId.delete(id);
    this.#context.usedFolders.release(entry.container.folder, entry.container.successorKind);
  }

  /** A container that the server has given up may still be stopping. */
  async forgetApp(appId: string): Promise<void> {
    const prefix = `${appId.replace("application", "container")}_`;
    await Promise.all([...this.#byId].flatMap(([id, { ended }]) => (id.startsWith(prefix) ? ended : [])));
    await Promise.all([this.#context.shuffleApps.forget(appId), this.#context.appFolders.remove(appId)]);
  }

  enforceLimits(): void {
    for (const container of this.#all) container.enforceLimits();
  }

  async readLog({ containerId, file }: LogQuery): Promise<LogAnswer> {
    const giveUpAt = performance.now() + (file?.waitMs ?? 0);
    for (;;) {
      const container = this.#byId.get(containerId)?.container;
      if (!container) return null;
      // Read before the bytes are, so that "ended, and no more bytes" is never said too soon.
      const ended = container.report.end !== null;
      const bytes = file ? await container.logs.read(file.name, file.offset) : Buffer.alloc(0);
      if (!this.#byId.has(containerId)) return null;
      const { files } = container.logs;
      const isDropped = files.some(({ name, start = 0 }) => name === file?.name && file.offset < start);
      if (bytes.length > 0 || ended || isDropped || performance.now() >= giveUpAt)
        return { files, base64: bytes.toString("base64"), ended };
      await sleep(logPollMs);
    }
  }

  get #all(): Container[] {
    return [...this.#byId.values()].map((entry) => entry.container);
  }

  #newContainer(id: string): Container {
    return new Container(id, new ContainerFolder(join(this.#folder, id)), this.#context, (report, waitMs) =>
      this.#reports.send({ kind: "container", report }, waitMs),
    );
  }

  #track(container: Container, life: Promise<void>): void {
    const ended = life.then(() => {
      const small = container.logs.ifSmall;
      if (small) return this.#reportShipped(container, small);
      // The container's resources are free now, however long its logs take.
      this.#reports.send({ kind: "container", report: container.report });
      this.#ship(container, firstShipRetryMs);
    });
    this.#byId.set(container.id, { container, ended });
  }

  /** A failed shipment goes to the back of the queue, and its slot rests, so that a server in trouble is not pressed. */
  #ship(container: Container, retryMs: number): void {
    void this.#shipments(async () => {
      while (!this.#connection.isWelcomed) await sleep(logPollMs);
      try {
        this.#reportShipped(container, await container.logs.ship(this.#context.server));
        this.#lastShipProblem = "";
      } catch (error) {
        if (messageOf(error) !== this.#lastShipProblem)
          this.#log.warn(`could not ship the logs of ${container.id}: ${messageOf(error)}; trying again`);
        this.#lastShipProblem = messageOf(error);
        const again = sleep(retryMs).then(() => this.#ship(container, Math.min(retryMs * 2, longestShipRetryMs)));
        // The disk may be full for this user alone, whose logs must then not hold up those of the others.
        if (!(error instanceof ServerRefusal && error.status === 507)) await again;
      }
    });
  }

  #reportShipped(container: Container, logs: ShippedLog[]): void {
    const entry = this.#byId.get(container.id);
    if (entry) entry.logs = logs;
    this.#reports.send({ kind: "container", report: container.report, logs });
  }
}

function withRow(order: LaunchOrder): LaunchOrder {
  return order.row ? { ...order, launch: { ...order.launch, env: { ...order.launch.env, ...order.row } } } : order;
}

function describeDamage({ id, path }: ContainerFolder, name: string): string {
  const cost = name === "start.json" ? ", but without its limits on logs and polled memory" : "";
  return `${join(path, name)} is damaged. The agent keeps ${id} and its logs${cost}; if it still runs, \`creel kill\` ends it`;
}
