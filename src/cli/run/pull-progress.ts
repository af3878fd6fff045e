import type { App } from "../../client/creel-types.ts";
import { describePull } from "../../model/image.ts";
import { plural, printable } from "../../util/wording.ts";

const repeatMs = 3000;

/** Tells how far the pulls of a job's image are. It prints whole lines, since other instances' output may come between. */
export class PullProgress {
  readonly #say: (text: string) => void;
  #last = { text: "", at: Number.NEGATIVE_INFINITY };

  constructor(say: (text: string) => void) {
    this.#say = say;
  }

  update([first, ...others]: App["pulls"]): void {
    if (!first || (!first.problem && performance.now() - this.#last.at < repeatMs)) return;
    const text =
      printable(describePull(first)) + (others.length > 0 ? ` (and on ${plural(others.length, "other")})` : "");
    if (text === this.#last.text) return;
    this.#last = { text, at: performance.now() };
    this.#say(text);
  }
}
