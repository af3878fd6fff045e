import { getOrAdd } from "../../util/collections/maps.ts";
import type { ImportedQueue } from "./queue-tree.ts";
import { abbreviateList, describeSetting, type ImportReport, type Setting } from "./setting.ts";
import { parseAcl } from "./user-lists.ts";

interface Acl {
  setting: Setting;
  everyone: boolean;
  list: string[];
}

/**
 * Hadoop admits whoever is on the submit or administer list of a queue, or of any queue above it. Creel wants a user on
 * every list on the way down, so each leaf gets the union and no parent gets a list.
 *
 * `notEnforced` says why YARN ignored the lists. They are kept even then: whoever wrote them may have trusted them.
 */
export function convertSubmitAcls(root: ImportedQueue, report: ImportReport, notEnforced?: string): void {
  const parsed = new Map<Setting, Acl>();
  const aclOf = (setting: Setting): Acl =>
    getOrAdd(parsed, setting, () => {
      const list = parseAcl(setting, report);
      return { setting, list, everyone: list.includes("*") };
    });
  const restricted: string[] = [];
  for (const { lineage, settings, name } of root.leaves) {
    const [submit, administer] = (["submit", "administer"] as const).map((kind) =>
      lineage.flatMap(({ acls }) => (acls[kind] ? aclOf(acls[kind]) : [])),
    ) as [Acl[], Acl[]];
    const all = [...submit, ...administer];
    const [nearest, opening] = [submit.at(-1), all.find((acl) => acl.everyone)];
    if (lineage.some((queue) => queue.stopped)) {
      settings.submit = [];
      report.warn(`${name} is stopped, so it gets "submit: []"; list its users there to start it`);
    } else if (nearest && !opening) {
      settings.submit = [...new Set(all.flatMap(({ list }) => list))];
      restricted.push(settings.path);
    } else if (nearest && opening && !nearest.everyone) {
      const cause = `${describeSetting(opening.setting)} is *`;
      report.warn(
        `everyone may submit to ${name}, as in YARN, despite ${describeSetting(nearest.setting)}, because ${cause}`,
      );
    }
  }
  const unset = (["submit", "administer"] as const).filter((kind) => !root.acls[kind]).join(" or ");
  const wasOpen = notEnforced ?? (unset && `root has no ${unset} ACL, which then means everyone`);
  if (restricted.length > 0 && wasOpen) {
    const outcome = `Creel enforces the lists as written, so others' jobs will fail; remove submit from ${abbreviateList(restricted)} to let everyone in`;
    report.warn(`YARN let everyone submit, because ${wasOpen}. ${outcome}`);
  }
}

/** Root takes no settings, so its admins and the cluster's go to each queue below it. */
export function convertAdmins(root: ImportedQueue, clusterAcl: Setting | undefined, report: ImportReport): void {
  const adminsBy = (acl: Setting | undefined): string[] => {
    const list = acl ? parseAcl(acl, report) : [];
    if (!acl || !list.includes("*")) return list;
    // Hadoop's own sample has it, so it is seldom a choice.
    report.leaveOut(acl, "its * let everyone kill anyone's work; list those who may under admins");
    return [];
  };
  const clusterAdmins = adminsBy(clusterAcl);
  if (clusterAcl && clusterAdmins.length > 0)
    report.leaveOut(
      clusterAcl,
      "its users are every queue's admins, but nodes and reloads need `creel token create --admin`",
    );
  const everywhere = [...clusterAdmins, ...adminsBy(root.acls.administer)];
  for (const { lineage, settings, acls } of root.descendants)
    settings.admins = [...new Set([...(lineage.length === 2 ? everywhere : []), ...adminsBy(acls.administer)])];
}
