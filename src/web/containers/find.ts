import { call, path, type Query } from "../api.ts";
import type { App, Container } from "../types.ts";

export async function listContainers({ id }: App, query: Query, signal: AbortSignal): Promise<Container[]> {
  return (await call<{ containers: Container[] }>(path`apps/${id}/containers`, { query, signal })).containers;
}

/** Whether a failure is the first thing to know of it. That of a service is past once all its instances are ready. */
export function isFailing({ type, state, reason, failedInstance, ready, instances, finishedAt }: App): boolean {
  if (state === "failed" || reason === "backOff") return true;
  if (failedInstance === null) return false;
  return type === "batch" || (type === "service" && finishedAt === null && ready < instances.total);
}

/** The attempt that explains the application's failure, if it has one. */
export async function findCulprit(app: App, signal: AbortSignal): Promise<Container | undefined> {
  if (!isFailing(app)) return undefined;
  return (
    await listContainers(app, { failed: "true", index: app.failedInstance, newest: "true", limit: 1 }, signal)
  )[0];
}
