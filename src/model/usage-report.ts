import type { Caller } from "./caller.ts";
import type { Period, Sizing, Usage } from "./usage.ts";

export const groupings = ["user", "queue", "tag"] as const;
export type Grouping = (typeof groupings)[number];

export const stepUnits = ["hour", "day", "month", "year"] as const;
export type StepUnit = (typeof stepUnits)[number];

/** The last seconds of a running container are never measured yet, and that is not worth a remark. */
export function isPartlyMeasured({ allocated, measured }: { allocated: number; measured: number }): boolean {
  return measured > 0 && measured < allocated * 0.95;
}

export interface PeriodQuery {
  /** By default the start of the month in which the period ends. */
  since?: number;
  /** By default now. */
  until?: number;
  /** Days and months begin at midnight there. */
  zone: string;
}

export interface UsageFilter {
  user?: string;
  /** With the queues below it. */
  queue?: string;
  tag?: string;
}

export interface UsageQuery extends PeriodQuery, UsageFilter {
  by: Grouping;
  /** Whether to give the course over time as well. */
  withSteps: boolean;
}

export interface UsageGroup {
  /** Work that has no tag is under the empty one. */
  name: string;
  usage: Usage;
}

export interface UsageReport extends Period {
  /** Null while nothing has run. */
  recordedSince: number | null;
  total: Usage;
  /** The largest first. */
  groups: UsageGroup[];
  /** False when there were too many tags to list. */
  isComplete: boolean;
  /** Each step has only the first few groups. */
  course?: { unit: StepUnit; steps: (Period & { total: Usage; groups: UsageGroup[] })[] };
}

export interface UsageService {
  report(caller: Caller, query: UsageQuery): Promise<UsageReport>;
  /** The jobs that ask for far more than they use, with the greatest waste first. */
  oversized(caller: Caller, query: PeriodQuery & { user?: string }): Promise<Period & { jobs: Sizing[] }>;
}
