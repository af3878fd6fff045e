import { existsSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { contentsOf, never, newImageNode } from "../support/image-store.ts";
import { mockRegistry } from "../support/mock-registry.ts";

const layer = (path: string, size = 1) => [{ path, text: "x".repeat(size) }];
const byDigest = ({ name, digest }) => name.replace(/:\w+$/, `@${digest}`);
const setUp = async (options = {}) => ({ registry: await mockRegistry("Basic"), node: newImageNode(options) });

/** Keeps back the registry's answers for a blob. */
function holdBack(registry, { path }) {
  const held = [];
  registry.intercept = ({ method, url }, response) => method === "GET" && url === path && held.push(response) > 0;
  return {
    held,
    asked: () => expect.poll(() => held.length).toBeGreaterThan(0),
    release() {
      registry.intercept = () => {};
      for (const response of held) response.end(registry.stored.get(path));
    },
  };
}

describe("sharing", () => {
  test("fifty callers cause one pull, which goes on when the first gives up", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [layer("a")]);
    const gate = holdBack(registry, image.layers[0]);
    const first = new AbortController();
    const givenUp = node.open(image, { stopping: first.signal });
    await gate.asked();
    const onProgress = vi.fn();
    const others = Array.from({ length: 50 }, () => node.open(image, { onProgress, stopping: never() }));
    await expect.poll(() => onProgress.mock.calls.length).toBe(50);
    first.abort(new Error("killed"));
    await expect(givenUp).rejects.toThrow(/^killed$/);
    gate.release();
    expect(new Set((await Promise.all(others)).map(({ tree }) => tree)).size).toBe(1);
    expect(registry.requests).toHaveLength(3);

    onProgress.mockClear();
    await node.open(image, { onProgress });
    expect([registry.requests.length, onProgress.mock.calls.length]).toEqual([3, 0]);
  });

  test("a pull that nobody wants stops, and leaves no half image", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [layer("a")]);
    const gate = holdBack(registry, image.layers[0]);
    const stop = new AbortController();
    const opening = node.open(image, { stopping: stop.signal });
    await gate.asked();
    stop.abort();
    await expect(opening).rejects.toThrow("aborted");
    await expect.poll(() => [gate.held[0].destroyed, node.entries()]).toEqual([true, []]);
    gate.release();
    expect(contentsOf((await node.open(image)).tree)).toEqual({ a: "x" });
  });

  test("images share a layer's download and its files, and those with the same layers a tree", async () => {
    const { registry, node } = await setUp();
    const [a, b] = ["a", "b"].map((name) => registry.push(name, [layer("base"), layer(name)]));
    const [openedA, openedB] = await Promise.all([node.open(a), node.open(b)]);
    expect(registry.downloadsOf(a.layers[0])).toBe(1);
    expect(statSync(join(openedA.tree, "base")).ino).toBe(statSync(join(openedB.tree, "base")).ino);

    const onProgress = vi.fn();
    const config = { config: { Cmd: ["c"] } };
    const openedC = await node.open(registry.push("c", [layer("base"), layer("a")], { config }), { onProgress });
    expect(openedC).toMatchObject({ tree: openedA.tree, cmd: ["c"] });
    expect(onProgress).not.toHaveBeenCalled();
  });
});

describe("privacy", () => {
  async function withPrivateImage() {
    const { registry, node } = await setUp();
    const image = registry.push("ana/app", [layer("secret")]);
    registry.readers["ana/app"] = ["ana:1", "bo:2"];
    /** Names the private layer, which its own repository lacks. */
    const borrowing = (other) => {
      const pushed = other.push("cy/app", [layer("secret")]);
      other.stored.delete(pushed.layers[0].path);
      return pushed;
    };
    return { registry, node, image, borrowing };
  }

  test("a cached image is opened only for a login that the registry has lately accepted", async () => {
    const { registry, node, image } = await withPrivateImage();
    const { tree } = await node.open(image, { login: "ana:1" });
    await node.expectFailure(image, "wants a login");
    await node.expectFailure(image, "refused the login", { login: "ana:2" });
    expect((await node.open(image, { login: "bo:2" })).tree).toBe(tree);
    expect(registry.downloadsOf(image.layers[0])).toBe(1);

    registry.readers["ana/app"] = [];
    registry.requests.length = 0;
    await node.open(image, { login: "ana:1" });
    expect(registry.requests).toEqual([]);
    await newImageNode({ box: node.box }).expectFailure(image, "refused the login", { login: "ana:1" });
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 5 * 60_000);
    onTestFinished(() => clock.mockRestore());
    await node.expectFailure(image, "refused the login", { login: "ana:1" });
  });

  test("another manifest that names a private layer does not get it, whatever its registry claims", async () => {
    const { registry, node, image, borrowing } = await withPrivateImage();
    await node.open(image, { login: "ana:1" });
    await node.expectFailure(borrowing(registry), "the registry lacks a layer");
    const boasting = await mockRegistry("Basic");
    boasting.intercept = ({ method }) => method === "HEAD" && { status: 200 };
    await node.expectFailure(borrowing(boasting), "the registry lacks a layer");
  });

  test("nor does it get the layer by waiting for its download", async () => {
    const { registry, node, image, borrowing } = await withPrivateImage();
    const gate = holdBack(registry, image.layers[0]);
    const opening = node.open(image, { login: "ana:1" });
    await gate.asked();
    const onProgress = vi.fn();
    const borrowed = node.open(borrowing(registry), { onProgress }).catch((error) => error.message);
    await expect.poll(() => onProgress).toHaveBeenCalled();
    gate.release();
    expect(await borrowed).toContain("the registry lacks a layer");
    expect(contentsOf((await opening).tree)).toEqual({ secret: "x" });
  });

  test("another repository's failed download does not fail an image that waited for it", async () => {
    const { registry, node, image, borrowing } = await withPrivateImage();
    const other = borrowing(registry);
    const gate = holdBack(registry, other.layers[0]);
    const borrowed = node.open(other).catch((error) => error.message);
    await gate.asked();
    const onProgress = vi.fn();
    const opening = node.open(image, { login: "ana:1", onProgress });
    await expect.poll(() => onProgress).toHaveBeenCalled();
    gate.release();
    expect(await borrowed).toContain("wrong size");
    expect(contentsOf((await opening).tree)).toEqual({ secret: "x" });
  });

  test("a private layer is shared with a repository that really has it", async () => {
    const { registry, node, image } = await withPrivateImage();
    const { tree } = await node.open(image, { login: "ana:1" });
    registry.readers["bo/app"] = ["bo:3"];
    expect((await node.open(registry.push("bo/app", [layer("secret")]), { login: "bo:3" })).tree).toBe(tree);
    expect(registry.downloadsOf(image.layers[0])).toBe(1);
    const mirror = await mockRegistry("Basic");
    expect((await node.open(mirror.push("app", [layer("secret")]))).tree).toBe(tree);
    expect(mirror.downloadsOf(image.layers[0])).toBe(1);
  });
});

