import { z } from "zod";
import { section, text } from "../../config/reader/fields.ts";
import { isChecksum } from "../../model/cache.ts";
import { Rejection } from "../../model/errors.ts";
import { bytesOf, declaredSize } from "../../server/http-toolkit/bodies.ts";
import type { Api } from "./api.ts";
import { appIdIn } from "./app-ids.ts";
import { flagParameter, numberParameter, textParameter } from "./parameters.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";
import { showCacheEntry } from "./views.ts";

const keyInPath = z.object({ key: z.string() });
const holderName = text().describe("The application's id, which need not have been submitted yet, or its name.");
const holderExample = '{ "app": "application_…" }';

const cleaned = z.object({ entries: z.int(), bytes: z.int() }).describe("What was removed.");

export function addCacheRoutes(api: Api, services: Services): void {
  const { cache } = services;
  api.get(
    "/cache",
    {
      schema: {
        operationId: "listCache",
        summary: "Give the cache's totals, and list the entries that you may see.",
        querystring: z.strictObject({
          limit: numberParameter(1, 10_000).describe("Default: 1000."),
          cursor: textParameter(),
        }),
        response: { 200: schemas.cachePage },
      },
    },
    async ({ caller, query: { limit = 1000, cursor } }) => {
      const { totals, hidden, entries } = await cache.list(caller, { after: cursor, limit: limit + 1 });
      return {
        totals,
        hidden,
        entries: entries.slice(0, limit).map(showCacheEntry),
        next: entries.length > limit ? (entries[limit - 1]?.key ?? null) : null,
      };
    },
  );

  api.get(
    "/cache/:key",
    {
      schema: {
        operationId: "getCacheEntry",
        summary: "Read one entry, without using it.",
        params: keyInPath,
        response: { 200: schemas.cacheEntry },
      },
    },
    async ({ caller, params }) => {
      const entry = await cache.find(caller, checksum(params.key));
      if (!entry) throw new Rejection("notFound", "the cache has no entry with that key that you may see");
      return showCacheEntry(entry);
    },
  );

  api.post(
    "/cache/:key/use",
    {
      schema: {
        operationId: "useCacheEntry",
        summary:
          "On a hit, keep the entry until it is released or the application ends. With no `app`, only put off its cleaning.",
        params: keyInPath,
        body: section({ app: holderName.optional() }, holderExample),
        response: { 200: z.object({ path: z.string().nullable().describe("In the file store. Null for a miss.") }) },
      },
    },
    async ({ caller, params, body }) => {
      const appId = body.app === undefined ? undefined : await appIdIn(body.app, caller, services);
      return { path: (await cache.use(caller, appId, checksum(params.key))) ?? null };
    },
  );

  api.post(
    "/cache/:key/release",
    {
      schema: {
        operationId: "releaseCacheEntry",
        summary: "Drop your reference. It is no error to have none.",
        params: keyInPath,
        body: section({ app: holderName }, holderExample),
        response: { 200: z.object({}) },
      },
    },
    async ({ caller, params, body }) => {
      await cache.release(caller, await appIdIn(body.app, caller, services), checksum(params.key));
      return {};
    },
  );

  api.post(
    "/cache/clean",
    {
      config: { requiredRole: "admin" },
      schema: {
        operationId: "cleanCache",
        summary: "Run the cleaner now. It never removes an entry that is referenced.",
        querystring: z.strictObject({
          all: flagParameter().describe("Remove every unreferenced entry, however fresh."),
        }),
        response: { 200: cleaned },
      },
    },
    ({ caller, query }) => cache.clean(query.all === "true", caller),
  );

  api.post(
    "/cache/clean-mine",
    {
      schema: {
        operationId: "cleanOwnCache",
        summary: "Remove your own entries that nothing holds. One that others have uploaded too stays theirs.",
        response: { 200: cleaned },
      },
    },
    ({ caller }) => cache.cleanOwn(caller),
  );
}

export function addCacheUploadRoute(api: Api, services: Services): void {
  const { cache } = services;
  api.put(
    "/cache/:key",
    {
      schema: {
        operationId: "upload",
        summary: "Upload a file under its SHA-256, which the server checks. A job then names it as `sha256:…`.",
        params: keyInPath,
        querystring: z.strictObject({
          name: textParameter().describe("The file name in its path. The first one stays. Default: `file`."),
          public: flagParameter().describe("Let every user use and read it."),
          app: textParameter().describe("Reference it for this application at once."),
        }),
        consumes: ["application/octet-stream"],
        response: { 200: schemas.cacheEntry },
      },
    },
    async (request) => {
      const {
        caller,
        params,
        query: { name = "file", app, ...query },
      } = request;
      const appId = app === undefined ? undefined : await appIdIn(app, caller, services);
      const options = {
        name,
        appId,
        public: query.public === "true",
        key: checksum(params.key),
        size: declaredSize(request),
      };
      return showCacheEntry(await cache.upload(caller, bytesOf(request), options));
    },
  );
}

function checksum(text: string): string {
  if (!isChecksum(text)) throw new Rejection("invalid", "a cache key is a SHA-256: 64 lower-case hex digits");
  return text;
}
