import { z } from "zod";
import { checkedUserName } from "../../model/caller.ts";
import { type Groups, groupIn } from "../../model/groups.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import { type Locate, refusal } from "../reader/check.ts";
import { label, mapOf, mapValues, rule } from "../reader/fields.ts";
import type { Path } from "../reader/shape.ts";

/** Directories have groups such as "Domain Users" and "ops@corp", so little is ruled out. */
const groupPattern = /^[^@*,\s\p{Cc}]([^,\p{Cc}]{0,126}[^,\s\p{Cc}])?$/u;

const entry = label(limits.userLength + 1).check(
  rule((name) => name.includes(",") && "holds a comma; list each user by itself, as in [ana, bo]"),
);

export const usersSchema = () => z.array(entry, { error: `must be a list of users, such as [ana, "@data"] or ["*"]` });

function problemWithGroupName(name: string): string | undefined {
  if (name.startsWith("@")) return "a group is defined without the @, which only lists of users need";
  return groupPattern.test(name) ? undefined : "a group's name has 1 to 128 characters, with no comma, and is not *";
}

function problemWithProxyName(name: string): string | undefined {
  try {
    return groupIn(checkedUserName(name)) === undefined ? undefined : "must be one user, not a group";
  } catch (error) {
    return (error as Error).message;
  }
}

export const groupsSchema = mapOf(problemWithGroupName, usersSchema(), "{ data: [ana, bo] }");
export const proxyUsersSchema = mapOf(problemWithProxyName, usersSchema(), `{ livy: ["@data"] }`);

/** Checks the list that stands at `path` in the file, and drops its repeats. */
export type ReadUsers = (list: readonly string[], path: Path) => string[];

export function usersReader(groups: Groups, locate: Locate): ReadUsers {
  return (list, path) => {
    for (const [index, name] of list.entries()) {
      const group = groupIn(name);
      if (group === undefined || Object.hasOwn(groups, group)) continue;
      const twin = Object.keys(groups).find((known) => known.toLowerCase() === group.toLowerCase());
      const fix = twin ? `write ${quote(`@${twin}`)}, in that letter case` : "add it under groups";
      throw refusal({ path: [...path, index], message: `there is no group ${quote(group)}; ${fix}` }, locate);
    }
    return [...new Set(list)];
  };
}

export function toGroups(written: z.input<typeof groupsSchema>, locate: Locate): Groups {
  const readUsers = usersReader(written, locate);
  const flattened = new Map<string, string[]>();
  const membersOf = (group: string, around: readonly string[]): string[] => {
    const known = flattened.get(group);
    if (known) return known;
    const refuse = (message: string) => refusal({ path: ["groups", group], message }, locate);
    if (around.includes(group))
      throw refuse(
        `contains itself (${[...around.slice(around.indexOf(group)), group].join(" has ")}); break the loop`,
      );
    if (around.length > limits.nesting) throw refuse(`lies more than ${limits.nesting} groups deep`);
    const members = readUsers(written[group] ?? [], ["groups", group]).flatMap((name) => {
      if (name === "*") throw refuse(`a group cannot have "*"; write that in the list that should have everyone`);
      const inner = groupIn(name);
      return inner === undefined ? name : membersOf(inner, [...around, group]);
    });
    flattened.set(group, [...new Set(members)]);
    return membersOf(group, around);
  };
  return Object.fromEntries(Object.keys(written).map((group) => [group, membersOf(group, [])]));
}

export function toProxyUsers(written: z.input<typeof proxyUsersSchema>, readUsers: ReadUsers): Groups {
  for (const [proxy, users] of Object.entries(written)) readUsers(users, ["proxyUsers", proxy]);
  return mapValues(written, (users) => [...new Set(users)]);
}
