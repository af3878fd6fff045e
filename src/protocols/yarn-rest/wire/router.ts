import type { FastifyContextConfig, FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { Caller } from "../../../model/caller.ts";
import { invalid } from "../../../model/errors.ts";
import { parseAppId, parseAttemptId, parseContainerId } from "../../../model/ids.ts";
import type { AddressService } from "../../../server/services.ts";
import { hostAndPort } from "../../../system/hosts.ts";
import { quote } from "../../../util/wording.ts";
import { parseBody } from "./bodies.ts";
import type { Document } from "./documents.ts";
import { HttpRefusal } from "./errors.ts";
import { Member } from "./member.ts";
import { acceptedFormat, sendDocument, warn } from "./negotiation.ts";
import { Query } from "./query.ts";

export const apiPrefix = "/ws/v1/cluster";

export interface RestRequest {
  caller: Caller;
  params: Record<string, string>;
  query: Query;
  /** The server's own address, as the request reached it. */
  origin: string;
  /** For the reply's Warning header. */
  warnings: string[];
  /** `root` is the root element that an XML body must have. */
  body(root: string, options?: { wrappedInJson: boolean }): Member;
  /** Makes the reply a 202 that points to this path of the API. */
  accepted(path: string): void;
}

type Handler = (call: RestRequest) => Promise<Document | undefined>;

export class Router {
  readonly #http: FastifyInstance;
  readonly #allowed = new Map<string, string>();

  constructor(http: FastifyInstance) {
    this.#http = http;
  }

  /**
   * It always takes OPTIONS, and GET, for which a path such as /apps/new-application must not pass for an id. Other wrong methods are left
   * to `allowedAt`, since a route for each would take a twentieth of the server's start.
   */
  add(
    path: string,
    handlers: Partial<Record<"GET" | "POST" | "PUT", Handler>>,
    config: FastifyContextConfig = {},
  ): void {
    const byMethod = new Map(Object.entries(handlers));
    const allowed = [...byMethod.keys()].join(", ");
    this.#allowed.set(path, allowed);
    const method = [...new Set(["GET", "HEAD", "OPTIONS", ...byMethod.keys()])];
    const serve = async (request: FastifyRequest, reply: FastifyReply) => {
      const handler = byMethod.get(request.method === "HEAD" ? "GET" : request.method);
      if (!handler) return answerOtherMethod(request, reply, allowed);
      const format = acceptedFormat(request.headers.accept);
      if (!format) throw new HttpRefusal(406, "the Accept header must allow application/json or application/xml");
      const call = callOf(request, reply);
      const document = await handler(call);
      warn(reply, call.warnings);
      return document ? sendDocument(reply, document, format) : reply.send();
    };
    this.#http.route({ method, url: path, config, handler: serve });
  }

  /** The methods that a path below the prefix takes. Nothing, when there is no such path. */
  allowedAt(path: string): string | undefined {
    const plain = path.replace(/\/$/, "") || "/";
    const matches = (route: string): boolean => new RegExp(`^${route.replace(/:\w+/g, "[^/]+")}$`).test(plain);
    return this.#allowed.get(plain) ?? [...this.#allowed].find(([route]) => matches(route))?.[1];
  }
}

export function answerOtherMethod({ method }: FastifyRequest, reply: FastifyReply, allowed: string): FastifyReply {
  reply.header("allow", allowed);
  // Hadoop's tools ask with OPTIONS how to authenticate, and go on only after a 200.
  if (method === "OPTIONS") return reply.send();
  throw new HttpRefusal(405, `this path does not take ${method}; use ${allowed}`);
}

function callOf(request: FastifyRequest, reply: FastifyReply): RestRequest {
  const origin = originOf(request);
  const warnings: string[] = [];
  return {
    caller: request.caller,
    params: request.params as Record<string, string>,
    query: new Query(request),
    origin,
    warnings,
    body: (root, options) => new Member(parseBody(request.body, root, options?.wrappedInJson), "", warnings),
    accepted: (path) => void reply.status(202).header("location", origin + apiPrefix + path),
  };
}

export function originOf({ headers, protocol, socket }: FastifyRequest): string {
  const scheme = headers["x-forwarded-proto"] === "https" ? "https" : protocol;
  const [, host, port] = /^([\w.-]{1,253}|\[[\da-f:.]{2,45}\])(:\d{1,5})?$/i.exec(headers.host ?? "") ?? [];
  if (!host) return `${scheme}://${hostAndPort(socket.localAddress ?? "localhost", socket.localPort ?? 0)}`;
  // REEF leaves the port out of Host. Behind a proxy, no port means the scheme's own.
  const isProxied = ["forwarded", "x-forwarded-for", "x-forwarded-proto"].some((name) => name in headers);
  return `${scheme}://${host}${port ?? (isProxied ? "" : `:${socket.localPort}`)}`;
}

function idReader<Id>(parse: (text: string) => Id | undefined, what: string, example: string) {
  return (text = ""): Id => {
    const id = parse(text);
    if (id === undefined) throw invalid(`${quote(text)} is not ${what} id; one looks like ${example}`);
    return id;
  };
}

export const readAppId = idReader((text) => parseAppId(text)?.id, "an application", "application_1700000000000_0001");
export const readAttemptId = idReader(parseAttemptId, "an attempt", "appattempt_1700000000000_0001_000001");
export const readContainerId = idReader(parseContainerId, "a container", "container_1700000000000_0001_01_000001");

export function proxyOriginOf(origin: string, addresses: AddressService): string {
  return `${origin.replace(/:\d+$/, "")}:${addresses.own().proxyPort}`;
}
