import type { OutputListing, OutputSummary } from "../../client/creel-types.ts";
import { changed, go, links, numberParameter } from "../address.ts";
import { callForBytes, path } from "../api.ts";
import { largestDownload, saveFile } from "../download.ts";
import { bytes, counted, number, printable, shortId } from "../format.ts";
import { useAction, useRoute } from "../live.ts";
import { Pager } from "../parts/controls.tsx";
import { State, Table, Truncated } from "../parts/figures.tsx";
import { Empty, Pending, Problem } from "../parts/notices.tsx";
import type { App } from "../types.ts";
import { RemoveOutputs } from "./remove.tsx";

const pageSize = 100;
const instanceColumns = [
  ["Instance"],
  ["Result", "w-outcome"],
  ["Files", "w-figure end wide"],
  ["Size", "w-figure end"],
] as const;
const fileColumns = [["File"], ["Size", "w-figure end"], ["Action", "w-queue end"]] as const;

export function OutputsTab({ app }: { app: App }) {
  const from = numberParameter("from") ?? 0;
  const summary = useRoute<OutputSummary>(path`apps/${app.id}/outputs`, { from, limit: pageSize + 1 }, 5000);
  if (!summary.data) return <Pending of={summary} />;
  const { totals, instances } = summary.data;
  if (totals.instances === 0)
    return (
      <Empty title={app.finishedAt === null ? "No outputs yet" : "It made no files"}>
        What an instance makes in its working folder is kept when its attempt ends.
      </Empty>
    );
  const index = app.instances.total === 1 ? 0 : numberParameter("instance");
  const later = instances[pageSize];
  return (
    <>
      <p class="muted">
        {counted(totals.files, "file")}, {bytes(totals.bytes)}. <code>creel get {shortId(app.id)} DIR</code> fetches
        them all.
      </p>
      {app.instances.total > 1 && index !== undefined && (
        <div class="head">
          <h2>Instance {number(index)}</h2>
          <a href={changed({ instance: "", page: "" })}>All instances</a>
        </div>
      )}
      {index !== undefined && <Files app={app} index={index} />}
      {index === undefined && (
        <Table label="Instances with outputs" columns={instanceColumns}>
          {instances.slice(0, pageSize).map((each) => (
            <tr key={each.index}>
              <td>
                <a class="row" href={changed({ instance: each.index })}>
                  Instance {each.index}
                </a>
              </td>
              <td>{each.succeeded ? <State state="succeeded" /> : <State state="failed">did not succeed</State>}</td>
              <td class="end wide">{number(each.files)}</td>
              <td class="end">{bytes(each.bytes)}</td>
            </tr>
          ))}
        </Table>
      )}
      {index === undefined && later && <a href={changed({ from: later.index })}>Later instances</a>}
      {app.finishedAt !== null && (
        <div class="buttons">
          <RemoveOutputs id={app.id} onRemoved={() => go(links.app(app.id))} />
        </div>
      )}
    </>
  );
}

function Files({ app, index }: { app: App; index: number }) {
  const route = path`apps/${app.id}/outputs/${String(index)}`;
  const listing = useRoute<OutputListing>(route, {}, 30_000);
  const saving = useAction();
  if (!listing.data) return <Pending of={listing} />;
  const { entries, notKept } = listing.data;
  const page = numberParameter("page") ?? 1;
  const save = async (file: OutputListing["entries"][number]): Promise<void> => {
    if (file.size > largestDownload)
      throw new Error(`this file is above the page's limit of ${bytes(largestDownload)}; use creel get`);
    saveFile(
      file.path.replace(/.*\//s, ""),
      await callForBytes(`${route}/content`, { query: { path: file.path }, noTimeout: true }),
    );
  };
  return (
    <>
      <Problem text={saving.problem} />
      {notKept.length > 0 && (
        <section class="notice warn" aria-label="Not kept">
          {notKept.map((each) => (
            <div key={each.path}>{printable(`“${each.path}” was not kept, because it ${each.cause}.`)}</div>
          ))}
        </section>
      )}
      <Table label={`Files of instance ${index}`} columns={fileColumns}>
        {entries.slice((page - 1) * pageSize, page * pageSize).map((entry) => (
          <tr key={entry.path}>
            <td>
              <Truncated text={entry.target === null ? entry.path : `${entry.path} → ${entry.target}`} />
            </td>
            <td class="end muted">{entry.kind === "file" ? bytes(entry.size) : entry.kind}</td>
            <td class="end small">
              {entry.kind === "file" && (
                <button type="button" aria-disabled={saving.busy} onClick={() => saving.run(() => save(entry))}>
                  Download
                </button>
              )}
            </td>
          </tr>
        ))}
      </Table>
      <Pager page={page} size={pageSize} total={entries.length} />
    </>
  );
}
