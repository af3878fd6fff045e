import { type Caller, checkedUserName } from "./caller.ts";
import { Rejection } from "./errors.ts";
import { groupsOf, isListed } from "./groups.ts";
import { parseAppId } from "./ids.ts";
import type { Settings } from "./settings.ts";

/** What creel.yaml gives to a caller. None of it is kept with a token, so a reload changes it at once. */

const isContainer = ({ tokenId }: Caller): boolean => tokenId !== undefined && parseAppId(tokenId) !== undefined;

/** Neither a job nor a proxy user gets any admin's rights from the name that it acts under. */
export function withRights(caller: Caller, settings: Settings): Caller {
  const member = { user: caller.user, groups: groupsOf(settings.groups, caller.user) };
  const isInPerson = caller.realUser === undefined && !isContainer(caller);
  const own = isInPerson ? settings.queues.filter(({ admins }) => isListed(member, admins)) : [];
  return { ...caller, ...member, adminOf: own.map(({ path }) => path) };
}

export function isProxyUser(caller: Caller, { proxyUsers }: Settings): boolean {
  return caller.realUser === undefined && !isContainer(caller) && Object.hasOwn(proxyUsers, caller.user);
}

/** The sender, with the ordinary rights of another user in place of its own. */
export function actingFor(sender: Caller, user: string, settings: Settings): Caller {
  const role = sender.role === "admin" ? "user" : sender.role;
  const caller = { ...sender, user: checkedUserName(user), role, realUser: sender.realUser ?? sender.user };
  const refusal = proxyRefusal(caller, settings);
  if (refusal) throw refusal;
  return withRights(caller, settings);
}

/** Why the real user may not, or may no longer, act for this one. */
export function proxyRefusal(caller: Caller, { proxyUsers, groups }: Settings): Rejection | undefined {
  const { user, realUser, role } = caller;
  if (realUser === undefined || realUser === user || role === "anyone") return undefined;
  const refuse = (why: string) => new Rejection("forbidden", `user ${realUser} may not act for ${user}: ${why}`);
  if (role === "agent" || isContainer(caller)) return refuse("the token of an agent or a container never can");
  const list = Object.hasOwn(proxyUsers, realUser) ? proxyUsers[realUser] : undefined;
  if (list && isListed({ user, groups: groupsOf(groups, user) }, list)) return undefined;
  return refuse("proxyUsers in creel.yaml does not allow it");
}

/** As in Hadoop, a delegation token stands for one user, whoever else its holder may act for. */
export function requireDelegatedTo({ user }: Caller, wanted: string): void {
  if (wanted === user) return;
  throw new Rejection(
    "forbidden",
    `this delegation token acts only for ${user}; \`creel env --as NAME\` writes one for another user`,
  );
}
