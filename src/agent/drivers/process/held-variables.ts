import { quoted } from "./launch-script.ts";

/** Creel's own names, none of which changes what bash does for a supervisor. */
const holdable =
  /^((CREEL|NM|HADOOP|CUDA|LOCAL|LOG)_[A-Z_]+|\w+_(THREADS|COUNT)|GOMAXPROCS|CONTAINER_ID|USER|LOGNAME|HOME|PATH|TMPDIR)$/;

export const isHoldable = (name: string): boolean => holdable.test(name);

/** The variables that a supervisor has exported for its child. From one instance to the next, few of them change. */
export class HeldVariables {
  #held: Record<string, string> = {};

  /** Shell text after which the supervisor has these, and no others. */
  changeTo(next: Record<string, string>): string {
    let [gone, changed] = ["", ""];
    for (const name in this.#held) if (!(name in next)) gone += ` ${name}`;
    for (const name in next) if (next[name] !== this.#held[name]) changed += ` ${name}=${quoted(next[name] as string)}`;
    this.#held = next;
    return `${gone && `unset${gone};`}${changed && `export${changed};`}`;
  }
}
