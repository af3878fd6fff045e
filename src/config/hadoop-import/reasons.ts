/** For the settings whose loss changes who may run, where or how much: what Creel does instead. The first match counts. */
const reasons: readonly [RegExp, string][] = [
  [/minimum-user-limit-percent$/, "a queue's users share it evenly, however many they are"],
  [/\.user-settings\./, "a queue's users share it evenly, and each has the maxPerUser of the heaviest"],
  [/default-application-priority$|workflow-priority-mappings/, "a job that gives no priority has 0"],
  [/max-application-priority$/, "only the CapacityScheduler used it"],
  [/\.maximum-applications$/, "Hadoop ignores it too, since only a leaf has one"],
  [/application-tag-based-placement/, "rules go by a job's user; give a service that submits for others proxyUsers"],
  [/auto-create|auto-queue|queue-template|<maxChildResources>/, "Creel makes no queues on demand"],
  [/undeclared-pools|user-as-default-queue/, "Hadoop ignores it too, since there is a queuePlacementPolicy"],
  [/node-label/, "use agents' --attributes, with reservedAttributes for an exclusive label"],
  [/^net\.topology\./, "give each agent its rack, as in --attributes 'rackid:r1'"],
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
  [/default-application-lifetime$/, "a job that gives no timeout gets the queue's maxTimeout, if it has one"],
  [/^root <(minResources|weight)>/, "root is always the whole cluster"],
  [/<include>/, "the FairScheduler follows no includes either"],
];

export function reasonFor(key: string): string | undefined {
  return reasons.find(([pattern]) => pattern.test(key))?.[1];
}