describe("the node's cache", () => {
  test("the least recently used image goes first, with the layers that no other needs, and never while it is open", async () => {
    const { registry, node } = await setUp({ maxBytes: 350_000 });
    node.cache.startEvicting();
    const images = ["a", "b", "c"].map((name) => registry.push(name, [layer("base", 1e5), layer(name, 1e5)]));
    const uses = images.map(() => new AbortController());
    const trees = [];
    for (const [index, image] of images.entries())
      trees.push((await node.open(image, { until: uses[index].signal })).tree);
    expect(node.store.present).toHaveLength(6);
    uses[1].abort();
    await expect.poll(() => node.entries().length).toBe(7);
    expect(trees.map((tree) => existsSync(tree))).toEqual([true, false, true]);
    expect(node.store.present).toEqual([images[0], images[2]].flatMap((image) => [image.name, byDigest(image)]));

    for (const use of [uses[2], uses[0]]) use.abort();
    const again = new AbortController();
    await node.open(images[1], { until: again.signal });
    await expect
      .poll(() => node.store.present.filter((name) => !name.includes("@")))
      .toEqual([images[0].name, images[1].name]);
    expect(registry.downloadsOf(images[0].layers[0])).toBe(1);
    again.abort();
    await expect.poll(() => node.cache.trim(0) ?? node.entries()).toEqual([]);
  });

  test("a restarted agent has its images without the registry, and keeps those that containers use", async () => {
    const { registry, node } = await setUp();
    const [used, idle] = ["used", "idle"].map((name) => registry.push(name, [layer(name)]));
    const owner = { uid: process.getuid(), gid: process.getgid() };
    const opened = await node.open(used, { owner });
    await node.open(idle, { owner });
    registry.stop();

    const next = newImageNode({ box: node.box, maxBytes: 0 });
    expect(next.store.present).toEqual(node.store.present);
    for (const id of opened.cacheEntries) next.cache.keep(id, never());
    next.cache.startEvicting();
    await expect.poll(() => next.entries().length).toBe(4);
    expect(next.store.present).toEqual([used.name, byDigest(used)]);
    expect(await next.open(used, { owner })).toEqual(opened);
  });

  test("an image outlasts a restart of the machine once it is synced, and not before", async () => {
    const { registry, node } = await setUp();
    const [synced, unsynced] = ["synced", "unsynced"].map((name) => registry.push(name, [layer(name)]));
    const { cacheEntries } = await node.open(synced);
    await expect
      .poll(() => readFileSync(node.box.path("cache", cacheEntries[0], "entry.json"), "utf8"))
      .toContain("isSynced");
    vi.spyOn(node.cache, "sync").mockResolvedValue(undefined);
    await node.open(unsynced);
    const next = newImageNode({ box: node.box, bootId: "later" });
    expect(next.store.present).toEqual([synced.name, byDigest(synced)]);
    await expect.poll(() => next.entries().length).toBe(3);
  });

  test("a tag is present once, and the list is new only after a change", async () => {
    const { registry, node } = await setUp();
    const first = registry.push("app", [layer("a")]);
    await node.open(first);
    const before = node.store.present;
    await node.open(first, { owner: { uid: process.getuid(), gid: process.getgid() } });
    expect(node.store.present).toBe(before);
    const second = registry.push("app", [layer("b")]);
    await node.open(second);
    expect(node.store.present).toEqual([first.name, byDigest(first), byDigest(second)].sort());
  });

  test("a tree that somebody has removed is made again", async () => {
    const { registry, node } = await setUp();
    const image = registry.push("app", [layer("a")]);
    rmSync(dirname((await node.open(image)).tree), { recursive: true });
    expect(contentsOf((await node.open(image)).tree)).toEqual({ a: "x" });
    expect(node.warnings[0]).toContain("has been removed");
  });
});
