import type { Principal } from "./caller.ts";

/** Each group's name, without its `@`, and all its users, those of the groups in it included. */
export type Groups = Readonly<Record<string, readonly string[]>>;

/** The group that an entry of a list of users names, if it names one. */
export const groupIn = (entry: string): string | undefined => (entry.startsWith("@") ? entry.slice(1) : undefined);

/** Every request asks for its user's groups, so each configuration is turned round once. */
const memberships = new WeakMap<Groups, Map<string, string[]>>();

export function groupsOf(groups: Groups, user: string): readonly string[] {
  let byUser = memberships.get(groups);
  if (!byUser) {
    byUser = new Map();
    for (const [group, users] of Object.entries(groups))
      for (const member of users) byUser.set(member, [...(byUser.get(member) ?? []), group]);
    memberships.set(groups, byUser);
  }
  return byUser.get(user) ?? [];
}

/** A list has users, `@group` and `*`, which is everyone. A user whose name begins with `@` is not that group. */
export function isListed({ user, groups = [] }: Pick<Principal, "user" | "groups">, list: readonly string[]): boolean {
  return list.some((entry) => {
    const group = groupIn(entry);
    return group === undefined ? entry === user || entry === "*" : groups.includes(group);
  });
}
