import { quote } from "../util/wording.ts";
import { type ImageField, imageProblems } from "./image-validation.ts";
import { type Command, type FileSource, type LaunchFile, type LaunchSpec, wordsOf } from "./launch.ts";
import { limits } from "./limits.ts";

declare const validated: unique symbol;

/** Only `validateLaunch` makes one, and the server starts nothing else. So a protocol that skips the validator does not compile. */
export type ValidLaunch = LaunchSpec & { readonly [validated]: true };

/** A submission or a task whose launch has been validated. */
export type Validated<Work extends { launch: LaunchSpec }> = Work & { launch: ValidLaunch };

/** The part of a launch that is wrong. Each protocol has its own name for that part. */
export type LaunchField =
  /** `word` is the index in an `argv`. */
  | { kind: "command"; word?: number }
  | { kind: "env" | "files" }
  | { kind: "envName" | "envValue"; name: string }
  | { kind: "filePath" | "fileSource" | "secret"; index: number }
  | { kind: "image"; part: ImageField };

export type LaunchRule =
  | "noCommand"
  | "badCharacter"
  | "tooLong"
  | "tooLarge"
  | "malformedName"
  | "reservedName"
  | "nameClash"
  | "containerRuntime"
  | "badImage"
  | "tooManyVariables"
  | "tooManyFiles"
  | "outsideFolder"
  | "pathClash";

export interface LaunchProblem {
  field: LaunchField;
  rule: LaunchRule;
  /** What is wrong and how to mend it, in words that follow the field's name. Safe to print. */
  message: string;
}

/** What the rules look at. A job file is checked before its local files have been uploaded, so a source may be missing. */
export interface LaunchDraft extends Pick<LaunchSpec, "command" | "env" | "secrets" | "image"> {
  files: readonly (Pick<LaunchFile, "path" | "copy"> & { source?: FileSource })[];
}

export interface LaunchOptions {
  /** For an application that Creel never starts itself, such as one with an unmanaged AM. */
  commandOptional?: boolean;
}

type Violation = [rule: LaunchRule, message: string];

/** The environment is set by a shell, which can export no other names. */
export const envNamePattern = /^[A-Za-z_][A-Za-z0-9_]*$/;
const readOnlyInBash = /^(BASHOPTS|BASH_VERSINFO|EUID|PPID|SHELLOPTS|UID)$/;
/** A shell puts its own value in these. Some it first reads as arithmetic, and logs the text if that fails. */
const setByBash =
  /^(_|(OLD)?PWD|S?RANDOM|(EPOCH)?SECONDS|EPOCHREALTIME|OPT(IND|ERR)|LINENO|HISTCMD|SHLVL|BASH(PID|_SUBSHELL|_VERSION)?|GROUPS|IFS)$/;
const setByCreel = /^CREEL_(APP_ID|INDEX|INSTANCES|ATTEMPT|NODE|RACK)$/;

/** Throws what `refuse` makes of the first problem. */
export function validateLaunch(
  launch: LaunchSpec,
  refuse: (problem: LaunchProblem) => Error,
  options?: LaunchOptions,
): ValidLaunch {
  const [problem] = launchProblems(launch, options);
  if (problem) throw refuse(problem);
  return launch as ValidLaunch;
}

/** Every rule about what a container may be asked to run, whichever protocol the request came by. */
export function* launchProblems(
  { command, env, secrets = [], files, image }: LaunchDraft,
  { commandOptional }: LaunchOptions = {},
): Generator<LaunchProblem> {
  for (const { field, message } of image ? imageProblems(image) : [])
    yield { field: { kind: "image", part: field }, rule: "badImage", message };
  if (!commandOptional && !(command.kind === "entrypoint" ? image : hasCommand(command)))
    yield* at({ kind: "command" }, ["noCommand", "is empty; name a program to run"]);
  const words = wordsOf(command);
  for (const [index, word] of words.entries())
    yield* at({ kind: "command", ...(!("text" in command) && { word: index }) }, checkWord(word));
  if (Object.keys(env).length > limits.variables)
    yield* at({ kind: "env" }, [
      "tooManyVariables",
      `has more than ${limits.variables} variables; put the rest in a file`,
    ]);
  for (const [name, value] of Object.entries(env)) {
    yield* at({ kind: "envName", name }, checkEnvName(name));
    yield* at({ kind: "envValue", name }, checkWord(value) ?? (image ? undefined : checkRuntime(name, value)));
  }
  yield* at({ kind: "env" }, checkTotalSize(words, env));

  if (files.length > limits.files)
    yield* at({ kind: "files" }, ["tooManyFiles", `has more than ${limits.files} files; pack them into an archive`]);
  for (const [index, { path, source }] of files.entries()) {
    yield* at({ kind: "filePath", index }, checkPath(path));
    yield* at({ kind: "fileSource", index }, source && checkSource(source));
  }
  // A container's own copies are laid out in order, each over the earlier ones, so they cannot clash.
  const paths = files.filter(({ copy }) => !copy).map(({ path }) => path);
  yield* at({ kind: "files" }, checkLayout(paths));
  for (const [index, { name, path }] of secrets.entries()) {
    if (path !== undefined) paths.push(path);
    const violation = path === undefined ? checkSecretVariable(name, env) : (checkPath(path) ?? checkLayout(paths));
    yield* at({ kind: "secret", index }, violation);
  }
}

