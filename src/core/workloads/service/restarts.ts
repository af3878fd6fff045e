import type { PendingInstance } from "../../../model/application.ts";
import type { ContainerRecord, Exit } from "../../../model/container.ts";
import type { App } from "../../apps/app.ts";
import { nextAttempt, wasHealthy } from "../retries.ts";

const firstBackOffMs = 1000;
const longestBackOffMs = 300_000;

/** Whether it has served for long enough to count as working. The time that it took to become ready proves nothing. */
export function hasServed(container: ContainerRecord, now: number): boolean {
  const { startedAt, isChecked, readyAt = container.wasReadyAt } = container;
  if (!isChecked) return wasHealthy(container, now);
  return readyAt !== undefined && wasHealthy(container, now - Math.max(0, readyAt - (startedAt ?? readyAt)));
}

/** A service's instance starts again however it ended: at once the first time, then ever more slowly. */
export function restartOf(app: App, container: ContainerRecord, exit: Exit, now: number): PendingInstance {
  const { record } = app;
  const { index, attempt, node } = container;
  if (exit.cause === "nodeFault") {
    const again = nextAttempt(container, exit, container.failures, now);
    return record.perNode ? { ...again, nodeId: node.id } : again;
  }
  const blameless = exit.cause === "preempted" || exit.cause === "lost";
  // One with no check of its own may never have meant to listen.
  const hasWorked = (app.spec(container.specVersion).launch.health ? hasServed : wasHealthy)(container, now);
  const failures = (hasWorked ? 0 : container.failures) + (blameless ? 0 : 1);
  const delayMs = blameless || failures < 2 ? 0 : Math.min(longestBackOffMs, firstBackOffMs * 2 ** (failures - 2));
  const instance: PendingInstance = { index, attempt: attempt + 1, failures, notBefore: now + delayMs };
  if (record.perNode) instance.nodeId = node.id;
  else if (!blameless) instance.failedOn = node.id;
  if (!blameless) record.failure = { index, nodeName: node.name, exit };
  return instance;
}
