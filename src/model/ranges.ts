import type { Range } from "./resources.ts";

/** `ranges` are sorted and apart, and so is the result. */
export function rangesWithout(ranges: readonly Range[], taken: readonly Range[]): Range[] {
  const cuts = taken.toSorted((a, b) => a[0] - b[0]);
  return ranges.flatMap(([first, last]) => {
    const left: Range[] = [];
    let from = first;
    for (const [cutFirst, cutLast] of cuts) {
      if (cutLast < from || cutFirst > last) continue;
      if (cutFirst > from) left.push([from, cutFirst - 1]);
      from = cutLast + 1;
    }
    return from <= last ? [...left, [from, last] as const] : left;
  });
}

export function rangesOverlap(a: readonly Range[], b: readonly Range[]): boolean {
  return a.some(([first, last]) => b.some(([otherFirst, otherLast]) => first <= otherLast && otherFirst <= last));
}

export function rangesOf(ascending: Iterable<number>): Range[] {
  const ranges: [number, number][] = [];
  for (const index of ascending) {
    const last = ranges.at(-1);
    if (last?.[1] === index - 1) last[1] = index;
    else ranges.push([index, index]);
  }
  return ranges;
}
