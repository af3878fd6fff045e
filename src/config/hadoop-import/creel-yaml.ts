import { Document, isMap, isSeq, visit } from "yaml";
import { invalid } from "../../model/errors.ts";
import type { HdfsMap } from "../../model/hdfs.ts";
import { limits } from "../../model/limits.ts";
import { defaultSettings, type QueueSettings, type Quota, type Quotas } from "../../model/settings.ts";
import { writeDuration } from "../../util/wording.ts";
import { usersReader } from "../cluster/groups.ts";
import { hdfsSchema } from "../cluster/hdfs.ts";
import { queuesSchema, toQueueTree } from "../cluster/queues.ts";
import { check } from "../reader/check.ts";
import { writeSize } from "../reader/units.ts";
import type { Resource } from "./queue-tree.ts";
import type { SiteSettings } from "./site.ts";

export interface Converted extends SiteSettings {
  flags: string[];
  preemptAfterMs?: number;
  minimumAllocationMiB?: number;
  hdfs: HdfsMap;
  queues: QueueSettings[];
}

const duration = (ms: number | undefined) => (ms === undefined ? undefined : writeDuration(ms));

function quota(resource: Resource, figure: Quota | undefined): string | number | undefined {
  if (!figure || "percent" in figure) return figure && `${figure.percent}%`;
  return resource === "cpus" ? figure.amount / 1000 : writeSize(figure.amount);
}

function quotas(figures: Quotas) {
  const [cpus, mem] = [quota("cpus", figures.cpus), quota("mem", figures.mem)];
  return cpus === mem ? cpus : { cpus, mem };
}

function queue({ weight, guaranteed, max, preempt, submit, amSharePercent }: QueueSettings) {
  return {
    weight,
    guaranteed: quotas(guaranteed),
    max: quotas(max),
    preempt: preempt || undefined,
    masterShare: amSharePercent === null ? undefined : `${amSharePercent}%`,
    submit: submit ?? undefined,
  };
}

export function toCreelYaml(converted: Converted): string {
  const { flags, hdfs, maxLogMiB, minimumAllocationMiB: leastMiB, staleAfterMs, logsMs } = converted;
  const queues = new Map(converted.queues.map((each) => [each.path, queue(each)]));
  // By the server's own rules, so that nothing is printed that it would refuse.
  const locate = (): string => "the converted queues";
  toQueueTree(check(queuesSchema, Object.fromEntries(queues), locate), usersReader({}, locate), locate);

  const document = new Document({
    nodeTimeout: duration(converted.nodeTimeoutMs),
    preemptAfter: duration(converted.preemptAfterMs),
    maxLogSize: maxLogMiB && writeSize(maxLogMiB),
    stopTimeout: duration(converted.stopTimeoutMs),
    minimumAllocation: leastMiB === undefined ? undefined : { mem: writeSize(leastMiB) },
    cache: staleAfterMs && { staleAfter: duration(staleAfterMs) },
    // Logs go with their application.
    retention: logsMs && {
      apps: logsMs > defaultSettings.retention.appsMs ? duration(logsMs) : undefined,
      logs: duration(logsMs),
    },
    hdfs: Object.keys(hdfs).length > 0 ? check(hdfsSchema, hdfs, () => "the converted NameNodes") : undefined,
    queues,
  });
  visit(document, {
    Pair(_, { value }) {
      if (isSeq(value) || (isMap(value) && value !== document.get("queues") && value !== document.get("hdfs")))
        value.flow = true;
    },
  });
  const body = document.toString({ lineWidth: 0 });
  const text = `# creel up ${["--config creel.yaml", ...flags].join(" ")}\n${body}`;
  if (Buffer.byteLength(text) <= limits.bodyBytes) return text;
  throw invalid(
    `the converted file would be above the limit of ${limits.bodyBytes / 2 ** 20} MiB; remove some queues or users`,
  );
}
