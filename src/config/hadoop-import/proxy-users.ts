import type { Configuration } from "./configuration.ts";
import { describeSetting, type ImportReport } from "./setting.ts";
import { canNameUser, toUserList } from "./user-lists.ts";

/** The ResourceManager's own keys take the place of those for all of Hadoop. */
const prefixes = ["yarn.resourcemanager.proxyuser.", "hadoop.proxyuser."];
const proxyKey = /^(?:yarn\.resourcemanager|hadoop)\.proxyuser\.(\S+)\.(?:users|groups)$/;

export function readProxyUsers(conf: Configuration, report: ImportReport): Record<string, string[]> {
  const proxies = new Map<string, string[]>();
  const names = conf.keys.flatMap((key) => proxyKey.exec(key)?.[1] ?? []);
  for (const proxy of new Set(names.filter(canNameUser))) {
    const [users, groups, hosts] = ["users", "groups", "hosts"].map((part) =>
      prefixes.map((prefix) => conf.peek(`${prefix}${proxy}.${part}`)).find(Boolean),
    );
    const lists = [users, groups].flatMap((list) => list ?? []);
    if (!lists[0]) continue;
    if (!hosts?.value.trim()) {
      for (const { key } of lists) conf.leaveOut(key, "it had no effect, since that proxy has no hosts");
      continue;
    }
    for (const { key } of [...lists, hosts]) conf.take(key);
    const list = toUserList(lists[0], users?.value ?? "", groups?.value ?? "", report);
    if (list.length === 0) continue;
    proxies.set(proxy, list);
    if (hosts.value.trim() !== "*")
      report.warn(
        `${describeSetting(hosts)}: Creel checks no hosts, so that proxy's token acts for others from anywhere`,
      );
  }
  return Object.fromEntries(proxies);
}
