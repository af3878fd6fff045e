import type { CreelClient } from "../../client/creel-client.ts";
import type { Downloaded, DownloadOptions, OutputListing, OutputSummary } from "../../client/creel-types.ts";
import { invalid } from "../../model/errors.ts";
import { formatBytes } from "../../model/resources.ts";
import { forEachConcurrently } from "../../util/concurrency.ts";
import { codeOf, messageOf } from "../../util/errors.ts";
import { plural, printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { note, print, report, toJson } from "../output/streams.ts";
import { table } from "../output/table.ts";

const missingShown = 10;

export const describeAmount = ({ files, bytes }: { files: number; bytes: number }): string =>
  `${plural(files, "file")} (${formatBytes(bytes)})`;

export async function get(
  id: string,
  folder: string | undefined,
  flags: ReadFlags & { instance?: number; list?: boolean; overwrite?: boolean },
): Promise<void> {
  if (flags.list && folder !== undefined) throw invalid("--list writes nothing, so it takes no folder");
  const client = connect(flags);
  const app = await client.get(id);
  if (app.type !== "batch")
    throw invalid(`${app.id} is no batch job, and so has no outputs; \`creel logs\` has its logs`);
  if (app.finishedAt === null) note(`${app.id} has not ended, so only its attempts that have ended have outputs`);
  if (flags.list) return list(client, app.id, flags);
  const into = folder ?? ".";
  const done = await copyOutputs(client, app.id, into, { index: flags.instance, overwrite: flags.overwrite });
  await report(flags, { folder: into, ...done }, () => [
    done.files === 0 ? `${app.id} has no files` : `${describeAmount(done)} in ${printable(into)}`,
  ]);
}

export async function rm(ids: string[], flags: ReadFlags): Promise<void> {
  const client = connect(flags);
  // All are looked up first, so that a mistyped id removes nothing.
  const apps = await Promise.all(ids.map((id) => client.get(id)));
  const removed: (OutputSummary["totals"] & { id: string })[] = [];
  for (const { id } of apps) {
    const totals = await client.outputs.remove(id);
    removed.push({ id, ...totals });
    // At once, since the next one may be refused.
    if (!flags.json)
      await print(totals.instances === 0 ? `${id} has no outputs` : `removed ${describeAmount(totals)} of ${id}`);
  }
  if (flags.json) await print(toJson(removed, 2));
}

/** Says what the folder lacks of all that the job made. */
export async function copyOutputs(
  client: CreelClient,
  id: string,
  folder: string,
  options: DownloadOptions,
): Promise<Downloaded> {
  const done = await client.outputs.download(id, folder, options).catch((error) => {
    if (codeOf(error) !== "conflict" || !messageOf(error).includes("overwritten")) throw error;
    throw invalid(`${messageOf(error)}; choose another folder, or use \`creel get --overwrite\``);
  });
  for (const { path, cause } of done.missing.slice(0, missingShown))
    note(printable(`left out ${JSON.stringify(path)}, which ${cause}`));
  if (done.missing.length > missingShown) note(`left out ${plural(done.missing.length - missingShown, "other")}`);
  return done;
}

async function list(client: CreelClient, id: string, flags: ReadFlags & { instance?: number }): Promise<void> {
  const indexes =
    flags.instance === undefined
      ? (await client.outputs.list(id)).instances.map(({ index }) => index)
      : [flags.instance];
  const listings = indexes.map((index): OutputListing & { index: number } => ({ index, entries: [], notKept: [] }));
  await forEachConcurrently(
    listings,
    8,
    async (listing) => void Object.assign(listing, await client.outputs.files(id, listing.index)),
  );
  const rows = listings.flatMap(({ index, entries, notKept }) => [
    ...entries.map(({ path, kind, size, target }) => {
      return {
        index,
        size: kind === "file" ? formatBytes(size) : kind,
        path: target === null ? path : `${path} -> ${target}`,
      };
    }),
    ...notKept.map(({ path, cause }) => ({ index, size: "not kept", path: `${path} (it ${cause})` })),
  ]);
  await report(flags, listings, () =>
    table(rows, [
      { title: "INSTANCE", cell: (row) => row.index },
      { title: "SIZE", cell: (row) => row.size },
      { title: "PATH", cell: (row) => row.path },
    ]),
  );
}
