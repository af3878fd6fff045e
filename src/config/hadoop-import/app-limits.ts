import { type Groups, groupsOf, isListed } from "../../model/groups.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { abbreviateList, describeSetting, type ImportReport, type Setting, wholeNumberOf } from "./setting.ts";
import { canNameUser } from "./user-lists.ts";

/** The limits on running applications that both schedulers have. */

/** Java's largest integer, which is the default, and which tools write for "no limit". */
const noLimit = 2 ** 31 - 1;

export interface UserAppLimits {
  /** For each user who has none of their own. */
  usual?: Setting;
  byUser: Map<string, Setting>;
}

export const appCountOf = (setting: Setting | undefined): number =>
  setting ? wholeNumberOf(setting, noLimit) : noLimit;

export function limitApps({ settings }: ImportedQueue, most: number): void {
  if (most < (settings.maxRunningApps ?? noLimit)) settings.maxRunningApps = most;
}

export function limitAppsPerUser(queue: ImportedQueue, most: number): void {
  const { settings } = queue;
  if (most === 0) limitApps(queue, 0);
  else if (most < Math.min(settings.maxRunningAppsPerUser ?? noLimit, settings.maxRunningApps ?? noLimit))
    settings.maxRunningAppsPerUser = most;
}

/** A scheduler's default for queues holds for root too, and so for the whole cluster. Call it once all queues are there. */
export function limitAppsOf(queue: ImportedQueue, setting: Setting | undefined, report: ImportReport): void {
  const most = appCountOf(setting);
  // Each of the queues that it stands for had the limit to itself.
  if (queue.standsIn) limitAppsPerUser(queue, most);
  else if (queue.lineage.length > 1) limitApps(queue, most);
  else {
    for (const child of queue.children) limitApps(child, most);
    if (setting && most > 0 && most < noLimit && queue.children.length > 1)
      report.leaveOut(setting, "as a limit on the whole cluster; each queue below root has it by itself");
  }
}

/** YARN counts a user's applications in the whole cluster, and Creel in each queue. Returns the users who may run none. */
export function limitUsersApps(
  root: ImportedQueue,
  { usual, byUser }: UserAppLimits,
  groups: Groups,
  report: ImportReport,
): string[] {
  const own = [...byUser]
    .filter(([user]) => canNameUser(user))
    .map(([user, setting]) => ({ user, setting, most: appCountOf(setting) }));
  const allowed = own.filter(({ most }) => most > 0);
  const isByInvitation = appCountOf(usual) === 0;
  const shared = isByInvitation ? allowed.reduce((highest, { most }) => Math.max(highest, most), 0) : appCountOf(usual);
  for (const queue of root.children) limitAppsPerUser(queue, shared);
  if (usual && shared > 0 && shared < noLimit && root.children.length > 1)
    report.leaveOut(usual, "as a limit across queues; a user may run so many in each queue below root");
  for (const { setting, most } of allowed) {
    if (most < shared) report.leaveOut(setting, "all of a queue's users have the same limit, so this one may run more");
    if (most > shared)
      report.warn(
        `${describeSetting(setting)}: all of a queue's users have the same limit, of ${shared}; more jobs wait, and one that waits for another will hang, so raise maxRunningAppsPerUser where this user works`,
      );
  }
  if (!usual || !isByInvitation) return own.filter(({ most }) => most === 0).map(({ user }) => user);
  const users = allowed.map(({ user }) => user);
  for (const { settings } of root.leaves)
    settings.submit = users.filter((user) =>
      isListed({ user, groups: groupsOf(groups, user) }, settings.submit ?? ["*"]),
    );
  report.warn(
    `${describeSetting(usual)}: is 0, so the submit lists have only those with a limit of their own: ${abbreviateList(users) || "nobody"}`,
  );
  return [];
}
