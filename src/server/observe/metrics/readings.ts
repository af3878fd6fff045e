import { Counter, Gauge, Registry } from "prom-client";
import type { Cluster } from "../../../core/cluster.ts";
import type { CacheTotals } from "../../../model/cache.ts";
import type { NodeState } from "../../../model/node.ts";
import { amountOf, type Resources } from "../../../model/resources.ts";
import type { NodeView, QueueView } from "../../../model/views.ts";
import { version } from "../../../system/version.ts";
import { getOrAdd } from "../../../util/collections/maps.ts";

/** The present state, copied out of the core in one step. */
export interface ClusterReading {
  root: QueueView;
  nodes: NodeView[];
  cache: CacheTotals;
  /** By queue, when the oldest application that has never been placed was submitted. */
  waitingSince: Map<string, number>;
}

type Labels = Record<string, string>;

/** A rack's name is whatever an agent says, and some sites give every machine its own. */
const mostRacks = 200;
const otherRacks = "(other)";
const noNodes: Record<NodeState, number> = {
  active: 0,
  frozen: 0,
  draining: 0,
  drained: 0,
  unhealthy: 0,
  disconnected: 0,
  lost: 0,
};

export function readCluster(cluster: Cluster): ClusterReading {
  const inspector = cluster.inspect();
  const waitingSince = new Map<string, number>();
  for (const { queue, state, startedAt, submittedAt } of inspector.liveRecords)
    if (state === "waiting" && startedAt === null)
      waitingSince.set(queue, Math.min(submittedAt, waitingSince.get(queue) ?? submittedAt));
  return { root: inspector.queues(), nodes: inspector.nodes(), cache: cluster.cache.totals, waitingSince };
}

/** One scrape's figures. It starts empty each time, so a queue or a rack that has gone leaves no series behind. */
class Sheet {
  readonly registry = new Registry();
  readonly #metrics = new Map<string, Counter | Gauge>();

  /** Figures with the same labels add up. */
  add(name: string, help: string, value: number, labels: Labels = {}): void {
    const Kind = name.endsWith("_total") ? Counter : Gauge;
    const make = () => new Kind({ name, help, labelNames: Object.keys(labels), registers: [this.registry] });
    getOrAdd(this.#metrics, name, make).inc(labels, value);
  }

  addResources(prefix: string, what: string, resources: Resources, labels: Labels): void {
    this.add(`${prefix}_cpus`, `CPUs ${what}.`, resources.milliCpu / 1000, labels);
    this.add(`${prefix}_memory_bytes`, `Memory ${what}.`, resources.memoryMiB * 2 ** 20, labels);
    this.add(`${prefix}_gpus`, `GPUs ${what}.`, amountOf(resources, "gpus"), labels);
  }
}

/** Without a reading, as on a standby, it has only the process's own figures. */
export function registryOf(reading: ClusterReading | undefined): Registry {
  const sheet = new Sheet();
  const { user, system } = process.cpuUsage();
  sheet.add("process_cpu_seconds_total", "The server's CPU time.", (user + system) / 1e6);
  sheet.add("process_resident_memory_bytes", "The server's real memory.", process.memoryUsage.rss());
  sheet.add("process_start_time_seconds", "When the server started.", Math.round(performance.timeOrigin / 1000));
  const busySeconds = performance.eventLoopUtilization().active / 1000;
  sheet.add("creel_busy_seconds_total", "Time in which the server's one thread was not idle.", busySeconds);
  sheet.add("creel_build_info", "Always 1.", 1, { version });
  sheet.add("creel_serving", "1 while this server leads and has its state loaded.", reading ? 1 : 0);
  if (reading) {
    for (const queue of reading.root.children) addQueue(sheet, queue, reading.waitingSince);
    addNodes(sheet, reading.nodes);
    addCache(sheet, reading.cache);
  }
  return sheet.registry;
}

function addQueue(sheet: Sheet, queue: QueueView, waitingSince: ClusterReading["waitingSince"]): void {
  const { path } = queue.settings;
  const isLeaf = queue.children.length === 0;
  // A parent's figures include its children's, so a sum has to pick one level.
  const labels = { queue: path, leaf: String(isLeaf) };
  sheet.addResources("creel_queue_used", "that the queue's containers hold", queue.used, labels);
  sheet.addResources("creel_queue_wanted", "that the queue's waiting instances ask for", queue.wanted, labels);
  sheet.addResources("creel_queue_guaranteed", "guaranteed to the queue", queue.guaranteed, labels);
  sheet.addResources("creel_queue_max", "that the queue may hold", queue.max, labels);
  sheet.add("creel_queue_running_apps", "Applications that have a container.", queue.runningApps, labels);
  sheet.add("creel_queue_waiting_apps", "Applications that have no container.", queue.waitingApps, labels);
  sheet.add("creel_queue_containers", "Live containers.", queue.containers, labels);
  sheet.add("creel_queue_waiting_instances", "Instances that wait for room.", queue.waitingInstances, labels);
  if (isLeaf) {
    const seconds = Math.max(0, Date.now() - (waitingSince.get(path) ?? Number.POSITIVE_INFINITY)) / 1000;
    sheet.add("creel_queue_longest_wait_seconds", "The age of the oldest application never placed.", seconds, labels);
  }
  for (const child of queue.children) addQueue(sheet, child, waitingSince);
}

function addNodes(sheet: Sheet, nodes: NodeView[]): void {
  const counts = { ...noNodes };
  for (const { state } of nodes) counts[state]++;
  for (const [state, count] of Object.entries(counts))
    sheet.add("creel_nodes", "Nodes in each state.", count, { state });

  const present = nodes.filter(({ state }) => state !== "lost");
  const named = new Set([...new Set(present.map(({ rack }) => rack))].sort().slice(0, mostRacks));
  for (const { rack, capacity, used } of present) {
    const labels = { rack: named.has(rack) ? rack : otherRacks };
    sheet.addResources("creel_rack_capacity", "of the rack's nodes that are not lost", capacity, labels);
    sheet.addResources("creel_rack_used", "that the rack's containers hold", used, labels);
  }
}

function addCache(sheet: Sheet, cache: CacheTotals): void {
  sheet.add("creel_cache_entries", "Files in the shared cache.", cache.entries);
  sheet.add("creel_cache_size_bytes", "What the shared cache holds.", cache.bytesHeld);
  sheet.add("creel_cache_max_size_bytes", "What the shared cache may hold.", cache.maxBytes);
  sheet.add("creel_cache_hits_total", "Uses that found their file.", cache.hits);
  sheet.add("creel_cache_misses_total", "Uses that did not find their file.", cache.misses);
  sheet.add("creel_cache_saved_bytes_total", "What the hits would otherwise have uploaded.", cache.bytesSaved);
}