/** For a variable whose value the user has not chosen together with its name. */
export function problemWithGivenName(name: string): string | undefined {
  return setByBash.test(name) ? "bash sets it itself; choose another name" : checkEnvName(name)?.[1];
}

export const problemWithValue = (value: string): string | undefined => checkWord(value)?.[1];

/** One file above the limit is enough to be refused, so a protocol need not spend time on parsing the rest. */
export function filesWorthParsing<Entry>(entries: readonly Entry[]): Entry[] {
  return entries.slice(0, limits.files + 1);
}

export function hasCommand(command: Command): boolean {
  return command.kind === "entrypoint" || (wordsOf(command)[0] ?? "").trim() !== "";
}

function at(field: LaunchField, violation: Violation | undefined): LaunchProblem[] {
  return violation ? [{ field, rule: violation[0], message: violation[1] }] : [];
}

/** Linux ends a string at a NUL, and half of a surrogate pair would reach the process as another character. */
function checkCharacters(text: string): Violation | undefined {
  if (text.includes("\0")) return ["badCharacter", "holds a NUL byte; remove it"];
  return /\p{Cs}/u.test(text) ? ["badCharacter", "holds half of a surrogate pair; remove it"] : undefined;
}

function checkWord(word: string): Violation | undefined {
  if (Buffer.byteLength(word) <= limits.wordBytes) return checkCharacters(word);
  return ["tooLong", `is above the limit of ${limits.wordBytes / 1024} KiB; put it in one of the job's files`];
}

function checkEnvName(name: string): Violation | undefined {
  const unexportable = "a shell cannot export this name";
  if (!envNamePattern.test(name))
    return ["malformedName", `${unexportable}; use letters, digits and _, and do not start with a digit`];
  if (name.length > limits.nameLength)
    return ["tooLong", `the name is too long; the limit is ${limits.nameLength} characters`];
  if (readOnlyInBash.test(name)) return ["reservedName", `${unexportable}, which is read-only in bash; choose another`];
  if (setByCreel.test(name))
    return ["reservedName", "Creel sets this variable in every container; choose another name"];
  return undefined;
}

function checkSecretVariable(name: string, env: LaunchSpec["env"]): Violation | undefined {
  if (setByBash.test(name)) return ["reservedName", `bash sets ${name} itself; give the secret another name`];
  return Object.hasOwn(env, name) ? ["nameClash", `${name} is in env too; remove one of the two`] : checkEnvName(name);
}

/** Work that asks YARN for Docker must not run on the host instead. */
function checkRuntime(name: string, value: string): Violation | undefined {
  if (name !== "YARN_CONTAINER_RUNTIME_TYPE" || value === "" || value === "default") return undefined;
  return ["containerRuntime", `cannot be ${quote(value)} for work that names no image`];
}

function checkTotalSize(words: readonly string[], env: LaunchSpec["env"]): Violation | undefined {
  // Each string also costs a pointer and an ending.
  const bytes = [...words, ...Object.entries(env).map((pair) => pair.join("="))].reduce(
    (sum, text) => sum + Buffer.byteLength(text) + 9,
    0,
  );
  if (bytes <= limits.launchBytes) return undefined;
  const limit = `${limits.launchBytes / 1024 ** 2} MiB`;
  return ["tooLarge", `and the command are together above the limit of ${limit}; put the large values in files`];
}

function checkPath(path: string): Violation | undefined {
  if (path.length > limits.nameLength) return ["tooLong", `is too long; the limit is ${limits.nameLength} characters`];
  const names = path.split("/");
  if (names.some((name) => name === "" || name === "." || name === ".."))
    return [
      "outsideFolder",
      `${quote(path)} must be a relative path inside the working folder, without "." or ".." parts`,
    ];
  if (names.some((name) => Buffer.byteLength(name) > limits.fileNameBytes))
    return ["tooLong", `is too long; a file's name may have at most ${limits.fileNameBytes} bytes`];
  return checkCharacters(path);
}

function checkSource(source: FileSource): Violation | undefined {
  if (source.kind === "output") return undefined;
  const location = source.kind === "http" ? source.url : "path" in source ? source.path : source.key;
  if (Buffer.byteLength(location) <= limits.sourceBytes) return checkCharacters(location);
  return ["tooLong", `is too long; the limit is ${limits.sourceBytes / 1024} KiB`];
}

function checkLayout(paths: readonly string[]): Violation | undefined {
  const seen = new Set<string>();
  for (const path of paths) {
    if (seen.has(path)) return ["pathClash", `two files are both named ${quote(path)}`];
    seen.add(path);
  }
  for (const path of paths) {
    for (let slash = path.indexOf("/"); slash !== -1; slash = path.indexOf("/", slash + 1)) {
      const parent = path.slice(0, slash);
      if (seen.has(parent)) return ["pathClash", `${quote(path)} lies inside the file ${quote(parent)}`];
    }
  }
  return undefined;
}
