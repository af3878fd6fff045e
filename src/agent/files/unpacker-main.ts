import { createHash } from "node:crypto";
import { createReadStream, mkdirSync, readlinkSync, renameSync } from "node:fs";
import { join } from "node:path";
import { formatOf, unpack } from "./archives.ts";
import { contentOf, membersOf, writeManifest } from "./manifest.ts";
import { performOneTask } from "./subprocess.ts";
import type { UnpackResult, UnpackTask } from "./unpacker.ts";
import { zipMembersDigest } from "./zip.ts";

async function perform({ archive, entryFolder, pattern, known }: UnpackTask): Promise<UnpackResult> {
  const listed = (await formatOf(archive)) === "zip" ? await zipMembersDigest(archive) : undefined;
  if (listed !== undefined && known.includes(listed)) return { members: listed };
  const content = contentOf(entryFolder);
  mkdirSync(content);
  if (pattern) {
    const expression = (await import("re2js")).RE2JS.compile(pattern.pattern);
    await unpack(archive, content, (name) => name !== pattern.jarName && expression.matches(name));
    renameSync(archive, join(content, pattern.jarName));
  } else {
    await unpack(archive, content);
  }
  return { members: listed ?? (await treeDigest(content)), bytes: writeManifest(entryFolder) };
}

/** A tar lists no checksums, so its members can be recognised only by reading them. */
async function treeDigest(root: string): Promise<string> {
  const hash = createHash("sha256");
  const members = [...membersOf(root)];
  // Times are no part of a member, except that Python compares a source's with the one in its compiled file.
  const hasBytecode = members.some(([name]) => name.endsWith(".pyc"));
  for (const [name, found] of members) {
    if (hasBytecode && name.endsWith(".py")) hash.update(String(found.mtimeMs));
    const path = join(root, name);
    hash.update(JSON.stringify([name, found.isFile() ? found.size : found.isSymbolicLink() && readlinkSync(path)]));
    if (found.isFile()) for await (const chunk of createReadStream(path)) hash.update(chunk);
  }
  return hash.digest("hex");
}

performOneTask(perform);
