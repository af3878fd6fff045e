import { Document, isScalar, visit } from "yaml";
import type { Job } from "./job.ts";

/** What a terminal would obey or hide, and half of a surrogate pair, which UTF-8 cannot hold. */
const hidden = /(?![ \n\t])[\p{Cc}\p{Cf}\p{Cs}\p{Z}]/gu;

/** The text of a job.yaml. Hidden characters are escapes in it, so it is safe to show and reads back the same. */
export function toJobYaml(job: Job): string {
  const document = new Document(job, { aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, scalar) {
      if (typeof scalar.value === "string" && needsEscapes(scalar.value)) scalar.type = "QUOTE_DOUBLE";
    },
    Seq(_, list) {
      list.flow = list.items.every(isScalar) && list.items.join(", ").length <= 80;
    },
  });
  return document
    .toString({ lineWidth: 0, blockQuote: "literal", doubleQuotedAsJSON: true, flowCollectionPadding: false })
    .replace(hidden, (character) => {
      const digits = Number(character.codePointAt(0)).toString(16);
      return digits.length > 4 ? `\\U${digits.padStart(8, "0")}` : `\\u${digits.padStart(4, "0")}`;
    });
}

/** A block cannot show white space at its start or its end, and a plain `<<` would merge a map. */
function needsEscapes(text: string): boolean {
  return text.search(hidden) >= 0 || /^\s|\s\n$|[ \t]$/.test(text) || text === "<<";
}
