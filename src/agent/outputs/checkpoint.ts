import type { LaunchOrder } from "../../model/container.ts";
import type { LaunchFile } from "../../model/launch.ts";

/** Adds what an earlier attempt has saved to the order's files, as a copy that the job may change. */
export function withCheckpoint(order: LaunchOrder): LaunchOrder {
  const { appId, index, attempt, launch } = order;
  const folder = launch.outputs?.checkpoint;
  if (folder === undefined || (attempt === 1 && !launch.outputs?.resumes)) return order;
  const saved: LaunchFile = {
    path: folder,
    source: { kind: "output", appId, checkpoint: { index, folder } },
    unpack: { kind: "none" },
    sha256: null,
    copy: { executable: false, extract: null, fresh: true },
  };
  return { ...order, launch: { ...launch, files: [...launch.files, saved] } };
}
