import type { AppRecord, ResourceTime } from "../../model/application.ts";
import type { NodeAddress } from "../../model/node.ts";
import type { Resources } from "../../model/resources.ts";
import { hasUnregistered, registeredAm } from "../../model/yarn-attempts.ts";
import { hostAndPort } from "../../system/hosts.ts";

/** Units, names and addresses as YARN's reports have them, over REST and RPC alike. */

/** Clients read cores as integers. A part of one counts as one, except in what is free. */
export const cores = ({ milliCpu }: Resources): number => Math.ceil(milliCpu / 1000);
export const roundedDown = (free: Resources): Resources => ({
  ...free,
  milliCpu: free.milliCpu - (free.milliCpu % 1000),
});

export const percent = (part: number, whole = 1): number => (whole > 0 ? Math.round((part / whole) * 1e6) / 1e4 : 0);

export function inSeconds({ memoryMiBMs, milliCpuMs }: ResourceTime) {
  return { memory: Math.floor(memoryMiBMs / 1000), vcores: Math.floor(milliCpuMs / 1e6) };
}

export const nodeIdOf = ({ host, port }: NodeAddress): string => hostAndPort(host, port);

export const rackName = (rack: string): string => `/${rack.replace(/^\//, "")}`;

export const fullQueuePath = (path: string): string => (path === "" ? "root" : `root.${path}`);

/** One that was never admitted keeps the name as it was sent. */
export function queueOf({ queue, outcome }: AppRecord): string {
  return outcome?.reason === "rejected" ? queue : fullQueuePath(queue);
}

export const trackingUrl = (origin: string, appId: string): string => `${origin}/cluster/app/${appId}`;

/** What the AM has named as it unregistered: its job's page on a history server. MapReduce and Spark may leave out the scheme. */
export function historyUrlOf(app: Readonly<AppRecord>): string | undefined {
  const text = app.am && hasUnregistered(app, app.am.attempt) ? app.am.trackingUrl : "";
  const written = text.includes("://") ? text : `http://${text}`;
  return /^https?:/i.test(written) && URL.canParse(written) ? new URL(written).href : undefined;
}

/** Whether the proxy leads to a page that is not Creel's. Flink registers a tracking URL, and Spark one unless its UI is off. */
export function hasOwnPage(app: Readonly<AppRecord>): boolean {
  return Boolean(app.outcome ? historyUrlOf(app) : registeredAm(app)?.trackingUrl);
}

export const proxyUrl = (proxyOrigin: string, appId: string): string => `${proxyOrigin}/proxy/${appId}/`;

export function logsUrl(origin: string, containerId: string, user: string): string {
  // The user is there only because YARN's addresses have one, and dots alone would be read as a step in the path.
  return `${origin}/node/containerlogs/${containerId}/${encodeURIComponent(user.replace(/^\.+$/, "_"))}`;
}

export function lifetimeOf({ deadline, finishedAt }: AppRecord): {
  expiryTime: string;
  remainingTimeInSeconds: number;
} {
  if (deadline === null) return { expiryTime: "UNLIMITED", remainingTimeInSeconds: -1 };
  return {
    expiryTime: new Date(deadline).toISOString().replace("Z", "+0000"),
    remainingTimeInSeconds: finishedAt === null ? Math.max(0, Math.floor((deadline - Date.now()) / 1000)) : 0,
  };
}
