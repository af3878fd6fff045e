/** Goes round and round a map or a set, a few entries at a time, while entries come and go. */
export class Carousel<T> {
  readonly #source: Iterable<T> & { readonly size: number };
  #position: Iterator<T> | undefined;

  constructor(source: Iterable<T> & { readonly size: number }) {
    this.#source = source;
  }

  next(count: number): T[] {
    if (this.#source.size <= count) {
      // An iterator that stands still keeps every table that its map has outgrown.
      this.#position = undefined;
      return [...this.#source];
    }
    const entries: T[] = [];
    while (entries.length < count) {
      this.#position ??= this.#source[Symbol.iterator]();
      const step = this.#position.next();
      if (step.done) this.#position = undefined;
      else entries.push(step.value);
    }
    return entries;
  }
}
