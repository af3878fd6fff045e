import { Readable } from "node:stream";
import { z } from "zod";
import type { Principal } from "../../model/caller.ts";
import { invalid } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { quote } from "../../util/wording.ts";
import type { Api } from "./api.ts";
import { appIdIn } from "./app-ids.ts";
import { outputListing, outputPage } from "./output-schemas.ts";
import { appInPath, numberParameter } from "./parameters.ts";
import type { Services } from "./services.ts";

const instanceInPath = appInPath.extend({ index: z.string().describe("The instance, from 0.") });
/** As far as a date can be written with four digits for its year. */
const latestDate = Date.UTC(9999, 0);

function indexIn(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw invalid(`${quote(text)} is not an instance's index, which is a whole number from 0`);
}

export function addOutputRoutes(api: Api, services: Services): void {
  const { apps, outputs } = services;
  const appAt = async (text: string, caller: Principal) => apps.get(await appIdIn(text, caller, services));

  api.get(
    "/apps/:id/outputs",
    {
      schema: {
        operationId: "listOutputs",
        summary: "List the instances of a batch job that have outputs.",
        params: appInPath,
        querystring: z.strictObject({
          from: numberParameter(0, limits.instances).describe("The lowest index to list."),
          limit: numberParameter(1, 10_000).describe("Default: 1000."),
        }),
        response: { 200: outputPage },
      },
    },
    async ({ caller, params, query: { from = 0, limit = 1000 } }) => {
      const app = await appAt(params.id, caller);
      const totals = await outputs.totals(caller, app);
      const found = await outputs.instances(caller, app, from, limit);
      return {
        totals,
        instances: found.map(({ index, succeeded, files, bytes }) => ({ index, succeeded, files, bytes })),
      };
    },
  );

  api.delete(
    "/apps/:id/outputs",
    {
      schema: {
        operationId: "removeOutputs",
        summary: "Remove the outputs of an application that has ended, and say what they were.",
        params: appInPath,
        response: { 200: outputPage.shape.totals },
      },
    },
    async ({ caller, params }) => outputs.remove(caller, await appAt(params.id, caller)),
  );

  api.get(
    "/apps/:id/outputs/:index",
    {
      schema: {
        operationId: "listOutputFiles",
        summary: "List what one instance has made.",
        params: instanceInPath,
        response: { 200: outputListing },
      },
    },
    async ({ caller, params }) => {
      const { entries, notKept } = await outputs.listing(caller, await appAt(params.id, caller), indexIn(params.index));
      const shown = entries.map(({ path, kind, size, modifiedAt, executable, sha256 = null, target = null }) => {
        return {
          path,
          kind,
          size,
          modifiedAt: new Date(Math.min(modifiedAt, latestDate)).toISOString(),
          executable,
          sha256,
          target,
        };
      });
      return { entries: shown, notKept };
    },
  );

  api.get(
    "/apps/:id/outputs/:index/content",
    {
      schema: {
        operationId: "readOutput",
        summary: "Read one of those files.",
        params: instanceInPath,
        querystring: z.strictObject({
          path: z.string({ error: "must be given once" }).describe("As the list has it."),
          offset: numberParameter(0, Number.MAX_SAFE_INTEGER).describe("The byte to start at."),
        }),
      },
    },
    async ({ caller, params, query: { path, offset = 0 } }, reply) => {
      const { entry, bytes } = await outputs.open(
        caller,
        await appAt(params.id, caller),
        indexIn(params.index),
        path,
        offset,
      );
      // A job's page must not run as one of Creel's.
      reply.type("application/octet-stream").header("content-disposition", "attachment");
      reply.header("content-length", Math.max(0, entry.size - offset));
      return Readable.from(bytes, { objectMode: false });
    },
  );
}
