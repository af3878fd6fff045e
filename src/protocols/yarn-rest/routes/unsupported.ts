import type { FastifyInstance } from "fastify";
import { invalid, Rejection } from "../../../model/errors.ts";
import { quote } from "../../../util/wording.ts";
import { answerOtherMethod, apiPrefix, type Router } from "../wire/router.ts";

/** Hadoop's other routes, by their path below the prefix. */
const missingFeatures: [path: RegExp, message: string][] = [
  [/^\/reservation\b/, "reservations are not supported; give a queue a guarantee in creel.yaml"],
  [/^\/delegation-token\b/, "delegation tokens are not supported; use `creel token create`"],
  [/^\/(nodes\/[^/]+\/)?[a-z-]*label/, "node labels are not supported; use node attributes and a job file's placement"],
  [/^\/scheduler-conf\b/, "scheduler-conf is not supported; edit creel.yaml, then run `creel config reload`"],
  [/^\/scheduler\/(app-|bulk-)?activities\b/, "scheduler activities are not supported; use `creel why ID`"],
  [/^\/scheduler\/logs\b/, "scheduler logs are not supported; use `creel why ID`"],
  [/^\/containers\/[^/]+\/signal\b/, "signals to containers are not supported; kill the application"],
  [/^\/nodes\/[^/]+\/resource\b/, "changing a node's resources is not supported; restart its agent with --resources"],
  [/^\/queues\/[^/]+\/access\b/, "queue access checks are not supported; read queueAcls in /scheduler"],
];

export function refuseOtherPaths(api: FastifyInstance, router: Router): void {
  api.setNotFoundHandler(async (request, reply) => {
    const [path = ""] = request.url.split("?");
    const allowed = router.allowedAt(path.slice(apiPrefix.length));
    if (allowed) return answerOtherMethod(request, reply, allowed);
    const feature = missingFeatures.find(([pattern]) => pattern.test(path.slice(apiPrefix.length)));
    throw feature ? invalid(feature[1]) : new Rejection("notFound", `there is nothing at ${quote(path)}`);
  });
}
