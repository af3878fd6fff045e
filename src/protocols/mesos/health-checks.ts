import { invalid } from "../../model/errors.ts";
import type { HealthCheck, Probe } from "../../model/health.ts";
import { refuseFeatures } from "./containers.ts";
import { type CommandInfo, HealthCheck_Type, type HealthCheck as MesosCheck } from "./scheduler_pb.ts";
import { required } from "./wire.ts";

/** Mesos allows 0, with which the agent would do nothing but probe. */
const shortestIntervalMs = 100;
const longestMs = 10 * 365 * 86_400_000;
/** The agent keeps a check in its record of the container, which has to stay small. */
const longestText = 16_384;

export function readHealthCheck(check: MesosCheck, task: CommandInfo, ports: readonly number[]): HealthCheck {
  return {
    probe: readProbe(check, task, ports),
    everyMs: Math.max(shortestIntervalMs, inMs(check.intervalSeconds, "interval")),
    // As in Mesos, a timeout of 0 is none, and 0 failures are as good as 1.
    timeoutMs: inMs(check.timeoutSeconds, "timeout") || longestMs,
    failures: Math.max(1, check.consecutiveFailures),
    startWithinMs: inMs(check.gracePeriodSeconds, "grace_period"),
    delayMs: inMs(check.delaySeconds, "delay"),
    isGracePeriod: true,
  };
}

function inMs(seconds: number, name: string): number {
  if (!(seconds >= 0)) throw invalid(`health_check.${name}_seconds must be 0 or more`);
  return Math.min(Math.ceil(seconds * 1000), longestMs);
}

function readProbe({ type, command, http, tcp }: MesosCheck, task: CommandInfo, ports: readonly number[]): Probe {
  const own = (port: number): number => {
    if (!ports.includes(port)) throw invalid(`in health_check, port ${port} is not one of the task's ports`);
    return port;
  };
  // Frameworks from before Mesos 1.1 give no type.
  if (type === HealthCheck_Type.COMMAND || (!type && command && !http))
    return { kind: "command", command: readProbeCommand(required(command, "health_check.command"), task) };
  if (type === HealthCheck_Type.TCP) return { kind: "tcp", port: own(required(tcp, "health_check.tcp").port) };
  if (!type && (command || !http)) throw invalid("health_check.type must be COMMAND, HTTP or TCP");
  const { port, path, scheme, statuses } = required(http, "health_check.http");
  refuseFeatures([
    [scheme && scheme !== "http", "schemes other than http (health_check.http.scheme)", "use a TCP or COMMAND check"],
    [statuses.length, "lists of statuses (health_check.http.statuses)"],
  ]);
  if (!/^(\/[!-~]*)?$/.test(path) || path.length > longestText)
    throw invalid(
      `health_check.http.path must begin with a slash, and have at most ${longestText} characters and no spaces`,
    );
  return { kind: "http", path: path || "/", port: own(port) };
}

function readProbeCommand(info: CommandInfo, task: CommandInfo): string | string[] {
  const inherited = new Map(task.environment?.variables.map(({ name, value }) => [name, value]));
  const hasOwnVariable = info.environment?.variables.some(({ name, value }) => inherited.get(name) !== value);
  refuseFeatures([
    [hasOwnVariable, "variables of a check's own (health_check.command.environment)", "give them to the task"],
    [info.uris.length, "files of a check's own (health_check.command.uris)", "give them to the task"],
    [info.user && info.user !== task.user, "accounts of a check's own (health_check.command.user)"],
  ]);
  const words = info.shell ? [info.value] : [info.value, ...info.arguments.slice(1)];
  const text = words.join(" ");
  if (info.value.trim() === "") throw invalid("health_check.command.value is empty");
  if (text.includes("\0") || text.length > longestText)
    throw invalid(`health_check.command may have at most ${longestText} characters, and no NUL`);
  return info.shell ? info.value : words;
}
