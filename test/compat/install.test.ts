import { execFile, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeEach, describe, expect, test } from "vitest";
import { projectRoot, Sandbox } from "../support/sandbox.js";
import { installFromCondaForge } from "./support/install.js";

let box;
beforeEach(() => {
  box = new Sandbox();
});
afterEach(() => box.close());

// Where better-sqlite3 cannot fetch a binary, every install compiles it, and one from git does so twice.
const compilerCache = spawnSync("ccache", ["--version"]).status === 0 && {
  CC: `ccache ${process.env.CC ?? "cc"}`,
  CXX: `ccache ${process.env.CXX ?? "c++"}`,
  CCACHE_NOHASHDIR: "1",
  CCACHE_SLOPPINESS: "include_file_ctime,include_file_mtime",
};

const run = (cwd, program, ...args) => runWith({}, cwd, program, ...args);

async function runWith(variables, cwd, program, ...args) {
  // What `npm run` exports would point the inner npm back at the checkout.
  const outside = Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local)/.test(name));
  const env = { ...Object.fromEntries(outside), ...compilerCache, ...variables };
  const { stdout } = await promisify(execFile)(program, args, { cwd, env }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

const consumer = `
import { type App, CreelClient, CreelError, type Job, YarnClient } from "creel";

const job: Job = { command: ["echo", "hi"], resources: { mem: "1G" }, placement: { spread: { by: "rack" } } };
const client = new CreelClient({ url: "http://127.0.0.1:8088" });

export async function runJob(): Promise<App["state"]> {
  const app = await client.wait((await client.submit(job)).id, { signal: AbortSignal.timeout(1000) });
  // @ts-expect-error A reply's type is known, not any.
  app.noSuchMember;
  // @ts-expect-error So is a job's.
  await client.plan({ command: "ls", instances: "many" });
  return app.state;
}
console.log(client.constructor.name, YarnClient.name, CreelError.name);
`;

/** Each source is made once, for all tests. */
const shared = new Sandbox();
afterAll(() => shared.close());

function once(make) {
  let made;
  return () => (made ??= make());
}

const sources = {
  "npm pack": once(async () => {
    mkdirSync(shared.path("packed"));
    await run(projectRoot, "npm", "pack", "--pack-destination", shared.path("packed"));
    return shared.path("packed", readdirSync(shared.path("packed"))[0]);
  }),
  "a git URL": once(async () => {
    // A repository of its own, so that what is tested is the working tree and not the last commit.
    const repository = shared.path("repository");
    const filter = (path) => !["node_modules", "dist", ".git"].includes(relative(projectRoot, path));
    cpSync(projectRoot, repository, { recursive: true, filter });
    const git = (...args) => run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", ...args);
    await git("init");
    await git("add", ".");
    await git("commit", "--no-gpg-sign", "-m", "Snapshot");
    return `git+file://${repository}`;
  }),
};

async function install(source, variables = {}) {
  box.write("consumer/package.json", JSON.stringify({ type: "module", allowScripts: { "better-sqlite3": true } }));
  await runWith(variables, box.path("consumer"), "npm", "install", await sources[source]());
  return box.path("consumer");
}

async function installAndUse(source) {
  const project = await install(source);

  box.write("consumer/greet.sh", "#!/bin/sh\necho hello from $CREEL_INDEX\n", { mode: 0o755 });
  box.write("consumer/job.yaml", "command: ./greet.sh\nfiles: [greet.sh]\n");
  expect(await run(project, "node_modules/.bin/creel", "run", "--local", "-f", "job.yaml")).toBe("hello from 0\n");

  for (const file of ["LICENSE", "dist/schemas/job.schema.json", "dist/schemas/creel.schema.json"])
    expect(existsSync(join(project, "node_modules/creel", file)), file).toBe(true);

  box.write("consumer/main.ts", consumer);
  const tsc = join(projectRoot, "node_modules/typescript/bin/tsc");
  await run(project, process.execPath, tsc, "--strict", "--module", "nodenext", "--target", "es2022", "main.ts");
  expect(await run(project, process.execPath, "main.js")).toBe("CreelClient YarnClient CreelError\n");
}

test("[quick] installed from npm pack, it runs a job and its types resolve", () => installAndUse("npm pack"));

test("installed from a git URL, it runs a job and its types resolve", () => installAndUse("a git URL"));

describe.for(Object.keys(sources))("the tutorial runs after an install from %s", (source) => {
  test.for(["20", "22", "24"])("on Node %s", { timeout: 1_800_000 }, async (version) => {
    const nodeFolder = await installFromCondaForge("node", [`nodejs=${version}`]);
    // SQLite's binding is compiled against the headers in `nodedir`.
    const withThatNode = { PATH: `${nodeFolder}:${process.env.PATH}`, npm_config_nodedir: dirname(nodeFolder) };
    const project = await install(source, withThatNode);
    expect(await runWith(withThatNode, project, "node", "--version")).toMatch(`v${version}.`);

    const forTutorial = { TUTORIAL_PATH: `${join(project, "node_modules/.bin")}:${nodeFolder}`, NO_COLOR: "1" };
    const vitest = ["node_modules/vitest/vitest.mjs", "run", "test/e2e/tutorial.test.ts"];
    expect(await runWith(forTutorial, projectRoot, process.execPath, ...vitest)).toMatch(/Tests +\d+ passed \(/);
  });
});
