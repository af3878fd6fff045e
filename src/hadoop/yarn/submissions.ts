import { RE2JS } from "re2js";
import { z } from "zod";
import { archiveSuffix } from "../../model/archive-names.ts";
import type { AttributeChoices } from "../../model/attributes.ts";
import { invalid } from "../../model/errors.ts";
import type { Unpacking } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import type { Resources } from "../../model/resources.ts";
import { defaultQueue, unnamedQueue } from "../../model/settings.ts";
import { messageOf } from "../../util/errors.ts";
import { printable, quote } from "../../util/wording.ts";

/** What a YARN submission means, over REST and RPC alike. A refusal's message goes on from the name of the field. */

export interface Capability {
  memory: number;
  vCores: number;
}

export const mostAttempts = 100;
export const defaultSize: Capability = { memory: 1024, vCores: 1 };
/** A label without a name stands for a value of this attribute. */
export const labelAttribute = "label";

/** While there is no node, work is let in to wait for one. */
export function maximumCapability(largestNode: Resources | undefined): Capability {
  if (!largestNode) return { memory: 16 * 1024 * 1024, vCores: 4096 };
  return { memory: Math.min(largestNode.memoryMiB, 2 ** 31 - 1), vCores: Math.floor(largestNode.milliCpu / 1000) };
}

export function parseTags(texts: readonly string[]): string[] {
  const tags = [...new Set(texts.map((tag) => tag.trim().toLowerCase()))].filter((tag) => tag !== "");
  if (tags.length > limits.tags) throw invalid(`has more than ${limits.tags} tags; remove some`);
  if (tags.some((tag) => tag.length > limits.tagLength))
    throw invalid(`has a tag of more than ${limits.tagLength} characters; shorten it`);
  return tags;
}

/** Terms such as `gpu` or `disk=ssd|nvme`, joined by `&&` or, since Hadoop's client refuses that, by commas. */
export function parseLabels(expression: string): AttributeChoices {
  if (expression.trim() === "") return {};
  const terms = expression.split(/&&|,/).map((term) => {
    const [, name = labelAttribute, values = ""] = /^\s*(?:([\w./-]+)\s*=)?(.*)$/s.exec(term) ?? [];
    return [name, values.split(/\|\|?/).map((value) => value.trim())] as const;
  });
  const isPlain = terms.every(([, values]) => values.every((value) => /^[^\s=!()&\p{Cc}]+$/u.test(value)));
  if (isPlain && expression.length <= limits.nameLength && new Set(terms.map(([name]) => name)).size === terms.length)
    return Object.fromEntries(terms);
  throw invalid(`cannot be ${quote(expression)}; write a label such as gpu, or attributes such as disk=ssd,rack=r1|r2`);
}

export function formatLabels(choices: AttributeChoices): string {
  const terms = Object.entries(choices).map(
    ([name, values]) => (name === labelAttribute ? "" : `${name}=`) + values.join("|"),
  );
  return terms.join();
}

/** As in YARN, the source's name decides, and an archive with any other name is only copied. */
export function unpackingOf(
  type: "FILE" | "ARCHIVE" | "PATTERN",
  name: string,
  pattern: string | undefined,
): Unpacking {
  const isJar = /\.jar$/i.test(name);
  if (type === "FILE" || !(isJar || new RegExp(archiveSuffix, "i").test(name))) return { kind: "none" };
  if (type === "ARCHIVE" || !isJar) return { kind: "archive" };
  const expression = pattern || ".*";
  try {
    RE2JS.compile(expression);
  } catch (error) {
    throw invalid(
      `must be a regular expression without look-around or back-references: ${printable(messageOf(error))}`,
    );
  }
  return { kind: "pattern", pattern: expression, jarName: name };
}

export function parseExpiry(text: string): number {
  // Hadoop writes the zone without ISO 8601's colon.
  const iso = text.replace(/([+-]\d\d)(\d\d)$/, "$1:$2");
  if (z.iso.datetime({ offset: true }).safeParse(iso).success) return Date.parse(iso);
  throw invalid(`cannot be ${quote(text)}; write a time with its zone, such as 2030-01-31T18:00:00.000+0000`);
}

/** YARN's clients send `default` when their user has named no queue, so YARN too leaves that name to its rules. */
export function submittedQueue(name: string | undefined): string {
  return !name || name === defaultQueue ? unnamedQueue : name;
}
