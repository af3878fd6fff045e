import type { AgentMessage } from "../../link/agent-messages.ts";

type Report = Extract<AgentMessage, { kind: "container" }>;

/** After one batch, the next waits this long. The server would not store it any sooner. */
const gapMs = 4;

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
      if (!this.#gap) this.#flush();
      return;
    }
    this.#unhurried.set(id, message);
    setTimeout(() => this.#unhurried.get(id) === message && this.send(message), waitMs);
  }

  /** For what must not overtake them. */
  takeDue(): Report[] {
    const reports = [...this.#due.values()];
    this.#due.clear();
    return reports;
  }

  /** A greeting has them all. */
  clear(): void {
    this.#due.clear();
    this.#unhurried.clear();
  }

  #flush(): void {
    const reports = this.takeDue();
    this.#gap = reports.length > 0 ? setTimeout(() => this.#flush(), gapMs) : undefined;
    if (reports.length > 0) this.#send(reports);
  }
}
