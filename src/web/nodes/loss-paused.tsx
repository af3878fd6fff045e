import { counted } from "../format.ts";

/** `nodes` is how many are silent past nodeTimeout, and are kept all the same. */
export function LossPaused({ nodes }: { nodes: number }) {
  if (nodes === 0) return null;
  return (
    <section class="notice bad" aria-label="Node loss is paused">
      <h2>Node loss is paused</h2>
      <p>
        Most nodes are silent, so the fault may be in the server's own network. The server therefore keeps{" "}
        {counted(nodes, "node")} that it would otherwise have given up, and starts their work nowhere else. If a machine
        is really gone, drain it.
      </p>
    </section>
  );
}
