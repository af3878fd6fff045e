import { Rejection } from "../../core/model/errors.ts";
import { labelName } from "../../system/blob-layout.ts";
import { isPostgres } from "../state/engine.ts";
import { isLeaseHeld, leaseMs } from "../state/lease.ts";
import type { Database } from "../state/tables.ts";
import type { BlobStore } from "./blob-store.ts";

export interface Label {
  cluster: string;
  /** At first the cluster's id. A copy of the cluster gets a new one, and so cannot share blobs with its source. */
  store: string;
  /** While `creel copy-cluster` is under way: what `store` will be once it has finished. */
  copying?: string;
}

export const isBucket = (location: string): boolean => location.startsWith("s3:");

export async function readLabel(blobs: BlobStore): Promise<Label | undefined> {
  const text = await blobs.readLabel();
  if (text === undefined) return undefined;
  try {
    const { format, ...label } = JSON.parse(text);
    if (format === 1 && typeof label.cluster === "string" && typeof label.store === "string") return label;
  } catch {
    // As for any other text that is not a label.
  }
  throw new Rejection("invalid", `${blobs.location}/${labelName} is damaged, or was written by a newer Creel`);
}

export function writeLabel(blobs: BlobStore, label: Label, replace: boolean): Promise<void> {
  return blobs.writeLabel(`${JSON.stringify({ format: 1, ...label })}\n`, replace);
}

/** Labels a store that has neither a label nor blobs. Returns the label that it then has, which may be another's. */
export async function labelIfNew(blobs: BlobStore, label: Label): Promise<Label> {
  let isEmpty = true;
  if (!(await readLabel(blobs))) {
    for await (const checksums of blobs.list()) {
      isEmpty = checksums.length === 0;
      if (!isEmpty) break;
    }
    if (isEmpty) await writeLabel(blobs, label, false);
  }
  const found = await readLabel(blobs);
  if (found) return found;
  throw new Rejection(
    "invalid",
    `${blobs.location} holds blobs that are not this cluster's, which would remove them; ${otherPlace(blobs)}`,
  );
}

const otherPlace = ({ location }: BlobStore): string =>
  isBucket(location) ? "give --blobs a prefix of its own" : "choose another --data";

/**
 * Ties a cluster's state and its blobs to each other: by a row in the one, and a label in the other. A server removes
 * every blob that its state does not name, and forgets every cache entry whose blob it does not find.
 */
export class BlobOwnership {
  readonly #db: Database;
  readonly #blobs: BlobStore;
  readonly #needsLabel: boolean;

  /** `besideState` is for the folder next to SQLite's file, which is the state's own unless a label says otherwise. */
  constructor(db: Database, blobs: BlobStore, besideState: boolean) {
    this.#db = db;
    this.#blobs = blobs;
    this.#needsLabel = !besideState;
  }

  /** Before a server touches a blob, and for one server at a time. */
  async claim(clusterId: string): Promise<void> {
    const row = await this.#db.selectFrom("blob_store").selectAll().executeTakeFirst();
    return row ? this.#follow({ cluster: clusterId, store: row.id }, row.location) : this.#tie(clusterId);
  }

  async #follow(own: Label, kept: string): Promise<void> {
    const { location } = this.#blobs;
    const label = await readLabel(this.#blobs);
    // Blobs may follow their label into a bucket. A folder that is left behind is out of date, whatever it says.
    const hasMoved = isBucket(kept) !== isBucket(location);
    const mayMove = isBucket(location) && !label?.copying;
    if ((hasMoved && !mayMove) || (label ? label.store !== own.store : this.#needsLabel))
      throw new Rejection("invalid", mismatch(own, kept, location, label));
    if (location === kept) return;
    // A copy of a prefix has its label too, but lacks whatever the leader stores from now on.
    if (isBucket(location) && (await this.#hasLeader())) throw new Rejection("invalid", leadsElsewhere(kept, location));
    await this.#db.updateTable("blob_store").set({ location }).execute();
  }

  async #tie(clusterId: string): Promise<void> {
    const blobs = this.#blobs;
    const { location } = blobs;
    const own = { cluster: clusterId, store: clusterId };
    const label = this.#needsLabel ? await labelIfNew(blobs, own) : await readLabel(blobs);
    if (label && label.store !== clusterId) {
      const owner = label.copying ? "an unfinished creel copy-cluster of cluster" : "another cluster,";
      throw new Rejection(
        "invalid",
        `${location} belongs to ${owner} ${label.cluster}; give that one's --database or --data, or ${otherPlace(blobs)}`,
      );
    }
    await this.#db.insertInto("blob_store").values({ id: clusterId, location }).execute();
  }

  async #hasLeader(): Promise<boolean> {
    return isPostgres(this.#db) && (await isLeaseHeld(this.#db));
  }
}

/** A dump of a running cluster has its lease too, until that runs out. */
function leadsElsewhere(kept: string, given: string): string {
  const fix = isBucket(kept) ? `add --blobs ${kept}` : "stop that leader first";
  return `${given} is a copy of ${kept}, which a leader has used in the last ${leaseMs / 1000} s; for a restored backup, try again after that time; otherwise ${fix}`;
}

function mismatch(own: Label, kept: string, given: string, found: Label | undefined): string {
  const label = `put ${JSON.stringify({ format: 1, ...own })} in ${given}/${labelName}`;
  if (found?.copying && found.cluster === own.cluster) return "creel copy-cluster has not finished; run it again";
  if (!isBucket(kept) && !isBucket(given)) {
    if (found) return `${given} holds the blobs of another cluster, ${found.cluster}; check --data and --database`;
    return `this cluster's files and logs are in the folder ${kept} of its first server, and this server does not have them; several servers need shared blobs (--blobs s3://…)`;
  }
  if (!isBucket(kept)) {
    const fix = found ? "" : `, or use creel copy-cluster, or copy server/blobs there yourself and then ${label}`;
    return `this cluster's files and logs are in its data folder, not in ${given}; leave --blobs out${fix}`;
  }
  if (kept !== given) return `this cluster's files and logs are in ${kept}, not in ${given}; add --blobs ${kept}`;
  if (found?.cluster === own.cluster)
    return `${given} has been handed to a copy of this cluster; start that one, with its --database`;
  if (found) return `${given} holds the blobs of another cluster, ${found.cluster}; check AWS_ENDPOINT_URL`;
  return `${given} does not hold this cluster's files and logs; check AWS_ENDPOINT_URL. If they are lost for good, ${label}`;
}

/** A migration. Until it, every cluster had its blobs in its data folder. */
export async function addBlobStore(db: Database): Promise<void> {
  await db.schema
    .createTable("blob_store")
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("location", "text", (column) => column.notNull())
    .execute();
  for (const { id } of await db.selectFrom("cluster").select("id").execute())
    await db.insertInto("blob_store").values({ id, location: "server/blobs" }).execute();
}
