import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../../../support/sandbox.js";

export const pages = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(join(projectRoot, "docs"), { recursive: true }).flatMap((name) =>
    name.endsWith(".md") ? `docs/${name}` : [],
  ),
];

export const textOf = (page: string) => readFileSync(join(projectRoot, page), "utf8");

/** An example is a fenced block that states its language. Its name follows that, as in "```sh example=sweep". */
export const examples = pages.flatMap((page) =>
  [...textOf(page).matchAll(/^```\w+(?: example=(\w+))?\n(.*?)^```$/gms)].map(([, name, text]) => ({
    page,
    name,
    text,
  })),
);

export const example: Record<string, string> = Object.fromEntries(examples.map(({ name, text }) => [name, text]));

/** The command in a page's running text that starts with these words. */
export function inline(page: string, start: string) {
  const command = textOf(page)
    .split("`")
    .find((part) => part.startsWith(start));
  if (!command) throw new Error(`${page} has no \`${start}\``);
  return command;
}
