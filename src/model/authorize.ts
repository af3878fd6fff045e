import type { AppRecord } from "./application.ts";
import type { CacheEntry } from "./cache.ts";
import type { Caller, Principal, Role } from "./caller.ts";
import { Rejection } from "./errors.ts";
import type { FileRow } from "./file-store.ts";
import { isListed } from "./groups.ts";
import type { QueueSettings } from "./settings.ts";

type AppRights = Pick<AppRecord, "id" | "user" | "queue" | "acls">;
type CacheRights = Pick<CacheEntry, "public" | "owners">;
export type FileRights = Pick<FileRow, "owner" | "access_group" | "mode">;

/** Each action, and what must be known of the thing that it is done to. Null stands for an action on all such things. */
interface Targets {
  "route.call": { requiredRole: Role };
  /** Read its logs and its own web page. Its report is open to every user. */
  "app.view": AppRights;
  /** Kill or move it, or change its priority. */
  "app.administer": AppRights;
  /** The same, and scale or restart it, change its deadline, or write to its own web page. */
  "app.modify": AppRights;
  /** Submit it again, be its unmanaged AM, or speak for its Mesos framework. */
  "app.actAs": Pick<AppRecord, "user">;
  /** Run a command inside one of its containers, which shows its secrets. */
  "app.exec": Pick<AppRecord, "user">;
  /** Read its job.yaml, whose command, variables and URLs may hold passwords. */
  "app.readSpec": Pick<AppRecord, "user">;
  /** Read or remove the files that its instances have made. */
  "app.outputs": Pick<AppRecord, "user">;
  /** Roll it back, promote it, run it, pause it or remove it, and read its versions. Only its owner may deploy it. */
  "job.manage": Pick<AppRecord, "user">;
  /** Work has to be let in by its own queue, and by each queue above that one. */
  "queue.submit": Pick<QueueSettings, "submit">;
  "queue.administer": Pick<QueueSettings, "path">;
  /** Read everyone's hours. Any user could add them up from the applications' reports. */
  "usage.read": null;
  /** See which of this user's jobs, or of all users' jobs, ask for too much. */
  "usage.advise": Pick<AppRecord, "user"> | null;
  /** Give the entry to a job. */
  "cache.use": CacheRights;
  "cache.see": CacheRights;
  "cache.releaseForOthers": null;
  /** See how much each user keeps on the server. */
  "space.seeOthers": null;
  /** `wanted` is a sum of the bits for read (4), write (2) and search (1). */
  "file.access": { file: FileRights; wanted: number };
  /** Take an entry of this owner's out of a folder that the principal may write to. */
  "file.unlink": { folder: FileRights; owner: string };
  /** Change its mode or its group. */
  "file.chmod": FileRights;
  /** Give a file of one's own to this group. */
  "file.chgrp": { group: string };
  /** Be HDFS's superuser, who passes every check, changes owners and makes other users' homes. */
  "file.administer": null;
}

export type Action = keyof Targets;

const stickyBit = 0o1000;

const isUnrestricted = ({ role }: Principal): boolean => role === "admin" || role === "anyone";

const isAmong = ({ groups }: Principal, group: string | null | undefined): boolean =>
  typeof group === "string" && groups?.includes(group) === true;

/** An ACL keeps its groups apart, so a user's name in it is never read as a group's, whatever it begins with. */
const isInAcl = (who: Principal, users: readonly string[], groups: readonly string[] = []): boolean =>
  users.includes(who.user) || users.includes("*") || groups.some((group) => isAmong(who, group));

/** As in HDFS, only the first of owner, group and others that fits counts. */
function bitsFor(who: Principal, { owner, access_group, mode }: FileRights): number {
  if (who.user === owner) return mode >> 6;
  return isAmong(who, access_group) ? mode >> 3 : mode;
}

const policy: { [Each in Action]: (who: Principal, target: Targets[Each]) => boolean } = {
  "route.call": ({ role }, { requiredRole }) =>
    role === "anyone" || role === requiredRole || (role === "admin" && requiredRole === "user"),
  "app.view": (who, app) => policy["app.administer"](who, app) || isInAcl(who, app.acls.view, app.acls.viewGroups),
  "app.administer": (who, app) =>
    policy["app.modify"](who, app) || policy["queue.administer"](who, { path: app.queue }),
  "app.modify": (who, app) =>
    isUnrestricted(who) || who.user === app.user || isInAcl(who, app.acls.modify, app.acls.modifyGroups),
  // Not even an admin may, because what the application starts runs, and reads files, as its owner.
  "app.actAs": (who, app) => who.role === "anyone" || who.user === app.user,
  "app.exec": (who, app) => isUnrestricted(who) || who.user === app.user,
  "app.readSpec": (who, app) => isUnrestricted(who) || who.user === app.user,
  "app.outputs": (who, app) => isUnrestricted(who) || who.user === app.user,
  "job.manage": (who, job) => isUnrestricted(who) || who.user === job.user,
  // A submit list goes by the name alone, so it also binds admins, and a server without tokens.
  "queue.submit": (who, { submit }) => !submit || isListed(who, submit),
  "queue.administer": (who, { path }) =>
    isUnrestricted(who) || (who.adminOf ?? []).some((own) => `${path}.`.startsWith(`${own}.`)),
  "usage.read": ({ role }) => role !== "agent",
  "usage.advise": (who, owner) => isUnrestricted(who) || who.user === owner?.user,
  "cache.use": (who, entry) => entry.public || entry.owners.includes(who.user),
  "cache.see": (who, entry) => isUnrestricted(who) || policy["cache.use"](who, entry),
  // Without tokens every client would pass for an admin, and drop the references of other users' jobs.
  "cache.releaseForOthers": ({ role }) => role === "admin",
  "file.access": (who, { file, wanted }) => isUnrestricted(who) || (bitsFor(who, file) & wanted) === wanted,
  "file.unlink": (who, { folder, owner }) =>
    isUnrestricted(who) || (folder.mode & stickyBit) === 0 || who.user === folder.owner || who.user === owner,
  "file.chmod": (who, file) => isUnrestricted(who) || who.user === file.owner,
  "file.chgrp": (who, { group }) => isUnrestricted(who) || isAmong(who, group),
  "file.administer": isUnrestricted,
  "space.seeOthers": isUnrestricted,
};

/** Whether a principal may do an action to a thing. It is pure, so the core and the store ask it inside their own steps. */
export function authorize<Each extends Action>(who: Principal, action: Each, target: Targets[Each]): boolean {
  return policy[action](who, target);
}

export function requireRole(who: Caller, requiredRole: Role): void {
  if (authorize(who, "route.call", { requiredRole })) return;
  if (who.realUser !== undefined)
    throw new Rejection(
      "forbidden",
      `whoever acts for ${who.user} has only an ordinary user's rights, and this needs more`,
    );
  const needed = { user: "a user's token", admin: "an admin's token", agent: "an agent's token" }[requiredRole];
  throw new Rejection("forbidden", `this needs ${needed} (\`creel token create\`), and yours has the role ${who.role}`);
}

export function requireAccess(who: Principal, app: AppRights, access: "view" | "administer" | "modify"): void {
  if (authorize(who, `app.${access}`, app)) return;
  const deed = access === "view" ? "read the logs or pages of" : "change";
  const limit = authorize(who, "app.administer", app)
    ? "; its queue's admins may only kill, move or reprioritise it"
    : "";
  throw new Rejection("forbidden", `user ${who.user} may not ${deed} ${app.id}, which belongs to ${app.user}${limit}`);
}
