import { z } from "zod";
import { settingsSchema } from "../../../src/config/cluster/settings-file.ts";
import { type JsonSchema, keysIn } from "../../../src/config/descriptions/describe.ts";
import { jobKeys } from "../../../src/config/descriptions/job-keys.ts";
import { settingsKeys } from "../../../src/config/descriptions/settings-keys.ts";
import { jobSchema } from "../../../src/config/job/job.ts";
import { schemaPattern } from "../../../src/config/reader/units.ts";
import { code, table } from "./table.ts";

const keysOf = (schema) => [...keysIn(z.toJSONSchema(schema, { io: "input" }))];

export const keyFiles = {
  "job.yaml": { keys: keysOf(jobSchema), descriptions: jobKeys },
  "creel.yaml": { keys: keysOf(settingsSchema), descriptions: settingsKeys },
};

const count = (number: number) => number.toLocaleString("en-US");

function numbers({ type, minimum, maximum }: JsonSchema) {
  const kind = type === "integer" ? "whole number" : "number";
  if (minimum === undefined || minimum < 0) return kind;
  // A bound that only keeps the arithmetic exact is of no interest.
  return maximum < 1e6 ? `${kind}, ${count(minimum)} to ${count(maximum)}` : `${kind} from ${count(minimum)}`;
}

/** What may be written as a key's value. */
function formsOf(schema: JsonSchema): string[] {
  if (Array.isArray(schema.type)) return schema.type.flatMap((type) => formsOf({ ...schema, type }));
  const unit = (["size", "duration", "percent"] as const).find(
    (each) => schemaPattern(each).pattern === schema.pattern,
  );
  if (unit) return [unit];
  if (schema.anyOf) {
    const forms = schema.anyOf.flatMap(formsOf);
    return forms.includes("size") ? ["size"] : forms;
  }
  const choices = schema.enum ?? ("const" in schema ? [schema.const] : schema.type === "boolean" && [true, false]);
  if (choices) return choices.map((choice) => code(String(choice)));
  if (schema.type === "array") {
    const items = (schema.items as JsonSchema).enum?.map((choice) => code(String(choice))).join(", ");
    return [items ? `list of ${items}` : schema.maxItems ? `list of up to ${count(schema.maxItems)}` : "list"];
  }
  return [schema.type === "string" ? "text" : schema.type === "object" ? "map" : numbers(schema)];
}

const either = new Intl.ListFormat("en-GB", { type: "disjunction" });

/** The table of these top-level keys, and of the keys below them. */
export function keyTable(file: string, tops: (top: string) => boolean): string {
  const { keys, descriptions } = keyFiles[file];
  const rows = Object.entries<string>(descriptions)
    .filter(([path]) => tops(/^\w+/.exec(path)[0]))
    .map(([path, description]) => {
      const { schema, isRequired } = keys.find((key) => key.path === path);
      const value = either.format(formsOf(schema));
      return [code(path.replaceAll("*", "NAME")), value, isRequired ? `${description} Required.` : description];
    });
  return table(["Key", "Value", "Meaning"], rows);
}
