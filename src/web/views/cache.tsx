import { links } from "../address.ts";
import { bytes, number, percent, printable, shortId } from "../format.ts";
import { useRoute } from "../live.ts";
import { CursorPager, cursor } from "../parts/controls.tsx";
import { Ago, Facts, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending } from "../parts/notices.tsx";
import type { CachePage } from "../types.ts";
import { StorageHead } from "./storage.tsx";

const holdersShown = 3;
const columns = [
  ["File"],
  ["SHA-256", "w-queue wider"],
  ["Size", "w-figure end"],
  ["Open to", "w-figure wider"],
  ["Held by"],
  ["Last used", "w-figure end wide"],
] as const;

export function CacheView() {
  const cache = useRoute<CachePage>("cache", { limit: 50, cursor: cursor() }, 5000);
  return (
    <>
      <StorageHead current="Cache" />
      {cache.data ? <Contents {...cache.data} /> : <Pending of={cache} />}
    </>
  );
}

function Contents({ totals, hidden, entries, next }: CachePage) {
  const asked = totals.hits + totals.misses;
  return (
    <>
      <Facts
        large
        facts={{
          Entries: number(totals.entries),
          Size: (
            <>
              {bytes(totals.bytesHeld)} <small>of {bytes(totals.maxBytes)}</small>
            </>
          ),
          "Hit rate": (
            <>
              {asked === 0 ? "–" : percent(totals.hits, asked)}{" "}
              {asked > 0 && (
                <small>
                  {number(totals.hits)} of {number(asked)}
                </small>
              )}
            </>
          ),
          "Uploads saved": bytes(totals.bytesSaved),
        }}
      />
      {hidden.entries > 0 && (
        <p class="muted">
          These figures are for the whole cluster. They include {number(hidden.entries)} private{" "}
          {hidden.entries === 1 ? "entry" : "entries"} of other users ({bytes(hidden.bytes)}), which you cannot see.
        </p>
      )}
      {entries.length === 0 ? (
        <Empty title={totals.entries === 0 ? "The cache is empty" : "There is no entry here that you may see"}>
          A job's <code>files</code> are uploaded once, and kept here by checksum for the jobs that follow.
        </Empty>
      ) : (
        <Table label="Cache entries" columns={columns}>
          {entries.map(({ key, path, size, references, lastUsedAt, ...entry }) => (
            <tr key={key}>
              <td>
                <Truncated text={path.slice(path.lastIndexOf("/") + 1)} />
              </td>
              <td class="wider muted" title={key}>
                <code class="cut id">{key}</code>
              </td>
              <td class="end">{bytes(size)}</td>
              <td class="wider muted">{entry.public ? "everyone" : "its owners"}</td>
              <td>
                <span class="cut holders">
                  {references.length === 0 && <span class="muted">nobody</span>}
                  {references.slice(0, holdersShown).map(({ app, user }) => (
                    <Holder key={app + user} id={app} user={user} />
                  ))}
                  {references.length > holdersShown && (
                    <span class="muted">and {number(references.length - holdersShown)} more</span>
                  )}
                </span>
              </td>
              <td class="end wide muted">
                <Ago at={lastUsedAt} />
              </td>
            </tr>
          ))}
        </Table>
      )}
      <CursorPager next={next} />
    </>
  );
}

/** An application, or a version of a named job, as in `web@3`. */
function Holder({ id, user }: { id: string; user: string }) {
  const [name = "", version] = id.split("@");
  return (
    <a href={version ? links.versions(name, { version }) : links.app(id)} title={id}>
      {version ? id : shortId(id)} <span class="muted">{printable(user)}</span>
    </a>
  );
}
