import { useMemo, useState } from "preact/hooks";
import { changed, numberParameter } from "../address.ts";
import { call, type Query } from "../api.ts";
import { bytes, counted, percent } from "../format.ts";
import { type Live, useLive } from "../live.ts";
import { Problem } from "../parts/notices.tsx";
import type { LogMatches } from "../types.ts";
import { legible } from "./excerpt.ts";
import { Marked, splitAt } from "./marked.tsx";

const pageSize = 100;
const leadLength = 30;

/** The tab tells of the log's gaps. */
type Found = Pick<LogMatches, "matches" | "next" | "resumeAt">;

interface MatchesProps {
  route: string;
  /** What names the file in the address, so that a link to a match stays good. */
  place: Query;
  search: string;
  size: number;
}

/** The server searches a stretch at a time. This goes on until it has a page of matches, and follows a log that grows. */
function useMatches(route: string, search: string, size: number, start: number): Live<Found> {
  const progress = useMemo(
    () => ({ found: { matches: [], next: start, resumeAt: start } as Found, size: -1 }),
    [start],
  );
  const scan = async (signal: AbortSignal, show: (early: Found) => void): Promise<Found> => {
    while (progress.found.matches.length < pageSize && (progress.found.next !== null || progress.size !== size)) {
      const { resumeAt: offset } = progress.found;
      const kept = progress.found.matches.filter((match) => match.offset < offset);
      const query = { search, offset, limit: pageSize - kept.length };
      const more = await call<LogMatches>(`${route}/matches`, { query, signal, noTimeout: true });
      Object.assign(progress, { size, found: { ...more, matches: [...kept, ...more.matches] } });
      show(progress.found);
    }
    return progress.found;
  };
  return useLive(String(start), scan, { everyMs: 500 });
}

/** A row has room for little, so it begins shortly before the match, and within the same stretch of progress output. */
function excerptOf(line: string, search: string): string {
  const [before = "", ...rest] = splitAt(search, legible(line));
  const lead = [...before.slice(before.lastIndexOf("\n") + 1)];
  return (lead.length > leadLength ? `…${lead.slice(-leadLength).join("")}` : lead.join("")) + rest.join("");
}

export function Matches({ route, place, search, size }: MatchesProps) {
  const [start, setStart] = useState(0);
  const { data, problem } = useMatches(route, search, size, start);
  const { matches, next } = data ?? { matches: [], next: start };
  const isSearching = next !== null && matches.length < pageSize && problem === undefined;
  const stretch = next === null ? "" : `, up to ${percent(next, size)} of ${bytes(size)}`;
  return (
    <section class="panel matches" aria-label="Matches">
      <div class="line">
        <span role="status">
          {isSearching && "Searching: "}
          {counted(matches.length, start > 0 ? "further line" : "line")}
          {stretch}
        </span>
        {!isSearching && (
          <span>
            {start > 0 && (
              <button type="button" class="plain" onClick={() => setStart(0)}>
                First matches
              </button>
            )}
            {next !== null && (
              <button type="button" class="plain" onClick={() => setStart(next)}>
                More matches
              </button>
            )}
          </span>
        )}
      </div>
      <Problem text={problem} />
      <ol>
        {matches.map(({ offset, line }) => (
          <li key={offset}>
            <a
              class="row cut"
              href={changed({ ...place, at: offset })}
              aria-current={numberParameter("at") === offset || undefined}
            >
              <Marked text={excerptOf(line, search)} search={search} />
            </a>
          </li>
        ))}
      </ol>
    </section>
  );
}
