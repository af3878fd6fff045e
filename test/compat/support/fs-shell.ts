import { spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import type { Sandbox } from "../../support/sandbox.js";
import { installFromMaven } from "./install.ts";

export const clientPackages = [
  "org.apache.hadoop:hadoop-client-api:3.4.2",
  "org.apache.hadoop:hadoop-client-runtime:3.4.2",
  "org.slf4j:slf4j-nop:1.7.36",
];

/** `hadoop fs` as the user ana, in the sandbox's folder, with its server as the default file system. */
export async function startFsShell(box: Sandbox) {
  const store = box.url.replace("https:", "swebhdfs:").replace("http:", "webhdfs:");
  const property = `<property><name>fs.defaultFS</name><value>${store}</value></property>`;
  box.write("conf/core-site.xml", `<configuration>${property}</configuration>`);
  const classPath = box.path("conf") + delimiter + (await installFromMaven("hadoop-client", clientPackages));
  const java = spawn("java", ["-XX:TieredStopAtLevel=1", "-cp", classPath, join(import.meta.dirname, "Shell.java")], {
    cwd: box.dir,
    env: { ...process.env, LC_ALL: "C.UTF-8", HADOOP_USER_NAME: "ana" },
    stdio: ["pipe", "pipe", "inherit"],
  });
  const closed = once(java, "close");
  onTestFinished(async () => {
    java.kill("SIGKILL");
    await closed;
  });
  const lines = createInterface(java.stdout)[Symbol.asyncIterator]();

  /** Gives all that the command printed, and throws that if it failed. */
  return async (...words: string[]) => {
    java.stdin.write(`${words.join("\t")}\n`);
    let printed = "";
    while (!printed.includes("\0")) {
      const { value, done } = await lines.next();
      if (done) throw new Error(`Java ended:\n${printed}`);
      printed += `${value}\n`;
    }
    const [output, status] = printed.split("\0");
    if (Number(status) !== 0) throw new Error(output);
    return output;
  };
}
