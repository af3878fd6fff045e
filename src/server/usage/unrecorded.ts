import { UsageEntries } from "../../model/usage.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";

/** Gives what the live containers have had since their usage was last stored, at a moment when the store agrees with that. */
export class UnrecordedUsage {
  readonly #commitLoop: CommitLoop;
  /** Shared by the reads that wait for the next commit. */
  #wanted: { entries: UsageEntries } | undefined;

  constructor(commitLoop: CommitLoop) {
    this.#commitLoop = commitLoop;
    commitLoop.on("storing", (cluster) => {
      if (this.#wanted) this.#wanted.entries = cluster.usage.unrecorded();
      this.#wanted = undefined;
    });
  }

  /** `read` runs inside a commit, and so must be short. What it finds stored is just what the entries lack. */
  with<T>(read: (entries: UsageEntries, db: Database) => Promise<T>): Promise<T> {
    this.#wanted ??= { entries: new UsageEntries() };
    const wanted = this.#wanted;
    return this.#commitLoop.write((db) => read(wanted.entries, db));
  }
}
