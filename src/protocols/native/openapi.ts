import Fastify, { type FastifyInstance, type FastifySchema, type RouteOptions } from "fastify";
import { z } from "zod";
import { described } from "../../config/descriptions/describe.ts";
import { jobKeys } from "../../config/descriptions/job-keys.ts";
import { jobSchema } from "../../config/job/job.ts";
import { version } from "../../system/version.ts";
import { namedJob } from "./job-schemas.ts";
import * as schemas from "./schemas.ts";

type Operation = { parameters?: { in: string }[] };

const components = new Map<z.ZodType, string>([
  [jobSchema, "Job"],
  [schemas.app, "App"],
  [namedJob, "NamedJob"],
  [schemas.node, "Node"],
  [schemas.error, "Error"],
]);

/** Serves the document of the routes that are added to this scope afterwards. */
export function addOpenApiRoute(http: FastifyInstance): void {
  const routes: RouteOptions[] = [];
  let document: Promise<object> | undefined;
  http.get("/openapi.json", () => {
    document ??= generate(routes);
    return document;
  });
  http.addHook("onRoute", (route) => {
    // Fastify adds a HEAD for each GET, and changes the same object again for a path's other spelling.
    if (route.method !== "HEAD") routes.push({ ...route });
  });
}

/**
 * The generator is large, and most servers are never asked for the document. A plugin cannot join a server that
 * already listens, so the routes are added again to one that never will.
 */
async function generate(routes: readonly RouteOptions[]): Promise<object> {
  const { default: swagger } = await import("@fastify/swagger");
  const unserved = Fastify()
    .setValidatorCompiler(() => () => true)
    .setSerializerCompiler(() => String);
  await unserved.register(swagger, {
    convertConstToEnum: false,
    openapi: {
      openapi: "3.1.0",
      info: { title: "Creel", version },
      components: {
        schemas: Object.fromEntries([...components].map(([schema, name]) => [name, jsonSchema(schema)])),
        securitySchemes: { token: { type: "http", scheme: "bearer" } },
      },
      security: [{ token: [] }, {}],
    },
  });
  for (const route of routes)
    unserved.route({ method: route.method, url: route.url, schema: describe(route), handler() {} });
  await unserved.ready();
  const document = unserved.swagger();
  // Generated clients take their arguments in this order, so the path's parameters come first.
  for (const operation of Object.values(document.paths ?? {}).flatMap((path) => Object.values<Operation>(path)))
    operation.parameters?.sort((a, b) => Number(b.in === "path") - Number(a.in === "path"));
  return document;
}

/** The type provider's own conversion would rename `Job` to `JobInput`, and close every reply to new members. */
function describe({ schema = {}, config }: RouteOptions): FastifySchema {
  const { params, querystring, body, response } = schema as Record<string, z.ZodType | undefined>;
  const reply = (response as { 200: z.ZodType } | undefined)?.[200];
  return {
    ...schema,
    ...(config?.requiredRole === "admin" && { description: "With tokens on, this needs an admin's." }),
    ...(params && { params: jsonSchema(params) }),
    ...(querystring && { querystring: jsonSchema(querystring) }),
    ...(body ? { body: { content: json(body) } } : schema.consumes && { body: {} }),
    response: {
      200: { description: "Done.", content: reply ? json(reply) : { "text/plain": { schema: {} } } },
      default: { description: "Refused, and why.", content: json(schemas.error) },
    },
  };
}

function json(schema: z.ZodType): object {
  const name = components.get(schema);
  return { "application/json": { schema: name ? { $ref: `#/components/schemas/${name}` } : jsonSchema(schema) } };
}

function jsonSchema(schema: z.ZodType): object {
  // As "input", replies stay open to members that a later release adds.
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input" });
  return schema === jobSchema ? described(rest, jobKeys) : rest;
}
