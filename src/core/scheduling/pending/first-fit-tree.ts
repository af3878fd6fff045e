/** What one instance asks for, and what all that must be placed together do. */
export interface Need {
  milliCpu: number;
  memoryMiB: number;
  gpus: number;
  totalMilliCpu: number;
  totalMemoryMiB: number;
}

export interface Branch<T, R> {
  readonly item: T;
  readonly rank: R;
  readonly need: Need;
  /** The least of each figure in this branch and all below it. */
  readonly least: Need;
  readonly weight: number;
  left: Branch<T, R> | undefined;
  right: Branch<T, R> | undefined;
}

/** Items in order of rank, in a treap that finds the first whose need can be met without a look at those before it. */
export class FirstFitTree<T, R extends object> {
  readonly #compare: (a: R, b: R) => number;
  #root: Branch<T, R> | undefined;
  #added = 0;

  /** No two ranks may be equal, and none may change while it is in the tree. */
  constructor(compare: (a: R, b: R) => number) {
    this.#compare = compare;
  }

  /** The least of each figure. Nothing, when the tree is empty. */
  get least(): Need | undefined {
    return this.#root?.least;
  }

  get head(): Branch<T, R> | undefined {
    let branch = this.#root;
    while (branch?.left) branch = branch.left;
    return branch;
  }

  firstItems(length: number): T[] {
    const list: T[] = [];
    const visit = (branch: Branch<T, R> | undefined): void => {
      if (!branch || list.length >= length) return;
      visit(branch.left);
      if (list.length < length) list.push(branch.item);
      visit(branch.right);
    };
    visit(this.#root);
    return list;
  }

  add(item: T, rank: R, need: Need): Branch<T, R> {
    // A hash balances the tree as well as a random number would, and keeps the core repeatable.
    const seed = Math.imul(++this.#added, 0x9e3779b1);
    const mixed = Math.imul(seed ^ (seed >>> 15), 0x2c1b3c6d);
    const weight = Math.imul(mixed ^ (mixed >>> 13), 0x297a2d39) >> 2;
    const branch = { item, rank, need, least: { ...need }, weight, left: undefined, right: undefined };
    this.#root = this.#with(this.#root, branch);
    return branch;
  }

  /** Gives a branch another rank and need. Its objects are used again, which spares the garbage collector. */
  move(branch: Branch<T, R>, rank: R, need: Need): void {
    this.remove(branch);
    Object.assign(branch.rank, rank);
    copy(branch.need, need);
    this.#root = this.#with(this.#root, joined(branch, undefined, undefined));
  }

  /** It must be in the tree. */
  remove(gone: Branch<T, R>): void {
    const above: Branch<T, R>[] = [];
    for (let at = this.#root; at && at !== gone; at = this.#compare(gone.rank, at.rank) < 0 ? at.left : at.right)
      above.push(at);
    const [parent, rest] = [above.at(-1), merge(gone.left, gone.right)];
    if (!parent) this.#root = rest;
    else if (parent.left === gone) parent.left = rest;
    else parent.right = rest;
    // Above a branch that still has as small a need, nothing changes.
    for (let at = above.pop(); at; at = above.pop())
      if (isWithin(joined(at, at.left, at.right).least, gone.need)) return;
  }

  /** Whatever `canMeet` refuses, it must also refuse when any figure is larger. */
  first(canMeet: (need: Need) => boolean, after?: R, skips?: (item: T) => boolean): Branch<T, R> | undefined {
    let met: Need | undefined;
    // Most branches on the way down have the same least need as the one above.
    const test = (need: Need): boolean => {
      if (met && isWithin(need, met)) return true;
      if (!canMeet(need)) return false;
      met = need;
      return true;
    };
    const search = (branch: Branch<T, R> | undefined): Branch<T, R> | undefined => {
      if (!branch || !test(branch.least)) return undefined;
      if (after && this.#compare(branch.rank, after) <= 0) return search(branch.right);
      return search(branch.left) ?? (test(branch.need) && !skips?.(branch.item) ? branch : search(branch.right));
    };
    return search(this.#root);
  }

  #with(branch: Branch<T, R> | undefined, added: Branch<T, R>): Branch<T, R> {
    if (!branch) return added;
    if (added.weight > branch.weight) return joined(added, ...this.#split(branch, added.rank));
    if (this.#compare(added.rank, branch.rank) < 0) branch.left = this.#with(branch.left, added);
    else branch.right = this.#with(branch.right, added);
    lower(branch.least, added.need);
    return branch;
  }

  #split(branch: Branch<T, R> | undefined, at: R): [Branch<T, R> | undefined, Branch<T, R> | undefined] {
    if (!branch) return [undefined, undefined];
    const isBefore = this.#compare(branch.rank, at) < 0;
    const [before, after] = this.#split(isBefore ? branch.right : branch.left, at);
    return isBefore ? [joined(branch, branch.left, before), after] : [before, joined(branch, after, branch.right)];
  }
}

export function isWithin(need: Need, bound: Need): boolean {
  return (
    need.milliCpu <= bound.milliCpu &&
    need.memoryMiB <= bound.memoryMiB &&
    need.gpus <= bound.gpus &&
    need.totalMilliCpu <= bound.totalMilliCpu &&
    need.totalMemoryMiB <= bound.totalMemoryMiB
  );
}

/** These two are spelt out, because they run many times for each placement. */
function lower(least: Need, need: Need): void {
  if (need.milliCpu < least.milliCpu) least.milliCpu = need.milliCpu;
  if (need.memoryMiB < least.memoryMiB) least.memoryMiB = need.memoryMiB;
  if (need.gpus < least.gpus) least.gpus = need.gpus;
  if (need.totalMilliCpu < least.totalMilliCpu) least.totalMilliCpu = need.totalMilliCpu;
  if (need.totalMemoryMiB < least.totalMemoryMiB) least.totalMemoryMiB = need.totalMemoryMiB;
}

function copy(to: Need, from: Need): void {
  to.milliCpu = from.milliCpu;
  to.memoryMiB = from.memoryMiB;
  to.gpus = from.gpus;
  to.totalMilliCpu = from.totalMilliCpu;
  to.totalMemoryMiB = from.totalMemoryMiB;
}

function joined<B extends Branch<unknown, unknown>>(branch: B, left: B["left"], right: B["right"]): B {
  const { least, need } = branch;
  branch.left = left;
  branch.right = right;
  copy(least, need);
  if (left) lower(least, left.least);
  if (right) lower(least, right.least);
  return branch;
}

function merge<T, R>(a: Branch<T, R> | undefined, b: Branch<T, R> | undefined): Branch<T, R> | undefined {
  if (!a || !b) return a ?? b;
  return a.weight > b.weight ? joined(a, a.left, merge(a.right, b)) : joined(b, merge(a, b.left), b.right);
}
