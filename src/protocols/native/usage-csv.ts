import Papa from "papaparse";
import type { z } from "zod";
import { offsetAt } from "../../model/schedule.ts";
import { writeOffset } from "../../util/wording.ts";
import type { usageReport } from "./usage-schemas.ts";

const columns = { cpuHours: "cpu_hours", memGiBHours: "mem_gib_hours", gpuHours: "gpu_hours" } as const;
const parts = ["allocated", "used", "measured"] as const;

/** What a spreadsheet would run as a formula, or turn into a number, a date or a truth value. */
const notText =
  /^\s*([^\p{L}_\s]|(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]*\d)|^\s/iu;

const asText = (text: string): string => (notText.test(text) ? `'${text}` : text);

/** In UTC, a report for March would seem to begin in February. */
function inZone(moment: string, zone: string): string {
  const date = Date.parse(moment);
  const offsetMs = offsetAt(zone, date);
  return new Date(date + offsetMs).toISOString().slice(0, 19) + writeOffset(offsetMs);
}

/** A row for each group. What was not measured is an empty cell. */
export function usageCsv({ since, until, by, groups }: z.infer<typeof usageReport>, zone = "UTC"): string {
  const resources = Object.keys(columns) as (keyof typeof columns)[];
  const titles = resources.flatMap((name) => parts.map((part) => `${columns[name]}_${part}`));
  const period = [since, until].map((moment) => inZone(moment, zone));
  const rows = groups.map((group) => [
    ...period,
    asText(group.name),
    ...resources.flatMap((name) => parts.map((part) => group[name][part]?.toFixed(6) ?? "")),
  ]);
  // Some locales split cells at a semicolon or a tab.
  const quotes = (cell: string): boolean => /[;\t]/.test(cell);
  const text = `${Papa.unparse([["since", "until", by, ...titles], ...rows], { quotes })}\r\n`;
  // Without the mark, Excel reads UTF-8 as the machine's old code page.
  return /\P{ASCII}/u.test(text) ? `\uFEFF${text}` : text;
}
