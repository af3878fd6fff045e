import type { ComponentChildren } from "preact";
import { awaySince } from "../clock.ts";
import { counted, number, printable, sentence } from "../format.ts";
import type { Live } from "../live.ts";
import { session } from "../session.ts";
import { useStore } from "../store.ts";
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
  const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);
  const { needsToken } = session.value;
  return (
    <Empty title="No node has joined yet">
      {needsToken && (
        <>
          Make a token with <code>creel token create --agent &gt; agent.token</code>
          <br />
        </>
      )}
      On {isLoopback ? "the server's" : "each"} machine, run{" "}
      <code>
        creel agent --server {location.origin}
        {needsToken && " --token-file agent.token"}
      </code>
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
  const isAway = useStore(awaySince) !== undefined;
  if (problem !== undefined) return <Problem text={problem} />;
  if (isAway) return <Empty title="This had not been loaded yet">It appears when the server is back.</Empty>;
  return (
    <p class="pending" aria-busy="true">
      Loading…
    </p>
  );
}

const refusals: Record<Explanation["filters"][number]["filter"], string> = {
  require: "Without a required attribute",
  reserved: "Reserved for other work",
  image: "Unable to run the image",
  tooSmall: "Too small, even when empty",
  perNode: "Needs no instance of it",
  blacklist: "Blacklisted by its ApplicationMaster",
  locality: "Not where its ApplicationMaster requires",
  unavailable: "Taking no new work",
  avoided: "Avoided, since the job keeps failing there",
  minimums: "Would break a minimum",
  maxPerNode: "At the most instances for one node",
  spread: "Would make the spread uneven",
  busy: "Too little free now",
  held: "Kept for work that has waited longer",
};

/** The server writes for a terminal, with commands in backticks. */
export const withCommands = (text: string): ComponentChildren =>
  text.split(/`(creel [a-z ]+)`/).map((part, position) => (position % 2 ? <code key={position}>{part}</code> : part));

export function Waiting({ title, why }: { title: string; why: Explanation }) {
  return (
    <section class={`notice ${why.waitingHelps ? "warn" : "bad"}`} aria-label={title}>
      <h2>{title}</h2>
      <p>{withCommands(sentence(printable(why.message)))}.</p>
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
