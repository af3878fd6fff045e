import { invalid } from "./errors.ts";
import { limits } from "./limits.ts";

export const roles = ["user", "admin", "agent"] as const;
export type Role = (typeof roles)[number];

/** Who is asking, as far as authorization cares. */
export interface Principal {
  user: string;
  /** `anyone` is a caller on a server without tokens: the name is only a claim, and no role is required. */
  role: Role | "anyone";
  /** Those of creel.yaml that have this user. */
  groups?: readonly string[];
  /** The paths of the queues whose `admins` list this user. */
  adminOf?: readonly string[];
}

/** The principal behind one request. */
export interface Caller extends Principal {
  tokenId?: string;
  /** Whoever has sent the request, when it is made for another user. The token is then this one's. */
  realUser?: string;
  /** For the audit line: the protocol's name, such as `webhdfs`, and the address that the request came from. */
  via?: string;
  address?: string;
}

/** Who may use a route. A route that does not say is for users. */
export type RequiredRole = "open" | Role;

/** Hadoop's name for a caller who gave none. */
export const anonymousUser = "dr.who";

/** Work that runs for a user has the rights of that name, and never an admin's. */
export function ordinaryUser(user: string): Principal {
  return { user, role: "user" };
}

/** Without tokens, a protocol has its own way for the sender to give a name. */
export function claiming({ groups: _, ...caller }: Caller, name: string): Caller {
  return { ...caller, [caller.realUser === undefined ? "user" : "realUser"]: checkedUserName(name) };
}

export function checkedUserName(name: string): string {
  if (name.length > 0 && name.length <= limits.userLength && !/[\p{Cc}\p{Cs},]/u.test(name) && name !== "*")
    return name;
  throw invalid(
    `a user name must have 1 to ${limits.userLength} characters, with no comma or control character, and not be "*"`,
  );
}
