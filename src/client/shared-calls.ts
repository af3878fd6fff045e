import { randomUUID } from "node:crypto";
import { isAppName } from "../model/ids.ts";
import type { CallOptions } from "./connection.ts";
import { appPath, type CreelApi } from "./creel-api.ts";
import type { RetryPolicy } from "./retry-policy.ts";
import type { ApiRequest } from "./transport.ts";

export async function newId(api: CreelApi, { signal }: CallOptions): Promise<string> {
  // A spare id costs nothing.
  const call: ApiRequest = { method: "POST", path: "app-ids", repeatable: true, signal };
  return (await api.json<{ id: string }>(call, "id")).id;
}

/** For a call that makes several requests, or may repeat one: between them, a name could pass to a newer application. */
export async function resolveName(api: CreelApi, idOrName: string, { signal }: CallOptions): Promise<string> {
  if (!isAppName(idOrName)) return idOrName;
  return (await api.json<{ id: string }>({ method: "GET", path: appPath(idOrName), signal }, "id")).id;
}

/** Repeats a change until it is answered. By the request id, the server makes it only once. */
export function callOnce<T extends object>(
  api: CreelApi,
  retryPolicy: RetryPolicy,
  call: ApiRequest,
  member: keyof T & string,
): Promise<T> {
  const marked = { ...call, query: { requestId: randomUUID() }, repeatable: true };
  return retryPolicy.call(() => api.json<T>(marked, member));
}

export async function useEntry(api: CreelApi, app: string | undefined, key: string, { signal }: CallOptions) {
  const call: ApiRequest = { method: "POST", path: `cache/${key}/use`, json: { app }, repeatable: true, signal };
  return (await api.json<{ path: string | null }>(call, "path")).path;
}

export async function releaseEntry(api: CreelApi, app: string, key: string, { signal }: CallOptions): Promise<void> {
  await api.json({ method: "POST", path: `cache/${key}/release`, json: { app }, repeatable: true, signal });
}
