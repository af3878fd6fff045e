import { constants, mkdirSync, writeFileSync } from "node:fs";
import { open, readlink, realpath, stat } from "node:fs/promises";
import { join } from "node:path";
import { type AllowedMount, type ImageMount, isWithin, mountRefusal } from "../../../model/image.ts";
import { codeOf, messageOf } from "../../../util/errors.ts";
import { quote } from "../../../util/wording.ts";
import { probeCommand } from "../../node/faults/probe-command.ts";
import type { RunAsAccount } from "../../node/run-as.ts";
import { bind, fstabOf } from "../sandbox/mounts.ts";
import { bindOf, type RuntimeMount } from "./mount-plan.ts";
import { inSandboxFolder, parts, type Runtime } from "./runtime.ts";

/** O_PATH, which Node does not name. It opens no device and waits for no pipe. */
const pathOnly = 0o10000000;

export interface MountRules {
  allowed: readonly AllowedMount[];
  /** Creel's own files, which no mount may show. */
  hidden: Iterable<string>;
}

interface CheckedMount extends ImageMount {
  /** Without links. */
  path: string;
  isFolder: boolean;
  /** Its device and inode. */
  identity: string;
}

const identityOf = ({ dev, ino }: { dev: bigint; ino: bigint }): string => `${dev} ${ino}`;
const realOrAsGiven = (path: string): Promise<string> => realpath(path).catch(() => path);

/** Throws unless the agent allows each mount, and the job's account could reach it without an image. */
export async function checkMounts(
  mounts: readonly ImageMount[],
  rules: MountRules,
  account: RunAsAccount | undefined,
): Promise<CheckedMount[]> {
  if (mounts.length === 0) return [];
  const allowed = await Promise.all(
    rules.allowed.map(async (each) => ({ ...each, path: await realOrAsGiven(each.path) })),
  );
  const hidden = await Promise.all([...rules.hidden].map(realOrAsGiven));
  const check = async (mount: ImageMount): Promise<CheckedMount> => {
    const refuse = (cause: string): Error => new Error(`cannot mount ${quote(mount.source)}: ${cause}`);
    // First, so that no message tells of what the job may not see.
    const seen = account && (await probeCommand([...account.prefix, "stat", "-L", "-c", "%d %i", "--", mount.source]));
    if (seen?.problem) throw refuse("this node has no such path that the job's account may reach");
    const found = await look(mount.source).catch((error) => {
      throw refuse(codeOf(error) === "ENOENT" ? "this node has no such path" : messageOf(error));
    });
    const isLink = found.path !== mount.source;
    const refusal = mountRefusal({ ...mount, path: found.path }, allowed);
    if (refusal) throw refuse(`${isLink ? `it leads to ${quote(found.path)}, and ` : ""}the agent ${refusal}`);
    if (hidden.some((path) => isWithin(path, found.path) || isWithin(found.path, path)))
      throw refuse("that would show Creel's own files; mount a folder beside them");
    if (seen && seen.stdout.trim() !== found.identity) throw refuse("it has changed while it was being checked");
    return { ...mount, ...found };
  };
  const checked = [];
  for (const mount of mounts) checked.push(await check(mount));
  return checked;
}

/** The path and the identity are read from one open file, so they cannot be of two different things. */
async function look(source: string): Promise<Omit<CheckedMount, keyof ImageMount>> {
  // Only an open for a folder wakes an automounter.
  const file = await open(source, pathOnly | constants.O_DIRECTORY).catch(() => open(source, pathOnly));
  try {
    const stats = await file.stat({ bigint: true });
    const path = await readlink(`/proc/self/fd/${file.fd}`);
    return { path, isFolder: stats.isDirectory(), identity: identityOf(stats) };
  } finally {
    await file.close();
  }
}

/**
 * Mounts each source in the sandbox's bundle, and then makes sure that it is the one that was checked. From there runc
 * takes it by a path that no job can change.
 */
export async function stageMounts(
  mounts: readonly CheckedMount[],
  runtime: Runtime,
  { init, bundle }: { init: number; bundle: { inside: string; outside: string } },
): Promise<RuntimeMount[]> {
  if (mounts.length === 0) return [];
  const staged = mounts.map((mount, index) => ({ ...mount, name: `mount-${index}` }));
  for (const { isFolder, name } of staged)
    if (isFolder) mkdirSync(join(bundle.outside, name));
    else writeFileSync(join(bundle.outside, name), "");
  const table = staged.map(({ path, name }) => bind(path, inSandboxFolder(join(parts.bundle, name))));
  writeFileSync(join(bundle.outside, "fstab"), fstabOf(table));
  const { problem } = await probeCommand([...runtime.enter(init), ...runtime.mountAll(join(parts.bundle, "fstab"))]);
  if (problem) throw new Error(`cannot make its mounts: ${problem}`);
  for (const { source, name, identity } of staged)
    if (identityOf(await stat(join(bundle.outside, name), { bigint: true })) !== identity)
      // The sandbox may be older than a mount of the node's. With a code, the job is tried again.
      throw Object.assign(new Error(`cannot mount ${quote(source)}: it has changed since it was checked`), {
        code: "ESANDBOX",
      });
  // A mount that arrives later would be writable, so none does below one that is read-only.
  return staged.map(({ name, target, readOnly }) =>
    bindOf(join(bundle.inside, name), target, ...(readOnly ? ["rro", "rprivate"] : ["rslave"])),
  );
}
