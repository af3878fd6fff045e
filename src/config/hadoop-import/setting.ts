import { invalid } from "../../model/errors.ts";
import { printable, quote } from "../../util/wording.ts";

/** One value from Hadoop's files. */
export interface Setting {
  key: string;
  /** With its white space, which matters in an ACL. */
  value: string;
  /** Such as `yarn-site.xml line 3`. */
  place: string;
}

/** What the user is told beside the result. No value is shown, since some are passwords. */
export class ImportReport {
  readonly warnings = new Set<string>();
  readonly leftOut: string[] = [];

  warn(message: string): void {
    this.warnings.add(message);
  }

  leaveOut(setting: Pick<Setting, "key" | "place">, why?: string): void {
    this.leftOut.push(why ? `${describeSetting(setting)}: ${why}` : describeSetting(setting));
  }
}

export function describeSetting({ key, place }: Pick<Setting, "key" | "place">): string {
  return `${place}: ${printable(key.slice(0, 300))}`;
}

export function badValue(setting: Setting, problem: string): Error {
  return invalid(`${describeSetting(setting)}: ${quote(setting.value.trim())} ${problem}`);
}

/** As Java reads a float, which may end in `f` or `d`. */
export function parseDecimal(text: string): number | undefined {
  const digits = /^([+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,2})?)[fd]?$/i.exec(text.trim())?.[1];
  return digits === undefined || digits.length > 40 ? undefined : Number(digits);
}

export function decimalOf(setting: Setting, most: number): number {
  const number = parseDecimal(setting.value);
  if (number === undefined || number < 0 || number > most)
    throw badValue(setting, `must be a number from 0 to ${most}`);
  return number;
}

export function wholeNumberOf(setting: Setting, most: number): number {
  const text = setting.value.trim();
  if (/^(\+?\d+|0x[\da-f]+)$/i.test(text) && Number(text) <= most) return Number(text);
  throw badValue(setting, `must be a whole number from 0 to ${most}, with no unit`);
}

export function listOf({ value }: Pick<Setting, "value">): string[] {
  return value.split(/[,\n]/).flatMap((item) => item.trim() || []);
}

/** Names for a message, of which there may be thousands. */
export function abbreviateList(names: Iterable<string>): string {
  const all = [...names].map((name) => printable(name.slice(0, 200)));
  return all.length > 10 ? `${all.slice(0, 10).join(", ")} and ${all.length - 10} more` : all.join(", ");
}
