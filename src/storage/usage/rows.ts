import { byResource, type Sizing, type Usage, usageParts, usageResources } from "../../model/usage.ts";
import type { Grouping } from "../../model/usage-report.ts";
import type { Span } from "./buckets.ts";

export const figureColumns = usageResources.flatMap((name) => usageParts.map((part) => `${name}_${part}` as const));
export type Figures = Record<(typeof figureColumns)[number], number>;

/** One user's usage in one queue, or one queue's, or one tag's, in one bucket. Its figures are only ever added to. */
export interface UsageRow extends Figures {
  kind: Grouping;
  name: string;
  span: Span;
  at: number;
  /** Empty for a tag. */
  queue: string;
  /** Of what was allocated, to find the largest tags by. */
  cost: number;
}

/** A `Sizing` for one day of UTC. A peak that was not measured is -1. */
export interface SizingRow {
  owner: string;
  name: string;
  cpus: number;
  mem: number;
  gpus: number;
  day: number;
  peak_cpus: number;
  peak_mem: number;
  peak_gpus: number;
  ran_ms: number;
  /** The cost of what was asked for in vain, to find the worst by. */
  waste: number;
  app_id: string;
}

export function usageIn(figures: Figures): Usage {
  return byResource((name) => ({
    allocated: figures[`${name}_allocated`],
    measured: figures[`${name}_measured`],
    used: figures[`${name}_used`],
  }));
}

export function sizingIn(row: Omit<SizingRow, "day" | "waste">): Sizing {
  return {
    user: row.owner,
    name: row.name,
    asked: byResource((name) => row[name]),
    peaks: byResource((name) => (row[`peak_${name}`] < 0 ? null : row[`peak_${name}`])),
    ranMs: row.ran_ms,
    appId: row.app_id,
  };
}
