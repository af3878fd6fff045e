import { invalid } from "../../model/errors.ts";
import type { Groups } from "../../model/groups.ts";
import { getOrAdd } from "../../util/collections/maps.ts";
import { controlCharacter, printable } from "../../util/wording.ts";
import { readTextFile } from "../reader/text-file.ts";
import type { Configuration } from "./configuration.ts";
import { abbreviateList, badValue, describeSetting, type ImportReport, listOf } from "./setting.ts";
import { canNameGroup, canNameUser } from "./user-lists.ts";

/** Who is in which group. Hadoop asks the system or a directory, so its own files have little of that. */

export interface Person {
  /** Missing where the person stands for all whom nothing names. */
  user?: string;
  primaryGroup?: string;
  /** In Hadoop's order, with the primary one first. */
  groups: readonly string[];
}

export interface Members {
  people: Map<string, Person>;
  /** The groups that core-site.xml itself gives to users. */
  mapped: string[];
  /** Whether `people` has more than that. */
  hasFile: boolean;
}

export const askForMembers = "import again with --groups <(getent passwd; getent group)";

export function readMembers(conf: Configuration, path: string | undefined, report: ImportReport): Members {
  const people = path === undefined ? new Map<string, Person>() : readMembersFile(path, report);
  const overrides = readStaticMapping(conf, report);
  for (const [user, groups] of overrides) people.set(user, { user, primaryGroup: groups[0], groups });
  for (const user of people.keys()) if (!canNameUser(user)) people.delete(user);
  const mapped = [...overrides].flatMap(([user, groups]) => (people.has(user) ? groups.filter(canNameGroup) : []));
  return { people, mapped, hasFile: path !== undefined };
}

/** As in `ana=data,staff;bo=`. It takes the place of whatever the system says of those users. */
function readStaticMapping(conf: Configuration, report: ImportReport): Map<string, string[]> {
  const setting = conf.take("hadoop.user.group.static.mapping.overrides");
  const overrides = new Map<string, string[]>();
  if (!setting) return overrides;
  const padded: string[] = [];
  for (const entry of setting.value.split(";").filter((each) => each.trim() !== "")) {
    const [user, list = "", extra] = entry.split("=");
    if (!user || extra !== undefined) throw badValue(setting, "must be a list such as ana=data,staff;bo=ops");
    const groups = list.split(",").filter(Boolean);
    padded.push(...[user, ...groups].filter((name) => name !== name.trim() && name.trim() !== ""));
    if (user === user.trim()) overrides.set(user, groups);
  }
  if (padded.length > 0)
    report.warn(
      `${describeSetting(setting)}: Hadoop keeps the white space around ${abbreviateList(padded.map((name) => name.trim()))}, so that entry had no effect, and has none here`,
    );
  return overrides;
}

/** Takes the lines of `getent passwd`, `getent group` and `hdfs groups`, in any order. */
function readMembersFile(path: string, report: ImportReport): Map<string, Person> {
  const [groupsById, primaryIds] = [new Map<string, string>(), new Map<string, string>()];
  const [listed, resolved] = [new Map<string, string[]>(), new Map<string, string[]>()];
  for (const [index, text] of readTextFile(path).split("\n").entries()) {
    const line = text.trim();
    if (line === "" || line.startsWith("#")) continue;
    if (controlCharacter.test(line.replaceAll("\t", " ")))
      throw invalid(`${printable(path)} line ${index + 1}: has a control character, such as a terminal's colour code`);
    const fields = line.split(":").map((field) => field.trim());
    const [name = "", second = "", id = "", fourth = ""] = fields;
    if (fields.length === 2 && name !== "" && !second.includes(",")) resolved.set(name, second.match(/\S+/g) ?? []);
    else if (fields.length === 7 && /^\d+$/.test(fourth)) getOrAdd(primaryIds, name, () => fourth);
    else if (fields.length === 4 && /^\d+$/.test(id)) {
      getOrAdd(groupsById, id, () => name);
      for (const user of listOf({ value: fourth })) getOrAdd(listed, user, () => []).push(name);
    } else
      throw invalid(
        `${printable(path)} line ${index + 1}: must be a line of getent group (data:x:1001:ana,bo), getent passwd or hdfs groups (ana : data staff)`,
      );
  }
  if (groupsById.size + resolved.size === 0)
    throw invalid(`${printable(path)}: has no groups; give it the output of getent group, or of hdfs groups`);
  if (groupsById.size > 0 && primaryIds.size === 0)
    report.warn(
      `${printable(path)}: has no lines of getent passwd, so no user is in their primary group, and jobs that need it will fail`,
    );
  const people = new Map<string, Person>();
  for (const user of new Set([...primaryIds.keys(), ...listed.keys(), ...resolved.keys()])) {
    const primaryGroup = resolved.get(user)?.[0] ?? groupsById.get(primaryIds.get(user) ?? "");
    const others = resolved.get(user) ?? listed.get(user) ?? [];
    people.set(user, { user, primaryGroup, groups: [...new Set([primaryGroup ?? [], others].flat())] });
  }
  return people;
}

/** The `groups` of creel.yaml: those that its lists name, and those of core-site.xml. */
export function toGroups({ people, mapped, hasFile }: Members, named: Iterable<string>, report: ImportReport): Groups {
  const needed = new Set(named);
  const groups = new Map([...needed, ...mapped].map((group) => [group, [] as string[]]));
  for (const [user, person] of people) for (const group of person.groups) groups.get(group)?.push(user);
  const empty = [...needed].filter((group) => groups.get(group)?.length === 0);
  const partial = hasFile ? [] : [...needed].filter((group) => groups.get(group)?.length);
  const fix = hasFile
    ? "add them to that file, and import again"
    : `on the ResourceManager's machine, ${askForMembers}`;
  if (empty.length > 0)
    report.warn(
      `${hasFile ? "the file of --groups has" : "Hadoop's files have"} no members of ${abbreviateList(empty)}, so their jobs will fail or go to another queue; ${fix}, or list them under groups`,
    );
  if (partial.length > 0)
    report.warn(
      `the members of ${abbreviateList(partial)} are only those of core-site.xml's static mapping; if the system or LDAP has more, ${askForMembers}`,
    );
  return Object.fromEntries(groups);
}
