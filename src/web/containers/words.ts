import { isFailure } from "../../model/container.ts";
import { serverNow } from "../clock.ts";
import { number, printable } from "../format.ts";
import type { App, Container } from "../types.ts";

/** A container with nothing to fetch starts within milliseconds. */
const slowStartMs = 3000;

const endings: Record<string, string> = {
  outOfMemory: "out of memory",
  nodeOutOfMemory: "its node ran out of memory",
  processLimit: "too many processes",
  diskLimit: "too much disk",
  logLimit: "log too large",
  launchFailed: "did not start",
  nodeFault: "its node could not start it",
  outputsFailed: "outputs not stored",
  timeout: "timed out",
  instanceTimeout: "timed out",
  leaderEnded: "leader ended",
  scaledDown: "scaled down",
  gangFailed: "gang failed",
  stoppedByMaster: "stopped",
  masterEnded: "master ended",
  masterSilent: "master silent",
  taskKilled: "killed",
};

export const isSlowToStart = ({ state, placedAt }: Container): boolean =>
  state === "starting" && serverNow() - Date.parse(placedAt) > slowStartMs;

/** Its state as one of an application's, which sets the colour, and in words. */
export function outcomeOf(container: Container): [state: string, words: string] {
  const { state, exit, health } = container;
  if (!exit && health && state === "running") return [health, health === "starting" ? "not ready yet" : health];
  if (!exit) return isSlowToStart(container) ? ["waiting", "fetching files"] : [state, state];
  if (exit.cause === "exited") return exit.code === 0 ? ["succeeded", "succeeded"] : ["failed", `exit ${exit.code}`];
  return [isFailure(exit) ? "failed" : "killed", endings[exit.cause] ?? exit.cause];
}

/** What its user knows it as, such as "Instance 1, attempt 2". */
export function nameOf({ task, index, attempt, number: serial }: Container, { type }: App): string {
  if (task) return `Task ${printable(task.id)}`;
  if (type === "yarn" && index > 0) return `Container ${serial}`;
  const what = type === "yarn" ? "ApplicationMaster" : `Instance ${number(index)}`;
  return attempt > 1 ? `${what}, attempt ${attempt}` : what;
}
