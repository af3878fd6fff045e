import { formatImageName, imageNameOf } from "./image-name.ts";
import { formatBytes } from "./resources.ts";

/** The image that a container runs in, and what else it sees there. */
export interface ImageSpec {
  /** As the user wrote it. */
  name: string;
  /** The user's secret that has the login for the registry. */
  secret?: string;
  /** Or the path in the working folder at which the launch's files may have it. */
  loginFile?: string;
  /** That file is removed before the command starts. */
  hidesLoginFile?: true;
  /** The tag is looked up for this container, though its application has a digest for it. */
  resolvesAgain?: true;
  mounts: ImageMount[];
  /** Paths in the image that get an empty file system in memory. */
  tmpfs?: string[];
  hostname?: string;
  /** Any command starts in the image's WORKDIR, if it has one, and not only its entry point. */
  usesWorkdir?: true;
}

/** What every user may see of an application's or a container's image. */
export interface ImageInUse {
  readonly name: string;
  /** Null until a node has looked the tag up. */
  readonly digest: string | null;
}

export interface ImageMount {
  /** On the node. */
  source: string;
  target: string;
  readOnly: boolean;
}

/** One of the agent's --allow-mount. It covers all below the path too. */
export interface AllowedMount {
  path: string;
  readOnly: boolean;
}

/** What a node says of running images. */
export interface ImageSupport {
  /** Why it runs none. */
  problem: string | null;
  mounts: AllowedMount[];
  /** Empty for any. */
  registries: string[];
  /** It has a CDI file for its GPUs. */
  hasGpus: boolean;
}

export const noImages = (problem: string): ImageSupport => ({ problem, mounts: [], registries: [], hasGpus: false });

/** The part of an `ImageSpec` that decides which nodes can run it. */
export interface ImageNeeds {
  registry: string;
  mounts: AllowedMount[];
  hasGpus: boolean;
}

/** An image that a node is pulling for an application. The bytes are those of the layers that it lacks. */
export interface ImagePull {
  image: string;
  doneBytes: number;
  totalBytes: number;
  /** A fault of the registry or the network that is being waited out. */
  problem?: string;
}

export function describePull({ image, node, doneBytes, totalBytes, problem }: ImagePull & { node: string }): string {
  if (problem) return `node ${node} cannot get ${image} yet: ${problem}`;
  if (doneBytes >= totalBytes) return `unpacking ${image} on node ${node}`;
  return `pulling ${image} on node ${node}: ${Math.floor((100 * doneBytes) / totalBytes)}% of ${formatBytes(totalBytes)}`;
}

/** Both paths are absolute and in their plainest form. */
export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder === "/" ? folder : `${folder}/`);

/** Without doubled or trailing slashes and `.` parts. */
export const plainPath = (path: string): string =>
  `/${path
    .split("/")
    .filter((part) => part !== "" && part !== ".")
    .join("/")}`;

/** Guides for Docker advise these mounts. Creel provides each, the first two with only the job's own account added. */
export function isInEveryImage({ source, target, readOnly }: ImageMount): boolean {
  const provided = [
    "/etc/passwd",
    "/etc/group",
    ...(readOnly ? ["/etc/hosts", "/etc/resolv.conf", "/sys/fs/cgroup"] : []),
  ];
  return source === target && provided.includes(source);
}

/** The same for every spelling of the name. */
export const imageKeyOf = ({ name }: Pick<ImageSpec, "name">): string => formatImageName(imageNameOf(name));

export function imageNeedsOf({ name, mounts }: ImageSpec, gpus: number): ImageNeeds {
  return {
    registry: imageNameOf(name).registry,
    mounts: mounts.map(({ source, readOnly }) => ({ path: plainPath(source), readOnly })),
    hasGpus: gpus > 0,
  };
}

/** Why these do not allow the mount, in words that follow "it". */
export function mountRefusal({ path, readOnly }: AllowedMount, allowed: readonly AllowedMount[]): string | undefined {
  const covering = allowed.filter((each) => isWithin(path, each.path));
  if (covering.length === 0) return `has no --allow-mount for ${path}`;
  // The narrowest rule decides, so that one folder of a writable disk can be kept read-only.
  const longest = Math.max(...covering.map((each) => each.path.length));
  const closed = [
    ...covering.filter((each) => each.path.length === longest),
    ...allowed.filter((each) => isWithin(each.path, path)),
  ].find((each) => each.readOnly);
  return closed && !readOnly ? `allows only read-only mounts of ${closed.path}` : undefined;
}

/** Why the node cannot run the image, in words that follow "it". */
export function imageRefusal(needs: ImageNeeds, support: ImageSupport | undefined): string | undefined {
  if (!support) return "has not said that it runs images";
  if (support.problem !== null) return `runs no images (${support.problem})`;
  if (support.registries.length > 0 && !support.registries.includes(needs.registry))
    return `has no --allow-registry for ${needs.registry}`;
  if (needs.hasGpus && !support.hasGpus) return "has no CDI file for its GPUs";
  return needs.mounts.map((mount) => mountRefusal(mount, support.mounts)).find(Boolean);
}

/** `SOURCE`, `SOURCE:TARGET`, and either with `:ro` or `:rw`, from a flag or a form, as an entry of job.yaml's `mounts`. */
export function parseMountWord(word: string): { source: string; target?: string; readOnly?: boolean } {
  const [, paths = word, mode] = /^(.*):(ro|rw)$/is.exec(word) ?? [];
  const [, source = paths, target] = /^([^:]*):(.*)$/s.exec(paths) ?? [];
  return { source, ...(target !== undefined && { target }), ...(mode?.toLowerCase() === "ro" && { readOnly: true }) };
}
