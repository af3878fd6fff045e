import type { FastifyInstance } from "fastify";
import { acceptBuffers, acceptStreams } from "../../server/http-toolkit/bodies.ts";
import type { Protocol } from "../../server/services.ts";
import { withZodSchemas } from "./api.ts";
import { addAppRoutes } from "./app-routes.ts";
import { addBatchRoutes } from "./batch-routes.ts";
import { addCacheRoutes, addCacheUploadRoute } from "./cache-routes.ts";
import { addClusterRoutes } from "./cluster-routes.ts";
import { addContainerRoutes } from "./container-routes.ts";
import { addDiscoveryRoutes } from "./discovery-routes.ts";
import { addHadoopRoutes } from "./hadoop-routes.ts";
import { addJobRoutes } from "./job-routes.ts";
import { addLogRoutes } from "./log-routes.ts";
import { addOpenApiRoute } from "./openapi.ts";
import { addOutputRoutes } from "./output-routes.ts";
import { addOverviewRoutes } from "./overview-routes.ts";
import { addSecretRoutes } from "./secret-routes.ts";
import type { Services } from "./services.ts";
import { addSpaceRoutes } from "./space-routes.ts";
import { addSpecRoutes } from "./spec-routes.ts";
import { addTokenRoutes } from "./token-routes.ts";
import { addUsageRoutes } from "./usage-routes.ts";

/** Creel's own API. */
export const nativeProtocol: Protocol<Services> = (http, services) => {
  http.register(async (scope) => addRoutes(scope, services), { prefix: "/creel/v1" });
};

function addRoutes(http: FastifyInstance, services: Services): void {
  acceptBuffers(http);
  addOpenApiRoute(http);
  const api = withZodSchemas(http);
  for (const add of [
    addAppRoutes,
    addSpecRoutes,
    addBatchRoutes,
    addJobRoutes,
    addLogRoutes,
    addOutputRoutes,
    addContainerRoutes,
    addCacheRoutes,
    addSpaceRoutes,
    addClusterRoutes,
    addOverviewRoutes,
    addUsageRoutes,
    addTokenRoutes,
    addSecretRoutes,
    addHadoopRoutes,
    addDiscoveryRoutes,
  ])
    add(api, services);
  http.register(async (uploads) => {
    acceptStreams(uploads);
    addCacheUploadRoute(uploads.withTypeProvider(), services);
  });
}
