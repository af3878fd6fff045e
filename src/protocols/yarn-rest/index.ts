import { acceptBuffers } from "../../server/http-toolkit/bodies.ts";
import type { Protocol } from "../../server/services.ts";
import { addAppRoutes } from "./routes/apps.ts";
import { addAttemptRoutes } from "./routes/attempts.ts";
import { addChangeRoutes } from "./routes/changes.ts";
import { addClusterRoutes } from "./routes/cluster.ts";
import { addJmx } from "./routes/jmx.ts";
import { addNodeLogRoutes } from "./routes/node-logs.ts";
import { addPages } from "./routes/pages.ts";
import { refuseOtherPaths } from "./routes/unsupported.ts";
import type { Services } from "./services.ts";
import { sendRemoteException } from "./wire/errors.ts";
import { identify } from "./wire/identity.ts";
import { apiPrefix, Router } from "./wire/router.ts";

/** YARN's ResourceManager REST API, and the pages that its reports link to. docs/reference/yarn.md describes it. */
export const yarnRestProtocol: Protocol<Services> = (http, services) => {
  acceptBuffers(http);
  http.setErrorHandler(sendRemoteException);
  http.addHook("onRequest", async (request, reply) => identify(request, reply, services.info.auth));
  for (const addRoutes of [addPages, addNodeLogRoutes, addJmx]) addRoutes(http, services);
  http.register(
    async (api) => {
      const router = new Router(api);
      for (const addRoutes of [addClusterRoutes, addAppRoutes, addChangeRoutes, addAttemptRoutes])
        addRoutes(router, services);
      refuseOtherPaths(api, router);
    },
    { prefix: apiPrefix },
  );
};
