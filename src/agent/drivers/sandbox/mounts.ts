import { randomUUID } from "node:crypto";
import { readProcFile } from "../../node/processes.ts";

/** One line of an fstab. */
export interface Mount {
  source: string;
  target: string;
  type: string;
  options: string;
}

/** `mount --all` skips, in silence, a line whose source and target it finds mounted. No other mount has this source. */
const ownSource = `creel-${randomUUID().slice(0, 8)}`;

export function fresh(type: "proc" | "tmpfs" | "mqueue", target: string, ...options: string[]): Mount {
  return { source: ownSource, target, type, options: ["nosuid", "nodev", ...options].join() };
}

/** The machine's /dev/ptmx then makes its terminals here. */
export function freshTerminals(): Mount {
  return { source: ownSource, target: "/dev/pts", type: "devpts", options: "nosuid,newinstance,ptmxmode=666,mode=620" };
}

/** A folder that is missing at the target is made. */
export function bind(source: string, target: string): Mount {
  return { source, target, type: "none", options: "rbind,X-mount.mkdir" };
}

/** In a user namespace, a mount must keep `nosuid` and `nodev` if its source has them. */
export function bindReadOnly(source: string, target: string): Mount {
  return { source, target, type: "none", options: "rbind,X-mount.mkdir,ro,nosuid,nodev" };
}

export function coverFolder(target: string): Mount {
  return fresh("tmpfs", target, "mode=755", "size=1m");
}

/** Under `nodev`, not even root can open what takes the file's place. */
export function coverFile(target: string): Mount {
  return { source: "/dev/null", target, type: "none", options: "bind,nodev,nosuid" };
}

/** Only the mount is changed, and not its file system. */
export function remountReadOnly(target: string): Mount {
  return { source: ownSource, target, type: "none", options: "remount,bind,ro,nosuid,nodev,noexec" };
}

/** Nothing is synced, since the upper folder goes with its container. The first of `lower` is on top. */
export function overlay(
  target: string,
  { lower, upper, work }: { lower: readonly string[]; upper: string; work: string },
  inUserNamespace: boolean,
): Mount {
  const layers = [`lowerdir=${lower.join(":")}`, `upperdir=${upper}`, `workdir=${work}`];
  const options = ["nosuid", "nodev", "volatile", ...(inUserNamespace ? ["userxattr"] : []), ...layers].join();
  return { source: ownSource, target, type: "overlay", options };
}

/** The agent's own, perhaps only those of some types. */
export function mountPoints(types = /./): string[] {
  return mountsOf("self").flatMap(({ target, type }) =>
    types.test(type) ? target.replace(/\\(\d{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8))) : [],
  );
}

function mountsOf(pid: number | "self"): { target: string; type: string }[] {
  const lines = Buffer.from(readProcFile(pid, "mountinfo"), "latin1").toString().split("\n").filter(Boolean);
  return lines.map((line) => ({ target: line.split(" ")[4] ?? "", type: / - (\S+)/.exec(line)?.[1] ?? "" }));
}

/** As fstab and mountinfo both spell a path. */
const escaped = (text: string): string =>
  text.replace(/[ \t\n\\]/g, (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`);

export function fstabOf(mounts: readonly Mount[]): string {
  return mounts
    .map(({ source, target, type, options }) => `${escaped(source)} ${escaped(target)} ${type} ${options}\n`)
    .join("");
}

/** The first of these mounts that the process's namespace lacks, though `mount` has reported no error. */
export function skippedMount(mounts: readonly Mount[], pid: number): Mount | undefined {
  const targetsOf = (of: number | "self"): string[] => mountsOf(of).map(({ target }) => target);
  const [inside, outside] = [targetsOf(pid), targetsOf("self")];
  const count = (targets: string[], target: string): number =>
    targets.filter((each) => each === escaped(target)).length;
  const wanted = mounts.map(({ target }) => escaped(target));
  return mounts.find(({ target }) => count(inside, target) < count(outside, target) + count(wanted, target));
}
