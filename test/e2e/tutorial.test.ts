import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { example, examples, textOf } from "../compat/support/manual/examples.ts";
import { Terminal } from "../compat/support/manual/terminal.ts";
import { curlInNode } from "../support/commands.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";

const page = "docs/tutorial.md";
const stepsThatFail = ["tutorialSweep", "tutorialBrokenDeploy"];

/** The lines of output that the page shows right below an example. */
function shownAfter(text: string) {
  const [, shown = ""] = /^```\n\n```\n(.*?)\n```/s.exec(textOf(page).split(text)[1]) ?? [];
  return shown.split("\n").filter((line) => line && line !== "…");
}

const withoutIdsAndTimes = (text: string) =>
  text.replace(/application_\d+/g, "application").replace(/succeeded in .*/g, "succeeded");

/** TUTORIAL_PATH names the folders, with colons, of another `creel` and of the `node` that runs it. */
function pathWithCreel(box) {
  if (process.env.TUTORIAL_PATH) return `${process.env.TUTORIAL_PATH}:${process.env.PATH}`;
  mkdirSync(box.path("bin"));
  symlinkSync(join(projectRoot, "bin/creel.js"), box.path("bin/creel"));
  return `${box.path("bin")}:${dirname(process.execPath)}:${process.env.PATH}`;
}

test("the tutorial, followed from its first line to its last, prints what it shows", async () => {
  const [box, port] = [newSandbox(), await freePort()];
  const env = { PATH: pathWithCreel(box), HOME: box.dir, XDG_STATE_HOME: box.dir };
  function openTerminal(more = {}) {
    const terminal = new Terminal(["env", "-C", box.dir], { ...env, ...more });
    onTestFinished(() => terminal.interrupt());
    return terminal;
  }

  // Only the ports, which must be free here, and the node's name differ from what a reader types.
  const config = box.write("ports.yaml", `exposePorts: ${port}-${port}`);
  const up = `${example.tutorialUp.trim()} --port 0 --config ${config} --name ash`;
  const [, url] = /listening on (\S+)\n/.exec(await openTerminal().leave(up, /listening on \S+\n/));
  const shell = openTerminal({ CREEL_SERVER: url });
  await shell.run(curlInNode);

  const printed = {};
  for (const { name, text } of examples.filter((each) => each.page === page && each.name !== "tutorialUp")) {
    const typed = text.replaceAll("8000", port).trimEnd();
    printed[name] = await shell.run(stepsThatFail.includes(name) ? `${typed} || echo "exit $?"` : typed);
    const lines = withoutIdsAndTimes(printed[name]).split("\n");
    expect(lines, name).toEqual(expect.arrayContaining(shownAfter(text).map(withoutIdsAndTimes)));
  }

  expect(shownAfter(example.tutorialResults)).toHaveLength(4);
  for (const name of stepsThatFail) expect(printed[name]).toMatch(/^exit 1$/m);
  expect(printed.tutorialFolder).toMatch(/^ash +active/m);
  expect(printed.tutorialWhy).toMatch(/huge +waiting.*needs 9999 GiB.*killed/s);
  expect(printed.tutorialSweepAgain).toContain("2 of its 3 instances have succeeded before");
  expect(printed.tutorialUpdate).toContain('+ env.GREETING: "Howdy"');
  expect(printed.tutorialCleanUp).toBe("web is removed\n");
  expect(await (await fetch(`${url}/ui/`)).text()).toContain("<title>Creel");
});
