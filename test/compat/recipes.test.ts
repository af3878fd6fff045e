import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { selfSigned } from "../support/self-signed.ts";
import { installFromCondaForge, installFromPyPI, runProgram } from "./support/install.js";
import { example } from "./support/manual/examples.ts";

/** Two agents, and a shell in the folder `home`. All have `python` on their PATH, and a command for each of `modules`. */
async function clusterWith(python: string, modules: Record<string, string>) {
  const box = newSandbox();
  const command = (name, words) => box.write(`bin/${name}`, `#!/bin/sh\nexec ${words} "$@"\n`, { mode: 0o755 });
  command("creel", `"${process.execPath}" "${join(projectRoot, "bin/creel.js")}"`);
  // An environment's own scripts name the folder that it was made in.
  for (const [name, module] of Object.entries(modules)) command(name, `"${python}" -m ${module}`);
  const PATH = [box.path("bin"), dirname(python), process.env.PATH].join(delimiter);
  const server = await box.startServer();
  // Each has room for two of Dask's instances, or for one of any other, so every recipe needs both.
  for (const [name, ports] of Object.entries({ ash: "31000-31099", elm: "31100-31199" }))
    await box.startAgent(name, ["--resources", `cpus:2;mem:2G;ports:[${ports}]`], { env: { PATH } });

  function start(script: string) {
    const env = { PATH, HOME: box.dir, CREEL_SERVER: box.url };
    const child = spawn("bash", ["-ec", `exec 2>&1\n${script}`], {
      cwd: box.path("home"),
      env,
      stdio: ["ignore", "pipe", "ignore"],
    });
    onTestFinished(() => void child.kill());
    const ended = Promise.all([text(child.stdout), once(child, "exit")]).then(([output, [code]]) => ({ output, code }));
    return { child, ended };
  }
  return {
    box,
    server,
    start,
    async follow(script: string) {
      const { output, code } = await start(script).ended;
      expect(code, output).toBe(0);
      return output;
    },
    save: (name: string, content: string) => box.write(join("home", name), content),
    read: (name: string) => readFileSync(box.path("home", name), "utf8"),
    async nodesOf(name: string) {
      const { containers } = JSON.parse((await box.creel(["status", "--json", name])).stdout);
      return new Set(containers.map(({ node }) => node));
    },
  };
}

describe("Dask", () => {
  async function withDask(program: string) {
    const cluster = await clusterWith(await installFromPyPI("dask", ["distributed==2026.8.0"]), { dask: "dask" });
    cluster.save("dask.yaml", example.daskJob);
    cluster.save("analysis.py", program);
    return cluster;
  }

  test("computes on a gang, and only the result is kept", async () => {
    const { box, follow, read, nodesOf } = await withDask(example.daskProgram);
    await follow(example.dask);
    expect(read("results/0/total.txt")).toBe("328350\n");
    expect(readdirSync(box.path("home/results"), { recursive: true })).toEqual(["0", "0/total.txt"]);
    expect(await nodesOf("dask")).toEqual(new Set(["ash", "elm"]));
  });

  test("a program that fails ends the gang with its code", async () => {
    const { start } = await withDask(`${example.daskProgram}sys.exit(7)\n`);
    const { output, code } = await start(example.dask).ended;
    expect(code, output).toBe(7);
  });

  test("the scheduler and the workers refuse a client without the key, and serve no page", async () => {
    const report = `
with Client(sys.argv[1]) as client:
    http = lambda dask_scheduler=None, dask_worker=None: (dask_scheduler or dask_worker).http_server.port
    pages = [client.run_on_scheduler(http), *client.run(http).values()]
    print("serving", os.environ["CREEL_PEERS"], ",".join(map(str, pages)), flush=True)
    import signal
    signal.pause()
`;
    const { box, start } = await withDask(example.daskProgram + report);
    start(example.dask);
    const printed = async () => (await box.creel(["logs", "dask", "-i", "0"])).stdout;
    await expect.poll(printed, { interval: 1000 }).toMatch(/serving .*\n/);
    const [peers, pages] = /serving (.*)/
      .exec(await printed())[1]
      .split(" ")
      .map((list) => list.split(","));
    expect([peers.length, pages.length]).toEqual([3, 3]);

    // Dask speaks first to a client that it has admitted.
    async function isGreeted(peer, credentials) {
      const [host, port] = peer.split(":");
      const socket = connect({ host, port, rejectUnauthorized: false, ...credentials });
      return new Promise((resolve) => {
        socket.on("data", () => resolve(true)).on("close", () => resolve(false));
        socket.on("error", () => {});
      }).finally(() => socket.destroy());
    }
    const { stdout: pem } = await box.creel(["exec", "dask", "-i", "0", "--", "cat", "dask.pem"]);
    for (const peer of peers) {
      expect(await isGreeted(peer, { cert: pem, key: pem })).toBe(true);
      expect(await isGreeted(peer, selfSigned())).toBe(false);
      expect(await isGreeted(peer, {})).toBe(false);
    }
    for (const port of pages)
      for (const path of ["health", "json/identity.json", "info/main/workers.html"])
        expect((await fetch(`http://127.0.0.1:${port}/${path}`)).status).toBe(404);
  });
});

