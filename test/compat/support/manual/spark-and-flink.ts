import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { installFlink } from "../flink.ts";
import { buildWheels } from "../install.js";
import { installSpark } from "../spark.ts";
import { example, inline } from "./examples.ts";
import type { Reader } from "./machine.ts";
import { startLaptop } from "./one-machine.ts";
import { startSeveralMachines } from "./several-machines.ts";

const up = inline("docs/guides/hadoop.md", "creel up");
const answer = /Pi is roughly 3\.1/;

/** Each follows some examples that start JVMs. */
export const withSparkAndFlink = {
  async "Spark from PyPI, its archive, dynamic allocation and GPUs"(reader: Reader) {
    const mounts = { "/opt/wheels": await buildWheels("spark-wheels", [/pyspark==\S+/.exec(example.spark)[0]]) };
    const { laptop, shell } = await startLaptop(reader, up, mounts);
    await shell.run("export PIP_NO_INDEX=1 PIP_FIND_LINKS=/opt/wheels");
    for (const commands of [example.spark, example.sparkLocalJars, example.sparkDynamic])
      expect(await shell.run(commands)).toMatch(answer);

    const flags = "--resources 'cpus:4;mem:8G;gpus:2' --attributes 'label:steady;disk:ssd'";
    await laptop.terminal().leave(`creel agent --name gpus --data gpus ${flags}`, /joined/);
    expect(await shell.run(example.sparkGpus)).toMatch(answer);
    const { containers } = JSON.parse(await shell.run("creel status 4 --json"));
    expect(new Set(containers.map(({ node }) => node))).toEqual(new Set(["gpus"]));
    await shell.run("for id in 1 2 3 4; do creel logs -f $id > /dev/null 2>&1; done");
  },

  async "Spark on several machines"(reader: Reader) {
    const { site, ana } = await startSeveralMachines(reader);
    const laptop = await site.machine("laptop", { "/opt/spark": await installSpark() });
    const pi = "/opt/spark/examples/src/main/python/pi.py";
    const shell = laptop.terminal({ ...ana, SPARK_HOME: "/opt/spark", PATH: "/opt/spark/bin", pi });
    expect(await shell.run(`${example.sparkOnSeveral}creel logs 1`)).toMatch(answer);
  },

  async Flink(reader: Reader) {
    const home = join(reader.folder, "flink");
    await installFlink(home);
    const { laptop, shell } = await startLaptop(reader, up, { "/opt/spark": await installSpark(), "/opt/flink": home });
    laptop.asRoot(`chown -R ${reader.account}: /opt/flink`);
    laptop.write({ "Squares.java": readFileSync(join(import.meta.dirname, "Squares.java"), "utf8") });
    await shell.run(`export SPARK_HOME=/opt/spark FLINK_HOME=/opt/flink
      javac -proc:none -cp "$FLINK_HOME/lib/*" Squares.java; jar --create --file job.jar --main-class Squares Squares.class`);
    await shell.run(`${example.flink}creel logs -f 1`);
    expect(JSON.parse(await shell.run("creel status 1 --json")).app.state).toBe("succeeded");
    expect(await shell.run("creel logs 1 --file taskmanager.out")).toContain("square 9");
    expect(await shell.run(inline("docs/guides/hadoop.md", "creel logs ID --file").replace("ID", "1"))).toContain(
      "squares",
    );
  },
};
