import type { Journal, StateRow } from "./journal.ts";

/** `wasAbsent` says that the map had no such key. */
type Write<Value> = (key: string, value: Value | undefined, wasAbsent: boolean) => void;

/** A map whose entries are stored one by one, so that a change to a large application costs only what it changes. */
export class StoredMap<Value> {
  /** Made on first use, since most of the maps of most applications stay empty. */
  #entries: Map<string, Value> | undefined;
  readonly #write: Write<Value>;

  constructor(rows: readonly StateRow[], write: Write<Value>) {
    if (rows.length > 0) this.#entries = new Map(rows.map(({ key, value }) => [key, value as Value]));
    this.#write = write;
  }

  get size(): number {
    return this.#entries?.size ?? 0;
  }

  get(key: string | number): Value | undefined {
    return this.#entries?.get(String(key));
  }

  /** After a restart they come in no particular order. */
  values(): Value[] {
    return [...(this.#entries?.values() ?? [])];
  }

  /** Call it again after changing a value in place. A key has to be short, because it is indexed. */
  set(key: string | number, value: Value): void {
    this.#entries ??= new Map();
    const { size } = this.#entries;
    this.#entries.set(String(key), value);
    this.#write(String(key), value, this.#entries.size > size);
  }

  delete(key: string | number): void {
    if (this.#entries?.delete(String(key))) this.#write(String(key), undefined, false);
  }

  clear(): void {
    for (const key of this.#entries?.keys() ?? []) this.delete(key);
  }
}

/** A stored map with one entry. */
export class StoredValue<Value> {
  readonly #map: StoredMap<Value>;

  constructor(map: StoredMap<Value>) {
    this.#map = map;
  }

  get(): Value | undefined {
    return this.#map.get("");
  }

  set(value: Value | undefined): void {
    if (value === undefined) this.#map.delete("");
    else this.#map.set("", value);
  }
}

/** All of a live application's stored state that is not in its record. Each map belongs to the code that names it. */
export class StoredMaps {
  readonly #serial: number;
  readonly #context: { journal: Journal };
  /** The loaded rows of the maps that have not been opened yet. */
  #loaded: readonly StateRow[];
  #hasRows: boolean;

  constructor(serial: number, context: { journal: Journal }, rows: readonly StateRow[] = []) {
    this.#serial = serial;
    this.#context = context;
    this.#hasRows = rows.length > 0;
    this.#loaded = rows;
  }

  /** To be called once for each name. The name and the shape of the values are part of the stored format. */
  open<Value>(map: string): StoredMap<Value> {
    const serial = this.#serial;
    const rows = this.#loaded.filter((row) => row.map === map);
    if (rows.length > 0) this.#loaded = this.#loaded.filter((row) => row.map !== map);
    return new StoredMap<Value>(rows, (key, value, wasAbsent) => {
      const [{ appState }, name] = [this.#context.journal, `${serial} ${map} ${key}`];
      const isNew = appState.get(name)?.isNew ?? wasAbsent;
      this.#hasRows = true;
      // An entry that comes and goes between two commits costs no write.
      if (isNew && value === undefined) appState.delete(name);
      else appState.set(name, { serial, map, key, value, isNew });
    });
  }

  openValue<Value>(name: string): StoredValue<Value> {
    return new StoredValue(this.open<Value>(name));
  }

  /** For an application that has finished. */
  drop(): void {
    if (this.#hasRows) this.#context.journal.droppedAppState.add(this.#serial);
  }
}
