import { groupIn } from "../../model/groups.ts";
import { limits } from "../../model/limits.ts";
import { controlCharacter } from "../../util/wording.ts";
import { groupsSchema } from "../cluster/groups.ts";
import { abbreviateList, describeSetting, type ImportReport, listOf, type Setting } from "./setting.ts";

/** In creel.yaml, `*` and `@name` would stand for many people. To Hadoop, `~name` is all for whom that proxy acts. */
export function canNameUser(name: string): boolean {
  const isPlain = name !== "*" && groupIn(name) === undefined && !/^~|,/.test(name);
  return isPlain && name.trim() !== "" && name.length <= limits.userLength && !controlCharacter.test(name);
}

export const canNameGroup = (name: string): boolean => groupsSchema.safeParse({ [name]: [] }).success;

/** Hadoop's two lists as one of Creel's. A `*` is everyone only where it stands for a whole list. */
export function toUserList(setting: Setting, users: string, groups: string, report: ImportReport): string[] {
  if (users.trim() === "*" || groups.trim() === "*") return ["*"];
  const [userNames, groupNames] = [listOf({ value: users }), listOf({ value: groups })];
  const odd = [...userNames.filter((name) => !canNameUser(name)), ...groupNames.filter((name) => !canNameGroup(name))];
  if (odd.length > 0)
    report.warn(
      `${describeSetting(setting)}: ${abbreviateList(odd)} in a list is no user's name or group's, and is left out; a job that it let in will fail`,
    );
  return [...userNames.filter(canNameUser), ...groupNames.filter(canNameGroup).map((group) => `@${group}`)];
}

/** Users, one space, then groups. */
export function parseAcl(setting: Setting, report: ImportReport): string[] {
  const [users = "", ...rest] = setting.value.split(" ");
  const groups = rest.join(" ");
  if (users.endsWith(",") && groups.trim() !== "")
    report.warn(`${describeSetting(setting)}: to Hadoop, and so here, all after the first space is groups`);
  if (/[^\S \t\n]/.test(setting.value))
    report.warn(
      `${describeSetting(setting)}: has a no-break or other special space, which does not part users from groups; type a plain one`,
    );
  return toUserList(setting, users, groups, report);
}
