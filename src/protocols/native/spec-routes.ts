import { jobSchema } from "../../config/job/job.ts";
import { jobOf } from "../../config/job/job-of.ts";
import type { Api } from "./api.ts";
import { appIdIn } from "./app-ids.ts";
import { appInPath } from "./parameters.ts";
import type { Services } from "./services.ts";

export function addSpecRoutes(api: Api, services: Services): void {
  api.get(
    "/apps/:id/spec",
    {
      schema: {
        operationId: "getSpec",
        summary: "Read an application's job, in a form that can be submitted again. Only its owner and admins may.",
        params: appInPath,
        response: { 200: jobSchema },
      },
    },
    async ({ caller, params }) => {
      const { app, spec } = await services.apps.spec(caller, await appIdIn(params.id, caller, services));
      return jobOf(app, spec);
    },
  );
}
