import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { quote } from "../../util/wording.ts";
import type { Property } from "./property-files.ts";
import { badValue, describeSetting, type ImportReport, type Setting } from "./setting.ts";

type Environment = Readonly<Record<string, string | undefined>>;

const variable = /\$\{([^}$ ]+)\}/;
/** Hadoop's own bound. */
const mostSubstitutions = 20;
/** Those of Hadoop's built-in values that sites refer to in the settings that Creel reads. */
const builtIn = new Map([
  ["yarn.resourcemanager.hostname", "0.0.0.0"],
  ["yarn.nodemanager.hostname", "0.0.0.0"],
]);

/** Hadoop's properties, by the rules of its `Configuration` class. It remembers which were carried over. */
export class Configuration {
  readonly #properties = new Map<string, Property>();
  readonly #finals = new Map<string, Property>();
  readonly #taken = new Set<string>();
  readonly #reasons = new Map<string, string>();
  readonly #keysByPrefix = new Map<string, string[]>();
  readonly #environment: Environment;
  readonly #report: ImportReport;

  constructor(environment: Environment, report: ImportReport) {
    this.#environment = environment;
    this.#report = report;
  }

  get keys(): string[] {
    return [...this.#properties.keys()];
  }

  /** Cheap enough to be asked for each queue. */
  keysUnder(prefix: string): readonly string[] {
    return getOrAdd(this.#keysByPrefix, prefix, () => this.keys.filter((key) => key.startsWith(prefix)));
  }

  /** The last value wins, unless an earlier one is final. An empty one changes nothing. */
  add(properties: Iterable<Property>): void {
    this.#keysByPrefix.clear();
    for (const property of properties) {
      const { key, value } = property;
      const [earlier, final] = [this.#properties.get(key), this.#finals.get(key)];
      if (final) {
        if (value !== earlier?.value)
          this.#report.warn(`${describeSetting(property)}: loses to the final one at ${final.place}`);
        continue;
      }
      if (property.final) this.#finals.set(key, property);
      if (earlier?.value) {
        const outcome = value === "" ? "is empty, so Hadoop keeps the value at" : "replaces the value at";
        if (value !== earlier.value) this.#report.warn(`${describeSetting(property)}: ${outcome} ${earlier.place}`);
      }
      if (value !== "" || !earlier) this.#properties.set(key, property);
    }
  }

  /** With its variables replaced. It is still listed as left out, unless it is taken. */
  peek(key: string): Setting | undefined {
    const property = this.#properties.get(key);
    if (!property || property.value === "") return undefined;
    const value = this.#expand(property);
    const [reference, name = ""] = variable.exec(value) ?? [];
    if (reference === undefined) return { key, value, place: property.place };
    const fix = this.#lookUp(name)?.includes(reference)
      ? "refers to itself; write the value out"
      : `has no value; ${name.startsWith("env.") ? "set that variable" : "write the value out"}`;
    throw invalid(`${describeSetting(property)}: ${quote(reference)} ${fix}`);
  }

  /** For an ACL, in which a space means nobody. */
  takeVerbatim(key: string): Setting | undefined {
    const setting = this.peek(key);
    if (setting) this.#taken.add(key);
    return setting;
  }

  /** Undefined too for white space and for -1, by which Hadoop's files say "not set". */
  take(key: string): Setting | undefined {
    const setting = this.peek(key);
    return setting && !isUnset(setting) ? this.takeVerbatim(key) : undefined;
  }

  isOn(key: string, otherwise = false): boolean {
    const setting = this.take(key);
    if (!setting) return otherwise;
    const word = setting.value.trim().toLowerCase();
    if (word === "true" || word === "false") return word === "true";
    this.#report.warn(badValue(setting, `is neither true nor false, so Hadoop uses ${otherwise}`).message);
    return otherwise;
  }

  leaveOut(key: string, why?: string): void {
    this.#taken.delete(key);
    if (why) this.#reasons.set(key, why);
  }

  /** Call it last. */
  listTheRest(reasonFor: (key: string) => string | undefined): void {
    for (const property of this.#properties.values()) {
      const { key } = property;
      const unset = isUnset({ value: this.#expand(property) });
      if (this.#taken.has(key)) continue;
      this.#report.leaveOut(
        property,
        unset ? "is empty or -1, so not set" : (this.#reasons.get(key) ?? reasonFor(key)),
      );
    }
  }

  /** Stops, as Hadoop does, at a variable that has no value or holds itself: a Java property may be meant. */
  #expand(property: Property): string {
    let text = property.value;
    for (let count = 0; count < mostSubstitutions; count++) {
      const found = variable.exec(text);
      const value = found ? this.#lookUp(found[1] as string) : undefined;
      if (!found || value === undefined || value.includes(found[0])) return text;
      text = text.slice(0, found.index) + value + text.slice(found.index + found[0].length);
      if (text.length > limits.wordBytes)
        throw invalid(
          `${describeSetting(property)}: its variables expand beyond the limit of ${limits.wordBytes / 1024} KiB`,
        );
    }
    throw invalid(
      `${describeSetting(property)}: its variables form a loop, or need ${mostSubstitutions} substitutions or more`,
    );
  }

  #lookUp(name: string): string | undefined {
    const [, environmentName, operator, fallback] = /^env\.(.+?)(?:(:?-)(.*))?$/s.exec(name) ?? [];
    if (environmentName !== undefined) {
      const found = Object.hasOwn(this.#environment, environmentName) ? this.#environment[environmentName] : undefined;
      const value = operator === ":-" ? found || fallback : (found ?? fallback);
      if (value !== undefined) return value;
    }
    return this.#properties.get(name)?.value || builtIn.get(name);
  }
}

function isUnset({ value }: Pick<Setting, "value">): boolean {
  return /^(-1(\.0*)?f?)?$/.test(value.trim());
}
