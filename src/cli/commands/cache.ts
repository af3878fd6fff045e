import type { CacheEntry, CacheListing, PutOptions } from "../../client/creel-types.ts";
import { formatBytes } from "../../model/resources.ts";
import { printable } from "../../util/wording.ts";
import { connect, type ReadFlags } from "../connect.ts";
import { withLocalFiles } from "../local-files.ts";
import { timeBetween } from "../output/figures.ts";
import { note, print, report, toJson } from "../output/streams.ts";
import { type Column, facts, table } from "../output/table.ts";

export async function put(file: string, flags: ReadFlags & Pick<PutOptions, "name" | "public" | "app">): Promise<void> {
  const upload = { name: flags.name, public: flags.public, app: flags.app };
  const cached = await withLocalFiles({}, (options) => connect(flags).cache.put(file, { ...options, ...upload }));
  await report(flags, cached, ({ key }) => [key]);
}

export async function use(id: string, keyOrFile: string, flags: ReadFlags): Promise<void> {
  const path = await withLocalFiles({}, (options) => connect(flags).cache.use(id, keyOrFile, options));
  if (flags.json) await print(toJson({ path }, 2));
  else if (path !== null) await print(printable(path));
  if (path !== null) return;
  note(`the cache has no ${printable(keyOrFile)} that you may use; \`creel cache put\` uploads it`);
  process.exitCode = 1;
}

export async function release(id: string, keyOrFile: string, flags: ReadFlags): Promise<void> {
  await withLocalFiles({}, (options) => connect(flags).cache.release(id, keyOrFile, options));
  if (flags.json) await print("{}");
}

export async function clean(flags: ReadFlags & { all?: boolean; mine?: boolean }): Promise<void> {
  const removed = await connect(flags).cache.clean({ all: flags.all, mine: flags.mine });
  await report(flags, removed, ({ entries, bytes }) => [
    `removed ${entries} ${entries === 1 ? "entry" : "entries"} (${formatBytes(bytes)})`,
  ]);
}

export async function ls(flags: ReadFlags): Promise<void> {
  await report(flags, await connect(flags).cache.list(), describeCache);
}

const holdersShown = 5;

/** By the ids' last numbers, which every command takes. A named job's version is `NAME@VERSION`. */
function holdersOf({ references }: CacheEntry): string {
  const holders = references.map(({ app, user }) => `${app.replace(/^application_\d+_0*(?=\d+$)/, "")} (${user})`);
  const more = holders.length > holdersShown ? ` and ${holders.length - holdersShown} more` : "";
  return holders.slice(0, holdersShown).join(", ") + more;
}

const entryColumns: Column<CacheEntry>[] = [
  { title: "KEY", cell: (entry) => entry.key, narrow: "cut" },
  { title: "NAME", cell: (entry) => entry.path.split("/").at(-1) ?? "", narrow: "cut" },
  { title: "SIZE", cell: (entry) => formatBytes(entry.size) },
  { title: "ACCESS", cell: (entry) => (entry.public ? "public" : "private"), narrow: "drop" },
  {
    title: "IDLE",
    cell: (entry) => (entry.references.length > 0 ? "" : timeBetween(entry.lastUsedAt)),
    narrow: "drop",
  },
  { title: "HELD BY", cell: holdersOf, narrow: "cut" },
];

function describeCache({ totals, entries }: CacheListing): string[] {
  const latestFirst = entries.toSorted((a, b) => Date.parse(b.lastUsedAt) - Date.parse(a.lastUsedAt));
  return [
    ...facts({
      Entries: entries.length < totals.entries ? `${totals.entries} (you may see ${entries.length})` : totals.entries,
      Held: `${formatBytes(totals.bytesHeld)} of ${formatBytes(totals.maxBytes)}`,
      Saved: formatBytes(totals.bytesSaved),
      Hits: totals.hits,
      Misses: totals.misses,
      Releases: totals.releases,
    }),
    ...(entries.length > 0 ? ["", ...table(latestFirst, entryColumns)] : []),
  ];
}
