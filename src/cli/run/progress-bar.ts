import type { App } from "../../client/creel-types.ts";
import { note, setStatusLine, stderr } from "../output/streams.ts";

const leastInstances = 10;
const barWidth = 20;
const repeatMs = 10_000;

/** Tells how far a batch job of many instances is: on a terminal in a line that stays at the bottom, and elsewhere now and then. */
export class ProgressBar {
  readonly #redraws = stderr.isTerminal && process.env.TERM !== "dumb";
  #last = { text: "", at: performance.now() };

  update({ type, finishedAt, instances: { total, running, succeeded, failed } }: App): void {
    if (type !== "batch" || total < leastInstances) return;
    const done = succeeded + failed;
    const text = `${done} of ${total} done, ${running} running${failed > 0 ? `, ${failed} failed` : ""}`;
    if (finishedAt !== null) this.end();
    else if (this.#redraws)
      setStatusLine(`[${"#".repeat(Math.floor((barWidth * done) / total)).padEnd(barWidth, "-")}] ${text}`);
    else if (text !== this.#last.text && performance.now() - this.#last.at >= repeatMs) {
      this.#last = { text, at: performance.now() };
      note(text);
    }
  }

  end(): void {
    if (this.#redraws) setStatusLine("");
  }
}
