import { invalid } from "../../model/errors.ts";
import { quote, unitsMs } from "../../util/wording.ts";

const mebibyte = 1024 ** 2;

const sizePattern = /^(\d+(?:\.\d+)?|\.\d+) ?(?:([kmgtKMGT])[iI]?[bB]?|([bB]))?$/;
const percentPattern = /^(\d+(?:\.\d+)?) ?%$/;

/** Every unit is a power of 1024, however it is spelled, as in Hadoop and Spark. A bare number is MiB. */
export function parseBytes(size: string | number): number {
  const text = String(size).trim();
  const match = sizePattern.exec(text);
  if (!match) throw invalid(`${quote(text)} is not a size; write one such as 512M, 2G or 1.5GiB`);
  const unit = (match[2] ?? match[3] ?? "m").toLowerCase();
  const bytes = Math.ceil(Number(match[1]) * 1024 ** "bkmgt".indexOf(unit));
  if (bytes > 1024 ** 5) throw invalid(`${quote(text)} is above the limit of 1024T (a number with no unit is MiB)`);
  return bytes;
}

/** Rounds up to a whole MiB. */
export function parseMemoryMiB(size: string | number): number {
  return Math.ceil(parseBytes(size) / mebibyte);
}

/** Exactly, so that it reads back the same. */
export function writeSize(mebibytes: number): string {
  return mebibytes > 0 && mebibytes % 1024 === 0 ? `${mebibytes / 1024}G` : `${mebibytes}M`;
}

const durationPattern = new RegExp(
  `^${Object.keys(unitsMs)
    .map((unit) => `(?:(\\d{1,15}(?:\\.\\d{1,15})?)${unit} ?)?`)
    .join("")}$`,
);

export function parseDurationMs(duration: string | number): number {
  const text = String(duration).trim();
  if (/^\d{1,15}(\.\d{1,15})?$/.test(text)) {
    throw invalid(`${text} is ambiguous without a unit; write ${text}s for seconds or ${text}m for minutes`);
  }
  const match = text === "" ? null : durationPattern.exec(text);
  if (!match) throw invalid(`${quote(text)} is not a duration; write one such as 90s, 2h, 1h30m or 7d`);
  const total = Object.values(unitsMs).reduce((sum, ms, index) => sum + Number(match[index + 1] ?? 0) * ms, 0);
  if (total > 3650 * unitsMs.d) throw invalid(`${quote(text)} is above the limit of 3650d`);
  return Math.round(total);
}

/** Reads `40%` as 40. */
export function parsePercent(text: string): number {
  const match = percentPattern.exec(text.trim());
  if (!match || Number(match[1]) > 100) {
    throw invalid(`${quote(text)} is not a percent from 0% to 100%; write one such as 40%`);
  }
  return Number(match[1]);
}

/** For a JSON Schema: text that is written in any of these forms. */
export function schemaPattern(...forms: ("size" | "duration" | "percent")[]): { pattern: string } {
  const patterns = { size: sizePattern, duration: durationPattern, percent: percentPattern };
  return { pattern: `^\\s*(?=\\S)(?:${forms.map((form) => patterns[form].source.slice(1, -1)).join("|")})\\s*$` };
}

export const mostCpus = 1_000_000;
export const largestCount = 1_000_000_000;

export function toMilliCpu(cpus: number): number {
  return Math.round(cpus * 1000);
}
