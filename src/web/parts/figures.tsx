import type { ComponentChildren } from "preact";
import { serverNow } from "../clock.ts";
import { dateAndTime, duration, printable, width } from "../format.ts";
import type { App } from "../types.ts";

const tones: Record<string, string> = {
  running: "live",
  starting: "live",
  active: "good",
  succeeded: "good",
  ready: "good",
  degraded: "warn",
  scheduled: "good",
  paused: "warn",
  queued: "warn",
  skipped: "warn",
  waiting: "warn",
  granted: "warn",
  stopping: "warn",
  draining: "warn",
  frozen: "warn",
  drained: "warn",
  failed: "bad",
  unhealthy: "bad",
  disconnected: "bad",
  lost: "bad",
  missed: "bad",
  refused: "bad",
};

/** Always a word, so that nothing is told by colour alone. */
export function State({ state, children = state }: { state: string; children?: string }) {
  return <span class={`state ${tones[state] ?? ""}`}>{children}</span>;
}

export function AppState({ app }: { app: App }) {
  return <State state={app.idle ? "idle" : app.state} />;
}

export function Ago({ at }: { at: string }) {
  return (
    <time dateTime={at} title={dateAndTime(at)}>
      {duration(serverNow() - Date.parse(at), 1)} ago
    </time>
  );
}

export function Until({ at }: { at: string }) {
  return (
    <time dateTime={at} title={dateAndTime(at)}>
      in {duration(Date.parse(at) - serverNow(), 1)}
    </time>
  );
}

/** A user's text on one line, cut to fit. */
export function Truncated({ text, class: more = "" }: { text: string; class?: string }) {
  const shown = printable(text.slice(0, 1100));
  return (
    <span class={`cut ${more}`} title={shown}>
      {shown}
    </span>
  );
}

const tailLength = 8;

/** Nodes' names differ at the end of their first label. So the domain is cut first, and then the middle of that label. */
export function NodeName({ name, shown = name }: { name: string; shown?: string }) {
  const [, host = "", rest = ""] = /^(.+?)((?:\.[a-z].*|:\d+)?)$/is.exec(printable(shown.slice(0, 300))) ?? [];
  const characters = [...host];
  if (characters.length <= tailLength + 2) return <Truncated text={shown} />;
  return (
    <span class="node-name" role="img" aria-label={host + rest} title={printable(name)}>
      <span class="cut">{characters.slice(0, -tailLength).join("")}</span>
      <span class="tail">{characters.slice(-tailLength).join("")}</span>
      <span class="cut domain">{rest}</span>
    </span>
  );
}

export function Meter({ part, whole, colour = "var(--accent)" }: { part: number; whole: number; colour?: string }) {
  return (
    <span class="bar" aria-hidden="true">
      <i style={{ width: width(part, whole), background: colour }} />
    </span>
  );
}

export function Swatch({ colour }: { colour: string }) {
  return <i class="swatch" style={{ background: colour }} />;
}

/** Those without a value are left out. */
export function Facts({ facts, large }: { facts: Record<string, ComponentChildren>; large?: boolean }) {
  return (
    <dl class={large ? "facts large" : "facts"}>
      {Object.entries(facts).map(
        ([name, value]) =>
          (value || value === 0) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

interface TableProps {
  label: string;
  /** The classes give a column its width, and `wide` keeps it off a narrow screen. */
  columns: readonly (readonly [title: ComponentChildren, classes?: string])[];
  children: ComponentChildren;
}

export function Table({ label, columns, children }: TableProps) {
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {columns.map(([title, classes], position) => (
            <th key={position} scope="col" class={classes}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}
