import { closeSync, constants, openSync } from "node:fs";
import { isAlive, type ProcessInfo } from "../node/processes.ts";
import type { OutputPipes } from "./collector-messages.ts";

export type PipeDescriptors = Record<"stdout" | "stderr", number>;

/** How another process reaches the pipes that `owner` has open. */
export function pipesAt(owner: ProcessInfo, { stdout, stderr }: PipeDescriptors): OutputPipes {
  return { owner, paths: { stdout: `/proc/${owner.pid}/fd/${stdout}`, stderr: `/proc/${owner.pid}/fd/${stderr}` } };
}

/** Opens both for reading, or neither. */
export function openPipes({ owner, paths }: OutputPipes): PipeDescriptors {
  const opened: number[] = [];
  try {
    for (const path of [paths.stdout, paths.stderr])
      opened.push(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK));
    // Only afterwards is it sure that the pid was still the owner's.
    if (!isAlive(owner)) throw new Error("the process that had its pipes was killed");
  } catch (error) {
    for (const pipe of opened) closeSync(pipe);
    throw error;
  }
  const [stdout, stderr] = opened as [number, number];
  return { stdout, stderr };
}
