import { invalid } from "../../model/errors.ts";
import type { FileSource } from "../../model/launch.ts";
import { quote } from "../../util/wording.ts";

const viaStore = "put the file in Creel's store (webhdfs:), or give an http(s): URL";
const alternatives: Record<string, string> = {
  viewfs: "name the file system that it is mounted from, as in hdfs://corp/path",
  wasb: `give the blob's https: URL with a SAS token, or put the file in Creel's store (webhdfs:)`,
  s3n: "write s3a: or s3: instead",
};
const families: Record<string, string> = {
  wasbs: "wasb",
  abfs: "wasb",
  abfss: "wasb",
};

/** A file's URL, in a job file or in YARN's local resources. Undefined for text that has no scheme. */
export function parseSourceUrl(url: string, modifiedAt: number | null = null): FileSource | undefined {
  const scheme =
    /^([a-z][a-z\d+.-]{1,30}):\//i.exec(url)?.[1]?.toLowerCase() ?? (/^file:/i.test(url) ? "file" : undefined);
  if (scheme === undefined) return undefined;
  // Hadoop gives every http: file the time 0, so that stands for any time.
  const time = modifiedAt !== null && modifiedAt > 0 ? modifiedAt : null;
  if (scheme === "s3" || scheme === "s3a") return parseS3Url(url, scheme, time);
  if (scheme === "http" || scheme === "https") {
    if (URL.canParse(url) && /^\w+:\/\/[^/]/.test(url))
      return { kind: "http", url: new URL(url).href, modifiedAt: time };
    throw invalid(`${quote(url.replace(/[?#].*/s, ""))} is not a whole URL`);
  }
  if (!["file", "hdfs", "webhdfs", "swebhdfs"].includes(scheme)) {
    const family = Object.hasOwn(families, scheme) ? (families[scheme] as string) : scheme;
    throw invalid(
      `${scheme}: sources are not supported; ${Object.hasOwn(alternatives, family) ? alternatives[family] : viaStore}`,
    );
  }
  // A URL parser would drop or rewrite some characters, and so name another file.
  const [, authority = "", encoded] = /^\w+:(?:\/\/([\w.:[\]-]*))?(\/(?!\/)[^?#\\\p{Cc}]+)$/u.exec(url) ?? [];
  const path = decodePath(encoded);
  if (path !== undefined && scheme === "hdfs") return { kind: "hdfs", authority: authority || null, path, modifiedAt };
  if (path !== undefined && scheme !== "file")
    return { kind: "webhdfs", authority: authority || null, secure: scheme === "swebhdfs", path, modifiedAt };
  if (path !== undefined && /^(localhost)?$/i.test(authority)) return { kind: "nodeFile", path, modifiedAt };
  const form = scheme === "file" ? "file:///absolute/path" : `${scheme}:///path or ${scheme}://host:port/path`;
  throw invalid(`${quote(url)} must be ${form}, with any of % ? # \\ percent-encoded`);
}

/** A refusal does not repeat the URL, in which Hadoop once took a key and its secret. */
function parseS3Url(url: string, scheme: string, modifiedAt: number | null): FileSource {
  const [, bucket, encoded] = /^\w+:\/\/([a-z\d][\w.-]{1,253}[a-z\d])\/([^?#\\]*)$/i.exec(url) ?? [];
  const key = decodePath(encoded);
  if (bucket === undefined || key === undefined) {
    throw invalid(
      `an ${scheme}: source must be ${scheme}://bucket/key, with no port or credentials, and any of % ? # \\ percent-encoded`,
    );
  }
  if (key === "" || key.endsWith("/"))
    throw invalid(`an ${scheme}: source cannot be a folder; name its files, or pack them into an archive`);
  // Some servers and proxies tidy such a path, and so would serve another key.
  if (
    key.split("/").some((part) => /^\.{0,2}$/.test(part)) ||
    /[\p{Cc}\p{Cs}]/u.test(key) ||
    new TextEncoder().encode(key).length > 1024
  )
    throw invalid(`an ${scheme}: key has at most 1,024 bytes, and no control character or empty, "." or ".." part`);
  return { kind: "s3", bucket, key, modifiedAt };
}

function decodePath(encoded: string | undefined): string | undefined {
  try {
    return encoded === undefined || /%(00|2f)/i.test(encoded) ? undefined : decodeURIComponent(encoded);
  } catch {
    return undefined;
  }
}

/** The last part of its path. A cache key has none, and nor have outputs. */
export function sourceName(source: FileSource): string {
  if (source.kind === "cache" || source.kind === "output") return "";
  const path = source.kind === "http" ? new URL(source.url).pathname : source.kind === "s3" ? source.key : source.path;
  const name = path.split("/").findLast((part) => part !== "") ?? "";
  return source.kind === "http" ? (decodePath(name) ?? name) : name;
}
