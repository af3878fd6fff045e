import { cpSync } from "node:fs";
import { join } from "node:path";
import { installFromCondaForge, installFromPyPI, packageFolder } from "./install.js";

/** Makes a FLINK_HOME. One package has Flink's jars, and another its scripts. */
export async function installFlink(home: string) {
  const [programs, python] = await Promise.all([
    installFromCondaForge("flink", ["--no-deps", "apache-flink-libraries=1.20.1"]),
    installFromPyPI("flink-scripts", ["--no-deps", "apache-flink==1.20.1"]),
  ]);
  for (const from of [join(programs, "../pyflink"), await packageFolder(python, "pyflink")])
    cpSync(from, home, { recursive: true });
}
