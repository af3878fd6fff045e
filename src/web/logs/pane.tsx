import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { messageOf } from "../../util/errors.ts";
import { changed, go } from "../address.ts";
import { awaySince } from "../clock.ts";
import { bytes } from "../format.ts";
import { Problem } from "../parts/notices.tsx";
import { around, earlier, follow, type Line, later, type ReadBytes } from "./excerpt.ts";
import { Marked } from "./marked.tsx";
import { readerOf } from "./reader.ts";

interface PaneProps {
  route: string;
  /** The first byte that is kept. */
  first: number;
  size: number;
  isLive: boolean;
  search: string;
  /** The byte to show. Without one, the pane keeps to the end until it is scrolled away from there. */
  at: number | undefined;
}

/** Runs after new lines are drawn. */
type Scroll = (pane: HTMLElement) => void;

const toEnd: Scroll = (pane) => pane.scrollTo(0, pane.scrollHeight);

/** One line of progress output, with its carriage returns, can be higher than the pane. */
const toTarget: Scroll = (pane) => {
  const target = pane.querySelector<HTMLElement>(".target mark") ?? pane.querySelector<HTMLElement>(".target");
  pane.scrollTo(0, (target?.offsetTop ?? 0) - pane.clientHeight / 3);
};

/** Leaves a line where it is on the screen, whatever comes or goes above it. */
function holding(line: HTMLElement | null | undefined): Scroll {
  const top = line?.getBoundingClientRect().top ?? 0;
  return (pane) => line?.isConnected && pane.scrollBy(0, line.getBoundingClientRect().top - top);
}

export function LogPane({ route, first, size, isLive, search, at }: PaneProps) {
  const [shown, setShown] = useState<{ lines: Line[]; size: number; scroll: Scroll }>();
  const [problem, setProblem] = useState<string>();
  const [isPaused, setPaused] = useState(false);
  const [pane, reading] = [useRef<HTMLDivElement>(null), useRef<AbortController>()];
  const [retries, setRetries] = useState(0);
  const lines = shown?.lines ?? [];
  const [start, end] = [lines[0]?.offset ?? 0, lines.at(-1)?.end ?? 0];
  const isFollowing = at === undefined && !isPaused;

  /** The latest wish wins. */
  const load = async (step: (read: ReadBytes) => Promise<Line[]>, scroll: Scroll): Promise<void> => {
    reading.current?.abort();
    reading.current = new AbortController();
    const { signal } = reading.current;
    try {
      const lines = await step(readerOf(route, first, signal));
      signal.throwIfAborted();
      setShown({ lines, size, scroll });
      setProblem(undefined);
    } catch (error) {
      if (signal.aborted) return;
      if (!awaySince.value) setProblem(messageOf(error));
      setTimeout(() => setRetries((count) => count + 1), 2000);
    }
    reading.current = undefined;
  };

  useLayoutEffect(() => {
    setPaused(false);
    if (at !== undefined) void load((read) => around(read, at, size), toTarget);
    return () => {
      reading.current?.abort();
      reading.current = undefined;
    };
  }, [at]);
  useLayoutEffect(() => {
    if (at !== undefined && !shown && !reading.current) void load((read) => around(read, at, size), toTarget);
  }, [retries]);
  // A read that is under way is left to finish, or a log that grows quickly might never be shown on a slow link.
  useLayoutEffect(() => {
    const isBehind = !shown || (end !== size && (shown.size !== size || shown.scroll !== toEnd));
    if (isFollowing && isBehind && !reading.current) void load((read) => follow(read, lines, size), toEnd);
  }, [isFollowing, size, retries, shown]);
  useLayoutEffect(() => {
    if (pane.current) shown?.scroll(pane.current);
  }, [shown]);

  const onScroll = ({ currentTarget: box }: { currentTarget: HTMLElement }): void =>
    setPaused(box.scrollHeight - box.scrollTop - box.clientHeight > 40 || (isPaused && end < size));
  const lineElement = (which: "first" | "last") => pane.current?.querySelector<HTMLElement>(`.lines > :${which}-child`);
  const rows = useMemo(
    () =>
      lines.map(({ offset, end, text }) => (
        <div key={offset} class={at !== undefined && offset <= at && at < end ? "target" : undefined}>
          {search ? <Marked text={text} search={search} /> : text}
        </div>
      )),
    [shown, search, at],
  );

  return (
    <section class="panel log" aria-label="Log" aria-busy={!shown && problem === undefined}>
      <div class="line">
        <span class="muted keyed">
          {isFollowing && isLive && <span class="state live">following</span>}{" "}
          {shown &&
            (start > first || (end < size && !isFollowing)) &&
            `${bytes(end - start)} of ${bytes(size - first)}`}
        </span>
        <span>
          <button
            type="button"
            class="plain"
            onClick={() => (at === 0 ? load((read) => around(read, 0, size), toTarget) : go(changed({ at: 0 })))}
          >
            Start
          </button>
          <button
            type="button"
            class="plain"
            onClick={() => {
              setPaused(false);
              if (at === undefined) void load((read) => follow(read, lines, size), toEnd);
              else go(changed({ at: "" }));
            }}
          >
            {isLive ? "Follow" : "End"}
          </button>
        </span>
      </div>
      <Problem text={problem} />
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it has to be scrolled by keyboard too */}
      <div ref={pane} class="text" tabIndex={0} onScroll={onScroll}>
        {start > first && (
          <button
            type="button"
            onClick={() => {
              setPaused(true);
              void load((read) => earlier(read, lines), holding(lineElement("first")));
            }}
          >
            Show earlier lines
          </button>
        )}
        <div class="lines">{rows}</div>
        {shown && size === 0 && <p class="muted">{isLive ? "Nothing has been written yet." : "This file is empty."}</p>}
        {shown && end < size && !isFollowing && (
          <button type="button" onClick={() => load((read) => later(read, lines), holding(lineElement("last")))}>
            Show later lines
          </button>
        )}
      </div>
    </section>
  );
}
