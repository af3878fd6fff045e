import { expect, test } from "vitest";
import { textOf } from "../compat/support/manual/examples.ts";
import { newSandbox } from "../support/processes.ts";

test("the manual explains every variable that a container gets", async () => {
  const box = newSandbox();
  const listNames = [process.execPath, "-p", "Object.keys(process.env).join()"];
  const { stdout } = await box.creel(["run", "--local", "--gang", "--ports", "1", "--", ...listNames]);
  const given = stdout.trim().split(",");
  expect(given).toEqual(expect.arrayContaining(["CREEL_INDEX", "MASTER_ADDR"]));

  // Those that only YARN's containers and Mesos' tasks get are read from the code that sets them.
  const sources = ["src/agent/containers/environment.ts", "src/protocols/mesos/tasks.ts"].map(textOf).join();
  const written = sources.match(/\b[A-Z]{2,}_\w+(?=: )/g);
  expect(written).toEqual(expect.arrayContaining(["MALLOC_ARENA_MAX", "MESOS_TASK_ID"]));

  const page = textOf("docs/reference/job-file.md");
  const isBashsOwn = (name) => ["_", "SHLVL", "OLDPWD"].includes(name);
  const asInPage = (name) =>
    name.replace(/^HADOOP_\w*HOME$/, "HADOOP_*HOME").replace(/^\w+_PROXY$/, name.toLowerCase());
  expect([...given, ...written].filter((name) => !isBashsOwn(name) && !page.includes(`\`${asInPage(name)}\``))).toEqual(
    [],
  );
});
