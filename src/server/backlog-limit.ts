import type { Cluster } from "../core/cluster.ts";
import { Overloaded } from "../core/model/errors.ts";
import { limits } from "../core/model/limits.ts";
import type { Turnstile } from "./turnstile.ts";

const backlogFull = new Overloaded(
  `the cluster has its limit of ${limits.liveApps} applications that wait or run; try again when some have ended`,
);

export function requireRoomForApp({ ledger }: Cluster, turnstile: Turnstile): void {
  if (ledger.apps.size >= limits.liveApps) throw turnstile.refusal(backlogFull);
}
