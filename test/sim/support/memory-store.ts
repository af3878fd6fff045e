import assert from "node:assert/strict";
import { noCacheUse } from "../../../src/model/cache.ts";

/** The stored state, with each record as JSON. */
export class MemoryStore {
  counters = { clusterTimestamp: 1, lastSequence: 0, lastSerial: 0 };
  nodes = new Map();
  apps = new Map();
  specs = new Map();
  appState = new Map();
  containers = new Map();
  jobs = new Map();
  jobDefinitions = new Map();
  issuedIds = new Map();
  userIds = new Map();
  recentUse = new Map();
  cacheEntries = new Map();
  cacheReferences = new Map();
  cacheCounters = noCacheUse;
  notifications = [];

  get taskUpdates() {
    return new Set(this.stateOf().filter(({ map }) => map === "taskUpdates"));
  }

  /** Without a serial, of all applications. */
  stateOf(serial?) {
    const rows = [...this.appState].filter(([name]) => serial === undefined || name.startsWith(`${serial} `));
    // A database returns rows in an order of its own.
    return rows.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, text]) => JSON.parse(text));
  }

  snapshot() {
    const parsed = (table) => [...this[table].values()].map((text) => JSON.parse(text));
    return {
      counters: this.counters,
      nodes: parsed("nodes"),
      jobs: parsed("jobs").map((record) => {
        const own = parsed("jobDefinitions").filter(({ name }) => name === record.name);
        return { record, definitions: new Map(own.map(({ version, definition }) => [version, definition])) };
      }),
      issuedIds: parsed("issuedIds"),
      userIds: parsed("userIds"),
      recentUse: parsed("recentUse"),
      cache: { entries: parsed("cacheEntries"), references: parsed("cacheReferences"), counters: this.cacheCounters },
      apps: parsed("apps").flatMap((record) =>
        record.finishedAt === null
          ? { record, specs: this.specs.get(record.serial), state: this.stateOf(record.serial) }
          : [],
      ),
      containers: parsed("containers").filter((container) => container.finishedAt === null),
    };
  }

  /** Copies the journal's records now, and returns what stores them, which is nothing when there are none. */
  prepare(journal) {
    const rows = [];
    const put = (table, name, row) => rows.push([table, name, row && JSON.stringify(row)]);
    for (const id of journal.removedNodeIds) put("nodes", id, null);
    for (const table of ["nodes", "apps", "containers"])
      for (const record of journal[table]) put(table, record.id, record);
    for (const table of ["jobs", "issuedIds", "cacheEntries"])
      for (const [name, row] of journal[table]) put(table, name, row);
    for (const [name, row] of journal.jobDefinitions) put("jobDefinitions", name, row.definition && row);
    for (const [name, row] of journal.recentUse) put("recentUse", name, row.average > 0 && row);
    for (const row of journal.userIds) put("userIds", row.user, row);
    for (const [name, row] of journal.appState) put("appState", name, row.value !== undefined && row);
    for (const [name, { reference, held }] of journal.cacheReferences) put("cacheReferences", name, held && reference);
    const [counters, cacheCounters] = [journal.counters, journal.cacheCounters].map((each) => each && { ...each });
    if (rows.length === 0 && !counters && !cacheCounters) return undefined;
    return () => {
      this.counters = counters ?? this.counters;
      this.cacheCounters = cacheCounters ?? this.cacheCounters;
      for (const { serial, version, spec } of journal.newSpecs) {
        assert.ok(!this.specs.get(serial)?.has(version), "a spec was stored twice");
        this.specs.set(serial, new Map([...(this.specs.get(serial) ?? []), [version, spec]]));
      }
      for (const { serial, version } of journal.droppedSpecs.values()) this.specs.get(serial).delete(version);
      this.notifications.push(...journal.notifications);
      for (const { id } of journal.apps)
        assert.equal(JSON.parse(this.apps.get(id) ?? "{}").finishedAt ?? null, null, "a final record changed");
      for (const [table, name, text] of rows) {
        if (text) this[table].set(name, text);
        else this[table].delete(name);
      }
      for (const name of this.appState.keys())
        if (journal.droppedAppState.has(Number.parseInt(name, 10))) this.appState.delete(name);
    };
  }
}
