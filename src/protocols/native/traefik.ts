import { z } from "zod";
import type { ListedService, ReadyInstance } from "../../model/discovery.ts";
import { limits } from "../../model/limits.ts";
import { hostAndPort } from "../../system/hosts.ts";

function matching(pattern: RegExp, error: string) {
  return z.string({ error }).max(200, error).regex(pattern, error).optional();
}

const names = () => matching(/^[\w@.-]+(,[\w@.-]+)*$/, "must be given once, as names with commas between them");

/** The operator chooses these. Of what users write, only a job's name reaches Traefik. */
export const traefikOptions = {
  domain: matching(/^[a-z\d-]+(\.[a-z\d-]+)*$/i, "must be given once, as a domain such as apps.example").describe(
    "A service's host name is its job's name below this. Default: localhost.",
  ),
  entryPoints: names().describe("Traefik's entry points for the routers, with commas. Default: its default ones."),
  middlewares: names().describe("Middlewares for every router, with commas, such as login@file."),
};

const byName = <Value extends z.ZodType>(value: Value) => z.record(z.string(), value).optional();

export const traefikSchema = z.object({
  http: z.object({
    routers: byName(
      z.object({
        rule: z.string(),
        priority: z.number(),
        service: z.string(),
        middlewares: z.array(z.string()),
        entryPoints: z.array(z.string()).optional(),
      }),
    ),
    services: byName(
      z.object({
        loadBalancer: z.object({
          serversTransport: z.string(),
          servers: z.array(z.object({ url: z.string() })).optional(),
        }),
      }),
    ),
    middlewares: byName(z.object({ retry: z.object({ attempts: z.number() }) })),
    serversTransports: byName(
      z.object({ forwardingTimeouts: z.object({ dialTimeout: z.string(), idleConnTimeout: z.string() }) }),
    ),
  }),
});

/** Below any that Traefik works out from a rule's length, so that no job takes a host from the operator's own routers. */
const priority = 2;

/** Many servers close an idle connection after 2 to 5 s, and a request that crosses that close fails. So Traefik closes first. */
const forwardingTimeouts = { dialTimeout: `${limits.exposedConnectMs}ms`, idleConnTimeout: "1s" };

/**
 * Traefik refuses a whole configuration that has an empty map or list in it, so those are left out. It passes over a configuration
 * that has nothing, and would go on with the last service; the middleware and the transport are always there to prevent that.
 */
export function traefikConfiguration(
  listed: { service: ListedService; instances: ReadyInstance[] }[],
  { domain = "localhost", entryPoints, middlewares }: { [Key in keyof typeof traefikOptions]?: string },
): z.infer<typeof traefikSchema> {
  const forEach = <Value>(make: (name: string, instances: ReadyInstance[]) => Value) =>
    listed.length === 0
      ? undefined
      : Object.fromEntries(listed.map(({ service: { name }, instances }) => [name, make(name, instances)]));
  const routers = forEach((name) => ({
    rule: `Host(\`${`${name}.${domain}`.toLowerCase()}\`)`,
    priority,
    service: name,
    middlewares: [...(middlewares?.split(",") ?? []), "creel-retry"],
    entryPoints: entryPoints?.split(","),
  }));
  const services = forEach((_, instances) => {
    const servers = instances.map(({ host, ports }) => ({ url: `http://${hostAndPort(host, ports[0])}` }));
    return { loadBalancer: { serversTransport: "creel", servers: servers.length > 0 ? servers : undefined } };
  });
  // An instance that has crashed stays listed until the next poll, and one on a dead machine until its node is lost.
  return {
    http: {
      routers,
      services,
      middlewares: { "creel-retry": { retry: { attempts: 3 } } },
      serversTransports: { creel: { forwardingTimeouts } },
    },
  };
}
