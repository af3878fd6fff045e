import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import type { LaunchOrder } from "../../../model/container.ts";
import { ContainerFolder } from "../../containers/container-folder.ts";
import type { RunAsAccount } from "../../node/run-as.ts";
import type { Driver } from "../driver.ts";

/** Uses what every job may count on, with no other program. */
const command = 'for folder in "$PWD" /tmp "$HOME"; do : >"$folder/trial" || exit; done';

/**
 * Runs a container with nothing of any job's, and throws what went wrong. Only a real launch tells: a machine may allow a
 * namespace, and then deny the mounts in it.
 */
export async function runTrialContainer(
  driver: Driver,
  path: string,
  account: RunAsAccount | undefined,
  check: (handle: object) => void,
): Promise<void> {
  const folder = new ContainerFolder(path);
  mkdirSync(dirname(path), { recursive: true, mode: 0o711 });
  folder.create(false, account);
  folder.openToJob();
  const order: LaunchOrder = {
    ...{ id: folder.id, appId: "", user: "", rack: "", index: 0, attempt: 1, instances: 1, submittedAt: 0 },
    ...{ ports: [], gpus: [], maxLogBytes: 0, maxOutputBytes: 0, rotatesLogs: false, stopTimeoutMs: 0, isAm: false },
    resources: { milliCpu: 1000, memoryMiB: 256, counts: {} },
    launch: { command: { kind: "shell", text: command }, env: {}, files: [] },
  };
  const given = { variables: {}, secrets: {}, sharedFolders: { readOnly: [], writable: [] }, closedDevices: [] };
  const prepared = await driver.prepare(
    { order, folder, identity: { account, reader: [] }, ...given },
    new AbortController().signal,
  );
  try {
    check(prepared.handle);
    const runtime = prepared.start(undefined);
    const { code, failure } = await runtime.wait(() => {});
    await runtime.destroy(false);
    if (code !== 0)
      throw new Error(failure?.message ?? `a job cannot write to its folders in a sandbox (exit code ${code})`);
  } finally {
    await prepared.cancel();
  }
}
