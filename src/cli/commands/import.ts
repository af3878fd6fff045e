import { parseResourcesFlag } from "../../config/cluster/node-flags.ts";
import { importHadoop } from "../../config/hadoop-import/import.ts";
import type { Size } from "../../config/hadoop-import/resource-types.ts";
import { invalid } from "../../model/errors.ts";
import { note, print, stdout, toJson } from "../output/streams.ts";

function parseSize(text: string): Size {
  const { milliCpu, memoryMiB, portRanges, counts } = parseResourcesFlag(text, "--cluster");
  if (milliCpu && memoryMiB && !portRanges) return { ...counts, cpus: milliCpu, mem: memoryMiB };
  throw invalid(
    "--cluster takes cpus and mem, both above 0, and any GPUs or custom resources, such as 'cpus:64;mem:256G'",
  );
}

export async function importConfig(
  folder: string,
  flags: { cluster?: string; groups?: string; json?: boolean },
): Promise<void> {
  const cluster = flags.cluster === undefined ? undefined : parseSize(flags.cluster);
  const { yaml, warnings, leftOut } = importHadoop(folder, { cluster, groups: flags.groups, environment: process.env });
  if (flags.json) return print(toJson({ yaml, leftOut, warnings }, 2));
  await stdout.write(yaml);
  for (const line of leftOut) note(`not carried over: ${line}`);
  // Last, where a long list cannot push them off the screen.
  for (const line of warnings) note(`warning: ${line}`);
}
