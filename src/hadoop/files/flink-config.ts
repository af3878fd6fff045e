import { readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { invalid } from "../../model/errors.ts";
import { storePassword, userKeyStore } from "../security/key-store.ts";

type Settings = Record<string, string>;

export interface FlinkConfig {
  name: string;
  /** By their full, dotted keys. */
  settings: Settings;
  /** The file's text, with these in the place of its own. */
  textWith(changes: Settings): string;
}

/** In the order in which Flink looks for them. The first is not YAML, whatever its name says. */
export const flinkConfigNames = ["flink-conf.yaml", "config.yaml"];
const largestConfigMiB = 1;
/** An agent parses a user's file between two pings, and a MiB of brackets would take it seconds. A setting has about eight. */
const mostYamlTokens = 20_000;

const algorithmsKey = "security.ssl.algorithms";
/** Flink's default works only with an RSA key. The second is for a user's own RSA key on the other group of ports. */
const algorithms = ["TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"];

/** Nothing, if the folder has no configuration file. */
export async function readFlinkConfig(folder: string): Promise<FlinkConfig | undefined> {
  const look = (name: string) => statSync(join(folder, name), { throwIfNoEntry: false });
  const name = flinkConfigNames.find((each) => look(each)?.isFile());
  if (!name) return undefined;
  if ((look(name)?.size ?? 0) > largestConfigMiB * 2 ** 20)
    throw invalid(`Flink's ${name} is above the limit of ${largestConfigMiB} MiB`);
  const text = readFileSync(join(folder, name), "utf8");
  return { name, ...(name === "config.yaml" ? await parseYaml(text) : parseLines(text)) };
}

/**
 * What to add to these settings so that the groups of ports admit only the holder of the key store at `path`. A group that
 * the user has switched on or off stays as it is.
 */
export function mutualTlsSettings(own: Settings, groups: ("internal" | "rest")[], path: string): Settings {
  const added: Settings = {};
  for (const group of groups) {
    const key = (name: string) => `security.ssl.${group}.${name}`;
    const isOpen = !(key("enabled") in own || "security.ssl.enabled" in own);
    // A client ships the settings that `creel env` has given it, with a path of its own machine.
    const stores = ["keystore", "truststore"]
      .map(key)
      .filter((store) => isOpen || basename(own[store] ?? "") === userKeyStore.name);
    for (const store of stores) added[store] = path;
    if (stores.length > 0)
      added[algorithmsKey] = [...new Set([...(own[algorithmsKey]?.split(",") ?? []), ...algorithms])].join();
    if (!isOpen) continue;
    added[key("enabled")] = "true";
    if (group === "rest") added[key("authentication-enabled")] = "true";
    for (const what of ["keystore", "key", "truststore"]) added[key(`${what}-password`)] = storePassword;
  }
  return added;
}

function parseLines(text: string): Omit<FlinkConfig, "name"> {
  const pairs = text.split(/[\r\n]/).flatMap((line) => {
    const [key, value] = line
      .replace(/#.*/, "")
      .split(/: (.*)/)
      .map((part) => part.trim());
    return key && value ? [[key, value]] : [];
  });
  return {
    settings: Object.fromEntries(pairs),
    textWith: (changes) => [text, ...Object.entries(changes).map((pair) => pair.join(": ")), ""].join("\n"),
  };
}

async function parseYaml(text: string): Promise<Omit<FlinkConfig, "name">> {
  const { Lexer, parseDocument } = await import("yaml");
  let tokens = 0;
  for (const _ of new Lexer().lex(text))
    if (++tokens > mostYamlTokens)
      throw invalid(`Flink's config.yaml is above the limit of ${mostYamlTokens} YAML tokens`);
  // The check for repeated keys and the quoting of each error's line take quadratic time.
  const document = parseDocument(text, { uniqueKeys: false, prettyErrors: false, intAsBigInt: true });
  const [error] = document.errors;
  // The parser's message may quote a password.
  if (error)
    throw invalid(`Flink's config.yaml is not valid YAML at line ${text.slice(0, error.pos[0]).split("\n").length}`);
  return {
    settings: Object.fromEntries(flatten(document.toJS(), [])),
    textWith(changes) {
      const changed = document.clone();
      // Flink takes the last of a key's spellings, so a dotted key at the end overrides a nested one.
      for (const [key, value] of Object.entries(changes)) {
        if (changed.has(key)) changed.delete(key);
        changed.set(key, value);
      }
      return changed.toString({ lineWidth: 0 });
    },
  };
}

function flatten(value: unknown, path: string[]): [string, string][] {
  if (value === null) return [];
  if (typeof value !== "object" || Array.isArray(value)) return [[path.join("."), String(value)]];
  return Object.entries(value).flatMap(([key, member]) => flatten(member, [...path, key]));
}
