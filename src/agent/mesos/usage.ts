import { cpus, freemem, loadavg, totalmem } from "node:os";
import { type AgentState, resourceMetrics } from "../../link/mesos-agent.ts";
import type { ContainerStats } from "../drivers/driver.ts";
import { mebibyte } from "../node/machine.ts";

/** For the tasks that the caller's `state` has. Drivers do not tell user time from system time, so all counts as the first. */
export function showStatistics({ frameworks }: AgentState, statsOf: (id: string) => ContainerStats | undefined) {
  return frameworks.flatMap((framework) =>
    framework.executors.flatMap(({ id, name, container, resources }) => {
      const stats = statsOf(container);
      if (!stats) return [];
      const statistics = {
        timestamp: Date.now() / 1000,
        cpus_limit: resources.cpus,
        cpus_user_time_secs: stats.cpuMs / 1000,
        cpus_system_time_secs: 0,
        mem_limit_bytes: resources.mem * mebibyte,
        mem_rss_bytes: stats.residentBytes,
        mem_total_bytes: stats.heldBytes,
      };
      return { framework_id: framework.id, executor_id: id, executor_name: name, source: id, statistics };
    }),
  );
}

export function showMetrics({ resources, used_resources }: AgentState) {
  const [one, five, fifteen] = loadavg();
  return {
    "slave/registered": 1,
    "slave/uptime_secs": process.uptime(),
    ...resourceMetrics("slave", resources, used_resources),
    "system/cpus_total": cpus().length,
    "system/load_1min": one,
    "system/load_5min": five,
    "system/load_15min": fifteen,
    "system/mem_total_bytes": totalmem(),
    "system/mem_free_bytes": freemem(),
  };
}
