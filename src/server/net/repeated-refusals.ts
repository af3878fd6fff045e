import type { IncomingMessage } from "node:http";
import type { KnownRefusals } from "../../system/accepting/accept-queue.ts";
import type { AdmissionControl } from "./admission-control.ts";

const mostKept = 100;

/**
 * A flood mostly repeats one request, and the same bytes mean the same caller and flow. So while that flow stays crowded, a new
 * connection that brings them is refused as a bare descriptor, and the CPU goes to the work that has been accepted.
 */
export class RepeatedRefusals implements KnownRefusals {
  readonly #admissionControl: AdmissionControl;
  /** By the whole text of a request. */
  readonly #flowOf = new Map<string, string>();

  constructor(admissionControl: AdmissionControl) {
    this.#admissionControl = admissionControl;
  }

  /** For a refused request whose connection is about to close anyway. One with a body could be reset while it still sends. */
  note({ method, url, httpVersion, headers, rawHeaders }: IncomingMessage, flow: string): void {
    const hasBody = (headers["content-length"] ?? "0") !== "0" || headers["transfer-encoding"] !== undefined;
    if (hasBody || !this.#admissionControl.isCrowded(flow)) return;
    if (this.#flowOf.size >= mostKept) this.#flowOf.clear();
    const lines = rawHeaders.map((text, position) => (position % 2 === 0 ? `${text}: ` : `${text}\r\n`));
    this.#flowOf.set(`${method} ${url} HTTP/${httpVersion}\r\n${lines.join("")}\r\n`, flow);
  }

  current(): ReadonlyMap<string, unknown> {
    for (const [text, flow] of this.#flowOf) if (!this.#admissionControl.isCrowded(flow)) this.#flowOf.delete(text);
    return this.#flowOf;
  }
}
