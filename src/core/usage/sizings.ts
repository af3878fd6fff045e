import type { AppRecord } from "../../model/application.ts";
import { type ContainerRecord, type Exit, placedTime } from "../../model/container.ts";
import type { MeterReading } from "../../model/meter.ts";
import { byResource, type Period, type Sizing, sizeOf } from "../../model/usage.ts";

/** A sizing's name is part of an index. */
const longestName = 200;
/** What has not ended by then is taken to have been through a whole cycle of its load. */
const provenAfterMs = 24 * 3_600_000;
/** A master or a gang's leader ends these when their work is done. */
const plannedEnds: readonly Exit["cause"][] = ["released", "stoppedByMaster", "masterEnded", "leaderEnded"];

/** What a period of a container's life, in cluster time, says of its size. Nothing, if no peak was measured. */
export function sizingOf(
  { user, name, id: appId }: AppRecord,
  container: ContainerRecord,
  period: Period,
  reading: MeterReading | undefined,
  isLast: boolean,
): Sizing | undefined {
  const peaks = peaksOf(container, reading);
  if ((peaks.cpus ?? peaks.mem ?? peaks.gpus) === null) return undefined;
  const ranMs = reading ? provenMs(container, period, isLast) : 0;
  return { user, name: name.slice(0, longestName), asked: sizeOf(container.resources), peaks, ranMs, appId };
}

/** A run that is young, or was cut short, may not have come to its peak. So its time counts all at once, when it is proven. */
function provenMs(container: ContainerRecord, { from, to }: Period, isLast: boolean): number {
  const { exit } = container;
  const placedAt = placedTime(container);
  if (from - placedAt >= provenAfterMs) return Math.max(0, to - from);
  const isDone = isLast && exit && (exit.cause === "exited" ? exit.code === 0 : plannedEnds.includes(exit.cause));
  return isDone || to - placedAt >= provenAfterMs ? to - placedAt : 0;
}

function peaksOf({ exit, resources }: ContainerRecord, reading: MeterReading | undefined): Sizing["peaks"] {
  const peaks = byResource((name) => reading?.[name]?.peak ?? null);
  // It needed more than any sample shows.
  if (exit?.cause === "outOfMemory") peaks.mem = resources.memoryMiB;
  else if (exit?.peakMemoryMiB) peaks.mem = Math.max(peaks.mem ?? 0, exit.peakMemoryMiB);
  return peaks;
}
