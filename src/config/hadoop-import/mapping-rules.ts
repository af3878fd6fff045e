import { z } from "zod";
import { invalid } from "../../model/errors.ts";
import { messageOf } from "../../util/errors.ts";
import { printable, quote } from "../../util/wording.ts";
import { check } from "../reader/check.ts";
import { readTextFile } from "../reader/text-file.ts";
import type { Configuration } from "./configuration.ts";
import { fileNamedBy } from "./property-files.ts";
import { badValue, describeSetting, listOf, type Setting } from "./setting.ts";

/** The CapacityScheduler's mapping rules, from either of their two formats. */

const prefix = "yarn.scheduler.capacity.";

/** Each policy's path below the rule's `parentQueue`. */
const templates = {
  user: "%user",
  primaryGroup: "%primary_group",
  primaryGroupUser: "%primary_group.%user",
  secondaryGroup: "%secondary_group",
  secondaryGroupUser: "%secondary_group.%user",
  applicationName: "%application",
};
const otherPolicies = ["specified", "defaultQueue", "custom", "reject", "setDefaultQueue"];

const oneOf = <const Word extends string>(...words: Word[]) =>
  z.enum(words, { error: `must be one of ${words.join(", ")}` });
const text = z.string({ error: "must be text" });
const jsonRule = z.object(
  {
    type: oneOf("user", "group", "application"),
    matches: text.min(1, "must name a user, a group or an application"),
    policy: oneOf(...Object.keys(templates), ...otherPolicies),
    parentQueue: text.nullish(),
    customPlacement: text.nullish(),
    value: text.nullish(),
    create: z.union([z.boolean(), z.stringbool()], { error: "must be true or false" }).nullish(),
    fallbackResult: oneOf("skip", "reject", "placeDefault").nullish(),
  },
  { error: "must be an object" },
);
const jsonRules = z.object({ rules: z.array(jsonRule, { error: "must be a list" }) }, { error: "must be an object" });

export interface MappingRule {
  setting: Setting;
  type: "user" | "group" | "application";
  /** Undefined for everyone. */
  matches?: string;
  action: "place" | "reject" | "setDefault";
  /** With its variables, such as `root.users.%user`. */
  path: string;
  create: boolean;
  /** For a path that leads to no leaf. */
  fallback: "skip" | "reject" | "placeDefault";
}

export function readMappingRules(conf: Configuration, folder: string): MappingRule[] {
  const format = conf.take(`${prefix}mapping-rule-format`);
  if (format && !/^(legacy|json)$/.test(format.value.trim())) throw badValue(format, "must be legacy or json");
  const isJson = format?.value.trim() === "json";
  const unused = isJson ? ["queue-mappings"] : ["mapping-rule-json", "mapping-rule-json-file"];
  for (const key of unused)
    conf.leaveOut(prefix + key, `Hadoop ignores it too, since mapping-rule-format is ${isJson ? "json" : "not json"}`);
  return isJson ? readJson(conf, folder) : readLegacy(conf);
}

function readLegacy(conf: Configuration): MappingRule[] {
  const setting = conf.take(`${prefix}queue-mappings`);
  if (!setting) return [];
  return listOf(setting).map((entry) => {
    const [kind, name, path, extra] = entry.split(":").flatMap((part) => part.trim() || []);
    if (!name || !path || extra !== undefined || (kind !== "u" && kind !== "g"))
      throw invalid(
        `${describeSetting(setting)}: ${quote(entry)} must be u:USER:QUEUE or g:GROUP:QUEUE, with a comma before the next`,
      );
    const type = kind === "u" ? "user" : "group";
    return { setting, type, matches: name, action: "place", path, create: true, fallback: "placeDefault" };
  });
}

function readJson(conf: Configuration, folder: string): MappingRule[] {
  const inline = conf.take(`${prefix}mapping-rule-json`);
  const setting = inline ?? conf.take(`${prefix}mapping-rule-json-file`);
  if (!setting) return [];
  const path = inline ? undefined : fileNamedBy(setting, folder);
  const place = path === undefined ? describeSetting(setting) : printable(path);
  const { rules } = check(
    jsonRules,
    parseJson(path === undefined ? setting.value : readTextFile(path), place),
    () => place,
  );
  return rules.map((rule, index) => {
    const { type, matches, policy, parentQueue } = rule;
    const path = Object.hasOwn(templates, policy)
      ? [parentQueue ?? [], templates[policy as keyof typeof templates]].flat().join(".")
      : {
          specified: "%specified",
          defaultQueue: "%default",
          custom: rule.customPlacement,
          setDefaultQueue: rule.value,
          reject: "",
        }[policy];
    if (typeof path !== "string")
      throw invalid(
        `${place}: rules[${index}]: the policy ${policy} needs a ${policy === "custom" ? "customPlacement" : "value"}`,
      );
    return {
      setting,
      type,
      matches: type === "user" && matches === "*" ? undefined : matches,
      action: policy === "reject" ? "reject" : policy === "setDefaultQueue" ? "setDefault" : "place",
      path,
      create: policy !== "defaultQueue" && (rule.create ?? true),
      fallback: rule.fallbackResult ?? "skip",
    };
  });
}

function parseJson(json: string, place: string): unknown {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw invalid(`${place}: not valid JSON: ${printable(messageOf(error))}`);
  }
}
