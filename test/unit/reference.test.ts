import { join } from "node:path";
import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { textOf } from "../compat/support/manual/examples.ts";
import { everyCommand } from "../support/commands.ts";
import { keyFiles } from "../support/reference/keys.ts";
import { regenerated } from "../support/reference/page.ts";
import { projectRoot } from "../support/sandbox.js";

const pages = {
  "job.yaml": "docs/reference/job-file.md",
  "creel.yaml": "docs/reference/configuration.md",
  commands: "docs/reference/cli.md",
};
const sentences = /^[A-Z].*\.$/;

// `npm run docs` is this file with --update, which writes the pages.
test.for(Object.values(pages))("%s is current; if not, run `npm run docs`", async (page) => {
  await expect(regenerated(textOf(page))).toMatchFileSnapshot(join(projectRoot, page));
});

test.for(Object.entries(keyFiles))(
  "every key of %s is described, and is in its page",
  ([file, { keys, descriptions }]) => {
    // The description of each of these covers the keys below it.
    const isPartOfWhole = (path) =>
      /^(queues\.\*\.(guaranteed|max|maxPerUser)|pools\.\*\.(size|template))\./.test(path);
    const paths = keys.map(({ path }) => path).filter((path) => !isPartOfWhole(path));
    expect(Object.keys(descriptions).toSorted()).toEqual(paths.toSorted());
    expect(Object.values(descriptions).filter((text) => !sentences.test(text))).toEqual([]);
    const page = regenerated(textOf(pages[file]));
    expect(paths.filter((path) => !page.includes(`| \`${path.replaceAll("*", "NAME")}\` |`))).toEqual([]);
  },
);

test("every command and flag is described in sentences, and is in the page", () => {
  const page = regenerated(textOf(pages.commands));
  for (const [path, command] of everyCommand(createProgram()).slice(1)) {
    const help = command.createHelp();
    const flags = command.options.filter(({ hidden }) => !hidden);
    const texts = [command.description(), ...command.registeredArguments.map(({ description }) => description)];
    for (const text of [...texts, ...flags.map((flag) => help.optionDescription(flag))])
      expect(text, path).toMatch(sentences);
    for (const term of [path, ...flags.map((flag) => flag.flags)]) expect(page, path).toContain(`\`${term}`);
  }
});
