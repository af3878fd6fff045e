import { parseSourceUrl } from "../../config/job/sources.ts";
import { invalid, named } from "../../model/errors.ts";
import { type ImageMount, type ImageSpec, isInEveryImage } from "../../model/image.ts";
import { type ImageField, imageProblems } from "../../model/image-validation.ts";
import type { Command, FileSource, LaunchSpec } from "../../model/launch.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import type { HadoopToken } from "../security/token.ts";

const prefix = "YARN_CONTAINER_RUNTIME_";
const loginFile = ".creel-registry-login";
const loginTokenKind = "DOCKER_CLIENT_CREDENTIAL_TOKEN";

const honouredByBoth = ["IMAGE", "MOUNTS", "CONTAINER_HOSTNAME"];
const honoured = {
  RUNC: honouredByBoth,
  // The last only keeps an ended container for `docker inspect`, and YARN too ignores it by default.
  DOCKER: [...honouredByBoth, "TMPFS_MOUNTS", "CLIENT_CONFIG", "RUN_OVERRIDE_DISABLE", "DELAYED_REMOVAL"],
};

const sharedNetwork = "a container shares its node's network";
const usualRuntime = ["runc", "Creel runs runc, and gives a container the GPUs that it asks for as yarn.io/gpu"];
/** The one value of each, if there is one, that asks for what Creel does anyway, and why no other is taken. */
const fixed = new Map([
  ["CONTAINER_NETWORK", ["host", sharedNetwork]],
  ["PORTS_MAPPING", ["", sharedNetwork]],
  ["CONTAINER_PID_NAMESPACE", ["", "a container sees only its own processes"]],
  ["RUN_PRIVILEGED_CONTAINER", ["false", "an image gives a job no more rights than it has without one"]],
  ["SERVICE_MODE", ["false", "a container runs as its job's account, whatever the image's USER"]],
  ["RUNTIME", usualRuntime],
  ["CONTAINER_RUNTIME", usualRuntime],
  ["YARN_SYSFS_ENABLE", ["false", "Creel has no YARN services, whose description that would mount"]],
  ["LOCAL_RESOURCE_MOUNTS", ["", "a local resource cannot be mounted, and is in the working folder"]],
]);

/** The launch for a ContainerLaunchContext, in an image if its variables ask for one. A refusal begins with a variable's name. */
export function yarnLaunch(
  words: readonly string[],
  env: LaunchSpec["env"],
  files: LaunchSpec["files"],
): Pick<LaunchSpec, "command" | "env" | "files" | "image" | "isYarn"> {
  // YARN joins the words with spaces, and adds no quoting.
  const launch = { command: { kind: "yarn", text: words.join(" ") } as const, env, files };
  const written = env[`${prefix}TYPE`] ?? "";
  const stray = [`${prefix}DOCKER_IMAGE`, `${prefix}RUNC_IMAGE`].find((name) => env[name]?.trim());
  // A YARN cluster can have a default type, so a job that comes from one may expect its image without this.
  if (written === "" && stray)
    throw invalid(
      `${stray} needs ${prefix}TYPE; set that to ${stray.includes("RUNC") ? "runc" : "docker"} to run in the image, or to default to run on the host`,
    );
  if (written === "" || written === "default") return launch;
  const type = written.trim().toUpperCase();
  if (type !== "DOCKER" && type !== "RUNC")
    throw invalid(`${prefix}TYPE cannot be ${quote(written)}; write docker, runc or default`);

  const nameOf = (setting: string): string => `${prefix}${type}_${setting}`;
  const settings = readSettings(env, type);
  const read = <Value>(setting: string, parse: (text: string) => Value): Value | undefined => {
    const text = settings.get(setting);
    return text === undefined ? undefined : named(nameOf(setting), () => parse(text));
  };
  const name = settings.get("IMAGE");
  if (!name) throw invalid(`${nameOf("IMAGE")} is missing; name the image, or leave out ${prefix}TYPE`);
  const source = read("CLIENT_CONFIG", readLoginSource);
  const image: ImageSpec = {
    name,
    mounts: read("MOUNTS", (text) => itemsOf(text).map(readMount))?.filter((mount) => !isInEveryImage(mount)) ?? [],
    tmpfs: read("TMPFS_MOUNTS", (text) => itemsOf(text).map(readTmpfs)),
    hostname: settings.get("CONTAINER_HOSTNAME"),
    ...(source && { loginFile, hidesLoginFile: true }),
  };
  for (const { field, message } of imageProblems(image)) throw invalid(`${nameOf(subjectOf(field, image))} ${message}`);
  const entryPoint = read("RUN_OVERRIDE_DISABLE", (text) => entryPointOf(text, words, env));
  return {
    command: entryPoint ?? launch.command,
    ...(entryPoint && { isYarn: true }),
    env,
    files: source ? [...files, { path: loginFile, source, unpack: { kind: "none" }, sha256: null }] : files,
    image,
  };
}

