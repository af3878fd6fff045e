import type { ComponentChildren } from "preact";
import { counted, number, printable, sentence } from "../format.ts";
import type { Live } from "../live.ts";
import type { Explanation } from "../types.ts";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

export function NoNodes() {
  return (
    <Empty title="No node has joined yet">
      On each machine, run <code>creel agent --server {location.origin}</code>
    </Empty>
  );
}

/** Several lines of somebody else's words. */
export const printableLines = (text: string): string =>
  text.replaceAll("\t", "  ").split(/\r?\n/).map(printable).join("\n");

export function Problem({ text }: { text: string | undefined }) {
  if (text === undefined) return null;
  return (
    <p class="notice bad" role="alert">
      {printableLines(text)}
    </p>
  );
}

/** In the place of what has not come yet. */
export function Pending({ of: { problem } }: { of: Live<unknown> }) {
  if (problem !== undefined) return <Problem text={problem} />;
  return (
    <p class="pending" aria-busy="true">
      Loading…
    </p>
  );
}

const refusals: Record<Explanation["filters"][number]["filter"], string> = {
  require: "Without a required attribute",
  reserved: "Reserved for other work",
  tooSmall: "Too small, even when empty",
  perNode: "Not in want of an instance",
  blacklist: "Blacklisted by its master",
  locality: "Not where its master insists",
  unavailable: "Taking no new work",
  minimums: "Would break a minimum",
  maxPerNode: "At the most instances for one node",
  spread: "Would make the spread uneven",
  busy: "Too little free now",
  held: "Room kept for other work",
};

export function Waiting({ title, why }: { title: string; why: Explanation }) {
  return (
    <section class={`notice ${why.waitingHelps ? "warn" : "bad"}`} aria-label={title}>
      <h2>{title}</h2>
      <p>{sentence(printable(why.message))}.</p>
      {why.filters.length > 0 && (
        <ul class="refusals">
          {why.filters.map(({ filter, detail, nodes }) => (
            <li key={filter + detail}>
              <b>
                {number(nodes)} of {counted(why.nodes, "node")}
              </b>
              <span>
                {refusals[filter]} {detail && <span class="muted">({printable(detail)})</span>}
              </span>
            </li>
          ))}
        </ul>
      )}
      <p class="muted">
        {why.waitingHelps ? "Waiting can help." : "Waiting will not help: change the job, its queue or the nodes."}
      </p>
    </section>
  );
}
