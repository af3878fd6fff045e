import { z } from "zod";
import type { Placement } from "../../model/application.ts";
import { ownValue, valueMatches } from "../../model/attributes.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import { problemWithAttributeName } from "../names.ts";
import type { Problem } from "../reader/check.ts";
import {
  attributeChoices,
  flag,
  label,
  mapOf,
  mapValues,
  rule,
  section,
  toChoices,
  wholeNumber,
} from "../reader/fields.ts";
import { parsePercent, schemaPattern } from "../reader/units.ts";

function toPercent(written: number | string): number {
  return typeof written === "number" ? written : parsePercent(written);
}

const percentError = "must be a percent from 0 to 100";
const percent = z
  .union([z.number().min(0, percentError).max(100, percentError), z.string().meta(schemaPattern("percent"))], {
    error: percentError,
  })
  .check(rule((value) => void toPercent(value)));

const percentByValue = mapOf(
  (value) => (value.trim() === "" || value.includes("\0") ? "no node can have this value; name one" : undefined),
  percent,
  "{ on-demand: 70 }",
);

const spread = z.strictObject(
  {
    by: label().check(rule(problemWithAttributeName)),
    strict: flag().optional(),
  },
  {
    error: ({ input }) => {
      const by = typeof input === "string" && /^[\w.-]{1,100}$/.test(input) ? input : "rack";
      return `takes a map; write spread: { by: ${by} }`;
    },
  },
);

export const placementSchema = section(
  {
    require: attributeChoices("{ disk: ssd }").optional(),
    allow: attributeChoices("{ lifecycle: spot }").optional(),
    minimums: mapOf(problemWithAttributeName, percentByValue, "{ lifecycle: { on-demand: 70 } }").optional(),
    spread: spread.optional(),
    maxPerNode: wholeNumber(1, limits.instances).optional(),
    gang: flag().optional(),
    leader: flag().optional(),
  },
  "{ require: { disk: ssd } }",
);

export function toPlacement(written: z.input<typeof placementSchema> = {}): Placement {
  return {
    require: toChoices(written.require),
    allow: toChoices(written.allow),
    minimums: mapValues(written.minimums ?? {}, (percents) => mapValues(percents, toPercent)),
    spread: written.spread ? { by: written.spread.by, strict: written.spread.strict ?? false } : null,
    maxPerNode: written.maxPerNode ?? null,
    gang: written.gang ?? false,
  };
}

export function* problemsWithMinimums({ minimums, require }: Placement): Generator<Problem> {
  for (const [name, percents] of Object.entries(minimums)) {
    const path = ["placement", "minimums", name];
    const values = Object.keys(percents);
    if (values.length === 0) yield { path, message: "is empty; give a value and its percent, such as { ssd: 70 }" };
    if (values.length > 100) yield { path, message: "has more than 100 values; remove some" };
    const sum = Number(
      Object.values(percents)
        .reduce((a, b) => a + b, 0)
        .toFixed(6),
    );
    if (sum > 100) yield { path, message: `the percents add up to ${sum}%; lower them to 100% or less` };
    const required = ownValue(require, name);
    for (const value of values) {
      if (required && !required.some((other) => valueMatches(value, other) || valueMatches(other, value))) {
        const message = `placement.require excludes ${quote(value)}; add it there or remove this minimum`;
        yield { path: [...path, value], message };
      }
    }
  }
}
