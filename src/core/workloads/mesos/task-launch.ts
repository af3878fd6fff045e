import { problemWithHdfsFiles } from "../../../model/hdfs.ts";
import { limits } from "../../../model/limits.ts";
import type { Task, TaskRefusal } from "../../../model/mesos.ts";
import { rangesWithout } from "../../../model/ranges.ts";
import {
  addTo,
  amountOf,
  firstShortage,
  fits,
  formatAmount,
  type Range,
  type Resources,
  scaled,
} from "../../../model/resources.ts";
import { createContainer, launchWorker } from "../../apps/containers.ts";
import type { Context } from "../../context.ts";
import { nameOf } from "../../explain/limits.ts";
import type { Node } from "../../scheduling/ledger/node.ts";
import { admissionRefusal, maximumRefusal } from "../../scheduling/limits.ts";
import { freeDiskMiB } from "./disk.ts";
import type { Framework } from "./framework.ts";

/** What is left of the offers that one call accepts. */
export interface OfferedCapacity {
  node: Node;
  resources: Resources;
  portRanges: Range[];
  diskMiB: number;
}

/** Starts the task on what is left of the offers, or says why not. */
export function launchTask(
  context: Context,
  { app, tasks, updates, appetite }: Framework,
  spare: OfferedCapacity,
  asked: Task,
): Pick<TaskRefusal, "cause" | "message"> | undefined {
  const invalid = (message: string) => ({ cause: "invalid" as const, message });
  const { node } = spare;
  const task = { ...asked, resources: scaled(asked.resources) };
  const diskMiB = node.record.diskMiB ? amountOf(task.resources, "disk") : 0;
  if (diskMiB > 0) delete task.resources.counts.disk;
  const ports = task.ports.map((port): Range => [port, port]);
  const short = firstShortage(task.resources, spare.resources);
  if (task.nodeId !== node.record.id) return invalid("its agent is not the one that was offered");
  if (tasks.has(task.id) || updates.latest(task.id)) return invalid("another task of this framework has its id");
  if (Math.max(tasks.size, updates.size) >= limits.tasks)
    return invalid(`a framework may have at most ${limits.tasks} tasks that run or wait to be acknowledged`);
  if (short !== undefined) {
    const [wanted, left] = [task.resources, spare.resources].map((each) => formatAmount(short, amountOf(each, short)));
    return invalid(`it needs ${wanted}, and what is left of its offers has ${left}`);
  }
  if (diskMiB > spare.diskMiB)
    return invalid(`it needs ${diskMiB} disk, and what is left of its offers has ${spare.diskMiB} disk`);
  const unmapped = problemWithHdfsFiles(task.launch, context.ledger.settings.hdfs);
  if (unmapped) return invalid(unmapped);
  const [foreign] = rangesWithout(ports, spare.portRanges);
  if (foreign) return invalid(`port ${foreign[0]} is not in what is left of its offers`);
  if (!node.takesWork || !fits(task.resources, node.available) || (diskMiB > 0 && diskMiB > freeDiskMiB(node)))
    return { cause: "staleOffer", message: "the room has been taken" };
  const full = admissionRefusal(app.instances) ?? maximumRefusal(app.userShare, task.resources);
  if (full) {
    const limit = full.kind === "maximum" ? "maximum" : "limit on running applications";
    return { cause: "queueFull", message: `${nameOf(full.at)} has reached its ${limit}` };
  }

  addTo(spare.resources, task.resources, -1);
  spare.diskMiB -= diskMiB;
  spare.portRanges = rangesWithout(spare.portRanges, ports);
  const resources = addTo(task.resources, { milliCpu: 0, memoryMiB: 0, counts: { ports: ports.length } });
  const instance = { index: app.record.progress.containersMade, attempt: 1, failures: 0 };
  const origin = { task: { id: task.id, name: task.name, diskMiB } };
  const container = createContainer(context, app, node, resources, instance, origin, task.ports);
  launchWorker(context, container, task.launch);
  tasks.set(task.id, container);
  appetite.show(context.timers.now, resources);
  return undefined;
}
