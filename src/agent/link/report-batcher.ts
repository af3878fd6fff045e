import type { AgentMessage } from "../../link/agent-messages.ts";

type Report = Extract<AgentMessage, { kind: "container" }>;

/** After one batch, the next waits this long. The server would not store it any sooner. */
const gapMs = 2;
/** Only a whole frame is a sign of life, and on a slow link hundreds of reports with their logs would take too long. */
const mostAtOnce = 16;

/** Sends containers' reports many at a time, since each frame wakes the server. The first after a pause goes at once. */
export class ReportBatcher {
  readonly #send: (reports: Report[]) => void;
  /** Each container's latest report has all that its earlier ones had. */
  readonly #due = new Map<string, Report>();
  readonly #unhurried = new Map<string, Report>();
  #gap: NodeJS.Timeout | undefined;

  constructor(send: (reports: Report[]) => void) {
    this.#send = send;
  }

  /** A later report of the same container within `waitMs` takes this one's place. */
  send(message: Report, waitMs = 0): void {
    const { id } = message.report;
    if (waitMs === 0) {
      this.#unhurried.delete(id);
      this.#due.set(id, message);
      if (!this.#gap) this.#sendAndWait();
      return;
    }
    this.#unhurried.set(id, message);
    setTimeout(() => this.#unhurried.get(id) === message && this.send(message), waitMs);
  }

  /** For what must not overtake them. */
  flush(): void {
    const reports = [...this.#due.values()];
    this.#due.clear();
    for (let at = 0; at < reports.length; at += mostAtOnce) this.#send(reports.slice(at, at + mostAtOnce));
  }

  /** A greeting has them all. */
  clear(): void {
    this.#due.clear();
    this.#unhurried.clear();
  }

  #sendAndWait(): void {
    this.#gap = this.#due.size > 0 ? setTimeout(() => this.#sendAndWait(), gapMs) : undefined;
    this.flush();
  }
}
