import { mkdirSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { example, examples, textOf } from "../compat/support/manual/examples.ts";
import { Terminal } from "../compat/support/manual/terminal.ts";
import { curlInNode } from "../support/commands.ts";
import { freePort } from "../support/ports.js";
import { newSandbox } from "../support/processes.ts";
import { projectRoot } from "../support/sandbox.js";
import { ownPorts } from "../support/traffic.ts";

const page = "docs/tutorial.md";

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
  const up = `${example.tutorialUp.trim()} --port 0 --config ${config} --resources '${ownPorts()}' --name ash`;
  const [, url] = /listening on (\S+)\n/.exec(await openTerminal().leave(up, /listening on \S+\n/));
  const shell = openTerminal({ CREEL_SERVER: url });
  await shell.run(curlInNode);

  const followed = [example.tutorialUp];
  async function follow(text: string, { fails = false } = {}) {
    followed.push(text);
    const typed = text.replaceAll("8000", port).trimEnd();
    const printed = await shell.run(fails ? `${typed} || echo "exit $?"` : typed);
    const shown = [...shownAfter(text), ...(fails ? ["exit 1"] : [])].map(withoutIdsAndTimes);
    expect(withoutIdsAndTimes(printed).split("\n"), text).toEqual(expect.arrayContaining(shown));
    return printed;
  }

  expect(await follow(example.tutorialFolder)).toMatch(/^ash +active/m);
  await follow(example.tutorialFirstJob);
  expect(await follow(example.tutorialWhy)).toMatch(/huge +waiting.*needs 9999 GiB.*killed/s);

  await follow(example.tutorialSweepProgram);
  await follow(example.tutorialSweep, { fails: true });
  await follow(example.tutorialFailure);
  expect(await follow(example.tutorialSweepAgain)).toContain("2 of its 3 instances have succeeded before");
  await follow(example.tutorialResults);
  expect(shownAfter(example.tutorialResults)).toHaveLength(4);

  await follow(example.tutorialDeploy);
  expect(await follow(example.tutorialUpdate)).toContain('+ env.GREETING: "Howdy"');
  await follow(example.tutorialRollback);
  await follow(example.tutorialBrokenDeploy, { fails: true });
  expect(await follow(example.tutorialCleanUp)).toBe("web is removed\n");

  expect(followed).toEqual(examples.filter((each) => each.page === page).map(({ text }) => text));
  expect(await (await fetch(`${url}/ui/`)).text()).toContain("<title>Creel");
});
