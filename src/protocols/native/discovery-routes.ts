import { z } from "zod";
import type { ListedService, ReadyInstance } from "../../model/discovery.ts";
import { hostAndPort } from "../../system/hosts.ts";
import type { Api } from "./api.ts";
import { numberParameter, textParameter } from "./parameters.ts";
import type { Services } from "./services.ts";
import { traefikConfiguration, traefikOptions, traefikSchema } from "./traefik.ts";

const filters = {
  tag: textParameter().describe("Only the services that have this tag."),
  user: textParameter().describe("Only this user's services."),
};

const targetGroups = z.array(z.object({ targets: z.array(z.string()), labels: z.record(z.string(), z.string()) }));

/** Nothing for an instance that has no such port. Prometheus drops the `__meta_` labels after relabelling. */
function targetGroupOf(
  service: ListedService,
  instance: ReadyInstance,
  portIndex: number,
): z.infer<typeof targetGroups> {
  const port = instance.ports[portIndex];
  if (port === undefined) return [];
  const labels = {
    creel_job: service.name,
    __meta_creel_user: service.user,
    __meta_creel_queue: service.queue,
    __meta_creel_tags: `,${service.tags.join(",")},`,
    __meta_creel_index: String(instance.index),
    __meta_creel_container: instance.containerId,
    __meta_creel_node: instance.node,
    __meta_creel_rack: instance.rack,
  };
  return [{ targets: [hostAndPort(instance.host, port)], labels }];
}

/** Both readers keep their last list after an error, so a server that does not know the addresses gives one. */
export function addDiscoveryRoutes(api: Api, { discovery }: Services): void {
  const config = { takesTokenHeader: true };
  const listed = ({ tag, user }: { tag?: string; user?: string }) =>
    discovery
      .list()
      .filter(
        ({ service }) => (user ?? service.user) === service.user && (tag === undefined || service.tags.includes(tag)),
      );

  api.get(
    "/discovery/traefik",
    {
      config,
      schema: {
        operationId: "traefikConfiguration",
        summary: "A router for each named service, and its ready instances, for Traefik's HTTP provider.",
        querystring: z.strictObject({ ...filters, ...traefikOptions }),
        response: { 200: traefikSchema },
      },
    },
    async ({ query }) => traefikConfiguration(listed(query), query),
  );

  api.get(
    "/discovery/prometheus",
    {
      config,
      schema: {
        operationId: "prometheusTargets",
        summary: "The ready instances of named services, for Prometheus' HTTP service discovery.",
        querystring: z.strictObject({
          ...filters,
          port: numberParameter(0, 65_535).describe("Which of an instance's ports: 1 for PORT1. Default: 0."),
        }),
        response: { 200: targetGroups },
      },
    },
    async ({ query }) =>
      listed(query).flatMap(({ service, instances }) =>
        instances.flatMap((instance) => targetGroupOf(service, instance, query.port ?? 0)),
      ),
  );
}
