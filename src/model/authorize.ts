import type { AppRecord } from "./application.ts";
import type { CacheEntry } from "./cache.ts";
import type { Principal, Role } from "./caller.ts";
import { Rejection } from "./errors.ts";
import type { FileRow } from "./file-store.ts";
import { isListed } from "./groups.ts";
import type { QueueSettings } from "./settings.ts";

type AppRights = Pick<AppRecord, "id" | "user" | "acls">;
type CacheRights = Pick<CacheEntry, "public" | "owners">;
export type FileRights = Pick<FileRow, "owner" | "mode">;

/** Each action, and what must be known of the thing that it is done to. Null stands for an action on all such things. */
interface Targets {
  "route.call": { requiredRole: Role };
  /** Read its logs and its own web page. Its report is open to every user. */
  "app.view": AppRights;
  /** Kill, scale or move it, or change its priority or its deadline. */
  "app.modify": AppRights;
  /** Submit it again, be its unmanaged AM, or speak for its Mesos framework. */
  "app.actAs": Pick<AppRecord, "user">;
  /** Run a command inside one of its containers, which shows its secrets. */
  "app.exec": Pick<AppRecord, "user">;
  /** Read its job.yaml, whose command, variables and URLs may hold passwords. */
  "app.readSpec": Pick<AppRecord, "user">;
  /** Read the files that its instances have made. */
  "app.outputs": Pick<AppRecord, "user">;
  /** Roll it back, promote it, run it, pause it or remove it, and read its versions. Only its owner may deploy it. */
  "job.manage": Pick<AppRecord, "user">;
  /** Work has to be let in by its own queue, and by each queue above that one. */
  "queue.submit": Pick<QueueSettings, "submit">;
  "queue.administer": null;
  /** Give the entry to a job. */
  "cache.use": CacheRights;
  "cache.see": CacheRights;
  "cache.releaseForOthers": null;
  /** `wanted` is a sum of the bits for read (4), write (2) and search (1). */
  "file.access": { file: FileRights; wanted: number };
  /** Take an entry of this owner's out of a folder that the principal may write to. */
  "file.unlink": { folder: FileRights; owner: string };
  /** Change its mode or its group. */
  "file.chmod": FileRights;
  /** Be HDFS's superuser, who passes every check, changes owners and makes other users' homes. */
  "file.administer": null;
}

export type Action = keyof Targets;

const stickyBit = 0o1000;

const isUnrestricted = ({ role }: Principal): boolean => role === "admin" || role === "anyone";

const policy: { [Each in Action]: (who: Principal, target: Targets[Each]) => boolean } = {
  "route.call": ({ role }, { requiredRole }) =>
    role === "anyone" || role === requiredRole || (role === "admin" && requiredRole === "user"),
  "app.view": (who, app) => policy["app.modify"](who, app) || isListed(who, app.acls.view),
  "app.modify": (who, app) => isUnrestricted(who) || who.user === app.user || isListed(who, app.acls.modify),
  // Not even an admin may, because what the application starts runs, and reads files, as its owner.
  "app.actAs": (who, app) => who.role === "anyone" || who.user === app.user,
  "app.exec": (who, app) => isUnrestricted(who) || who.user === app.user,
  "app.readSpec": (who, app) => isUnrestricted(who) || who.user === app.user,
  "app.outputs": (who, app) => isUnrestricted(who) || who.user === app.user,
  "job.manage": (who, job) => isUnrestricted(who) || who.user === job.user,
  // A submit list goes by the name alone, so it also binds admins, and a server without tokens.
  "queue.submit": (who, { submit }) => !submit || isListed(who, submit),
  "queue.administer": isUnrestricted,
  "cache.use": (who, entry) => entry.public || entry.owners.includes(who.user),
  "cache.see": (who, entry) => isUnrestricted(who) || policy["cache.use"](who, entry),
  // Without tokens every client would pass for an admin, and drop the references of other users' jobs.
  "cache.releaseForOthers": ({ role }) => role === "admin",
  // There are no groups, so whoever is not the owner gets the bits for others.
  "file.access": (who, { file: { owner, mode }, wanted }) =>
    isUnrestricted(who) || ((who.user === owner ? mode >> 6 : mode) & wanted) === wanted,
  "file.unlink": (who, { folder, owner }) =>
    isUnrestricted(who) || (folder.mode & stickyBit) === 0 || who.user === folder.owner || who.user === owner,
  "file.chmod": (who, file) => isUnrestricted(who) || who.user === file.owner,
  "file.administer": isUnrestricted,
};

/** Whether a principal may do an action to a thing. It is pure, so the core and the store ask it inside their own steps. */
export function authorize<Each extends Action>(who: Principal, action: Each, target: Targets[Each]): boolean {
  return policy[action](who, target);
}

export function requireRole(who: Principal, requiredRole: Role): void {
  if (authorize(who, "route.call", { requiredRole })) return;
  const needed = { user: "a user's token", admin: "an admin's token", agent: "an agent's token" }[requiredRole];
  throw new Rejection("forbidden", `this needs ${needed} (\`creel token create\`), and yours has the role ${who.role}`);
}

export function requireAccess(who: Principal, app: AppRights, access: "view" | "modify"): void {
  if (authorize(who, `app.${access}`, app)) return;
  const deed = access === "view" ? "read the logs or pages of" : "change";
  throw new Rejection("forbidden", `user ${who.user} may not ${deed} ${app.id}, which belongs to ${app.user}`);
}
