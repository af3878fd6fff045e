import { z } from "zod";
import type { Rows } from "../../model/application.ts";
import { problemWithGivenName, problemWithValue } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import type { Problem } from "../reader/check.ts";
import { label, section, text } from "../reader/fields.ts";

const table = section(
  {
    columns: z.array(text(), { error: "must be a list of variables' names" }),
    rows: z.array(z.array(text(), { error: "must be a list of values" }), { error: "must be a list of rows" }),
  },
  "{ columns: [RATE], rows: [['0.1'], ['0.2']] }",
);

export const eachSchema = z.union([label(limits.pathBytes), table], {
  error: "must be the path of a CSV, TSV or JSON Lines file, or a map with columns and rows",
});

/** In words that follow the column's name. */
export function problemWithColumn(name: string, earlier: readonly string[]): string | undefined {
  if (earlier.includes(name)) return "is there twice; rename one";
  const problem = problemWithGivenName(name);
  return problem && `cannot be a variable: ${problem}`;
}

export function problemWithSize({ columns, rows }: Rows): string | undefined {
  if (columns.length === 0 || rows.length === 0) return "has no rows";
  if (columns.length > limits.columns) return `has more than ${limits.columns} columns`;
  return rows.length > limits.instances ? `has more than ${limits.instances} rows; split it` : undefined;
}

/** `taken` are the names that the job's `env` and secrets set. */
export function* problemsWithRows({ columns, rows }: Rows, taken: readonly string[]): Generator<Problem> {
  const size = problemWithSize({ columns, rows });
  if (size) return yield { path: ["each"], message: size };
  for (const [index, name] of columns.entries()) {
    const clash = taken.includes(name) ? "is in env or secrets too; remove one of the two" : undefined;
    const problem = problemWithColumn(name, columns.slice(0, index)) ?? clash;
    if (problem) yield { path: ["each"], message: `the column ${quote(name)} ${problem}` };
  }
  for (const [index, row] of rows.entries()) {
    const ragged = row.length !== columns.length && `has ${row.length} values for ${columns.length} columns`;
    // Together they have to fit beside the job's other variables.
    const problem = ragged || problemWithValue(row.join(" "));
    if (problem) yield { path: ["each"], message: `the row of instance ${index} ${problem}` };
  }
}
