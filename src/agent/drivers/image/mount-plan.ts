import { isWithin } from "../../../model/image.ts";
import { quote } from "../../../util/wording.ts";
import type { ImageTree } from "./image-tree.ts";
import { cgroupRoot, type Runtime } from "./runtime.ts";

/** An entry of `mounts` in runc's config.json. */
export interface RuntimeMount {
  destination: string;
  type: string;
  source: string;
  options: string[];
}

/** The recursive options only add to what a mount has. With the plain ones, runc would take its `ro` or `noexec` away. */
export const bindOf = (source: string, destination: string, ...options: string[]): RuntimeMount => ({
  destination,
  type: "bind",
  source,
  options: ["rbind", "rnosuid", "rnodev", ...options],
});

export const tmpfsAt = (destination: string): RuntimeMount => made("tmpfs", destination, "nodev", "mode=1777");

function made(type: string, destination: string, ...options: string[]): RuntimeMount {
  return { destination, type, source: type, options: ["nosuid", ...options] };
}

function systemMounts({ isRootless }: Runtime, cgroupView: string | undefined): RuntimeMount[] {
  return [
    made("proc", "/proc", "nodev", "noexec"),
    made("tmpfs", "/dev", "mode=755", "size=64m"),
    made("devpts", "/dev/pts", "noexec", "newinstance", "ptmxmode=666", "mode=620"),
    tmpfsAt("/dev/shm"),
    made("mqueue", "/dev/mqueue", "nodev", "noexec"),
    // A user namespace may mount sysfs only with a network of its own.
    isRootless ? bindOf("/sys", "/sys", "rnoexec", "rro") : made("sysfs", "/sys", "nodev", "noexec", "ro"),
    // The JVM and others size themselves by it.
    cgroupView ? bindOf(cgroupView, cgroupRoot, "rnoexec", "rro") : made("cgroup", cgroupRoot, "nodev", "noexec", "ro"),
  ];
}

/**
 * Where each mount goes in the image. runc makes missing targets, and enters the working folder, with its own rights. So
 * where those are more than the job's, no target may lie in a folder of the node's, whose links a job can change meanwhile.
 */
export class MountPlan {
  readonly #tree: ImageTree;
  readonly #isGuarded: boolean;
  readonly #system: RuntimeMount[];
  readonly #added: RuntimeMount[] = [];

  constructor(runtime: Runtime, tree: ImageTree, isGuarded: boolean, cgroupView?: string) {
    this.#tree = tree;
    this.#isGuarded = isGuarded;
    this.#system = systemMounts(runtime, cgroupView);
    for (const path of ["/proc", "/dev", "/sys"])
      if (tree.resolve(path) !== path) throw new Error(`${path} is a link in the image, and has to be a folder`);
  }

  /** Outer ones come first. */
  get mounts(): RuntimeMount[] {
    return [...this.#system, ...this.#added.toSorted((a, b) => a.destination.length - b.destination.length)];
  }

  /** Only the operator's own may be in /dev, where runc opens terminals with its rights. */
  add(mount: RuntimeMount, isOperators = false): void {
    const destination = this.locate(mount.destination).path;
    const clash = this.#clashWith({ ...mount, destination }, isOperators && destination === mount.destination);
    if (clash) throw new Error(`nothing can be mounted on ${quote(mount.destination)}, which ${clash}`);
    this.#added.push({ ...mount, destination });
  }

  /** For a file that the job's own mounts may provide instead. */
  addUnlessCovered(mount: RuntimeMount): void {
    const { path, isInImage } = this.locate(mount.destination);
    if (isInImage && !this.#tree.stat(path)?.isDirectory()) this.add(mount);
  }

  /** A path is safe when no job can change where it leads. */
  locate(wanted: string): { path: string; isInImage: boolean; isSafe: boolean } {
    const targets = [...this.#system, ...this.#added].map(({ destination }) => destination);
    const path = this.#tree.resolve(wanted, targets);
    const isInImage = !targets.some((target) => isWithin(path, target));
    return { path, isInImage, isSafe: isInImage || this.#added.some(({ destination }) => destination === path) };
  }

  #clashWith({ destination, type }: RuntimeMount, mayBeDevice: boolean): string | undefined {
    if (destination === "/" || destination.split("/").includes("..")) return "leads to the image's root or above it";
    const system = ["/proc", "/sys", ...(mayBeDevice ? [] : ["/dev"])].find((folder) => isWithin(destination, folder));
    if (system) return `leads into ${system}`;
    for (const other of this.#added) {
      if (other.destination === destination) return "has a mount already";
      if (!this.#isGuarded) continue;
      const cause = "and one mount may be inside another only where jobs have all of the agent's rights";
      if (other.type === "bind" && isWithin(destination, other.destination))
        return `lies in the mount on ${quote(other.destination)}, ${cause}`;
      if (type === "bind" && isWithin(other.destination, destination))
        return `holds the mount on ${quote(other.destination)}, ${cause}`;
    }
    return undefined;
  }
}
