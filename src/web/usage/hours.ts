import type { UsageReport } from "../../client/usage-client.ts";
import { number, printable } from "../format.ts";

export const measures = { cpuHours: "CPU hours", memGiBHours: "GiB hours", gpuHours: "GPU hours" } as const;
export type Measure = keyof typeof measures;
export type Hours = UsageReport["total"][Measure];

/** A little is never shown as none. */
export const hours = (value: number): string => (value > 0 && value < 0.005 ? "<0.01" : number(value));

export const groupName = (name: string): string => printable(name) || "(no tag)";

/** The report has the course over time of so many groups. */
export const chartedGroups = 8;

export const groupColour = (place: number): string =>
  place < chartedGroups ? `var(--queue-${place})` : "var(--faint)";
