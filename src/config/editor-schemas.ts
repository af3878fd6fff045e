import { z } from "zod";
import { settingsSchema } from "./cluster/settings-file.ts";
import { described, type JsonSchema } from "./descriptions/describe.ts";
import { jobKeys } from "./descriptions/job-keys.ts";
import { settingsKeys } from "./descriptions/settings-keys.ts";
import { jobSchema } from "./job/job.ts";

/** In a file, unlike in a request, any scalar can be text, and a section with nothing under it is empty. */
function asInFiles(schema: JsonSchema | boolean | undefined): void {
  if (typeof schema !== "object") return;
  const { properties = {}, additionalProperties, items = [], anyOf = [], oneOf = [] } = schema;
  for (const inner of [...Object.values(properties), additionalProperties, items, anyOf, oneOf].flat())
    asInFiles(inner);
  const isFreeText = schema.type === "string" && !schema.pattern && !schema.enum && !("const" in schema);
  if (isFreeText) Object.assign(schema, { type: ["string", "number", "boolean", "null"] });
  if (schema.type === "object" && !schema.required?.length) Object.assign(schema, { type: ["object", "null"] });
}

function forEditors(title: string, schema: z.ZodType, descriptions: Record<string, string>): JsonSchema {
  // Draft 7 is the one that every editor knows.
  const result = described({ title, ...z.toJSONSchema(schema, { io: "input", target: "draft-7" }) }, descriptions);
  asInFiles(result);
  return result;
}

/** By file name. Rules that span several keys are left to the parser. */
export function editorSchemas(): Record<string, JsonSchema> {
  return {
    "job.schema.json": forEditors("A Creel job", jobSchema, jobKeys),
    "creel.schema.json": forEditors("A Creel cluster's settings", settingsSchema, settingsKeys),
  };
}
