import type { Rejection } from "../../../model/errors.ts";
import { invalid, named } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import { editDistance } from "../../../util/spelling.ts";
import { printable, quote } from "../../../util/wording.ts";
import type { Tree } from "./bodies.ts";
import { oneOf } from "./query.ts";

export const int32 = { least: -(2 ** 31), most: 2 ** 31 - 1 };
const mostMembers = 200;

/** One member of a request's body. It is read as loosely as Hadoop reads it, but whatever cannot be used is refused by name. */
export class Member {
  readonly #tree: Tree;
  readonly #path: string;
  readonly #warnings: string[];

  constructor(tree: Tree | undefined, path: string, warnings: string[]) {
    this.#tree = tree ?? null;
    this.#path = path;
    this.#warnings = warnings;
  }

  /** Absent, null, blank, or made only of such things. */
  get isEmpty(): boolean {
    return isEmpty(this.#tree);
  }

  get isObject(): boolean {
    return this.#tree instanceof Map;
  }

  /** `problem` continues a sentence that starts with the member's name. */
  wrong(problem: string): Rejection {
    return invalid(`${this.#path || "the request's body"} ${problem}`);
  }

  /** Puts the member's name before the message of a refusal. */
  read<T>(parse: () => T): T {
    return named(this.#path, parse);
  }

  warn(problem: string): void {
    this.#warnings.push(`${this.#path} ${problem}`);
  }

  /** Any other member is a warning, since clients send such things, unless it looks like a slip for one of these. */
  members<const Name extends string>(names: readonly Name[]): Record<Name, Member> {
    const found = this.#object();
    if (found.size > mostMembers)
      throw this.wrong(`has more than ${mostMembers} members; it takes ${names.join(", ")}`);
    for (const name of found.keys()) {
      if ((names as readonly string[]).includes(name)) continue;
      const stray = this.#child(name);
      const meant = stray.isEmpty ? undefined : names.find((known) => isSlipFor(name, known));
      if (meant) throw stray.wrong(`is not a member; did you mean ${meant}?`);
      stray.warn("is unknown and was ignored");
    }
    const prefix = this.#path && `${this.#path}.`;
    const members = {} as Record<Name, Member>;
    for (const name of names) members[name] = new Member(found.get(name), prefix + name, this.#warnings);
    return members;
  }

  /** A single item stands for a list of one. */
  items(): Member[] {
    if (!Array.isArray(this.#tree)) return this.isEmpty ? [] : [this];
    return this.#tree.map((item, index) => new Member(item, `${this.#path}[${index}]`, this.#warnings));
  }

  /** A map in Hadoop's form, `{"entry": [{"key": …, "value": …}]}`, as that list alone, or as a flat object. */
  entries(): [key: string, value: Member][] {
    const tree = this.#tree;
    if (Array.isArray(tree)) return this.items().map((entry) => this.#entry(entry));
    return [...this.#object()].flatMap(([name, value]): [string, Member][] => {
      const child = this.#child(name);
      const isList = name === "entry" && (typeof value !== "string" || child.isEmpty);
      return isList ? child.items().map((entry) => this.#entry(entry)) : [[this.#flatKey(name), child]];
    });
  }

  /** Without `mostBytes`, it may be as long as a name. */
  text(mostBytes?: number): string | undefined {
    const tree = this.#tree;
    if (tree === null) return undefined;
    if (typeof tree !== "string")
      throw this.wrong(`must be text, not ${tree instanceof Map ? "an object" : "a list or several values"}`);
    if (/[\0\p{Cs}]/u.test(tree)) throw this.wrong("holds a NUL or half of a surrogate pair; remove it");
    const [length, most, unit] = mostBytes
      ? [Buffer.byteLength(tree), mostBytes, "bytes"]
      : [tree.length, limits.nameLength, "characters"];
    if (length > most) throw this.wrong(`is longer than the limit of ${most} ${unit}`);
    return tree;
  }

  /** Without the space that an XML file may have around it. */
  word(mostBytes?: number): string | undefined {
    return this.text(mostBytes)?.trim() || undefined;
  }

  integer({ least, most }: { least: number; most: number }): number | undefined {
    const word = this.word();
    if (word === undefined) return undefined;
    const value = /^[+-]?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(word) ? Number(word) : Number.NaN;
    if (!Number.isInteger(value)) throw this.wrong(`must be a whole number, not ${quote(word)}`);
    if (value < least || value > most) throw this.wrong(`must be from ${least} to ${most}, not ${word}`);
    return value;
  }

  boolean(): boolean | undefined {
    const choice = this.choice(["true", "false", "1", "0"]);
    return choice === undefined ? undefined : choice === "true" || choice === "1";
  }

  choice<const Choice extends string>(known: readonly Choice[]): Choice | undefined {
    const word = this.word();
    return word === undefined ? undefined : oneOf(this.#path, word, known);
  }

  #flatKey(name: string): string {
    return new Member(name, `a key of ${this.#path}`, this.#warnings).text() ?? "";
  }

  #entry(entry: Member): [string, Member] {
    const { key, value } = entry.members(["key", "value"]);
    const name = key.text();
    if (!name) throw key.wrong("is missing");
    return [name, new Member(value.#tree, this.#pathOf(name), this.#warnings)];
  }

  #object(): Map<string, Tree> {
    if (this.#tree instanceof Map) return this.#tree;
    if (this.isEmpty) return new Map();
    throw this.wrong(
      `must be an object, not ${typeof this.#tree === "string" ? quote(this.#tree) : "a list or several values"}`,
    );
  }

  #child(name: string): Member {
    return new Member(this.#object().get(name), this.#pathOf(name), this.#warnings);
  }

  #pathOf(name: string): string {
    return `${this.#path && `${this.#path}.`}${printable(name.slice(0, 100))}`;
  }
}

function isEmpty(tree: Tree): boolean {
  if (tree === null || typeof tree === "string") return !tree?.trim();
  return [...tree.values()].every(isEmpty);
}

function isSlipFor(name: string, known: string): boolean {
  const [typed, real] = [name, known].map((word) => word.toLowerCase().replace(/[-_]/g, "")) as [string, string];
  const allowed = real.length >= 8 ? 2 : real.length >= 5 ? 1 : 0;
  return Math.abs(typed.length - real.length) <= allowed && editDistance(typed, real) <= allowed;
}
