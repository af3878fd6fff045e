import { parseSourceUrl, sourceName } from "../../config/job/sources.ts";
import { archiveSuffix } from "../../model/archive-names.ts";
import { invalid, named } from "../../model/errors.ts";
import type { Command, FileSource, LaunchFile, LaunchSpec, OwnCopy } from "../../model/launch.ts";
import {
  filesWorthParsing,
  type LaunchProblem,
  type ValidLaunch,
  validateLaunch,
} from "../../model/launch-validation.ts";
import { quote } from "../../util/wording.ts";
import type { CommandInfo, CommandInfo_Uri, CommandInfo_Variable } from "./scheduler_pb.ts";

/** The task's own variables win over those that are `given`. */
export function readCommand(info: CommandInfo, given: Record<string, string>): ValidLaunch {
  const launch: LaunchSpec = {
    command: commandOf(info),
    env: { ...given, ...Object.fromEntries((info.environment?.variables ?? []).map(readVariable)) },
    files: filesWorthParsing(info.uris).map((uri, index) => named(`command.uris[${index}]:`, () => readUri(uri))),
    folderVariables: ["MESOS_SANDBOX", "MESOS_DIRECTORY"],
  };
  return validateLaunch(launch, (problem) => invalid(inMesosFields(problem)));
}

function inMesosFields({ field, rule, message }: LaunchProblem): string {
  switch (field.kind) {
    case "command":
      return `${field.word ? "a word of command.arguments" : "command.value"} ${message}`;
    case "env":
    case "secret":
      return `command.environment ${message}`;
    case "image":
      return `container ${message}`;
    case "envName":
      return rule === "reservedName"
        ? `in command.environment, ${field.name} cannot be set: ${message}`
        : `in command.environment, ${quote(field.name)} cannot name a variable: ${message}`;
    case "envValue":
      return `in command.environment, ${field.name} ${message}`;
    case "files":
      return `command.uris ${message}`;
    case "filePath":
      return `command.uris[${field.index}].output_file ${message}`;
    case "fileSource":
      return `command.uris[${field.index}].value ${message}`;
  }
}

/** As for execvp, `arguments` begin with the program's name. */
function commandOf({ shell, value, arguments: [name, ...rest] }: CommandInfo): Command {
  return shell ? { kind: "shell", text: value } : { kind: "argv", argv: [value, ...rest], name };
}

function readVariable({ name, value, secret }: CommandInfo_Variable): [string, string] {
  if (secret) throw invalid(`secrets (the variable ${quote(name)}) are not supported; give a value`);
  return [name, value];
}

function readUri({ value, executable, extract, cache, outputFile }: CommandInfo_Uri): LaunchFile {
  const source: FileSource | undefined = value.startsWith("/")
    ? { kind: "nodeFile", path: value, modifiedAt: null }
    : parseSourceUrl(value.trim());
  if (!source) throw invalid("value must be a URL, or an absolute path on the node");
  const path = outputFile.replace(/^(\.\/)+/, "") || sourceName(source);
  if (path === "") throw invalid("its URL ends in no name; give an output_file");
  const copy = { executable, extract: extract && !executable ? extractionOf(path) : null, fresh: !cache };
  return { path, source, unpack: { kind: "none" }, sha256: null, copy };
}

/** As in Mesos, the name decides, and any other file is only copied, a jar too. */
function extractionOf(path: string): OwnCopy["extract"] {
  if (archiveSuffix.test(path)) return "archive";
  return /(^|\/)\.{0,2}\.gz$/.test(path) || !path.endsWith(".gz") ? null : "gzip";
}
