import { invalid, type Rejection } from "../../model/errors.ts";
import { quote } from "../../util/wording.ts";

export function splitUrl(url: string): [path: string, query: string] {
  const [path = "", ...rest] = url.split("?");
  return [path, rest.join("?")];
}

/** As WebHDFS reads them: names in any case, an empty value as none, and an unknown name as no error. */
export class Parameters {
  readonly #values = new Map<string, string>();

  constructor(url: string) {
    for (const [name, value] of new URLSearchParams(splitUrl(url)[1]))
      if (value !== "") this.#values.set(name.toLowerCase(), value);
  }

  text(name: string): string | undefined {
    return this.#values.get(name);
  }

  required(name: string): string {
    const text = this.text(name);
    if (text === undefined) throw invalid(`the parameter ${name} is missing`);
    return text;
  }

  flag(name: string, otherwise = false): boolean {
    const text = this.matching(name, /^(true|false)$/i, "true or false");
    return text === undefined ? otherwise : text.toLowerCase() === "true";
  }

  integer(name: string, least: number, most = Number.MAX_SAFE_INTEGER): number | undefined {
    const isBounded = most < Number.MAX_SAFE_INTEGER;
    const wanted = `a whole number from ${least}${isBounded ? ` to ${most}` : ""}`;
    const text = this.matching(name, /^-?\d{1,19}$/, wanted);
    if (text === undefined) return undefined;
    if (Number(text) < least || (isBounded && Number(text) > most)) throw wrong(name, text, wanted);
    // Java clients send the largest long for "all of it".
    return Math.min(Number(text), most);
  }

  mode(otherwise: number): number {
    const text = this.matching("permission", /^0*1?[0-7]{1,3}$/, "an octal mode from 0 to 1777");
    return text === undefined ? otherwise : Number.parseInt(text, 8);
  }

  /** Joined by commas. */
  choices(name: string, known: readonly string[]): string[] {
    const one = `(${known.join("|")})`;
    const text = this.matching(name, new RegExp(`^${one}(,${one})*$`, "i"), `any of ${known.join(", ")}`);
    return text?.toUpperCase().split(",") ?? [];
  }

  matching(name: string, pattern: RegExp, wanted: string): string | undefined {
    const text = this.text(name);
    if (text !== undefined && !pattern.test(text)) throw wrong(name, text, wanted);
    return text;
  }
}

function wrong(name: string, text: string, wanted: string): Rejection {
  return invalid(`the parameter ${name} must be ${wanted}, not ${quote(text)}`);
}
