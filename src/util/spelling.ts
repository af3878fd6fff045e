/** The fewest letters to add, drop, change or swap with their neighbour, to turn one word into the other. */
export function editDistance(from: string, to: string): number {
  let earlier: number[] = [];
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const change = (row[j] as number) + (from[i] === to[j] ? 0 : 1);
      const swap = from[i] === to[j - 1] && from[i - 1] === to[j] ? (earlier[j - 1] as number) + 1 : change;
      next.push(Math.min(change, swap, (row[j + 1] as number) + 1, (next[j] as number) + 1));
    }
    [earlier, row] = [row, next];
  }
  return row[to.length] as number;
}

/** Creel's short words, written out. A shared start alone proves nothing: `update` is not `up`, nor `namespace` `name`. */
const shortForms = new Map(
  Object.entries({
    configuration: "config",
    directory: "dir",
    environment: "env",
    execute: "exec",
    list: "ls",
    maximum: "max",
    memory: "mem",
    minimum: "min",
    remove: "rm",
  }),
);

const bare = (word: string): string => word.toLowerCase().replace(/[-_ ]/g, "");
const singular = (word: string): string => word.replace(/ies$/, "y").replace(/(?<=...)s$/, "");

/** How many slips of the hand lie between the two, or Infinity if they are more likely two different words. */
function slips(typed: string, known: string): number {
  if (typed === known) return 0;
  if (singular(typed) === singular(known) || shortForms.get(typed) === known) return 0.5;
  const [shorter, longer] = [Math.min(typed.length, known.length), Math.max(typed.length, known.length)];
  // Many words differ only in their start, such as `set` and `get` or `fallback` and `rollback`, and a slip seldom does.
  const hasSwappedStart = typed[0] === known[1] && typed[1] === known[0];
  const hasLostStart = typed.length >= 5 && typed === known.slice(1);
  const isAlike = hasSwappedStart || hasLostStart || (typed[0] === known[0] && shorter >= 2 && longer >= 3);
  const allowed = !isAlike ? 0 : shorter >= 8 ? 2 : 1;
  const distance = longer - shorter > allowed ? Infinity : editDistance(typed, known);
  return distance <= allowed ? distance : Infinity;
}

/** The candidate that `word` is a misspelling of, or the only one that it is most of. Nothing, if none is that close. */
export function meantBy(word: string, candidates: readonly string[]): string | undefined {
  const typed = bare(word);
  const distances = candidates.map((candidate) => slips(typed, bare(candidate)));
  const least = Math.min(...distances);
  if (least < Infinity) return candidates[distances.indexOf(least)];
  const [begun, another] = candidates.filter((candidate) => bare(candidate).startsWith(typed));
  return begun && !another && typed.length >= Math.max(4, bare(begun).length / 2) ? begun : undefined;
}