describe("Snakemake", () => {
  async function withSnakemake(snakefile: string) {
    const packages = ["snakemake==9.27.1", "snakemake-executor-plugin-cluster-generic==1.0.9"];
    const cluster = await clusterWith(await installFromPyPI("snakemake", packages), { snakemake: "snakemake" });
    cluster.save("Snakefile", snakefile);
    await cluster.follow(example.snakemakeProfile);
    return { ...cluster, apps: async () => (await cluster.box.api("GET", "/apps")).apps };
  }

  test("runs each step with its rule's resources, notices one that fails, and goes on once it is mended", async () => {
    const { box, follow, read, apps } = await withSnakemake(example.snakefile);
    const output = await follow(example.snakemake);
    expect(read("total.txt")).toBe("1\n2\n");
    const all = await apps();
    const steps = await Promise.all(
      all.map(async ({ id, name, state }) => {
        const { resources } = JSON.parse((await box.creel(["spec", "--json", id])).stdout);
        return `${name} ${state} ${resources.cpus} ${resources.mem}`;
      }),
    );
    expect(steps.sort()).toEqual([
      "count failed 2 600M",
      "count succeeded 2 600M",
      "count succeeded 2 600M",
      "total succeeded 1 1000M",
    ]);
    const { id } = all.find(({ state }) => state === "failed");
    expect(output).toMatch(new RegExp(`Error in rule count:[^]*?external_jobid: ${id}`));
  });

  test("the status command waits out a restart of the server", async () => {
    const { box, server, start } = await withSnakemake(example.snakefile);
    const { id } = await box.run({ command: "true" });
    await server.kill();
    const { child, ended } = start(`profiles/creel/status ${id}`);
    await once(child.stdout, "readable");
    await box.startServer();
    expect((await ended).output).toMatch(/^creel: .*\nsuccess\n$/s);
  });

  test("a step needs nothing from the user's home, and Ctrl-C kills it", async () => {
    const { box, start, apps } = await withSnakemake(`rule slow:\n    shell: "touch started; sleep 600"\n`);
    const { child, ended } = start("exec snakemake --profile profiles/creel");
    await expect.poll(() => existsSync(box.path("home/started"))).toBe(true);
    const { command } = JSON.parse((await box.creel(["spec", "--json", "slow"])).stdout);
    expect(readFileSync(command.at(-1), "utf8")).not.toContain(box.path(".cache"));
    child.kill("SIGINT");
    await ended;
    await expect.poll(apps).toMatchObject([{ state: "killed" }]);
  });
});

test("torchrun trains one model on two nodes", async () => {
  const python = join(await installFromCondaForge("torch", ["pytorch-cpu=2.14.1", "python=3.13"]), "python");
  const { box, save, follow, nodesOf } = await clusterWith(python, {});
  save("train.yaml", example.torchJob);
  save("train.py", example.torchProgram);
  await follow(example.torch);
  const show = "import torch; print(torch.load('trained/0/model.pt')['weight'].item())";
  // Alone, the first process would have learnt 0 and the second 1.
  expect(Number(await runProgram(python, ["-c", show], box.path("home")))).toBeCloseTo(0.5);
  expect(await nodesOf("train")).toEqual(new Set(["ash", "elm"]));
});
