import type { AppRecord, PendingInstance } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import { nextAttempt, wasHealthy } from "../retries.ts";

const firstBackOffMs = 1000;
const longestBackOffMs = 300_000;

/** A service's instance starts again however it ended: at once the first time, then ever more slowly. */
export function restartOf(record: AppRecord, container: ContainerRecord, exit: Exit, now: number): PendingInstance {
  const { index, attempt, node } = container;
  if (exit.cause === "nodeFault") {
    const again = nextAttempt(container, exit, container.failures, now);
    return record.perNode ? { ...again, nodeId: node.id } : again;
  }
  const blameless = exit.cause === "preempted" || exit.cause === "lost";
  // However long it was given, one that never became ready has not worked.
  const wasLate = exit.cause === "unhealthy" && container.readyAt === undefined && !container.wasReady;
  const failures = (wasHealthy(container, now) && !wasLate ? 0 : container.failures) + (blameless ? 0 : 1);
  const delayMs = blameless || failures < 2 ? 0 : Math.min(longestBackOffMs, firstBackOffMs * 2 ** (failures - 2));
  const instance: PendingInstance = { index, attempt: attempt + 1, failures, notBefore: now + delayMs };
  if (record.perNode) instance.nodeId = node.id;
  else if (!blameless) instance.failedOn = node.id;
  if (!blameless) record.failure = { index, nodeName: node.name, exit };
  return instance;
}
