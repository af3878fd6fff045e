import { setTimeout as sleep } from "node:timers/promises";

const sliceMs = 100;
const slicesBetweenRounds = 5;

/** Runs a step twice a second, and sooner when it is woken. Rounds never overlap, and a burst of news makes one. */
export class Loop {
  readonly #step: () => Promise<void>;
  #isWoken = false;

  constructor(step: () => Promise<void>) {
    this.#step = step;
  }

  wake(): void {
    this.#isWoken = true;
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      this.#isWoken = false;
      await this.#step();
      for (let slices = 0; slices === 0 || (slices < slicesBetweenRounds && !this.#isWoken); slices++)
        await sleep(sliceMs, undefined, { signal }).catch(() => {});
    }
  }
}
