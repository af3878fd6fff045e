import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { installOnce, runProgram } from "../../test/compat/support/install.js";
import { seededRandom } from "../../test/support/random.js";
import { projectRoot } from "../../test/support/sandbox.js";
import { inFolder, logOf, runToEnd, write } from "./daemons.js";
import { installHadoopWithHdfs } from "./systems/yarn.js";
import { repeat, timed } from "./timing.js";

/** Both systems' clients and tasks use `home`, which is made as in Creel's guide. `daemonJars` are for YARN and its HDFS. */
async function install() {
  const source = join(projectRoot, "examples/hadoop");
  const files = ["pom.xml", "bin/hadoop"].map((name) => readFileSync(join(source, name)));
  const home = await installOnce("hadoop-bench", files, async (draft) => {
    cpSync(source, draft, { recursive: true });
    await runProgram("mvn", ["--batch-mode", "--quiet"], draft);
  });
  return { home, daemonJars: await installHadoopWithHdfs() };
}

/** Otherwise the client hears of the end up to a second late. */
const jobSettings = ["-Dmapreduce.client.progressmonitor.pollinterval=100"];

async function hadoopClient(system, home) {
  const env = { ...(await system.hadoopEnv()), HADOOP_CLIENT_OPTS: `-Djava.io.tmpdir=${inFolder()}` };
  const hadoop = (...words) => runToEnd("hadoop", [join(home, "bin/hadoop"), ...words], env);
  const examples = join(home, "share/hadoop/mapreduce/hadoop-mapreduce-examples-3.4.2.jar");
  const example = (name, ...words) => hadoop("jar", examples, name, ...jobSettings, ...words);
  return {
    fs: (...words) => hadoop("fs", ...words),
    example,
    /** From the start of the client to its end. */
    async timeExample(...words) {
      await system.untilIdle();
      await sleep(2000);
      return timed(() => example(...words));
    },
    /** Of the latest job that has it. */
    counter: (name) => [...logOf("hadoop").matchAll(new RegExp(`\\t${name}=(\\d+)`, "g"))].at(-1)[1],
    async read(pattern) {
      await hadoop("fs", "-getmerge", pattern, inFolder("merged"));
      return readFileSync("merged", "utf8");
    },
  };
}

async function measureTeraSort(system, { installed: { home }, isTrial }) {
  const { fs, example, timeExample, counter, read } = await hadoopClient(system, home);
  // A row has 100 bytes.
  await example("teragen", isTrial ? 200_000 : 10_000_000, "rows");
  const checksum = BigInt(counter("CHECKSUM")).toString(16);
  return repeat(isTrial ? 1 : 3, async (round) => {
    const ms = await timeExample("terasort", "-Dmapreduce.job.reduces=2", "rows", "sorted");
    console.error(
      `${counter("Launched map tasks")} maps and ${counter("Launched reduce tasks")} reducers: ${ms.toFixed(0)} ms`,
    );
    // It reports each row that is out of order, and the sum of all rows' checksums.
    await example("teravalidate", "sorted", `report-${round}`);
    assert.equal(await read(`report-${round}/part-*`), `checksum\t${checksum}\n`);
    await fs("-rm", "-r", "sorted");
    return ms;
  });
}

/** Two files of about 1 MB. Returns the output that a word count must give. */
function writeTexts() {
  const random = seededRandom(1);
  const counts = new Map();
  const nextWord = () => {
    const word = `word${random.below(1 + random.below(10_000))}`;
    counts.set(word, (counts.get(word) ?? 0) + 1);
    return word;
  };
  const nextLine = () => `${Array.from({ length: 10 }, nextWord).join(" ")}\n`;
  for (const name of ["a", "b"]) write(`texts/${name}`, Array.from({ length: 12_000 }, nextLine).join(""));
  return [...counts.keys()]
    .sort()
    .map((word) => `${word}\t${counts.get(word)}\n`)
    .join("");
}

async function measureWordCount(system, { installed: { home }, isTrial }) {
  const { fs, timeExample, read } = await hadoopClient(system, home);
  const expected = writeTexts();
  await fs("-put", inFolder("texts"), "/texts");
  const times = await repeat(isTrial ? 2 : 4, (round) => timeExample("wordcount", "/texts", `counts-${round}`));
  assert((await read("counts-*/part-*")) === expected.repeat(times.length), "a word count is wrong");
  return times.slice(1);
}

const measure = (run) => ({ systems: ["creel", "yarn"], install, run });

export const mapReduceMeasures = { terasort: measure(measureTeraSort), wordcount: measure(measureWordCount) };
