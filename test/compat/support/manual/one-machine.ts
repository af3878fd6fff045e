import { dirname } from "node:path";
import { expect, onTestFinished } from "vitest";
import { properties } from "../../../support/hadoop-conf.ts";
import { clientPackages } from "../fs-shell.ts";
import { installFromMaven } from "../install.js";
import { example, inline } from "./examples.ts";
import { type Reader, startMachine } from "./machine.ts";

/** A laptop with one terminal free, and `up` left running in another. */
export async function startLaptop(reader: Reader, up?: string, mounts = {}) {
  const laptop = await startMachine(reader, "laptop", { mounts });
  onTestFinished(laptop.close);
  if (up) await laptop.terminal().leave(up, /joined/);
  return { laptop, shell: laptop.terminal() };
}
const countInPython = "import sys\nprint(sum(len(open(name).read().split()) for name in sys.argv[1:]), 'words')\n";

/** Each follows some examples that need only Creel. */
export const onOneMachine = {
  async "the tutorial's first job and service, on the default ports"(reader: Reader) {
    const { shell } = await startLaptop(reader, example.tutorialUp);
    expect(await shell.run(example.tutorialFirstJob)).toContain("Hello from Creel\n");
    expect(await shell.run(example.tutorialDeploy)).toMatch(/^Hello$/m);
    expect(await shell.run("curl -sfL -H accept:text/html,application/xhtml+xml http://127.0.0.1:8088")).toContain(
      "<title>Creel",
    );
    await shell.run(example.tutorialCleanUp);
  },

  async "Creel's API, YARN's, and the library"(reader: Reader) {
    const { laptop, shell } = await startLaptop(reader, "creel up");
    expect(await shell.run(example.api)).toContain('"containers":[{');
    expect(await shell.run(example.yarnRest)).toMatch(/"id":"application_\d+_0002","user":"ana"/);
    expect(await shell.run("creel logs -f 1; creel logs -f 2")).toBe("hello\nhello\n");

    const count = "import fs from 'fs'; console.log(fs.readFileSync(process.argv[2], 'utf8').split(' ').length)";
    laptop.write({ "main.mjs": example.library, "count.mjs": count, "words.txt": "a b c" });
    await shell.run(inline("docs/reference/library.md", "npm install").replace("PATH", "~/creel"));
    expect(await shell.run("node main.mjs")).toBe("3\nsucceeded 0\n");
  },

  async "job files, `creel run` and `creel cache`, on the example's agent and creel.yaml"(reader: Reader) {
    const { laptop, shell } = await startLaptop(reader);
    const files = { "creel.yaml": example.settings, "job.yaml": example.job, "small.yaml": example.jobWithSchema };
    laptop.write({ ...files, "count.py": countInPython });
    await laptop.terminal().leave("creel server --config creel.yaml", /listening on/);
    await laptop.terminal().leave(example.agentResources, /joined/);
    await shell.run("for n in {0..11}; do echo a b c > part-$n.txt; done; tar -czf texts.tar.gz part-*");

    expect((await shell.run("creel run -f job.yaml")).match(/^\[\d\] 3 words$/gm)).toHaveLength(6);
    expect(await shell.run("creel run -q -f small.yaml")).toBe("hello\n");
    expect(await shell.run(example.run)).toMatch(/^\[11\] 3 words$.*^0 words$.*^\[3\] part 3$/ms);
    // The example's application has the number 12, and is live.
    await shell.run("for n in {6..12}; do creel run --detach --mem 9999G -- true; done; tar -czf env.tar.gz count.py");
    expect(await shell.run(example.cache)).toMatch(/\/env\.tar\.gz\n$/);
    expect(await shell.run('sha256sum --check <<< "$key  env.tar.gz"')).toContain("OK");
  },

  async "a Mesos framework"(reader: Reader) {
    const { shell } = await startLaptop(reader, `cd ~/creel; ${inline("docs/guides/mesos.md", "npx creel up")}`);
    await shell.run(`cd ~/creel\n${example.mesos}`);
    expect((await shell.run("creel logs 1")).match(/hello from r1/g)).toHaveLength(6);
    expect(await shell.run(example.mesosLook)).toMatch(/spread.*task-5.*^hello from r1\n$/ms);
  },

  async "Hadoop's configuration, and the command at its top"(reader: Reader) {
    const { laptop, shell } = await startLaptop(reader);
    const queues = { "root.queues": "default,etl", "root.default.capacity": 40, "root.etl.capacity": 60 };
    laptop.write({
      "yarn-site.xml": properties({ "resource.memory-mb": 4096, "resource.cpu-vcores": 4 }, "yarn.nodemanager."),
      "capacity-scheduler.xml": properties(queues, "yarn.scheduler.capacity."),
    });
    laptop.asRoot(`install -D -m 644 -t /etc/hadoop/conf ~${reader.account}/work/*.xml`);
    await shell.run(example.importHadoop);
    await laptop.terminal().leave(await shell.run("head -1 creel.yaml | cut -c3-"), /joined/);
    expect(await shell.run("creel run -q --queue etl -- echo moved in")).toBe("moved in\n");
  },

  async "the file store"(reader: Reader) {
    // Maven has Hadoop's classes, but not its `hadoop` script.
    const [jar] = (await installFromMaven("hadoop-client", clientPackages)).split(":");
    const { laptop, shell } = await startLaptop(reader, "creel up", { "/opt/hadoop": dirname(jar) });
    await shell.run(
      `hadoop() { java -cp "\${HADOOP_CONF_DIR:-.}:/opt/hadoop/*" org.apache.hadoop.fs.FsShell "\${@:2}"; }`,
    );
    laptop.write({
      "core-site.xml": properties({}),
      "app.jar": "a jar",
      "data.csv": "1,2,3\n",
      "job.yaml": example.storedFile,
    });
    expect(await shell.run(example.fileStore)).toContain("1,2,3");
    expect(await shell.run(`${example.hadoopEnv}hadoop fs -cat /tmp/app.jar`)).toMatch(/a jar$/);
    expect(await shell.run("creel run -q -f job.yaml -- cat data.csv")).toBe("1,2,3\n");
  },
};
