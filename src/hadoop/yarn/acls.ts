import { type Groups, groupIn } from "../../model/groups.ts";
import { quote } from "../../util/wording.ts";

/** Hadoop's access control list. Its text is `*`, or users, a space and groups: "ana,bo admins,ops". */
export interface Acl {
  users: string[];
  groups: string[];
}

const namesIn = (text: string): string[] => text.split(",").flatMap((name) => name.trim() || []);

/** Groups that creel.yaml does not have are left out, and `problem` then names them. */
export function parseAcl(text: string, known: Groups): Acl & { problem?: string } {
  const [names = "", ...rest] = text.split(" ");
  const groups = namesIn(rest.join(" "));
  if (names === "*" || groups.join() === "*") return { users: ["*"], groups: [] };
  const unknown = groups.filter((group) => !Object.hasOwn(known, group));
  return {
    users: namesIn(names),
    groups: groups.filter((group) => Object.hasOwn(known, group)),
    ...(unknown.length > 0 && { problem: `names the groups ${quote(unknown.join())}, which creel.yaml does not have` }),
  };
}

export const aclAdvice = "all after the first space is groups, so part users with commas alone";

export const formatAcl = ({ users, groups }: Acl): string => `${users.join()} ${groups.join()}`;

/** For one of creel.yaml's lists of users. */
export function aclOfList(list: readonly string[]): Acl {
  if (list.includes("*")) return { users: ["*"], groups: [] };
  return {
    users: list.filter((entry) => groupIn(entry) === undefined),
    groups: list.flatMap((entry) => groupIn(entry) ?? []),
  };
}
