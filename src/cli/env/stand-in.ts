import { createHash } from "node:crypto";
import { join } from "node:path";

export const standInMark = "# Creel writes this file, and replaces any change to it.";

/** A folder of Creel's that takes the place of a program's own settings, by the variable such as FLINK_CONF_DIR. */
export class StandIn {
  readonly #prefix: string;
  readonly #variable: string;

  constructor(program: "flink" | "spark") {
    this.#prefix = `creel-${program}-`;
    this.#variable = `${program.toUpperCase()}_CONF_DIR`;
  }

  /** The user's own value of the variable, which an earlier `creel env` may have set aside. */
  get chosen(): string | undefined {
    return process.env[this.#isInUse ? `CREEL_${this.#variable}` : this.#variable] || undefined;
  }

  pathFor(source: string, parent: string): string {
    return join(parent, this.#prefix + createHash("sha256").update(source).digest("hex").slice(0, 12));
  }

  /** Without a path, they undo what an earlier `creel env` has set. One that is undefined is to be unset. */
  variables(path: string | undefined): Record<string, string | undefined> {
    if (!path && !this.#isInUse) return {};
    return { [this.#variable]: path ?? this.chosen, [`CREEL_${this.#variable}`]: path && this.chosen };
  }

  get #isInUse(): boolean {
    return new RegExp(`/${this.#prefix}[0-9a-f]{12}$`).test(process.env[this.#variable] ?? "");
  }
}
