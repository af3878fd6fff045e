import type { Server as HttpsServer } from "node:https";
import Fastify, { type FastifyBaseLogger, type FastifyInstance } from "fastify";
import type { RequiredRole } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { limits } from "../../model/limits.ts";
import { version } from "../../system/version.ts";
import type { Authenticator } from "../auth/authenticator.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import { Drain } from "../http-toolkit/drain.ts";
import { sendError } from "../http-toolkit/errors.ts";
import type { Servers } from "../leadership/servers.ts";
import type { Tls } from "../services.ts";
import type { AccountGate } from "./account-gate.ts";
import { Mounts } from "./mounts.ts";
import { StandbyGuard } from "./standby.ts";

export interface Route {
  method: string;
  url: string;
  requiredRole: RequiredRole;
}

/** For audit lines, by the first name in a route's path. */
const protocolNames = new Map(Object.entries({ creel: "native", ws: "yarn-rest", webhdfs: "webhdfs", api: "mesos" }));

/** A writer may idle for hours, so only TCP's probes can tell that its machine has gone and its draft can go. */
export const probing = { keepAlive: true, keepAliveInitialDelay: 60_000 };

/** Routes check their input with zod, so Fastify need not load its own compilers. */
function noSchemas(): never {
  throw new Error("a route has a Fastify schema; use zod");
}

/** The HTTP port before any protocol is mounted: a request is authenticated first, whether or not its path is known. */
export function createHttp(
  accounts: AccountGate,
  authenticator: Authenticator,
  log: FastifyBaseLogger,
  tls: Tls | undefined,
  commitLoop: CommitLoop,
  servers: Servers,
  addHooks: (http: FastifyInstance) => void = () => {},
) {
  const routes: Route[] = [];
  const standby = new StandbyGuard(servers);
  commitLoop.on("deposed", () => standby.cutOffCallers());
  const drain = new Drain(log);

  function newInstance(transport = {}): FastifyInstance {
    const options = {
      loggerInstance: log,
      bodyLimit: limits.bodyBytes,
      forceCloseConnections: true,
      schemaController: { compilersFactory: { buildValidator: noSchemas, buildSerializer: noSchemas } },
      routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1024 },
    };
    const http = Fastify({
      ...options,
      ...transport,
      async frameworkErrors(error, request, reply) {
        try {
          await accounts.admit(request.socket);
          authenticator.authenticate(request.raw, "user");
          sendError(error, request, reply);
        } catch (refusal) {
          sendError(refusal, request, reply);
        }
      },
    }) as FastifyInstance;

    http.addHook("onRoute", ({ method, url, config }) => {
      for (const each of [method].flat())
        routes.push({ method: each, url, requiredRole: config?.requiredRole ?? "user" });
    });
    http.decorateRequest("caller");
    http.addHook("onRequest", async (request, reply) => {
      // Logs and names come from users, so a browser must never run or sniff a reply.
      reply
        .header("x-content-type-options", "nosniff")
        .header("content-security-policy", "default-src 'none'; frame-ancestors 'none'");
      if (!accounts.isOpen) await accounts.admit(request.socket);
      request.caller = authenticator.authenticate(request.raw, "open");
      if (standby.turnsAway(request, reply)) return reply;
      const { config, url = "" } = request.routeOptions;
      const { headers } = request.raw;
      if (config.takesTokenHeader && headers["creel-token"])
        headers.authorization ??= `Bearer ${headers["creel-token"]}`;
      const via = protocolNames.get(url.split("/")[1] ?? "") ?? "http";
      request.caller = {
        ...authenticator.authenticate(request.raw, config.requiredRole ?? "user", config.delegable),
        via,
        address: request.ip,
      };
      return undefined;
    });
    drain.cover(http);
    http.setErrorHandler(sendError);
    http.setNotFoundHandler(({ method, url }) => {
      throw new Rejection("notFound", `there is nothing at ${method} ${url.split("?")[0]}`);
    });
    addHooks(http);
    return http;
  }

  const http = newInstance(tls ? { https: probing } : { http: probing });
  tls?.serveOn(http.server as HttpsServer);
  const open = { config: { requiredRole: "open", onStandby: "serve" } } as const;
  http.get("/healthz", open, async () => ({ status: "ok" }));
  http.get("/readyz", open, async () => {
    if (!servers.isLeader) throw new Rejection("standby", commitLoop.refusal?.message ?? "this server is a standby");
    if (!commitLoop.isServing) throw new Rejection("unavailable", "the server is not serving");
    return { status: "ok" };
  });
  http.get("/version", open, async () => ({ version }));
  return { http, routes, mounts: new Mounts(http, newInstance) };
}
