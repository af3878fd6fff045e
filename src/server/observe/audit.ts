import type { Logger } from "pino";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";

/** What was changed. Never a command, a variable, a URL or a token: any of them can hold a secret. */
export type Details = Record<string, string | number | boolean | undefined>;

const longestValue = 1024;

function shown(value: string | number | boolean): string {
  return /^[\w./:@-]+$/.test(String(value)) ? String(value) : JSON.stringify(value);
}

/** A line in the log for each change that somebody asks for. It is written by the services, so no protocol can forget it. */
export class Audit {
  readonly #log: Logger;

  constructor(log: Logger) {
    this.#log = log;
  }

  /**
   * Passes on the change's result, and records it once that is known. A change that has no caller is the server's own, and
   * gets no line. `describe` adds what only the result knows, or returns false when nothing had to be changed.
   */
  async record<T>(
    caller: Caller | undefined,
    action: string,
    details: Details,
    change: Promise<T>,
    describe: (result: T) => Details | boolean = () => true,
  ): Promise<T> {
    if (!caller) return change;
    const result = await change.catch((error) => {
      this.#write(caller, action, error instanceof Rejection ? error.code : "failed", details);
      throw error;
    });
    const more = describe(result);
    if (more) this.#write(caller, action, "done", more === true ? details : { ...details, ...more });
    return result;
  }

  #write(caller: Caller, action: string, outcome: string, details: Details): void {
    if (!this.#log.isLevelEnabled("info")) return;
    const { user, realUser, tokenId, via, address } = caller;
    const fields = Object.entries({ action, outcome, user, realUser, tokenId, via, address, ...details }).flatMap(
      ([name, value]) => {
        const isLong = typeof value === "string" && value.length > longestValue;
        return value === undefined ? [] : [[name, isLong ? `${value.slice(0, longestValue)}…` : value] as const];
      },
    );
    const pairs = fields.map(([name, value]) => `${name}=${shown(value)}`);
    this.#log.info({ audit: Object.fromEntries(fields) }, `audit: ${pairs.join(" ")}`);
  }
}
