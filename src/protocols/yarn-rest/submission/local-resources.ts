import { parseSourceUrl, sourceName } from "../../../config/job/sources.ts";
import { localResourcePath } from "../../../hadoop/yarn/launch-problems.ts";
import { unpackingOf } from "../../../hadoop/yarn/submissions.ts";
import type { FileSource, LaunchFile } from "../../../model/launch.ts";
import { filesWorthParsing } from "../../../model/launch-validation.ts";
import { limits } from "../../../model/limits.ts";
import { messageOf } from "../../../util/errors.ts";
import { quote } from "../../../util/wording.ts";
import type { Member } from "../wire/member.ts";

const anyInteger = { least: -Number.MAX_SAFE_INTEGER, most: Number.MAX_SAFE_INTEGER };

export function readLocalResources(member: Member): LaunchFile[] {
  return filesWorthParsing(member.entries()).map(([key, value]) => readLocalResource(localResourcePath(key), value));
}

function readLocalResource(path: string, member: Member): LaunchFile {
  const { resource, type, visibility, size, timestamp, pattern } = member.members([
    "resource",
    "type",
    "visibility",
    "size",
    "timestamp",
    "pattern",
  ]);
  const source = readSource(resource, timestamp.integer(anyInteger) ?? null);
  const isOwn = visibility.choice(["PUBLIC", "PRIVATE", "APPLICATION"]) === "APPLICATION";
  // YARN does not compare the size either.
  size.integer(anyInteger);
  const [kind, expression] = [type.choice(["FILE", "ARCHIVE", "PATTERN"]) ?? "FILE", pattern.text()];
  const unpack = pattern.read(() => unpackingOf(kind, sourceName(source), expression));
  if (unpack.kind !== "pattern" && !pattern.isEmpty)
    pattern.warn("was ignored: it applies only to a PATTERN that is a .jar");
  return { path, source, unpack, sha256: null, ...(isOwn && { ownFolders: true }) };
}

function readSource(member: Member, modifiedAt: number | null): FileSource {
  const url = member.word(limits.bodyBytes);
  const example = "such as webhdfs:///user/ana/app.jar or file:///shared/app.jar";
  if (url === undefined) throw member.wrong(`is missing; give a URL ${example}`);
  let source: FileSource | undefined;
  try {
    // A path without a scheme, such as the shared cache gives, means the default file system: Creel's store.
    source = parseSourceUrl(/^\/[^/]/.test(url) ? `webhdfs://${url}` : url, modifiedAt);
  } catch (error) {
    throw member.wrong(`is refused: ${messageOf(error)}`);
  }
  if (!source) throw member.wrong(`cannot be ${quote(url)}; give an absolute URL, ${example}`);
  return source;
}
