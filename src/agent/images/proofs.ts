/** A login that the registry has withdrawn goes on working on this node for at most this long. */
const provenForMs = 5 * 60_000;
const proofsKept = 10_000;

/** Remembers which login the registry has lately allowed to pull which image. A key stands for both. */
export class Proofs {
  /** The oldest first. */
  readonly #provenAt = new Map<string, number>();

  has(key: string): boolean {
    return performance.now() - (this.#provenAt.get(key) ?? Number.NEGATIVE_INFINITY) < provenForMs;
  }

  add(key: string): void {
    this.#provenAt.delete(key);
    const [oldest] = this.#provenAt.size >= proofsKept ? this.#provenAt.keys() : [];
    if (oldest !== undefined) this.#provenAt.delete(oldest);
    this.#provenAt.set(key, performance.now());
  }
}
