import { call, path } from "../api.ts";
import { counted, printable } from "../format.ts";
import { type Live, useLive } from "../live.ts";
import { Pending, printableLines } from "../parts/notices.tsx";
import type { JobVersion } from "../types.ts";

const most = { changes: 200, characters: 20_000 };

/** Text has quotes only where white space at its ends would not be seen. A block may end with a line break. */
function written(value: unknown): string {
  const isBare = typeof value === "string" && value !== "" && !/^\s|[ \t]$/.test(value);
  const text = isBare ? value : JSON.stringify(value);
  return printableLines(text.length > most.characters ? `${text.slice(0, most.characters)}…` : text);
}

export function Changes({ changes }: Pick<JobVersion, "changes">) {
  if (changes.length === 0) return <p class="muted">No key of the job.yaml differs.</p>;
  return (
    <dl class="changes" aria-label="Changes">
      {changes.slice(0, most.changes).map(({ key, before, after }) => (
        <div key={key}>
          <dt>{printable(key)}</dt>
          <dd>
            {before !== undefined && <del>{written(before)}</del>}
            {after !== undefined && <ins>{written(after)}</ins>}
          </dd>
        </div>
      ))}
      {changes.length > most.changes && (
        <div class="muted">And {counted(changes.length - most.changes, "more key")}.</div>
      )}
    </dl>
  );
}

/** A version never changes, so it is asked for seldom. */
export function useVersion(name: string, version: number, against?: number): Live<JobVersion> {
  const route = path`jobs/${name}/versions/${String(version)}`;
  return useLive(`${route} ${against}`, (signal) => call<JobVersion>(route, { query: { against }, signal }), {
    everyMs: 30_000,
  });
}

export function ChangesBetween({ name, from, to }: { name: string; from: number; to: number }) {
  const found = useVersion(name, to, from);
  return found.data ? <Changes changes={found.data.changes} /> : <Pending of={found} />;
}
