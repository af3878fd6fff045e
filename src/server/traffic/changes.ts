import type { Cluster } from "../../core/cluster.ts";
import type { Job } from "../../core/jobs/job.ts";
import type { Journal } from "../../core/journal.ts";
import type { AppRecord } from "../../model/application.ts";
import { type ContainerRecord, isReady } from "../../model/container.ts";
import type { ListedService, ReadyInstance } from "../../model/discovery.ts";
import { exposeOf } from "../../model/job.ts";
import { amountOf } from "../../model/resources.ts";

/** Copies of what the directory needs. The core goes on changing its own records while a commit is being stored. */
export interface Changes {
  /** By name. Nothing stands for one that is not listed. */
  services: Map<string, ListedService | undefined>;
  instances: { name: string; appId: string; containerId: string; ready?: ReadyInstance; isLost: boolean }[];
}

const isNamedService = ({ isOfJob, workload }: AppRecord): boolean => Boolean(isOfJob) && workload.kind === "service";

export function everythingIn(cluster: Cluster): Changes {
  const names = [...cluster.jobs.all].map(({ record }) => record.name);
  return read(cluster, names, cluster.ledger.containers.values());
}

/** It has to be called as the journal is taken, and costs what that holds. */
export function changesIn(cluster: Cluster, { jobs, apps, nodes, containers }: Journal): Changes {
  const names = [...jobs.keys(), ...[...apps].filter(isNamedService).map(({ name }) => name)];
  // A node may have come back under another address.
  const onChangedNodes = [...nodes].flatMap(({ id }) => [...(cluster.ledger.nodes.get(id)?.containers ?? [])]);
  return read(cluster, names, [...containers, ...onChangedNodes]);
}

function read({ jobs, ledger }: Cluster, names: string[], containers: Iterable<ContainerRecord>): Changes {
  const instances: Changes["instances"] = [];
  for (const container of containers) {
    const { id: containerId, appId, index, rack, exit } = container;
    const [port, ...more] = container.ports;
    const app = port === undefined ? undefined : ledger.apps.get(appId)?.record;
    if (port === undefined || !app || !isNamedService(app)) continue;
    const node = isReady(container) ? ledger.nodeOf(container).record : undefined;
    const ready = node && {
      containerId,
      index,
      rack,
      node: node.name,
      host: node.host,
      ports: [port, ...more] as const,
    };
    instances.push({ name: app.name, appId, containerId, ready, isLost: exit?.cause === "lost" });
  }
  return { services: new Map(names.map((name) => [name, listingOf(jobs.find(name))])), instances };
}

function listingOf(job: Job | undefined): ListedService | undefined {
  if (job?.record.type !== "service") return undefined;
  const definitions = job.versionsInUse.flatMap((version) => job.definition(version) ?? []);
  const app = job.app?.record.outcome ? undefined : job.app;
  const hasPort = definitions.some(({ spec }) => amountOf(spec.resources, "ports") > 0);
  const { name, user } = job.record;
  const { queue, tags } = app?.record ?? job.current;
  const expose = [...new Set(definitions.flatMap((definition) => exposeOf(definition) ?? []))];
  return { name, user, queue, tags: [...tags], appId: app?.record.id ?? null, hasPort, expose };
}
