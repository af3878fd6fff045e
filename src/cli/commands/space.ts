import type { Space } from "../../client/creel-types.ts";
import { formatBytes } from "../../model/resources.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { report } from "../output/streams.ts";
import { facts, table } from "../output/table.ts";

export async function space(flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).space(), describeSpace);
}

function describeSpace({ disk, maxFileBytesPerUser, users, largestOutputs }: Space): string[] {
  const ofMax = maxFileBytesPerUser === null ? "" : ` of ${formatBytes(maxFileBytesPerUser)}`;
  const largest = table(largestOutputs, [
    { title: "LARGEST OUTPUTS", cell: (each) => each.app },
    { title: "USER", cell: (each) => each.user, narrow: "cut" },
    { title: "SIZE", cell: (each) => formatBytes(each.bytes) },
  ]);
  return [
    ...facts({
      Disk: disk ? `${formatBytes(disk.free)} free of ${formatBytes(disk.size)}` : "none; the bytes are in S3",
    }),
    "",
    ...table(users, [
      { title: "USER", cell: (each) => each.user, narrow: "cut" },
      { title: "FILES", cell: (each) => formatBytes(each.files) + ofMax },
      { title: "OUTPUTS", cell: (each) => formatBytes(each.outputs) },
      { title: "LOGS", cell: (each) => formatBytes(each.logs) },
      { title: "CACHE", cell: (each) => formatBytes(each.cache) },
      { title: "AVAILABLE", cell: (each) => (each.available === null ? "no limit" : formatBytes(each.available)) },
    ]),
    ...(largestOutputs.length > 0 ? ["", ...largest] : []),
  ];
}
