/** For the settings whose loss changes who may run, where or how much: what Creel does instead. The first match counts. */
const reasons: readonly [RegExp, string][] = [
  [/^yarn\.admin\.acl$/, "give these users `creel token create --admin`"],
  [/acl_administer_queue$|<aclAdministerApps>/, "its users may submit, but only an admin changes others' work"],
  [/acl_application_max_priority$|max-application-priority$/, "every user may give any priority"],
  [/user-limit|\.user-settings\./, "a queue's users share it evenly, and one alone may fill it"],
  [/maximum-applications$|max-parallel-apps$|<\w*(maxRunning|Max)Apps\w*>|<user /, "Creel does not count applications"],
  [/queue-mappings|mapping-rule|<queuePlacementPolicy>/, "a job goes to the queue that it names, or else to default"],
  [/auto-create|auto-queue|queue-template|undeclared-pools|<maxChildResources>/, "Creel makes no queues on demand"],
  [/node-label/, "use agents' --attributes, with reservedAttributes for an exclusive label"],
  [/^net\.topology\./, "give each agent its rack, as in --attributes 'rackid:r1'"],
  [/resource-calculator$/, "Creel always counts both CPUs and memory"],
  [/ordering-policy|[sS]cheduling(Policy|Mode)>/, "the order is priority, then the user with less, then age"],
  [/(minimum|increment)-allocation/, "Creel rounds nothing up, and has a minimum only for memory"],
  [/maximum-allocation|<maxContainerAllocation>/, "a container may be as large as a node"],
  [/[fF]airSharePreemption/, "Creel preempts only for a guarantee"],
  [/nodemanager\.local-dirs$/, "give each of these disks to the agents with --local-dir"],
  [/^dfs\./, "HDFS keeps its own settings; jobs get them through --from"],
  [/vmem/, "only real memory counts"],
  [/aux-services/, "nodes run mapreduce_shuffle and spark_shuffle by themselves, and no other service"],
  [
    /\.runtime\.linux\./,
    "only a job that names an image runs in one; see the agent's --allow-mount and --allow-registry",
  ],
  [/application-lifetime$/, "give each job a timeout"],
  [/^root <(m..Resources|weight)>/, "root is always the whole cluster"],
  [/<include>/, "the FairScheduler follows no includes either"],
];

export function reasonFor(key: string): string | undefined {
  return reasons.find(([pattern]) => pattern.test(key))?.[1];
}