/** Those that are not empty, by their last words. As in YARN, the other type's variables mean nothing. */
function readSettings(env: LaunchSpec["env"], type: keyof typeof honoured): Map<string, string> {
  const settings = new Map<string, string>();
  for (const [name, text] of Object.entries(env)) {
    const [, owner, setting] = /^YARN_CONTAINER_RUNTIME_(?:(DOCKER|RUNC)_)?(.*)$/s.exec(name) ?? [];
    const value = text.trim();
    if (setting === undefined || name === `${prefix}TYPE` || value === "" || (owner ?? type) !== type) continue;
    const [only, why] = fixed.get(setting) ?? [];
    if (owner && honoured[type].includes(setting)) settings.set(setting, value);
    else if (!why) throw invalid(`${quote(name)} is not supported; check its spelling, or leave it out`);
    else if (value.toLowerCase() !== only) throw invalid(`${name} cannot be ${quote(value)}: ${why}; leave it out`);
  }
  return settings;
}

function itemsOf(list: string): string[] {
  if (list.split(",", limits.mounts + 1).length > limits.mounts)
    throw invalid(`has more than ${limits.mounts} mounts; mount a folder above them`);
  return list
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

function readMount(item: string): ImageMount {
  const [, source, target, mode = "rw"] = /^([^:]+):([^:]+)(?::([^:]+))?$/.exec(item) ?? [];
  const refuse = (why: string): Error => invalid(`cannot have ${quote(item)}: ${why}`);
  if (/(shared|slave|private)$/.test(mode)) throw refuse("propagation options are not supported; write ro or rw");
  if (!source || !target || !/^r[ow]$/i.test(mode))
    throw refuse("write SOURCE:TARGET, perhaps with :ro or :rw, and commas between mounts");
  if (!source.startsWith("/"))
    throw refuse("its source must be an absolute path; a local resource is in the working folder already");
  return { source, target, readOnly: mode.toLowerCase() === "ro" };
}

function readTmpfs(item: string): string {
  if (!item.includes(":")) return item;
  throw invalid(`cannot have ${quote(item)}: options are not supported; write the folder alone`);
}

/** YARN's clients can put a registry's login among the credentials. Without an image it is only passed on. */
export function refuseLoginTokens(
  { image }: Pick<LaunchSpec, "image">,
  tokens: Iterable<HadoopToken | undefined>,
): void {
  if (!image || ![...tokens].some((token) => token?.kind === loginTokenKind)) return;
  throw invalid(
    `a registry's login in the credentials (${loginTokenKind}) is not supported; ` +
      `leave it out, and name a config.json in ${prefix}DOCKER_CLIENT_CONFIG`,
  );
}

/** A path without a scheme means the default file system: Creel's store. */
function readLoginSource(url: string): FileSource {
  const source = named("is refused:", () => parseSourceUrl(/^\/[^/]/.test(url) ? `webhdfs://${url}` : url));
  // The value is not repeated, since it may be the login itself.
  if (!source) throw invalid("must be the URL of a Docker config.json, such as webhdfs:///user/ana/config.json");
  return source;
}

/** YARN hands the words to Docker with commas between them, so a comma parts them too. */
function entryPointOf(flag: string, words: readonly string[], env: LaunchSpec["env"]): Command | undefined {
  if (flag.toLowerCase() === "false") return undefined;
  if (flag.toLowerCase() !== "true") throw invalid("must be true or false");
  for (const text of [...words, ...Object.values(env)]) {
    const [placeholder] = /<(LOG_DIR|CPS|ADD_OPENS)>|\{\{[A-Z_]+\}\}/.exec(text) ?? [];
    if (placeholder)
      throw invalid(
        `runs the image's entry point, for which ${quote(placeholder)} is not expanded; leave one of them out`,
      );
  }
  return { kind: "entrypoint", args: words.join(",").split(",").filter(Boolean) };
}

function subjectOf(field: ImageField, { mounts, tmpfs = [] }: ImageSpec): string {
  switch (field.kind) {
    case "image":
      return "IMAGE";
    case "hostname":
      return "CONTAINER_HOSTNAME";
    case "mounts":
      return "MOUNTS, with the tmpfs mounts,";
    case "mountSource":
      return `MOUNTS has the source ${quote(mounts[field.index]?.source ?? "")}, which`;
    case "mountTarget":
      return `MOUNTS has the target ${quote(mounts[field.index]?.target ?? "")}, which`;
    case "tmpfs":
      return `TMPFS_MOUNTS has ${quote(tmpfs[field.index] ?? "")}, which`;
  }
}
