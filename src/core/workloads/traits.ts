import { type Outcome, timedOutCode } from "../../model/application.ts";
import { defaultStopTimeoutMs } from "../../model/settings.ts";

/** What the scheduler and the ledger know of a container, in place of the kind of its workload. */
export interface ContainerTraits {
  /** It does not end by itself, so waiting never frees its capacity. Its logs rotate. */
  readonly isLongRunning: boolean;
  /** The application's other containers depend on it, and end with it. It counts toward a queue's `masterShare`. */
  readonly isCoordinator: boolean;
  /** It is a coordinator that is sure to ask for more containers. */
  readonly expectsWorkers: boolean;
}

/** What generic code knows of an application. The traits of a container hold for the application's own instances. */
export interface Traits extends ContainerTraits {
  /** False when every container is a worker, which the application asks for while it runs. */
  readonly hasOwnInstances: boolean;
  /** Its owner has said that its command is safe to run twice. */
  readonly mayRunTwice: boolean;
  /** The most of its own instances that may have a container at once. */
  readonly maxRunning: number;
  /** When neither the spec nor creel.yaml gives one. */
  readonly stopTimeoutMs: number;
  readonly atTimeout: Outcome;
  /** What its owner calls the two ways of choosing nodes, as they are to stand in a message. */
  readonly terms: { require: string; allow: string };
}

export const workerTraits: ContainerTraits = { isLongRunning: false, isCoordinator: false, expectsWorkers: false };

/** Each kind of workload states only where it differs from these. */
export const defaultTraits: Traits = {
  ...workerTraits,
  hasOwnInstances: true,
  mayRunTwice: false,
  maxRunning: Number.POSITIVE_INFINITY,
  stopTimeoutMs: defaultStopTimeoutMs.ownJobs,
  atTimeout: { state: "failed", reason: "timeout", message: "stopped at its timeout", exitCode: timedOutCode },
  terms: { require: "placement.require", allow: "under placement.allow" },
};
