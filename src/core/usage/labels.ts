import { accountedUntil } from "../../model/container.ts";
import type { Period, UsageLabels } from "../../model/usage.ts";
import type { App } from "../apps/app.ts";

/**
 * Call this before an application's queue or tags change. Its containers' time up to now is recorded later, when their
 * nodes have vouched for it, and must then go to the old ones.
 */
export function keepLabels(app: App, now: number): void {
  let oldest = now;
  for (const container of app.containers) oldest = Math.min(oldest, accountedUntil(container));
  const kept = (app.earlierLabels.get() ?? []).filter(({ until }) => until > oldest);
  const { queue, tags } = app.record;
  if (oldest < now && kept.at(-1)?.until !== now) kept.push({ until: now, queue, tags });
  app.earlierLabels.set(kept.length > 0 ? kept : undefined);
}

/** Cuts a period of cluster time wherever the application's labels changed. */
export function labelledParts(app: App, { from, to }: Period): (UsageLabels & Period)[] {
  const parts = [];
  const { user, queue, tags } = app.record;
  for (const labels of [...(app.earlierLabels.get() ?? []), { until: to, queue, tags }]) {
    const end = Math.min(to, labels.until);
    if (end <= from) continue;
    parts.push({ user, queue: labels.queue, tags: labels.tags, from, to: end });
    from = end;
  }
  return parts;
}
