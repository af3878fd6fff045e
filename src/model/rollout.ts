/** How a service's instances are replaced. What is left out has its default. */
export interface UpdatePolicy {
  /** How many at once. */
  parallel?: number;
  /** How many get a new version before the deploy waits for `promote`. */
  canary?: number;
  /** How long an instance goes on running after it has left the rotation. */
  drainMs?: number;
}

/** Traefik asks for the addresses every 5 s and may wait 2 s more, which leaves 8 s for a request that it sends last. */
export const defaultDrainMs = 15_000;

export const activeRolloutStates = ["rolling", "awaitingPromotion", "rollingBack"] as const;
/** A rollout that has `failed` had no version to go back to, or was a restart. */
export const rolloutStates = [...activeRolloutStates, "succeeded", "rolledBack", "failed"] as const;
export type RolloutState = (typeof rolloutStates)[number];

/** A service's latest deploy or restart. */
export interface Rollout {
  /** Counts the application's rollouts from 1. A higher one has superseded this. */
  number: number;
  kind: "deploy" | "restart";
  version: number;
  /** The version to which a deploy that fails goes back. */
  fallback: number | null;
  state: RolloutState;
  /** How many instances have been replaced, and how many are to be. They start again at a rollback. */
  replaced: number;
  toReplace: number;
  /** Why it has gone back or failed, or what else its owner should know. */
  message: string;
  /** The instance whose failure has ended it. */
  failedContainerId: string | null;
  startedAt: number;
  finishedAt: number | null;
}

export function isActive(rollout: Pick<Rollout, "state"> | undefined): boolean {
  return activeRolloutStates.some((state) => state === rollout?.state);
}
