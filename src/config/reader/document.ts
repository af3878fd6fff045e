import {
  type Alias,
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type Scalar,
  visit,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import type { z } from "zod";
import { limits } from "../../model/limits.ts";
import { printable, quote } from "../../util/wording.ts";
import { check, type Locate, refusal } from "./check.ts";
import { allows, type Path, type Shape, shapeAt, shapeOf } from "./shape.ts";
import { readTextFile } from "./text-file.ts";

/** Reads a YAML or JSON file and checks it. `locate` is for problems that the caller finds later. */
export function readDocument<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
): { value: z.output<Schema>; locate: Locate; isBlank: boolean } {
  return parseDocument(printable(path), readTextFile(path, yamlEncoding), schema);
}

/** YAML 1.2, section 5.2: UTF-16 needs no byte-order mark, because the first character then has a zero half. */
const yamlEncoding = ([first, second]: Buffer) => (first === 0 ? "utf-16be" : second === 0 ? "utf-16le" : undefined);

/** The same for text whose lines end in `\n`. Messages call it `name`. */
export function parseDocument<Schema extends z.ZodType>(name: string, text: string, schema: Schema) {
  const reader = new Reader(name, text);
  const value = reader.read(shapeOf(schema));
  return { value: check(schema, value, reader.locate), locate: reader.locate, isBlank: reader.isBlank };
}

