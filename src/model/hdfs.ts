import { quote } from "../util/wording.ts";
import { invalid } from "./errors.ts";
import { describeSource, type LaunchSpec } from "./launch.ts";

/** By the name in an `hdfs:` URL, in small letters: the origins at which its NameNodes serve WebHDFS. */
export type HdfsMap = Record<string, string[]>;

export const nameNodePorts = { rpc: 8020, http: 9870, https: 9871 } as const;

/** Spark leaves the port out of a name, and MapReduce adds the usual one, to a name service too. */
export function nameNodesOf(map: HdfsMap, authority: string | null): string[] | undefined {
  if (authority === null) return Object.keys(map).length === 1 ? Object.values(map)[0] : undefined;
  const name = authority.toLowerCase();
  const host = name.replace(/:\d+$/, "");
  const key = [name, name === host ? `${host}:${nameNodePorts.rpc}` : host].find((each) => Object.hasOwn(map, each));
  return key === undefined ? undefined : map[key];
}

export function whyUnmapped(map: HdfsMap, authority: string | null): string {
  const names = Object.keys(map);
  if (authority === null && names.length > 0)
    return `creel.yaml has more than one HDFS; name one, as in hdfs://${names[0]}/path`;
  const name = authority?.toLowerCase().replace(new RegExp(`:${nameNodePorts.rpc}$`), "") ?? "NAME";
  const entry = `${name.includes(":") ? JSON.stringify(name) : name}: [http://NAMENODE:${nameNodePorts.http}]`;
  const line = names.length > 0 ? `\`${entry}\` under hdfs` : `\`hdfs: { ${entry} }\``;
  return `the cluster does not know this HDFS; add ${line} in creel.yaml, with each NameNode's web address, and run \`creel config reload\``;
}

/** About the first `hdfs:` file that no node could fetch. */
export function problemWithHdfsFiles({ files }: LaunchSpec, map: HdfsMap): string | undefined {
  for (const { source } of files) {
    if (source.kind === "hdfs" && !nameNodesOf(map, source.authority))
      return `${quote(describeSource(source))}: ${whyUnmapped(map, source.authority)}`;
  }
  return undefined;
}

export function requireHdfsFiles(launch: LaunchSpec, map: HdfsMap): void {
  const problem = problemWithHdfsFiles(launch, map);
  if (problem) throw invalid(problem);
}
