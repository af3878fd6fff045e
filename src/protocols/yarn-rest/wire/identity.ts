import { unescape as percentDecode } from "node:querystring";
import type { FastifyReply, FastifyRequest } from "fastify";
import { claiming } from "../../../model/caller.ts";
import { Query } from "./query.ts";

/**
 * Hadoop's simple authentication: `?user.name=` claims a name, and a cookie repeats the claim. Anyone can make either,
 * so the cookie is not signed, and with tokens on neither counts.
 */
export function identify(request: FastifyRequest, reply: FastifyReply, auth: "none" | "token"): void {
  const parameter = new Query(request).text("user.name");
  const claim = parameter ?? userInCookie(request.headers.cookie);
  if (claim !== undefined && auth === "none") request.caller = claiming(request.caller, claim);
  if (parameter === undefined) return;
  const name = encodeURIComponent(request.caller.realUser ?? request.caller.user);
  reply.header("set-cookie", `hadoop.auth="u=${name}&p=${name}&t=simple"; Path=/; HttpOnly`);
}

function userInCookie(header = ""): string | undefined {
  const name = /(?:^|[;,] ?)hadoop\.auth=[\\"]{0,3}u=([^&;"]+)/.exec(header)?.[1];
  return name && percentDecode(name);
}