const tooDeep = `is nested more than ${limits.nesting} levels deep`;
const tooManyTokens = `is above the limit of ${limits.yamlTokens} YAML tokens, such as words, signs and line ends; put long lists in files of their own`;
/** The lexer's mark before a scalar is not in the text, and a list or map takes more memory than other tokens. */
const tokenWeights = new Map([
  [CST.SCALAR, 0],
  ["[", 3],
  ["{", 3],
]);
const quoteIt = "if this is text, put all of it in quotes";
/** What comes along with text that is copied from elsewhere, by the look of the line that has the error. */
const pasteHints: [RegExp, string][] = [
  [/\u00a0/, "the line has a no-break space, as text copied from a web page may; type a plain space"],
  [/^```/, "remove the ``` lines, which belong to Markdown"],
  [/\bcron:\s*[*@]/, 'put the expression in quotes, as in cron: "*/5 * * * *"'],
  [/[[,-]\s*@/, 'put the group in quotes, as in "@data"'],
];
const plainTag = /^tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)$/;
const syntaxHints: Partial<Record<YAMLError["code"], string>> = {
  BLOCK_AS_IMPLICIT_KEY: `check the indentation, and put a value that holds ": " in quotes`,
  TAB_AS_INDENT: "indent with spaces",
  BAD_DQ_ESCAPE: "use single quotes, in which a backslash is plain text",
  BAD_ALIAS: quoteIt,
  BAD_SCALAR_START: quoteIt,
  UNEXPECTED_TOKEN: quoteIt,
};

type ErrorSource = number | [start: number, ...rest: number[]] | { offset: number };
type Entry = { key: ParsedNode; value: ParsedNode | null };
/** Where a value's key or list item starts in the text, and the same for the values inside it. */
type Position = { offset?: number; children?: Map<PropertyKey, Position> };

/** Builds plain values from YAML's tree itself, because only the schema knows whether `5.10` is a number or text. */
class Reader {
  readonly #name: string;
  readonly #lines = new LineCounter();
  readonly #document: Document.Parsed;
  readonly #text: string;
  readonly #root: Position = {};
  #targets: Map<Alias, ParsedNode | undefined> | undefined;
  #aliases = 0;
  #expandedSize = 0;

  constructor(name: string, text: string) {
    this.#name = name;
    this.#text = text;
    // The library's check for repeated keys is quadratic, so `#entries` makes its own.
    const composer = new Composer({ schema: "core", merge: false, uniqueKeys: false });
    // The composer would keep an error, with its stack, for each of a million mistakes. Only the first is reported.
    let firstError: Error | undefined;
    const onError = (source: ErrorSource, code: YAMLError["code"], message: string, isWarning?: boolean): void => {
      if (isWarning) return;
      firstError ??= this.#syntaxError(offsetOf(source), code, message);
      throw firstError;
    };
    Object.assign(composer, { onError });
    const documents = composer.compose(this.#tokens(), true, text.length);
    this.#document = documents.next().value as Document.Parsed;
    const [error] = this.#document.errors;
    if (error) throw this.#syntaxError(error.pos[0], error.code, error.message);
    for (const { contents, errors, range } of documents)
      if (errors.length > 0 || !isBlank(contents))
        throw this.#refusal(range[0], [], "a second document starts here; keep one in each file");
  }

  /** It has nothing but white space and comments. */
  get isBlank(): boolean {
    return isBlank(this.#document.contents);
  }

  read(shape: Shape): unknown {
    return this.#value(this.#document.contents, shape, [], this.#root);
  }

  /** A key that is missing is reported at the map that lacks it. */
  readonly locate: Locate = (path) => {
    let position = this.#root;
    for (const key of path) {
      const inner = position.children?.get(key);
      if (!inner) break;
      position = inner;
    }
    return position.offset === undefined ? this.#name : this.#place(position.offset);
  };

  /** Stops at deep nesting before the composer, which recurses, sees it, and at a tree too large for a small heap. */
  *#tokens() {
    const parser = new Parser(this.#lines.addNewLine);
    this.#lines.addNewLine(0);
    let count = 0;
    for (const lexeme of new Lexer().lex(this.#text)) {
      count += tokenWeights.get(lexeme) ?? 1;
      if (count > limits.yamlTokens) throw this.#refusal(parser.offset, [], tooManyTokens);
      for (const token of parser.next(lexeme)) {
        yield token;
        // The composer records these without calling `onError`, and reports the first when its input ends.
        if (token.type === "error") return;
      }
      // The stack also holds the document and the current scalar.
      if (parser.stack.length > limits.nesting + 2) throw this.#refusal(parser.offset, [], tooDeep);
    }
    yield* parser.end();
  }

  #syntaxError(offset: number, code: YAMLError["code"], problem: string): Error {
    const { line } = this.#lines.linePos(offset);
    const written = this.#text.slice(this.#lines.lineStarts[line - 1]).split("\n", 1)[0];
    const hint = pasteHints.find(([pattern]) => pattern.test(written ?? ""))?.[1] ?? syntaxHints[code];
    const message = `not valid YAML: ${printable(problem.slice(0, 200))}${hint ? `; ${hint}` : ""}`;
    return this.#refusal(Math.min(offset, this.#text.trimEnd().length), [], message);
  }

  #place(offset: number): string {
    return `${this.#name} line ${this.#lines.linePos(offset).line}`;
  }

  #refusal(offset: number, path: Path, message: string): Error {
    return refusal({ path, message }, () => this.#place(offset));
  }

  /** The library's own `resolve` walks the whole document for each use of an alias. */
  #targetOf(alias: Alias): ParsedNode | undefined {
    if (!this.#targets) {
      const anchors = new Map<string, ParsedNode>();
      const targets = new Map<Alias, ParsedNode | undefined>();
      visit(this.#document, {
        Node(_, node) {
          if (isAlias(node)) targets.set(node, anchors.get(node.source));
          else if (node.anchor) anchors.set(node.anchor, node as ParsedNode);
        },
      });
      this.#targets = targets;
    }
    return this.#targets.get(alias);
  }

  #resolve(node: ParsedNode, path: Path): Exclude<ParsedNode, { source: string; resolve: unknown }> {
    const refuse = (message: string) => this.#refusal(node.range[0], path, message);
    if (isAlias(node)) {
      if (++this.#aliases > limits.yamlAliases) throw refuse(`aliases are used more than ${limits.yamlAliases} times`);
      const target = this.#targetOf(node);
      if (!target) throw refuse(`${quote(`*${node.source}`)} is an alias with no anchor before it; ${quoteIt}`);
      return this.#resolve(target, path);
    }
    // Unrefused, `command: ! grep x` would lose its "!".
    if (node.tag && !plainTag.test(node.tag)) throw refuse(`the tag ${quote(node.tag)} is not supported; ${quoteIt}`);
    if (path.length > limits.nesting) throw this.#refusal(node.range[0], [], tooDeep);
    this.#expandedSize += isScalar(node) ? node.source.length || 1 : 1;
    if (this.#expandedSize > limits.bodyBytes) {
      throw refuse(`aliases expand the file beyond the limit of ${limits.bodyBytes / 2 ** 20} MiB`);
    }
    return node;
  }

  #value(written: ParsedNode | null, shape: Shape, path: Path, position: Position): unknown {
    const node = written && this.#resolve(written, path);
    if (node === null || isScalar(node)) return scalarValue(node, shape);
    const child = (key: string | number, start: ParsedNode, value: ParsedNode | null) => {
      // YAML reads `{ HOSTS: a,b }` as two keys, of which the second has no value.
      const isStray = shape.length > 0 && shapeAt(shape, key).length === 0;
      if (value === null && (isStray || allows(shapeAt(shape, key), "string"))) {
        throw this.#refusal(
          start.range[0],
          [...path, key],
          `has no ": value"; put a value that holds a comma in quotes`,
        );
      }
      const inner = { offset: start.range[0] };
      position.children ??= new Map();
      position.children.set(key, inner);
      return this.#value(value, shapeAt(shape, key), [...path, key], inner);
    };
    if (!isMap(node)) return node.items.map((item, index) => child(index, item, item));
    const entries = [...this.#entries(node, path)];
    return Object.fromEntries(entries.map(([name, { key, value }]) => [name, child(name, key, value)]));
  }

  #entries(map: YAMLMap.Parsed, path: Path): Map<string, Entry> {
    const entries = new Map<string, Entry>();
    const merged: YAMLMap.Parsed[] = [];
    for (const entry of map.items) {
      const key = this.#resolve(entry.key, path);
      const offset = entry.key.range[0];
      if (!isScalar(key)) throw this.#refusal(offset, path, `a list or map stands where a key should; ${quoteIt}`);
      const earlier = entries.get(key.source);
      if (earlier) {
        const { line } = this.#lines.linePos(earlier.key.range[0]);
        throw this.#refusal(offset, [...path, key.source], `is also set on line ${line}; keep one of the two`);
      }
      if (key.source === "<<" && key.type === "PLAIN") merged.push(...this.#mergedMaps(entry, path));
      else entries.set(key.source, entry);
    }
    // A map's own keys win over merged ones, and an earlier merge over a later.
    for (const source of merged) {
      for (const [name, entry] of this.#entries(source, path)) if (!entries.has(name)) entries.set(name, entry);
    }
    return entries;
  }

  #mergedMaps({ key, value }: Entry, path: Path): YAMLMap.Parsed[] {
    const node = value && this.#resolve(value, path);
    const maps = !node || isScalar(node) || isMap(node) ? [node] : node.items.map((item) => this.#resolve(item, path));
    if (maps.every((map) => isMap(map))) return maps as YAMLMap.Parsed[];
    throw this.#refusal(key.range[0], path, `"<<" merges a map or a list of maps, such as <<: *defaults`);
  }
}

function offsetOf(source: ErrorSource): number {
  if (typeof source === "number") return source;
  return Array.isArray(source) ? source[0] : source.offset;
}

function isBlank(node: ParsedNode | null): boolean {
  return node === null || (isScalar(node) && node.source === "");
}

function scalarValue(node: Scalar.Parsed | null, shape: Shape): unknown {
  const value = node?.value ?? null;
  if (allows(shape, "string")) {
    return typeof value === "number" && allows(shape, "number", "integer") ? value : (node?.source ?? "");
  }
  // A section whose lines are all commented out is empty, not wrong.
  return value === null && allows(shape, "object") ? {} : value;
}
