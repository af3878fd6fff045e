import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { changed, go, parameter } from "../address.ts";
import type { Query } from "../api.ts";
import { number, printable } from "../format.ts";

/** The controls that narrow a view. Each one's state is a parameter of the address. */

/** A new filter starts at the first page. */
export const filtered = (changes: Query): string => changed({ ...changes, page: "", cursor: "" });

export function Choices({ label, name, options }: { label: string; name: string; options: Record<string, string> }) {
  return (
    <nav class="choices" aria-label={label}>
      {Object.entries(options).map(([text, value]) => (
        <a key={text} href={filtered({ [name]: value })} aria-current={parameter(name) === value || undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function Select({
  label,
  name,
  any,
  values,
}: {
  label: string;
  name: string;
  any: string;
  values: readonly string[];
}) {
  const chosen = parameter(name);
  return (
    <select aria-label={label} value={chosen} onChange={(event) => go(filtered({ [name]: event.currentTarget.value }))}>
      <option value="">{any}</option>
      {[...new Set([...values, chosen])].filter(Boolean).map((value) => (
        <option key={value} value={value}>
          {printable(value)}
        </option>
      ))}
    </select>
  );
}

/** It searches once the typing pauses, or with `onEnter` only on Enter. */
export function Search({ label, onEnter = false }: { label: string; onEnter?: boolean }) {
  const [input, timer, wanted] = [useRef<HTMLInputElement>(null), useRef(0), parameter("search")];
  useLayoutEffect(() => {
    if (input.current && input.current.value.trim() !== wanted) input.current.value = wanted;
    return () => clearTimeout(timer.current);
  }, [wanted]);
  const search = (): void => {
    clearTimeout(timer.current);
    go(filtered({ search: input.current?.value.trim() }), { replace: wanted !== "" });
  };
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={label}
      maxLength={256}
      spellcheck={false}
      onKeyDown={(event) => event.key === "Enter" && search()}
      onInput={(event) => {
        clearTimeout(timer.current);
        if (!onEnter || event.currentTarget.value === "") timer.current = window.setTimeout(search, 200);
      }}
    />
  );
}

/** Before a heading: the way back to the list that its subject is in. */
export function Crumb({ href, children }: { href: string; children: string }) {
  return (
    <a class="crumb" href={href} aria-label={`All ${children.toLowerCase()}`}>
      {children}
    </a>
  );
}

/** Views that share a subject, each with its address. The one that is `current` is named by its text. */
export function Tabs({ label, tabs, current }: { label: string; tabs: Record<string, string>; current: string }) {
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(tabs).map(([text, href]) => (
        <a key={text} href={href} aria-current={text === current ? "page" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function Chip({ without, children }: { without: Query; children: string }) {
  return (
    <a class="chip" href={filtered(without)} aria-label={`Remove the filter ${printable(children)}`}>
      <span class="cut">{printable(children)}</span> ×
    </a>
  );
}

function Steps({ steps, children }: { steps: Record<string, Query | false>; children: ComponentChildren }) {
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">{children}</span>
      {Object.entries(steps).map(([text, query]) => (
        <a
          key={text}
          class="button"
          href={query ? changed(query) : undefined}
          aria-disabled={!query}
          onClick={() => query && scrollTo(0, 0)}
        >
          {text}
        </a>
      ))}
    </nav>
  );
}

/** For a list whose length is known. `page` counts from 1. */
export function Pager({ page, size, total }: { page: number; size: number; total: number }) {
  const last = Math.max(1, Math.ceil(total / size));
  if (last === 1 && page === 1) return null;
  const to = (wanted: number): Query | false => wanted >= 1 && wanted <= last && wanted !== page && { page: wanted };
  return (
    <Steps steps={{ First: to(1), Previous: to(page - 1), Next: to(page + 1), Last: to(last) }}>
      {page <= last && `${number((page - 1) * size + 1)}–${number(Math.min(total, page * size))} of ${number(total)}`}
    </Steps>
  );
}

/** The address holds the cursors of the pages so far, so that there is a way back. */
const cursors = (): string[] => parameter("cursor").split(".").filter(Boolean);
export const cursor = (): string | undefined => cursors().at(-1);

export function CursorPager({ next }: { next: string | null }) {
  const trail = cursors();
  if (trail.length === 0 && next === null) return null;
  const steps = {
    First: trail.length > 0 && { cursor: "" },
    Previous: trail.length > 0 && { cursor: trail.slice(0, -1).join(".") },
    Next: next !== null && { cursor: [...trail.slice(-49), next].join(".") },
  };
  return <Steps steps={steps}>{trail.length < 50 && `Page ${trail.length + 1}`}</Steps>;
}
