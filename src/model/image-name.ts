/** An image's name, with all that a short name leaves out filled in. */
export interface ImageName {
  /** A host, perhaps with a port. */
  registry: string;
  repository: string;
  /** `latest`, unless the name has another tag or only a digest. */
  tag: string | undefined;
  /** With both, the digest decides. */
  digest: string | undefined;
}

export const dockerHub = "docker.io";
export const digestPattern = /^sha256:[0-9a-f]{64}$/;

const hostPattern = /^(\[[0-9a-f:]+\]|[a-z0-9]([a-z0-9.-]*[a-z0-9])?)(:\d{1,5})?$/;
const partPattern = /^[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*$/;
const tagPattern = /^\w[\w.-]{0,127}$/;
const longestName = 255;

/** As `ImageName.registry` has it. Nothing, if the text is no host. */
export function registryNamed(text: string): string | undefined {
  const host = text.toLowerCase();
  if (["index.docker.io", "registry-1.docker.io"].includes(host)) return dockerHub;
  return hostPattern.test(host) && URL.canParse(`https://${host}`) ? host : undefined;
}

/** Reads a name as Docker does. A problem is in words that follow the name. */
export function parseImageName(text: string): ImageName | { problem: string } {
  if (text.length > 2 * longestName) return { problem: "is too long for an image's name" };
  if (/^[a-z-]+:\/\//i.test(text)) return { problem: "must have no scheme; write REGISTRY/NAME:TAG" };
  const [named = "", digest, ...more] = text.split("@");
  if (digest !== undefined && (more.length > 0 || !digestPattern.test(digest)))
    return { problem: 'must have "sha256:" and 64 hex digits after the @' };
  const [, path = named, tag] = /^(.*):([^:/]*)$/s.exec(named) ?? [];
  if (tag !== undefined && !tagPattern.test(tag))
    return { problem: "must have a tag of 1 to 128 letters, digits, _, . and -" };
  const [first = "", ...rest] = path.split("/");
  const hasRegistry = rest.length > 0 && (/[.:A-Z]/.test(first) || first === "localhost");
  const registry = hasRegistry ? registryNamed(first) : dockerHub;
  if (!registry) return { problem: "must begin with a registry's host, or with none" };
  const parts = hasRegistry ? rest : [first, ...rest];
  if (path.length > longestName) return { problem: "is too long for an image's name" };
  if (!parts.every((part) => partPattern.test(part)))
    return {
      problem: "must be an image's name in small letters, such as debian:12 or registry.example/team/train:1.4",
    };
  if (registry === dockerHub && parts.length === 1) parts.unshift("library");
  return { registry, repository: parts.join("/"), tag: tag ?? (digest ? undefined : "latest"), digest };
}

/** For a name that has been validated. */
export function imageNameOf(text: string): ImageName {
  const name = parseImageName(text);
  if ("problem" in name) throw new Error(`the image's name ${name.problem}`);
  return name;
}

/** Every spelling of one name gives the same text. */
export function formatImageName({ registry, repository, tag, digest }: ImageName): string {
  return `${registry}/${repository}${digest ? `@${digest}` : `:${tag}`}`;
}
