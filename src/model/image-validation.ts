import { quote } from "../util/wording.ts";
import { type ImageSpec, isWithin, plainPath } from "./image.ts";
import { parseImageName } from "./image-name.ts";
import { limits } from "./limits.ts";

export type ImageField =
  { kind: "image" | "mounts" | "hostname" } | { kind: "mountSource" | "mountTarget" | "tmpfs"; index: number };

/** The runtime makes these, and a mount on them could mislead it. */
const systemFolders = ["/proc", "/sys", "/dev"];

/** Each message follows the field's name. */
export function* imageProblems({
  name,
  mounts,
  tmpfs = [],
  hostname,
}: ImageSpec): Generator<{ field: ImageField; message: string }> {
  const parsed = parseImageName(name);
  if ("problem" in parsed) yield { field: { kind: "image" }, message: parsed.problem };
  if (hostname !== undefined && !/^[a-z\d]([a-z\d_.-]{0,62}[a-z\d])?$/i.test(hostname))
    yield { field: { kind: "hostname" }, message: "must be a host name of at most 64 characters" };
  if (mounts.length + tmpfs.length > limits.mounts) {
    yield { field: { kind: "mounts" }, message: `has more than ${limits.mounts} mounts; mount a folder above them` };
    return;
  }
  const targets = new Set<string>();
  const problemWithTarget = (target: string): string | undefined => {
    const path = plainPath(target);
    const system = systemFolders.find((folder) => isWithin(path, folder));
    if (path === "/") return "cannot be /, which would hide the image";
    if (system) return `cannot be in ${system}, which the container has its own of`;
    if (targets.has(path)) return `is ${quote(path)} for two mounts; remove one`;
    targets.add(path);
    return undefined;
  };
  const found = [
    ...mounts.flatMap(({ source, target }, index) => [
      { field: { kind: "mountSource" as const, index }, message: problemWithPath(source) },
      { field: { kind: "mountTarget" as const, index }, message: problemWithPath(target) ?? problemWithTarget(target) },
    ]),
    ...tmpfs.map((target, index) => ({
      field: { kind: "tmpfs" as const, index },
      message: problemWithPath(target) ?? problemWithTarget(target),
    })),
  ];
  for (const { field, message } of found) if (message) yield { field, message };
}

function problemWithPath(path: string): string | undefined {
  if (!path.startsWith("/")) return "must be an absolute path, such as /data";
  if (Buffer.byteLength(path) >= limits.pathBytes)
    return `is too long; a path may have at most ${limits.pathBytes - 1} bytes`;
  if (/[\p{Cc}\p{Cs}]/u.test(path)) return "holds a control character; remove it";
  return path.split("/").includes("..") ? 'must have no ".." part' : undefined;
}
