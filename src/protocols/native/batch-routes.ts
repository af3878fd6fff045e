import { z } from "zod";
import type { Job } from "../../config/job/job.ts";
import { outputsNamedBy } from "../../config/job/job-files.ts";
import { flag, section, text } from "../../config/reader/fields.ts";
import type { Principal } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { Api } from "./api.ts";
import { appIdIn, exactAppIdIn } from "./app-ids.ts";
import { failures } from "./output-schemas.ts";
import { appInPath } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showApp } from "./views.ts";

/** The same job, with ids wherever it names another application. */
export async function withDependencyIds(job: Job, caller: Principal, services: Services): Promise<Job> {
  const idOf = (name: string | number): Promise<string> => appIdIn(String(name), caller, services);
  const files = job.files?.map(async (file) => {
    const name = outputsNamedBy(typeof file === "string" ? file : file.source);
    return name === undefined || typeof file === "string" ? file : { ...file, source: `output:${await idOf(name)}` };
  });
  return {
    ...job,
    after: job.after && (await Promise.all(job.after.map(idOf))),
    files: files && (await Promise.all(files)),
  };
}

export function addBatchRoutes(api: Api, services: Services): void {
  const { addresses, apps, commands, info } = services;

  api.post(
    "/apps/:id/reruns",
    {
      schema: {
        operationId: "rerun",
        summary: "Submit an application's job again. Repeating the request starts nothing twice.",
        params: appInPath,
        body: section(
          {
            id: text().describe("For the new application, from `newAppId`."),
            failed: flag()
              .optional()
              .describe("Run only the instances that did not succeed. The others keep their outputs."),
          },
          '{ "id": "application_1700000000000_0013", "failed": true }',
        ),
        response: { 200: schemas.app },
      },
    },
    async ({ caller, params, body }) => {
      const [original, id] = [await appIdIn(params.id, caller, services), exactAppIdIn(body.id, info)];
      const { owner } = await commands.rerun(caller, original, id, body.failed ?? false);
      if (owner !== caller.user) throw new Rejection("conflict", `${id} is taken by another user; ask for a new id`);
      return showApp(await apps.get(id), addresses.own());
    },
  );

  api.get(
    "/apps/:id/failures",
    {
      schema: {
        operationId: "listFailures",
        summary: "Group the instances of a batch job that have failed for good by their cause.",
        params: appInPath,
        response: { 200: z.object({ groups: failures }) },
      },
    },
    async ({ caller, params }) => ({ groups: await apps.failures(caller, await appIdIn(params.id, caller, services)) }),
  );
}
