import type { Generated, Kysely } from "kysely";
import type { FileRow } from "../../model/file-store.ts";
import type { SizingRow, UsageRow } from "../usage/rows.ts";

/** A `record` is the core's record as JSON. The columns beside it are copies, for indexes. */
export interface Tables {
  format: { version: number };
  /** One row. */
  cluster: {
    id: string;
    timestamp: number;
    epoch: number;
    last_sequence: number;
    last_serial: number;
    cache_counters: string | null;
    /** A `ClockReading`, and PostgreSQL's date when it was stored. */
    clock: string | null;
    clock_written_at: number | null;
    /** The fingerprint of the encryption key, which is itself never in the database. */
    key_id: string | null;
  };
  /** One row, once the cluster has a place for its blobs. `id` is in that place's label too. */
  blob_store: { id: string; location: string; served_ms: Generated<number> };
  /** The times in these two are by `served_ms`, and not dates. */
  orphans: { sha256: string; due_at: number };
  blob_deletes: { id: string; sha256: string; expires_at: number | null };
  /** A page of `Sums`, in base64. A blob of one block has none. */
  block_sums: { sha256: string; page: number; size: number; sums: string };
  /** One row. It and `servers` are used only on PostgreSQL, and their times are by its clock. */
  lease: { holder: string | null; expires_at: number };
  servers: { id: string; url: string; addresses: string; alone: string | null; seen_at: number };
  nodes: { id: string; record: string };
  apps: {
    serial: number;
    id: string;
    owner: string;
    /** This, `name` and `type` have been through `indexKey`. */
    queue: string;
    name: string;
    /** In lower case. */
    type: string;
    /** Its `Ending`, once it has one. */
    state: string;
    submitted_at: number;
    finished_at: number | null;
    record: string;
  };
  /** Apart from `apps`, because a spec can be large, is written once, and is shared. */
  job_specs: { digest: string; spec: string };
  app_specs: { serial: number; version: number; digest: string };
  /** The entries of live applications' stored maps. */
  app_state: { serial: number; map: string; key: string; record: string };
  app_tags: { tag: string; serial: number };
  jobs: { name: string; record: string };
  job_versions: { name: string; version: number; definition: string };
  /** Those that have yet to be delivered. `at` is a date. */
  notifications: { target: string; number: number; at: number; record: string; owner: string | null };
  /** So that totals never need a scan of the history. */
  finished_counts: { type: string; state: string; count: number };
  containers: {
    id: string;
    app_id: string;
    number: number;
    node_id: string;
    finished_at: number | null;
    record: string;
    /** Null until the agent has shipped them. */
    logs: string | null;
    /** The bytes of `logs`, if those are small. */
    small_logs: string | null;
  };
  /** `record` is that of the container with `last_number`, as it was granted, and `numbers` has the ranges that are left. */
  granted_runs: { app_id: string; last_number: number; record: string; numbers: string };
  /** The usage record. No row is ever removed. */
  usage_sums: UsageRow;
  usage_sizings: SizingRow;
  /** The overview's samples of the last day. */
  utilization: { at: number; record: string };
  issued_ids: { id: string; owner: string | null; issued_at: number };
  cache_entries: { sha256: string; record: string };
  cache_references: { sha256: string; app_id: string; owner: string };
  /** Keeps a shipped log's blob until retention ends. */
  log_blobs: { sha256: string; shipped_at: number; owner: string | null; size: number };
  /** One row for each instance that has stored something, or may be reused. outputs.ts says how the three go together. */
  outputs: {
    app_id: string;
    instance: number;
    /** 0 or 1. */
    succeeded: number;
    source: string;
    manifest: string | null;
    files: number;
    bytes: number;
    stored_at: number;
    reuse_key: string | null;
  };
  output_blobs: { source: string; sha256: string; owner: string | null; size: number };
  output_reviews: { source: string };
  /** The file store's names. A folder has no `sha256`. */
  files: FileRow;
  tokens: {
    id: string;
    secret_hash: string;
    owner: string;
    role: string;
    created_at: number;
    expires_at: number | null;
  };
  /** The sums of `files`, `output_blobs` and `log_blobs`, by their owners. */
  user_space: { owner: string; kind: "files" | "outputs" | "logs"; bytes: number; items: number };
  /** One row for each restore from a backup. `taken_at` is the backup's date, if `creel backup` wrote it. */
  restores: { earlier_timestamp: number; last_sequence: number; last_serial: number; taken_at: number | null };
  /** A row is never removed, so no uid goes to a second user. */
  recent_use: { id: string; record: string };
  user_ids: { uid: number; owner: string };
  /** The server's own. Its one row is the key that signs tokens. */
  secrets: { name: string; value: string };
  /** In these two, `value` is encrypted. */
  user_secrets: { owner: string; name: string; value: string; updated_at: number };
  app_credentials: { serial: number; value: string };
  /** From servers that lack the encryption key. */
  key_requests: { public_key: string; answer: string | null };
}

export type Database = Kysely<Tables>;
