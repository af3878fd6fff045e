import { runInSubprocess } from "./subprocess.ts";

export interface UnpackTask {
  archive: string;
  entryFolder: string;
  pattern: { pattern: string; jarName: string } | null;
  /** Digests of members that the node has unpacked already. A zip with one of these is not unpacked. */
  known: string[];
}

/** `bytes` is left out when nothing was unpacked. */
export type UnpackResult = { members: string; bytes?: number };

export function unpackInSubprocess(task: UnpackTask, signal: AbortSignal): Promise<UnpackResult> {
  return runInSubprocess(new URL("./unpacker-main.js", import.meta.url), task, signal);
}
