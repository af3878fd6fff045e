import { createHash } from "node:crypto";
import { lstatSync, mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { installOnce, runProgram } from "./install.js";

// Images that umoci builds, once, in the compat cache. Each is the `FOLDER:TAG` of an OCI layout, which a registry's `push` takes.
// Plain JavaScript, so that the benchmarks can use it without a loader.

const path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const accounts = {
  "etc/passwd": "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
  "etc/group": "root:x:0:\nnogroup:x:65534:\n",
};
const umoci = (...args) => runProgram("umoci", args);
const linesOf = (text) => text.split("\n").filter(Boolean);

/**
 * Debian's essential packages, any others, and all that they depend on. They are copied from this machine, which must have
 * them installed, because a bootstrap takes a minute. What their install scripts made is left out, such as /usr/bin/java.
 */
export async function debianImage(morePackages = []) {
  const packages = await withDependencies(morePackages);
  return build("debian", packages, undefined, { cmd: ["bash"], env: { PATH: path } }, async (root) => {
    const listed = linesOf(await runProgram("dpkg-query", ["--listfiles", ...packages]));
    const files = listed
      .filter((file) => /^\/\w/.test(file) && !/^\/(boot|dev|proc|sys|usr\/share\/(doc|man|locale))\b/.test(file))
      .filter((file) => lstatSync(file, { throwIfNoEntry: false }))
      // A package may name /bin/sh, which is /usr/bin/sh.
      .map((file) => join(realpathSync(dirname(file)), basename(file)).slice(1))
      .flatMap((file) => [dirname(file), file])
      // The accounts bring these folders, and Podman refuses a layer that has a path twice.
      .filter((file) => file !== "." && file !== "etc");
    writeFileSync(`${root}.list`, [...new Set(files)].sort().join("\n"));
    writeFiles(root, accounts);
    for (const folder of ["dev", "proc", "sys"]) mkdirSync(join(root, folder));
    return ["-C", "/", "--no-recursion", "-T", `${root}.list`, "--recursion"];
  });
}

export function busyboxImage() {
  return build("busybox", [], undefined, { cmd: ["sh"], env: { PATH: path } }, async (root) => {
    writeFiles(root, { ...accounts, "bin/busybox": { content: readFileSync("/bin/busybox"), mode: 0o755 } });
    const applets = linesOf(await runProgram("/bin/busybox", ["--list"])).filter((name) => name !== "busybox");
    for (const name of applets) symlinkSync("/bin/busybox", join(root, "bin", name));
  });
}

const hello = String.raw`
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int count, char **words, char **variables) {
  printf("hello from uid %d in %s\n", getuid(), getcwd(NULL, 0));
  for (int i = 1; i < count; i++) printf("arg %s\n", words[i]);
  for (; *variables; variables++) printf("env %s\n", *variables);
  fflush(stdout);
  if (count > 1 && !strcmp(words[1], "wait")) sleep(600);
}`;

/** Only /hello, its entry point, which prints its uid, folder, arguments and variables. With the argument `wait` it then stays. */
export function staticImage() {
  return build("static", [hello], undefined, { entrypoint: ["/hello"] }, async (root) => {
    writeFileSync(`${root}.c`, hello);
    await runProgram("cc", ["-static", "-s", "-o", join(root, "hello"), `${root}.c`]);
  });
}

/**
 * Changes an image's `entrypoint`, `cmd`, `env`, `workingDir`, `user`, `stopSignal` or `architecture`, and adds a layer for `files`.
 * Each file, by its path, is a text, `{ content, mode }` or `{ link }`. `copy` adds files and folders of this machine, by
 * their paths in the image.
 */
export function deriveImage(base, { files = {}, copy = {}, ...config }) {
  const fill = async (root) => {
    writeFiles(root, files);
    for (const [name, source] of Object.entries(copy)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      await runProgram("cp", ["-a", "-T", source, join(root, name)]);
    }
  };
  const hasFiles = Object.keys({ ...files, ...copy }).length > 0;
  return build("derived", [files, copy], base, config, hasFiles ? fill : undefined);
}

/** Runs a script in the image's unpacked tree, and has umoci make a layer of the difference, with whiteouts. It needs root. */
export function changeImage(base, script) {
  return inLayout("changed", [script], base, async (image, scratch) => {
    const bundle = join(scratch, "bundle");
    await umoci("unpack", "--image", image, bundle);
    await runProgram("sh", ["-ec", script], join(bundle, "rootfs"));
    await umoci("repack", "--image", image, bundle);
  });
}

/** `fill` writes a layer's files into a folder, and may return more arguments for tar. */
function build(name, inputs, base, config, fill) {
  return inLayout(name, [inputs, config], base, async (image, scratch) => {
    if (fill) {
      const [root, layer] = [join(scratch, "root"), join(scratch, "layer.tar")];
      mkdirSync(root);
      const more = (await fill(root)) ?? [];
      await runProgram("tar", ["-cf", layer, "--owner=0", "--group=0", "--numeric-owner", ...more, "-C", root, "."]);
      await umoci("raw", "add-layer", "--image", image, layer);
    }
    await umoci("config", "--image", image, ...configFlags(config));
  });
}

async function inLayout(name, inputs, base, work) {
  const recipe = createHash("sha256")
    .update(JSON.stringify([inputs, base]))
    .update(readFileSync(import.meta.filename))
    .digest("hex");
  const folder = await installOnce(`image-${name}`, [recipe], async (draft) => {
    const [layout, scratch] = [join(draft, "layout"), join(draft, "scratch")];
    // umoci replaces a layout's files and never writes into one, so hard links will do.
    if (base) await runProgram("cp", ["-al", base.replace(/:image$/, ""), layout]);
    else {
      await umoci("init", "--layout", layout);
      await umoci("new", "--image", `${layout}:image`);
    }
    mkdirSync(scratch);
    await work(`${layout}:image`, scratch);
    rmSync(scratch, { recursive: true });
  });
  return `${join(folder, "layout")}:image`;
}

function configFlags({ entrypoint, cmd, env = {}, workingDir, user, stopSignal, architecture }) {
  const list = (key, words) => {
    if (words?.length === 0) return [`--clear=config.${key}`];
    return (words ?? []).map((word) => `--config.${key}=${word}`);
  };
  const single = {
    "config.workingdir": workingDir,
    "config.user": user,
    "config.stopsignal": stopSignal,
    architecture,
  };
  return [
    ...list("entrypoint", entrypoint),
    ...list("cmd", cmd),
    ...Object.entries(env).map(([name, value]) => `--config.env=${name}=${value}`),
    ...Object.entries(single).flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${value}`)),
  ];
}

function writeFiles(root, files) {
  for (const [name, file] of Object.entries(files)) {
    const { content, mode = 0o644, link } = typeof file === "string" ? { content: file } : file;
    mkdirSync(dirname(join(root, name)), { recursive: true });
    if (link) symlinkSync(link, join(root, name));
    else writeFileSync(join(root, name), content, { mode });
  }
}

async function withDependencies(wanted) {
  const format = ["db:Status-Status", "Package", "binary:Package", "Essential", "Pre-Depends", "Depends"];
  const table = await runProgram("dpkg-query", ["-Wf", `${format.map((field) => `\${${field}}`).join("\t")}\n`]);
  const rows = linesOf(table)
    .map((line) => line.split("\t"))
    .filter(([status]) => status === "installed");
  const installed = new Map(rows.map(([, name, exact, , ...needs]) => [name, { exact, needs: needs.join() }]));
  const chosen = new Set([...wanted, ...rows.filter((row) => row[3] === "yes").map((row) => row[1])]);
  for (const name of chosen) {
    if (!installed.has(name)) throw new Error(`This needs the Debian package ${name}`);
    for (const need of installed.get(name).needs.split(",")) {
      const choices = need.split("|").map((choice) => choice.trim().split(/[ :]/)[0]);
      const choice = choices.find((each) => installed.has(each));
      if (choice) chosen.add(choice);
    }
  }
  return [...chosen].map((name) => installed.get(name).exact).sort();
}
