import { realpathSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import { badValue, type ImportReport, type Setting } from "./setting.ts";
import { type Element, readXml } from "./xml.ts";

export interface Property extends Setting {
  final: boolean;
}

export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch (error) {
    // What may not be looked at is not known to be missing; reading it says what is wrong.
    return (error as NodeJS.ErrnoException).code === "EACCES";
  }
}

/** The path in a `file:` URL or a plain name. Undefined for any other URL. */
function localPath(reference: string): string | undefined {
  const path = reference.replace(/^file:(\/\/(localhost)?(?=\/))?/i, "");
  return /^([a-z][\w+.-]*:|\/\/)/i.test(path) ? undefined : path;
}

/** The folder is often a copy, and then its own file of that name is the one that is meant. */
export function fileNamedBy(setting: Setting, folder: string): string {
  const written = setting.value.trim();
  const path = localPath(written);
  const candidates = [
    ...(path && !isAbsolute(path) ? [join(folder, path)] : []),
    join(folder, basename(written)),
    path ?? "",
  ];
  const found = candidates.find(isFile);
  if (!found) throw badValue(setting, "is not a file here; copy it into the folder");
  return found;
}

/** Reads files of `<property>` elements, with what they include. */
export class PropertyFiles {
  /** Of all that have been read. */
  readonly paths = new Set<string>();
  readonly #folder: string;
  readonly #report: ImportReport;
  #includes = 0;

  constructor(folder: string, report: ImportReport) {
    this.#folder = folder;
    this.#report = report;
  }

  /** In the order in which they take effect. */
  *read(path: string, includers: readonly string[] = []): Generator<Property> {
    const root = readXml(path);
    this.paths.add(path);
    if (includers.length === 0 && root.name !== "configuration")
      this.#report.warn(`${root.place}: the root element is ${quote(root.name)}, not "configuration"`);
    yield* this.#within(root, path, [...includers, realpathSync(path)]);
  }

  /** Hadoop takes a property at any depth, under any element. */
  *#within(element: Element, path: string, open: readonly string[]): Generator<Property> {
    if (element.name === "include") return yield* this.#include(element, path, open);
    if (element.name === "property") yield* this.#property(element);
    else if (element.children.some(({ name }) => name === "name"))
      this.#report.warn(`${element.place}: Hadoop ignores this <name>, since it is not in a <property>`);
    for (const child of element.children) yield* this.#within(child, path, open);
  }

  *#property({ children, attributes, place }: Element): Generator<Property> {
    const field = (name: string): string =>
      children.findLast((child) => child.name === name && child.text !== "")?.text ?? attributes.get(name) ?? "";
    const key = field("name").trim();
    if (key === "") this.#report.warn(`${place}: Hadoop ignores this <property>, since it has no <name>`);
    else yield { key, value: field("value"), final: field("final") === "true", place };
  }

  *#include({ attributes, children, place }: Element, path: string, open: readonly string[]): Generator<Property> {
    const href = attributes.get("href");
    if (href === undefined) return this.#report.warn(`${place}: Hadoop ignores this include, since it has no href`);
    const refuse = (problem: string): Error => invalid(`${place}: the include ${quote(href)} ${problem}`);
    const name = localPath(href);
    // Its fallback would be a guess: Hadoop may well have reached the real file.
    if (name === undefined) throw refuse("is not fetched; save that file beside this one, and include it by its name");
    // Hadoop looks on its class path first, and the configuration's folder is on it.
    const candidates = isAbsolute(name) ? [name] : [join(this.#folder, name), join(dirname(path), name)];
    const found = candidates.find(isFile);
    if (found === undefined) {
      const fallback = children.find((child) => child.name === "fallback");
      if (!fallback) throw refuse("is not a file here, and has no fallback; copy it here, or correct the href");
      this.#report.warn(`${place}: the include ${quote(href)} is not a file here, so its fallback is used`);
      return yield* this.#within(fallback, path, open);
    }
    if (open.some((includer) => includer === realpathSync(found))) throw refuse("includes itself; remove the loop");
    if (++this.#includes > limits.hadoopIncludes)
      throw refuse(`is beyond the limit of ${limits.hadoopIncludes} includes`);
    yield* this.read(found, open);
  }
}
