import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../../../system/errors.ts";
import { messageOf } from "../../../util/errors.ts";
import { decodeText } from "../../../util/text.ts";
import type { RuntimeMount } from "./mount-plan.ts";

/** A device of a later folder takes the place of one with the same name. */
export const defaultCdiFolders = ["/etc/cdi", "/var/run/cdi"];

/** Hooks run as root. runc 1.1 gives one that has no variables the job's, LD_PRELOAD included. */
const hooksPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

interface ContainerEdits {
  env?: string[];
  deviceNodes?: { path: string; hostPath?: string }[];
  mounts?: { hostPath: string; containerPath: string; type?: string; options?: string[] }[];
  hooks?: { hookName: string; path: string; args?: string[]; env?: string[]; timeout?: number }[];
  additionalGids?: number[];
}

/** A file of the Container Device Interface, by which a GPU's maker says what a container needs for each device. */
interface CdiSpec {
  kind?: string;
  devices?: { name: string | number; containerEdits?: ContainerEdits }[];
  containerEdits?: ContainerEdits;
}

export interface GpuEdits {
  env: Record<string, string>;
  mounts: RuntimeMount[];
  /** By the step of the container's life, as config.json has them. */
  hooks: Record<string, object[]>;
  groups: number[];
}

/** The node's GPUs by their names. `problems` are the files that could not be read. */
export async function readGpuDevices(folders: readonly string[]) {
  const devices = new Map<string, { spec: CdiSpec; edits: ContainerEdits }>();
  const problems: string[] = [];
  const files = folders.flatMap((folder) =>
    (unlessMissing(() => readdirSync(folder)) ?? []).sort().map((name) => join(folder, name)),
  );
  for (const file of files.filter((name) => /\.(json|yaml)$/.test(name))) {
    try {
      // JSON is YAML too.
      const spec: CdiSpec = (await import("yaml")).parse(decodeText(await readFile(file)));
      if (!spec.kind?.endsWith("/gpu")) continue;
      for (const { name, containerEdits } of spec.devices ?? [])
        devices.set(String(name), { spec, edits: containerEdits ?? {} });
    } catch (error) {
      problems.push(`${file}: ${messageOf(error).split("\n")[0]}`);
    }
  }
  return { devices, problems };
}

/** Each GPU comes with the names by which a CDI file may know it. The files are read again, since a new driver changes them. */
export async function editsFor(gpus: readonly (readonly string[])[], folders: readonly string[]): Promise<GpuEdits> {
  const result: GpuEdits = { env: {}, mounts: [], hooks: {}, groups: [] };
  if (gpus.length === 0) return result;
  const { devices, problems } = await readGpuDevices(folders);
  const own = gpus.map((names) => {
    const device = names.map((name) => devices.get(name)).find(Boolean);
    if (device) return device;
    const cause = problems[0] ?? "make one with `nvidia-ctk cdi generate`";
    throw Object.assign(new Error(`no CDI file in ${folders.join(" or ")} has GPU ${names[0]}; ${cause}`), {
      code: "ECDI",
    });
  });
  const common = [...new Set(own.map(({ spec }) => spec))].flatMap((spec) => spec.containerEdits ?? []);
  const mounts = new Map<string, RuntimeMount>();
  for (const edits of [...common, ...own.map((each) => each.edits)]) {
    for (const text of edits.env ?? [])
      result.env[text.slice(0, text.indexOf("="))] = text.slice(text.indexOf("=") + 1);
    // A bound device file keeps its owner and mode, so an image gives the job no right that it lacks outside one.
    for (const { path, hostPath = path } of edits.deviceNodes ?? [])
      mounts.set(path, { destination: path, type: "bind", source: hostPath, options: ["bind", "nosuid"] });
    for (const { hostPath, containerPath, type = "bind", options = ["rbind"] } of edits.mounts ?? [])
      mounts.set(containerPath, { destination: containerPath, type, source: hostPath, options });
    for (const { hookName, env = [], ...hook } of edits.hooks ?? [])
      result.hooks[hookName] = [...(result.hooks[hookName] ?? []), { ...hook, env: [hooksPath, ...env] }];
    result.groups.push(...(edits.additionalGids ?? []).filter((gid) => gid !== 0));
  }
  return { ...result, mounts: [...mounts.values()] };
}
