/** What one probe has found. Every user can read its words, so they have nothing that the container wrote. */
export interface Finding {
  /** Nothing, if the probe has passed. */
  problem?: string;
  /** The cause is on the agent's side, so it does not count against a container that is ready. */
  isExcused?: boolean;
}

/** Tries once, and gives up when the signal fires. What it throws is the node's fault. */
export interface Prober {
  /** Such as `GET /healthz`. */
  readonly name: string;
  probe(signal: AbortSignal): Promise<Finding>;
}
