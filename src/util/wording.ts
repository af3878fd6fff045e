export const controlCharacter = /\p{Cc}/u;

/** Shows a user's text in a message: on one line, short, and with nothing that a terminal would obey or hide. */
export function quote(text: string): string {
  return printable(JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text));
}

export function printable(text: string): string {
  return text.replace(/(?! )[\p{Cc}\p{Cf}\p{Z}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export const unitsMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** In the largest unit that holds it exactly. */
export function writeDuration(ms: number): string {
  const [unit, size] = Object.entries(unitsMs).find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return ms === 0 ? "0s" : `${ms / size}${unit}`;
}

/** A time zone's offset from UTC, as in `+05:30`. */
export const writeOffset = (ms: number): string =>
  (ms < 0 ? "-" : "+") + new Date(Math.abs(ms)).toISOString().slice(11, 16);
