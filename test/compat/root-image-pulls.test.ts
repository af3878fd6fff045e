import { execFile, execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { contentsOf, newImageNode } from "../support/image-store.ts";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { selfSigned } from "../support/self-signed.ts";
import { newAccountsMachine } from "./support/accounts-machine.ts";
import { busyboxImage, changeImage, debianImage, deriveImage, startRegistry, staticImage } from "./support/images.ts";
import { runProgram } from "./support/install.js";
import { requireRoot } from "./support/root.ts";
import { smallDisk } from "./support/small-disk.ts";

let registry;
beforeAll(async () => {
  requireRoot();
  registry = await startRegistry();
});
afterAll(() => registry?.close());

async function ownRegistry(options = {}) {
  const started = await startRegistry(options);
  onTestFinished(started.close);
  return started;
}

const opener = "test/compat/support/open-image.js";

function openInProcess(
  folder: string,
  name: string,
  { node = [process.execPath, projectRoot + opener], env = {} } = {},
) {
  const running = promisify(execFile)(node[0], [...node.slice(1), folder, name], { env: { ...process.env, ...env } });
  return Object.assign(
    running.then(({ stdout }) => JSON.parse(stdout)),
    { child: running.child },
  );
}

/** Each member's type, mode, owner, target, time and bytes, and which files are links to each other. */
function describeTree(root: string, owners = "%U:%G") {
  const sh = (script: string) => execFileSync("sh", ["-ec", script], { cwd: root, encoding: "latin1" }).split("\n");
  const byInode = new Map();
  for (const [inode, ...name] of sh("find . -type f -printf '%i %p\\n' | sort -k2").map((line) => line.split(" ")))
    byInode.set(inode, [...(byInode.get(inode) ?? []), name.join(" ")]);
  return {
    members: sh(`find . -printf '%p %y %m ${owners} %l %Ts\\n' | sort`),
    bytes: sh("find . -type f -exec md5sum {} + | sort -k2"),
    hardLinks: [...byInode.values()].filter((names) => names.length > 1),
  };
}

/** Creel differs from umoci in making everything readable. */
async function unpackedByUmoci(image: string) {
  const bundle = newSandbox().path("bundle");
  await runProgram("umoci", ["unpack", "--image", image, bundle]);
  await runProgram("chmod", ["-R", "a+rX", `${bundle}/rootfs`]);
  return `${bundle}/rootfs`;
}

async function withEveryKindOfChange(base: string) {
  const first = await changeImage(
    base,
    `mkdir -p app/gone/deep app/opaque/sub app/to-file app/locked; cd app
    for name in gone/deep/x opaque/old opaque/sub/old to-file/x to-folder removed locked/key 'é x'; do echo "$name" >"$name"; done
    ln 'é x' twin; ln -s /etc/passwd absolute; ln -s ../../nowhere dangling; ln -s /etc to-real-folder; mkfifo pipe
    cp twin setuid; chown 3000000:70 setuid; chmod 6710 setuid; chown -h 5:6 absolute; chmod 0 locked/key; chmod 500 locked`,
  );
  const second = await changeImage(
    first,
    `cd app; rm -r gone removed to-file to-folder to-real-folder; echo new >locked/more
    ln -s /etc to-file; mkdir to-folder to-real-folder; echo new >to-real-folder/passwd`,
  );
  return deriveImage(second, { files: { "app/opaque/.wh..wh..opq": "", "app/opaque/sub/new": "new" } });
}

test("[quick] the merged tree of a Debian image equals umoci's, and fifty callers cause one pull", async () => {
  const built = await debianImage();
  const [pushed, node] = [await registry.push(built, "debian:plain"), newImageNode()];
  const before = (await registry.blobRequests()).length;
  const [{ tree, cmd }] = await Promise.all(
    Array.from({ length: 50 }, () => node.open(pushed, { stopping: new AbortController().signal })),
  );
  // The layer and the config.
  expect((await registry.blobRequests()).slice(before)).toHaveLength(2);
  expect(cmd).toEqual(["bash"]);
  expect(describeTree(tree)).toEqual(describeTree(await unpackedByUmoci(built)));
});

test.each([
  ["Docker's format", ["--format", "v2s2"], "application/vnd.docker.image.rootfs.diff.tar.gzip"],
  ["zstd", ["--dest-compress-format", "zstd", "--dest-compress"], "application/vnd.oci.image.layer.v1.tar+zstd"],
])("whiteouts, opaque folders, links and owners in %s come out as umoci's", async (_, flags, inManifest) => {
  const [built, own] = [await withEveryKindOfChange(await busyboxImage()), await ownRegistry()];
  const pushed = await own.push(built, "busybox", ...flags);
  expect(await runProgram("skopeo", ["inspect", "--raw", "--tls-verify=false", `docker://${pushed.name}`])).toContain(
    inManifest,
  );
  const { tree } = await newImageNode().open({ name: pushed.name });
  expect(describeTree(tree)).toEqual(describeTree(await unpackedByUmoci(built)));
  expect(contentsOf(tree, "app/opaque")).toEqual({ "app/opaque/sub/new": "new" });
  expect(describeTree(`${tree}/app`).hardLinks).toEqual([["./twin", Buffer.from("./é x").toString("latin1")]]);
});

test("[quick] an unprivileged agent gets the same tree, as its own", async () => {
  const built = await withEveryKindOfChange(await busyboxImage());
  const [{ name }, { box, sh }] = [await registry.push(built, "busybox:changed"), await newAccountsMachine()];
  const asCy = "setpriv --reuid=cy --regid=cy --init-groups";
  const opened = JSON.parse(sh(`${asCy} /mnt/node /mnt/creel/${opener} /mnt/box/home ${name}`));
  const tree = opened.tree.replace("/mnt/box", box.dir);
  const expected = await unpackedByUmoci(built);
  // Its jobs own the tree, and may write in every folder.
  await runProgram("find", [expected, "-type", "d", "-exec", "chmod", "u+rwx", "{}", "+"]);
  expect(describeTree(tree)).toEqual(describeTree(expected, "4321:4321"));
  expect(sh(`stat -c '%a %u' ${opened.ownedFolders}/app/locked`)).toBe("755 4321\n");
});

test("[quick] an unknown tag and another architecture are named", async () => {
  const node = newImageNode();
  const pushed = await registry.push(await deriveImage(await staticImage(), { architecture: "s390x" }), "static:s390x");
  await node.expectFailure(pushed, "it is built for linux/s390x, and this node is linux/");
  await node.expectFailure({ name: `${registry.host}/static:2` }, 'no such image or tag (404, "manifest unknown")');
  expect(node.entries()).toEqual([]);
});

test("[quick] a registry with a private authority and passwords takes the login that skopeo saved", async () => {
  const [box, tls] = [newSandbox(), selfSigned()];
  const own = await ownRegistry({ tls, logins: ["ana:pä:ss"] });
  const { name } = await own.push(await staticImage(), "ana/static:1");
  const open = (env) => openInProcess(box.dir, name, { env });
  expect((await open({ NODE_EXTRA_CA_CERTS: "" })).message).toContain(
    "name its certificate's file in NODE_EXTRA_CA_CERTS",
  );

  const [NODE_EXTRA_CA_CERTS, saved] = [box.write("ca.pem", tls.cert), box.path("config.json")];
  await runProgram("skopeo", [
    "login",
    "--tls-verify=false",
    "--authfile",
    saved,
    "-u",
    "ana",
    "-p",
    "pä:ss",
    own.host,
  ]);
  const { tree, entrypoint } = await open({ NODE_EXTRA_CA_CERTS, LOGIN: await runProgram("cat", [saved]) });
  expect([readdirSync(tree), entrypoint]).toEqual([["hello"], ["/hello"]]);
  expect((await open({ NODE_EXTRA_CA_CERTS, LOGIN: "ana:other" })).message).toContain("the registry refused the login");
});

test.each([
  ["its download", 100_000],
  ["its unpacking", 1_500_000],
])("a disk that fills during %s is the node's fault, and is left as it was", async (_, leaving) => {
  const folder = newSandbox().path("disk");
  const disk = await smallDisk(folder);
  const { name } = await registry.push(await busyboxImage(), "busybox:plain");
  const open = () => openInProcess(folder, name, { node: [...disk.prefix, process.execPath, projectRoot + opener] });
  disk.fill(leaving);
  expect(await open()).toEqual({
    message: `could not pull the image ${name}: the node's disk is full`,
    code: "ENOSPC",
  });
  expect(await runProgram(disk.prefix[0], [...disk.prefix.slice(1), "ls", `${folder}/cache`])).toBe("");
  disk.free();
  expect(await open()).toMatchObject({ cmd: ["sh"] });
});

test("[quick] an agent that is killed while it unpacks leaves no half image", async () => {
  const [box, pushed] = [newSandbox(), await registry.push(await debianImage(), "debian:plain")];
  const opening = openInProcess(box.dir, pushed.name);
  const unpacked = () => readdirSync(box.dir, { recursive: true }).filter((path) => path.includes("/files/"));
  await expect.poll(() => unpacked().length, { interval: 5 }).toBeGreaterThan(0);
  opening.child.kill("SIGKILL");
  await expect(opening).rejects.toMatchObject({ signal: "SIGKILL" });

  const next = newImageNode({ box });
  expect(next.store.present).toEqual([]);
  await expect.poll(next.entries).toEqual([]);
  const { tree } = await next.open(pushed);
  expect(await runProgram("chroot", [tree, "bash", "-c", "echo whole"])).toBe("whole\n");
});
