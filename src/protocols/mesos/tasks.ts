import { problemWithResourceName } from "../../config/names.ts";
import { largestCount } from "../../config/reader/units.ts";
import { invalid } from "../../model/errors.ts";
import type { Validated } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import type { Task } from "../../model/mesos.ts";
import { addTo, noResources, type Resources } from "../../model/resources.ts";
import { quote } from "../../util/wording.ts";
import { ownCommandHint, readCommand } from "./commands.ts";
import { refuseFeatures } from "./containers.ts";
import { readHealthCheck } from "./health-checks.ts";
import { readGraceMs } from "./kill-policy.ts";
import { type Resource, type TaskInfo, ValueType } from "./scheduler_pb.ts";
import type { FrameworkProfile } from "./subscription.ts";
import { requirePlainId } from "./wire.ts";

const highestPort = 65_535n;

/** A Rejection is this task's TASK_ERROR. */
export function readTask(
  info: TaskInfo,
  id: string,
  nodeId: string,
  frameworkId: string,
  profile: FrameworkProfile,
): Validated<Task> {
  requirePlainId(id, "task_id");
  if (info.name.length > limits.nameLength) throw invalid(`name has more than ${limits.nameLength} characters`);
  refuseUnsupported(info, profile);
  if (!info.command) throw invalid(`command is missing${info.container ? `; ${ownCommandHint}` : ""}`);
  const variables = {
    MESOS_FRAMEWORK_ID: frameworkId,
    MESOS_EXECUTOR_ID: id,
    MESOS_TASK_ID: id,
    MESOS_AGENT_ID: nodeId,
  };
  const stopTimeoutMs = readGraceMs(info.killPolicy, "kill_policy");
  const needs = readResources(info.resources, profile.role);
  const health = info.healthCheck && readHealthCheck(info.healthCheck, info.command, needs.ports);
  const policies = { ...(stopTimeoutMs !== undefined && { stopTimeoutMs }), ...(health && { health }) };
  const launch = readCommand(info.command, info.container, { ...variables, MESOS_SLAVE_ID: nodeId }, policies);
  return { id, name: info.name, nodeId, ...needs, launch };
}

/** The most that `readTask` would list. */
export function portCountOf({ resources }: TaskInfo): number {
  const ranges = resources.flatMap(({ name, ranges }) => (name === "ports" && ranges ? ranges.range : []));
  const count = ranges.reduce((sum, { begin, end }) => sum + Math.max(0, Number(end - begin) + 1), 0);
  return Math.min(count, limits.taskPorts);
}

/** A REQUEST is only a hint, which need not describe a whole task. */
export function sizeRequested(wanted: readonly Resource[]): Resources | undefined {
  const { resources } = readAmounts(
    wanted.filter(({ name }) => name !== "ports" && name !== "disk" && !problemWithResourceName(name)),
  );
  return resources.milliCpu > 0 && resources.memoryMiB > 0 ? resources : undefined;
}

function refuseUnsupported(info: TaskInfo, { unixUser }: FrameworkProfile): void {
  const { command } = info;
  refuseFeatures([
    [info.executor, "custom executors (executor)", "give a command"],
    [info.check, "checks (check)"],
    [info.maxCompletionTime, "time limits (max_completion_time)", "run the command under timeout(1)"],
    [Object.keys(info.limits).length, "limits apart from resources (limits)"],
    [command?.user && command.user !== unixUser, "accounts of a task's own (command.user)"],
  ]);
}

function readResources(wanted: readonly Resource[], role: string): Pick<Task, "resources" | "ports"> {
  for (const resource of wanted) requirePlain(resource, role);
  const needs = readAmounts(wanted);
  if (needs.resources.milliCpu === 0 || needs.resources.memoryMiB === 0)
    throw invalid("resources must have at least 0.001 cpus and 1 mem");
  return needs;
}

function readAmounts(wanted: readonly Resource[]): Pick<Task, "resources" | "ports"> {
  const resources = noResources();
  const ports = new Set<number>();
  for (const resource of wanted) {
    const { name } = resource;
    if (name === "ports") addPorts(ports, resource);
    else if (name === "cpus") resources.milliCpu += thousandthsOf(resource);
    else if (name === "mem") resources.memoryMiB += countOf(resource);
    else addTo(resources, { ...noResources(), counts: { [name]: countOf(resource) } });
  }
  return { resources, ports: [...ports] };
}

function requirePlain(resource: Resource, role: string): void {
  const problem = problemWithResourceName(resource.name);
  if (problem) throw invalid(problem);
  const refuse = (feature: string): never => {
    throw invalid(`${feature} are not supported; ask for ${resource.name} as it was offered`);
  };
  if (resource.role !== "*" || resource.reservation || resource.reservations.length > 0) refuse("reservations");
  if (resource.disk || resource.shared || resource.providerId) refuse("volumes");
  if (resource.revocable) refuse("revocable resources");
  const allocated = resource.allocationInfo?.role || role;
  if (allocated !== role) throw invalid(`${resource.name} is allocated to ${quote(allocated)}, not ${quote(role)}`);
}

function thousandthsOf({ name, type, scalar }: Resource): number {
  if (type === ValueType.SCALAR && scalar && scalar.value >= 0 && scalar.value <= largestCount)
    return Math.round(scalar.value * 1000);
  throw invalid(`${name} must be a SCALAR from 0 to ${largestCount}`);
}

/** A part of a MiB is dropped, so that tasks which divide an offer among them all fit. */
function countOf(resource: Resource): number {
  const count = thousandthsOf(resource) / 1000;
  if (Number.isInteger(count) || resource.name === "mem" || resource.name === "disk") return Math.floor(count);
  throw invalid(`${resource.name} is counted in whole numbers`);
}

function addPorts(ports: Set<number>, { type, ranges }: Resource): void {
  if (type !== ValueType.RANGES || !ranges) throw invalid("ports must be RANGES");
  for (const { begin, end } of ranges.range) {
    if (begin > end || end > highestPort) throw invalid(`ports must run from low to high, and up to ${highestPort}`);
    if (ports.size + Number(end - begin) >= limits.taskPorts)
      throw invalid(`a task may have at most ${limits.taskPorts} ports`);
    for (let port = Number(begin); port <= end; port++) {
      if (ports.has(port)) throw invalid(`port ${port} is given twice`);
      ports.add(port);
    }
  }
}
