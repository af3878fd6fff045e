import { execFileSync } from "node:child_process";
import { lstatSync, mkdirSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { limits } from "../../dist/model/limits.js";
import { tarOf } from "../support/archives.ts";
import { contentsOf, newImageNode } from "../support/image-store.ts";
import { mockRegistry } from "../support/mock-registry.ts";

const setUp = async () => ({ registry: await mockRegistry("Basic"), node: newImageNode() });
const files = (...paths: string[]) => paths.map((path) => ({ path, text: path.endsWith("/") ? "" : path }));
const modeOf = (...parts: string[]) => (lstatSync(join(...parts)).mode & 0o7777).toString(8);

async function treeOf(...layers) {
  const { registry, node } = await setUp();
  return (await node.open(registry.push("app", layers))).tree;
}

test("whiteouts and opaque folders hide only what lower layers have", async () => {
  const tree = await treeOf(
    [
      ...files("gone", "again", "dir/gone/x", "opaque/old", "opaque/sub/old", "kept/x"),
      { path: "to", symlink: "kept" },
    ],
    files(
      ...["again", ".wh.again", ".wh.gone", "dir/.wh.gone", "missing/.wh.x", ".wh..wh.plnk/1"],
      ...["opaque/sub/new", "opaque/.wh..wh..opq", "to/", "to/.wh..wh..opq"],
    ),
  );
  expect(contentsOf(tree)).toEqual({
    again: "again",
    "dir/": "",
    "opaque/sub/new": "opaque/sub/new",
    "kept/x": "kept/x",
    "to/": "",
  });
});

test("a later member replaces an earlier one of any kind, and no device is made", async () => {
  const tree = await treeOf(files("a/x", "b", "c", "null"), [
    ...files("a", "b/", "./b/y", "/absolute"),
    { path: "c", symlink: "/etc/passwd" },
    { path: "null", type: "CharacterDevice" },
    { path: "disk", type: "BlockDevice" },
    { path: "disk2", hardLink: "disk" },
    { path: "pipe", type: "FIFO" },
  ]);
  expect(contentsOf(tree)).toEqual({
    a: "a",
    "b/y": "./b/y",
    absolute: "/absolute",
    c: "-> /etc/passwd",
    pipe: "FIFO",
  });
});

test("a hard link is to the file as it was then, also in a lower layer", async () => {
  const tree = await treeOf(
    [...files("usr/bin/a", "b"), { path: "bin", symlink: "usr/bin" }],
    [
      { path: "a2", hardLink: "bin/a" },
      { path: "b2", hardLink: "./b" },
      { path: "b", text: "new" },
    ],
  );
  expect(contentsOf(tree)).toMatchObject({ a2: "usr/bin/a", b2: "b", b: "new" });
  expect(lstatSync(join(tree, "a2")).ino).toBe(lstatSync(join(tree, "usr/bin/a")).ino);
});

test("links lead nowhere but into the image", async () => {
  const { registry, node } = await setUp();
  const outside = dirname(node.box.write("outside/kept", "mine"));
  const links = [
    { path: "absolute", symlink: outside },
    { path: "relative", symlink: "../../../outside" },
  ];
  const through = files("absolute/new", "relative/kept", "absolute/.wh.kept", "relative/.wh..wh..opq");
  for (const layers of [[links, through], [[...links, ...through]]]) {
    const { tree } = await node.open(registry.push("app", layers));
    expect(contentsOf(tree)).toMatchObject({
      [`${outside.slice(1)}/new`]: "absolute/new",
      "outside/kept": "relative/kept",
    });
  }
  for (const hardLink of [`${outside}/kept`, "absolute/kept"])
    await node.expectFailure(registry.push("app", [links, [{ path: "x", hardLink }]]), "which is no file of the image");
  expect(contentsOf(outside)).toEqual({ kept: "mine" });
});

test.each([
  ['member "../x" has ".." in a path', files("../x")],
  ['member "x" has ".." in a path', [{ path: "x", hardLink: "../x" }]],
  ['member "a/.wh..." is a whiteout that names no file', files("a/.wh...")],
  ['member ".wh.." is a whiteout that names no file', files(".wh..")],
  ['member "a/b" lies inside a file', files("a", "a/b")],
  ['member "." is the image\'s root, but no folder', [{ path: ".", symlink: "/" }]],
  ['member "a/b" lies behind more than 256 folders and links', [{ path: "a", symlink: "a" }, ...files("a/b")]],
  ['member "x" is a hard link to "a", which is no file', [...files("a/"), { path: "x", hardLink: "a" }]],
  ["a layer is not a whole tar archive", tarOf([{ path: "a", size: 5000 }])],
  ["a layer is not a whole tar archive", Buffer.alloc(2000, "text")],
  ["unpacked, it is above the limit of 256 GiB", [{ path: "a", size: 2 ** 39 }]],
])("a bad layer is refused: %s", async (message, layer) => {
  const { registry, node } = await setUp();
  expect((await node.expectFailure(registry.push("app", [layer]), message)).code).toBeUndefined();
  expect(node.store.present).toEqual([]);
});

test.each([
  [{ archiveMembers: 3 }, "3 files and folders"],
  [{ unpackedBytes: 3 * 4096 }, "12 KiB"],
  [{ imagePathBytes: 3 }, "3 B of paths"],
])("the limit %j is on all layers together, cached or not", async (lowered, words) => {
  const { registry, node } = await setUp();
  const before = { ...limits };
  onTestFinished(() => void Object.assign(limits, before));
  Object.assign(limits, lowered);
  const layers = [files("a", "b"), files("c", "d")];
  await node.expectFailure(registry.push("app", layers), `above the limit of ${words}`);
  for (const layer of layers) await node.open(registry.push("app", [layer]));
  await node.expectFailure(registry.push("app", layers), `above the limit of ${words}`);
});

test("everybody may read the tree, and only the agent can reach it", async () => {
  const { registry, node } = await setUp();
  const mtime = new Date("2020-02-02T02:02:02Z");
  const modes = { "root/": 0o700, "root/key": 0o600, "root/run": 0o4700, "locked/": 0, "locked/x": 0, "tmp/": 0o1777 };
  const lower = Object.entries(modes).map(([path, mode]) => ({ path, mode, mtime }));
  const owner = process.getuid() === 0 ? { uid: 4321, gid: 4322 } : { uid: process.getuid(), gid: process.getgid() };
  const pushed = registry.push("app", [lower, [...files("tmp/x", "locked/y"), { path: "link", symlink: "tmp" }]]);
  const { tree, ownedFolders } = await node.open(pushed, { owner });
  expect(Object.keys(modes).map((path) => modeOf(tree, path))).toEqual(["755", "644", "4755", "555", "444", "1777"]);
  for (const path of Object.keys(modes)) expect(lstatSync(join(tree, path)).mtime).toEqual(mtime);
  expect(new Set(node.entries().map((id) => modeOf(node.box.path("cache", id))))).toEqual(new Set(["700"]));

  expect(contentsOf(ownedFolders)).toEqual({ "root/": "", "locked/": "", "tmp/": "" });
  expect(["", "locked", "tmp"].map((path) => modeOf(ownedFolders, path))).toEqual(["755", "755", "1777"]);
  for (const path of ["", "locked"]) expect(lstatSync(join(ownedFolders, path))).toMatchObject(owner);
  expect((await node.open(pushed, { owner })).ownedFolders).toBe(ownedFolders);
});

test.each(["gnu", "pax"])(
  "long names, names that are not UTF-8 and sparse files survive the %s format",
  async (format) => {
    const { registry, node } = await setUp();
    const [source, long] = [node.box.path("source"), `${"é".repeat(100)}/${"x".repeat(200)}`];
    const latin1 = (folder: string) => Buffer.concat([Buffer.from(folder), Buffer.from("/caf\xe9", "latin1")]);
    node.box.write(`source/${long}`, "long");
    writeFileSync(latin1(source), "odd");
    truncateSync(node.box.write("source/sparse", "start"), 1e6);
    const tar = execFileSync("tar", ["-cS", `--format=${format}`, "-C", source, "."], { maxBuffer: 1e7 });
    const { tree, ownedFolders } = await node.open(registry.push("app", [tar]), { owner: userInfo() });
    expect(contentsOf(ownedFolders)).toEqual({ [`${dirname(long)}/`]: "" });
    expect([join(tree, long), latin1(tree)].map((path) => readFileSync(path, "utf8"))).toEqual(["long", "odd"]);
    expect(readFileSync(join(tree, "sparse")).equals(readFileSync(join(source, "sparse")))).toBe(true);
  },
);

test("a layer may be empty, come twice, or end with its last file's last byte", async () => {
  const unended = tarOf(files("a")).subarray(0, 513);
  expect(contentsOf(await treeOf(unended, [], Buffer.alloc(0), files(".wh.a"), unended))).toEqual({ a: "a" });
  expect(readdirSync(await treeOf())).toEqual([]);
});

test("a missing program is named, and a failure of tar is the node's", async () => {
  const { registry, node } = await setUp();
  const image = registry.push("app", [files("a")]);
  const zstd = registry.push("app:zstd", [files("a")], { compress: () => Buffer.from("28b52ffd00", "hex") });
  const [bin, { PATH }] = [node.box.path("bin"), process.env];
  mkdirSync(bin);
  onTestFinished(() => void vi.unstubAllEnvs());
  const failWith = async (pushed, message: string) => {
    vi.stubEnv("PATH", bin);
    const error = await node.open(pushed).catch((error) => error);
    expect(error.message).toContain(message);
    return error.code;
  };
  expect(await failWith(image, "it needs GNU tar, which this node lacks")).toBeUndefined();
  node.box.write("bin/tar", `#!/bin/sh\nPATH='${PATH}' exec tar "$@"`, { mode: 0o755 });
  expect(await failWith(zstd, "it needs the zstd command, which this node lacks")).toBeUndefined();
  node.box.write("bin/tar", "#!/bin/sh\necho 'tar: 0: Cannot write: No space left on device' >&2; exit 2");
  expect(await failWith(image, "the node's disk is full")).toBe("ENOSPC");
});
