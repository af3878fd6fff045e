import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { expect, test } from "vitest";
import type { BlobStore } from "../../src/storage/blobs/blob-store.ts";
import { sha256 } from "./caches.ts";

export interface StoreUnderTest {
  store: BlobStore;
  /** The same place, as the next server would open it. */
  reopen(): Promise<BlobStore>;
  /** Writes below the store's place behind its back. */
  write(path: string, bytes: Buffer): Promise<void>;
  /** Everything in its place, unfinished uploads too. */
  contents(): Promise<string[]>;
}

const MiB = 1024 ** 2;
const anySize = { maxBytes: Number.MAX_SAFE_INTEGER };
const pathOf = (bytes: Buffer) => `${sha256(bytes).slice(0, 2)}/${sha256(bytes)}`;

export async function* inChunks(bytes: Buffer) {
  for (let from = 0; from < bytes.length; from += 100_003) yield bytes.subarray(from, from + 100_003);
}

export async function put(store: BlobStore, bytes: Buffer, expected = {}) {
  const draft = await store.draft(inChunks(bytes), { ...anySize, ...expected });
  await draft.keep();
  await draft.discard();
  return draft.sha256;
}

async function listed(store: BlobStore) {
  const all: string[] = [];
  for await (const batch of store.list()) all.push(...batch);
  return all.sort();
}

/** What the server relies on, wherever its blobs are. */
export function blobStoreSuite(open: () => Promise<StoreUnderTest>) {
  const large = randomBytes(17 * MiB);
  const small = Buffer.from("0123456789");
  // Small ones go in one request. Large ones go in parts, by one way if their checksum is known and by another if not.
  const uploads = [
    ["a small file", small, {}],
    ["a large file", large, {}],
    ["a large file of a known checksum", large, { sha256: sha256(large) }],
  ] as const;

  test.each([0, 1, 64 * 1024 + 1, 8 * MiB, 8 * MiB + 1, 16 * MiB])("%i bytes come back as they were", async (size) => {
    const { store, contents } = await open();
    const bytes = large.subarray(0, size);
    const key = await put(store, bytes);
    expect(key).toBe(sha256(bytes));
    expect(sha256(await buffer(await store.read(key)))).toBe(key);
    expect([await store.check(key, false), await store.check(key, true)]).toEqual(["intact", "intact"]);
    expect(await contents()).toEqual([pathOf(bytes)]);
  });

  test.each(uploads)("%s is no blob until it is kept, and leaves nothing if it is not", async (_, bytes, expected) => {
    const { store, contents } = await open();
    const draft = await store.draft(inChunks(bytes), { ...anySize, ...expected });
    expect(draft).toMatchObject({ sha256: sha256(bytes), size: bytes.length });
    expect(await store.check(draft.sha256, false)).toBe("missing");
    expect(await listed(store)).toEqual([]);
    await draft.discard();
    expect(await contents()).toEqual([]);
  });

  test.each(uploads)(
    "%s that is cut short, too large or other than promised harms nothing",
    async (_, bytes, expected) => {
      const { store, contents } = await open();
      const key = await put(store, bytes, expected);
      async function* cut() {
        yield* inChunks(bytes);
        throw new Error("cut short");
      }
      await expect(store.draft(cut(), { ...anySize, ...expected })).rejects.toThrow(/^cut short$/);
      await expect(put(store, bytes, { ...expected, maxBytes: bytes.length - 1 })).rejects.toMatchObject({
        code: "tooLarge",
      });
      await expect(put(store, bytes.subarray(1), { sha256: key })).rejects.toThrow(/did it change during the upload/);
      expect(await contents()).toEqual([pathOf(bytes)]);
      expect(await store.check(key, true)).toBe("intact");
    },
  );

  test.each(uploads)("%s that arrives twice at once is stored once", async (_, bytes, expected) => {
    const { store, contents } = await open();
    const drafts = await Promise.all([1, 2].map(() => store.draft(inChunks(bytes), { ...anySize, ...expected })));
    for (const draft of drafts) await draft.keep();
    expect(await contents()).toEqual([pathOf(bytes)]);
    expect(await store.check(sha256(bytes), true)).toBe("intact");
  });

  test.each([
    [{ start: 3 }, "3456789"],
    [{ end: 0 }, "0"],
    [{ start: 2, end: 4 }, "234"],
    [{ start: 8, end: 99 }, "89"],
    [{ start: 10 }, ""],
    [{ start: 99 }, ""],
  ])("the range %j is %j", async (range, text) => {
    const { store } = await open();
    expect(String(await buffer(await store.read(await put(store, small), range)))).toBe(text);
  });

  test("a removed blob is missing, and can be removed again", async () => {
    const { store, contents } = await open();
    const key = await put(store, small);
    for (const _ of [1, 2]) await store.remove(key);
    expect(await store.check(key, false)).toBe("missing");
    expect([await store.read(key), await store.read(key, { start: 1 })]).toEqual([undefined, undefined]);
    expect(await contents()).toEqual([]);
    await expect(store.read("../state.sqlite")).rejects.toMatchObject({ code: "invalid" });
  });

  test.each(uploads)("%s that was overwritten is damaged, until it is stored again", async (_, bytes, expected) => {
    const { store, write } = await open();
    const key = await put(store, bytes, expected);
    await write(pathOf(bytes), Buffer.from(bytes).fill("x", 0, 8));
    expect(await store.check(key, false)).toBe("damaged");
    await put(store, bytes, expected);
    expect(await store.check(key, true)).toBe("intact");
  });

  test.each(uploads.slice(0, 2))("%s that another program restored is intact", async (_, bytes) => {
    const { store, write, contents } = await open();
    await write(pathOf(bytes), bytes);
    for (const thorough of [false, false, true]) expect(await store.check(sha256(bytes), thorough)).toBe("intact");
    expect(await contents()).toEqual([pathOf(bytes)]);
  });

  test("a list has every blob, past a page of a thousand, and nothing else", async () => {
    const { store, write } = await open();
    const all = Array.from({ length: 1010 }, (_, index) => Buffer.from(String(index)));
    for (let from = 0; from < all.length; from += 50)
      await Promise.all(all.slice(from, from + 50).map((bytes) => write(pathOf(bytes), bytes)));
    for (const path of ["notes.txt", "ab/notes.txt", `inner/${pathOf(small)}`]) await write(path, small);
    await store.writeLabel("mine", false);
    expect(await listed(store)).toEqual(all.map(sha256).sort());
  });

  test.each(uploads.slice(1))(
    "%s that a dead server was taking is dropped, and a live one's is not",
    async (_, bytes, expected) => {
      const { store, reopen, contents } = await open();
      await store.draft(inChunks(bytes), { ...anySize, ...expected });
      store.close();
      expect(await contents()).toHaveLength(1);
      const next = await reopen();
      const other = bytes.subarray(1);
      const live = await next.draft(inChunks(other), anySize);
      await next.dropAbandoned();
      await live.keep();
      expect(await contents()).toEqual([pathOf(other)]);
    },
  );

  test("the first label stays, unless it is replaced", async () => {
    const { store, reopen } = await open();
    expect(await store.readLabel()).toBeUndefined();
    for (const text of ["first", "second"]) await store.writeLabel(text, false);
    expect(await (await reopen()).readLabel()).toBe("first");
    await store.writeLabel("third", true);
    expect(await store.readLabel()).toBe("third");
  });
}
