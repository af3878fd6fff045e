import { cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { projectRoot } from "../../support/sandbox.js";
import { installOnce, runProgram } from "./install.js";

const releaseCommit = "7706191";

const sqliteIn = (project) => join(project, "node_modules/better-sqlite3");
const versionOf = async (folder) => JSON.parse(await readFile(join(folder, "package.json"), "utf8")).version;

/** Builds the last release from this repository's history, with its own lock file. Returns the path of its program. */
export async function buildLastRelease() {
  const folder = await installOnce("release", [releaseCommit, process.versions.modules], async (draft) => {
    await runProgram("git", ["archive", "--output", join(draft, "source.tar"), releaseCommit], projectRoot);
    await runProgram("tar", ["-xf", "source.tar"], draft);
    await runProgram("npm", ["ci", "--ignore-scripts", "--prefer-offline", "--prefix", draft], draft);
    // Compiling SQLite takes minutes, so the checkout's own build is used while the versions agree.
    const [theirs, ours] = [sqliteIn(draft), sqliteIn(projectRoot)];
    const binary = "build/Release/better_sqlite3.node";
    if ((await versionOf(theirs)) === (await versionOf(ours))) await cp(join(ours, binary), join(theirs, binary));
    else await runProgram("npm", ["rebuild", "better-sqlite3", "--prefix", draft], draft);
    await runProgram("npm", ["run", "build", "--prefix", draft], draft);
  });
  return join(folder, "bin/creel.js");
}

/** The example in a page of the last release's manual that has these words. */
export async function releasedExample(page, words) {
  const text = await runProgram("git", ["show", `${releaseCommit}:docs/${page}`], projectRoot);
  return [...text.matchAll(/^```sh\n(.*?)^```$/gms)].map(([, example]) => example).find((each) => each.includes(words));
}
