import type { z } from "zod";
import { ownValue } from "../../model/attributes.ts";

// zod's own `describe` copies a schema, which every start would pay for. So descriptions are added to the JSON Schema.

export type JsonSchema = z.core.JSONSchema.JSONSchema;

export interface Key {
  /** Such as `files[].as` or `queues.*.weight`. */
  path: string;
  schema: JsonSchema;
  isRequired: boolean;
}

/** Every key that a document may have, at any depth. */
export function* keysIn(schema: unknown, path = ""): Generator<Key> {
  if (typeof schema !== "object" || schema === null) return;
  const { properties = {}, required = [], additionalProperties, items, anyOf = [] } = schema as JsonSchema;
  for (const [name, inner] of Object.entries(properties)) {
    const innerPath = path ? `${path}.${name}` : name;
    yield { path: innerPath, schema: inner as JsonSchema, isRequired: required.includes(name) };
    yield* keysIn(inner, innerPath);
  }
  yield* keysIn(additionalProperties, `${path}.*`);
  yield* keysIn(items, `${path}[]`);
  for (const form of anyOf) yield* keysIn(form, path);
}

export function described(schema: object, descriptions: Record<string, string>): JsonSchema {
  // Through text, so that no two keys share one part, with each other or with zod's own records.
  const copy: JsonSchema = JSON.parse(JSON.stringify(schema));
  for (const key of keysIn(copy)) {
    const description = ownValue(descriptions, key.path);
    if (description) key.schema.description = description;
  }
  return copy;
}
