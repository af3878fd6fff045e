import { posix } from "node:path";
import { z } from "zod";
import { invalid } from "../../model/errors.ts";
import type { FileSource, LaunchFile } from "../../model/launch.ts";
import type { LaunchDraft } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import { refusal } from "../reader/check.ts";
import { flag, label, rule, section, text } from "../reader/fields.ts";
import { parseSourceUrl, sourceName } from "./sources.ts";

export const outputsNamedBy = (source: string): string | undefined => /^output:\s*(.*)$/is.exec(source)?.[1];

/** Undefined for a path on the submitter's machine, which the client has to upload. */
function parseSource(source: string): FileSource | undefined {
  if (/^sha256:/i.test(source)) {
    if (/^sha256:[0-9a-f]{64}$/i.test(source)) return { kind: "cache", key: source.slice(7).toLowerCase() };
    throw invalid(`${quote(source)} is not a checksum; write sha256: and 64 hexadecimal digits`);
  }
  const appId = outputsNamedBy(source);
  if (appId === "") throw invalid("output: needs an application's id, number or name after it");
  return appId === undefined ? parseSourceUrl(source) : { kind: "output", appId };
}

const source = label(limits.sourceBytes).check(rule((value) => void parseSource(value)));

const fileEntry = section(
  {
    source,
    as: label().optional(),
    unpack: flag().optional(),
    sha256: text()
      .regex(/^[0-9a-fA-F]{64}$/, "must be 64 hexadecimal digits")
      .optional(),
  },
  "{ source: env.tar.gz, as: env, unpack: true }",
);

export const filesSchema = z
  .array(z.union([source, fileEntry], { error: "must be a path, or a map with source" }), {
    error: "must be a list, such as [count.py]",
  })
  .meta({ maxItems: limits.files });

type FileEntry = z.input<typeof fileEntry>;
export type JobFile = string | FileEntry;

/** The long form of an entry, with `as` filled in. It is empty where the source has no name. */
function expandFile(written: JobFile): FileEntry & { as: string } {
  const entry = typeof written === "string" ? { source: written } : written;
  const parsed = parseSource(entry.source);
  return { ...entry, as: entry.as ?? (parsed ? sourceName(parsed) : posix.basename(entry.source)) };
}

/** For the validator. A local file has no source yet. */
export function toDraftFile(written: JobFile): LaunchDraft["files"][number] {
  const file = expandFile(written);
  return { path: file.as, source: parseSource(file.source) };
}

export function toLaunchFile(written: JobFile, index: number): LaunchFile {
  const file = expandFile(written);
  const parsed = parseSource(file.source);
  if (!parsed) {
    const message = `${quote(file.source)} is a local path, which the server cannot read; upload the file and give its sha256:<hex>, or give file:///path for a file on the node`;
    throw refusal({ path: ["files", index], message });
  }
  if (parsed.kind === "output" && (file.unpack || file.sha256))
    throw refusal({ path: ["files", index], message: "is a folder of outputs, so it takes no unpack or sha256" });
  return {
    path: file.as,
    source: parsed,
    unpack: { kind: file.unpack ? "archive" : "none" },
    sha256: file.sha256?.toLowerCase() ?? null,
  };
}
