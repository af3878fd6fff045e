import { z } from "zod";
import { type ImageMount, parseMountWord } from "../../model/image.ts";
import { quote } from "../../util/wording.ts";
import { rule, section, text } from "../reader/fields.ts";

const mount = section(
  {
    source: text(),
    target: text().optional(),
    readOnly: z.boolean({ error: "must be true or false" }).optional(),
  },
  "{ source: /data, target: /data, readOnly: true }",
);

const mountWord = text().check(
  rule((word) => {
    const [, option] = /:([^:]*)$/.exec(parseMountWord(word).target ?? "") ?? [];
    return option !== undefined && `has ${quote(option)} after its target, where only ro or rw may be`;
  }),
);

export const mountsSchema = z.array(
  z.union([mountWord, mount], { error: "must be SOURCE:TARGET, or a map with source and target" }),
  { error: "must be a list, such as [{ source: /data, target: /data }]" },
);

export type JobMount = z.input<typeof mountsSchema>[number];

export function toImageMount(written: JobMount): ImageMount {
  const { source, target = source, readOnly = false } = typeof written === "string" ? parseMountWord(written) : written;
  return { source, target, readOnly };
}
