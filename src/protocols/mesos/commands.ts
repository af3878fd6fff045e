import { parseSourceUrl, sourceName } from "../../config/job/sources.ts";
import { archiveSuffix } from "../../model/archive-names.ts";
import { invalid, named } from "../../model/errors.ts";
import type { ImageSpec } from "../../model/image.ts";
import type { Command, FileSource, LaunchFile, LaunchSpec, OwnCopy } from "../../model/launch.ts";
import {
  filesWorthParsing,
  type LaunchProblem,
  type ValidLaunch,
  validateLaunch,
} from "../../model/launch-validation.ts";
import { quote } from "../../util/wording.ts";
import { readContainer, refuseFeatures } from "./containers.ts";
import {
  type CommandInfo,
  type CommandInfo_Uri,
  type CommandInfo_Variable,
  type ContainerInfo,
  ContainerInfo_Type,
} from "./scheduler_pb.ts";

export const ownCommandHint = "for an image's own command, give one with shell set to false and no value";

/** The task's own variables win over those that are `given`. */
export function readCommand(
  info: CommandInfo,
  container: ContainerInfo | undefined,
  given: Record<string, string>,
  policies: Pick<LaunchSpec, "stopTimeoutMs" | "health"> = {},
): ValidLaunch {
  const image = readContainer(container);
  const isDocker = container?.type === ContainerInfo_Type.DOCKER;
  const files = filesWorthParsing(info.uris).map((uri, index) => named(`command.uris[${index}]:`, () => readUri(uri)));
  const launch: LaunchSpec = {
    command: image ? commandInImage(info, isDocker) : commandOf(info),
    env: { ...given, ...Object.fromEntries((info.environment?.variables ?? []).map(readVariable)) },
    files,
    ...(image && { image: { ...image, ...(isDocker && dockerLoginIn(files)) } }),
    folderVariables: ["MESOS_SANDBOX", "MESOS_DIRECTORY"],
    ...policies,
  };
  return validateLaunch(launch, (problem) => invalid(inMesosFields(problem, info)));
}

/** Mesos runs Docker with the sandbox as its home. The image's pull waits for the files only if they can have a login. */
function dockerLoginIn(files: readonly LaunchFile[]): Pick<ImageSpec, "loginFile"> {
  const loginFile = ".docker/config.json";
  const isOld = files.some(({ path }) => path === ".dockercfg");
  refuseFeatures([[isOld, "logins in a .dockercfg (command.uris)", `fetch a ${loginFile}`]]);
  return files.some(({ path, copy }) => path === loginFile || copy?.extract === "archive") ? { loginFile } : {};
}

function inMesosFields({ field, rule, message }: LaunchProblem, { shell, value }: CommandInfo): string {
  switch (field.kind) {
    case "command":
      return `${shell || rule === "noCommand" || (value && !field.word) ? "command.value" : "a word of command.arguments"} ${message}`;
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

/** Mesos' two containerizers differ without a shell: Docker's never replaces the image's entry point. */
function commandInImage(info: CommandInfo, isDocker: boolean): Command {
  const { shell, value, arguments: args } = info;
  if (shell && value.trim() === "") throw invalid(`command.value is empty; ${ownCommandHint}`);
  if (shell) return { kind: "argv", argv: ["/bin/sh", "-c", value] };
  if (isDocker) return { kind: "entrypoint", args: value ? [value, ...args] : args };
  return value ? commandOf(info) : { kind: "entrypoint", args, keepsProgram: true };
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
