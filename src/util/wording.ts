export const controlCharacter = /\p{Cc}/u;

/** Shows a user's text in a message: on one line, short, and with nothing that a terminal would obey or hide. */
export function quote(text: string): string {
  return printable(JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}…` : text));
}

export function printable(text: string): string {
  return text.replace(/(?! )[\p{Cc}\p{Cf}\p{Z}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

export function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const replace = (row[j] as number) + (from[i] === to[j] ? 0 : 1);
      next.push(Math.min(replace, (row[j + 1] as number) + 1, (next[j] as number) + 1));
    }
    row = next;
  }
  return row[to.length] as number;
}

export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const typed = word.slice(0, 100).toLowerCase();
  const distance = (candidate: string) => {
    const known = candidate.toLowerCase();
    // `memory` is far from `mem` by edits alone, and `environment` from `env`.
    const sameStem = typed.length >= 3 && (typed.startsWith(known) || known.startsWith(typed));
    return editDistance(typed, known) / Math.max(typed.length, known.length) - (sameStem ? 1 : 0);
  };
  return candidates.toSorted((a, b) => distance(a) - distance(b))[0];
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
