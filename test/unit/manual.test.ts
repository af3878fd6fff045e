import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.ts";
import { examples, textOf } from "../compat/support/manual/examples.ts";
import { everyCommand } from "../support/commands.ts";
import { anchorsOf, linksIn } from "../support/markdown.ts";
import { projectRoot } from "../support/sandbox.js";

const filesIn = (folder: string): string[] =>
  readdirSync(join(projectRoot, folder), { withFileTypes: true })
    .filter(({ name }) => !["node_modules", "dist", ".git"].includes(name))
    .flatMap((entry) => (entry.isDirectory() ? filesIn(join(folder, entry.name)) : join(folder, entry.name)));

const files = filesIn(".");
const code = files.filter((file) => /^(src|test|bench|bin|deploy|examples)\/.*\.([cm]?js|tsx?|ya?ml)$/.test(file));

const anchorsByPage = new Map(
  files.filter((file) => file.endsWith(".md")).map((file) => [file, anchorsOf(textOf(file))]),
);

/** `target` starts from the project's root. */
function leadsSomewhere(target: string) {
  const [path, anchor] = decodeURIComponent(target).split("#");
  if (path.startsWith("..") || !existsSync(join(projectRoot, path))) return false;
  return anchor === undefined || (anchorsByPage.get(path)?.includes(anchor) ?? false);
}

describe("links", () => {
  test("are found in text, tables and pictures, and not in code", () => {
    const page = '[a `b`](c.md#d) | ![e](f.png "g") `[h](i)` <img src="j.png">\n```\n[k](l)\n```\n[m]: n.md\n[o\np](q)';
    expect(linksIn(page).toSorted()).toEqual(["c.md#d", "f.png", "j.png", "n.md", "q"]);
  });

  test("have GitHub's anchors", () => {
    const page = "# A job's `--from`\n```\n# comment\n```\n## With [CREEL_X](a.md), or not?\n## Twice\n### Twice";
    expect(anchorsOf(page)).toEqual(["a-jobs---from", "with-creel_x-or-not", "twice", "twice-1"]);
  });

  test.for([...anchorsByPage.keys()])("in %s lead to a file and a heading", (page) => {
    const broken = linksIn(textOf(page))
      .filter((link) => !/^[a-z]+:/.test(link))
      .filter((link) => !leadsSomewhere(link.startsWith("#") ? page + link : join(dirname(page), link)));
    expect(broken).toEqual([]);
  });

  test("in the code lead to a page and a heading", () => {
    const broken = code.flatMap((file) =>
      (textOf(file).match(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g) ?? [])
        .filter((target) => !leadsSomewhere(target))
        .map((target) => `${file}: ${target}`),
    );
    expect(broken).toEqual([]);
  });
});

describe("every example", () => {
  const listed = (some: typeof examples) => some.map(({ page, name, text }) => `${page}: ${name ?? text}`);

  test("has a name of its own", () => {
    const isAmbiguous = ({ name }) => !name || examples.filter((other) => other.name === name).length > 1;
    expect(listed(examples.filter(isAmbiguous))).toEqual([]);
  });

  /** The names that follow `example.` outside comments, in the tests and in all that they import. */
  function namesInTests() {
    const reached = new Set(code.filter((file) => file.endsWith(".test.ts")));
    const names = new Set<string>();
    for (const file of reached) {
      const source = textOf(file).replace(/^\s*(\/\/|\/?\*).*/gm, "");
      for (const [, path] of source.matchAll(/ from "(\.[^"]+)";$/gm)) {
        const imported = join(dirname(file), path);
        if (imported.startsWith("test/") && code.includes(imported)) reached.add(imported);
      }
      if (/^import \{[^}]*\bexample\b[^}]*\} from ".*\/examples\.ts"/m.test(source))
        for (const [, name] of source.matchAll(/(?<=[\s([{]|\.\.\.)example\.(\w+)/g)) names.add(name);
    }
    return names;
  }
  const used = namesInTests();

  test("is used by a test", () => {
    expect(listed(examples.filter(({ name }) => name && !used.has(name)))).toEqual([]);
  });

  test("that a test uses is in the manual", () => {
    expect([...used].filter((name) => !examples.some((each) => each.name === name))).toEqual([]);
  });
});

test("the contents list every page", () => {
  const listed = linksIn(textOf("docs/README.md")).map((link) => join("docs", link));
  const pages = [...anchorsByPage.keys()].filter((page) => page.startsWith("docs/") && page !== "docs/README.md");
  expect(pages.filter((page) => !listed.includes(page))).toEqual([]);
});

test("the cheat sheet has only commands and flags that exist", () => {
  const commands = everyCommand(createProgram());
  const lines = [...textOf("docs/cheat-sheet.md").matchAll(/\| `(creel .*?)`/g)].map(([, line]) => line);
  expect(lines).not.toEqual([]);
  for (const line of lines) {
    const [path, { options }] = commands.findLast(([each]) => `${line} `.startsWith(`${each} `));
    expect(path, line).not.toBe("creel");
    for (const flag of line.match(/(?<= )--?[a-z][a-z-]*/g) ?? [])
      expect(flag, line).toBeOneOf(options.flatMap(({ short, long }) => [short, long]));
  }
});
