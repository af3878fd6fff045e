import { isIPv4 } from "node:net";
import { isFieldSet } from "@bufbuild/protobuf";
import type { FastifyReply, FastifyRequest } from "fastify";
import { type ErrorCode, invalid, Rejection } from "../../model/errors.ts";
import { acceptBuffers } from "../../server/http-toolkit/bodies.ts";
import { fail } from "../../server/http-toolkit/errors.ts";
import type { AllServices, Protocol } from "../../server/services.ts";
import { agentRoutes } from "./agent-routes.ts";
import { readAction } from "./calls.ts";
import { EventStream } from "./event-stream.ts";
import { masterRoutes } from "./master-routes.ts";
import { type Call, Call_Type, CallSchema } from "./scheduler_pb.ts";
import { removed, Subscriber } from "./subscriber.ts";
import { readSubscription } from "./subscription.ts";
import { acceptedFormat, idIn, readCall, refusal } from "./wire.ts";

type Services = Pick<AllServices, "info" | "addresses" | "frameworks">;

const streamHeader = "mesos-stream-id";
/** As in Mesos, a well-formed SUBSCRIBE that is refused gets a stream with one ERROR. */
const toldInStream: ErrorCode[] = ["notFound", "unknownQueue", "forbidden", "invalid"];

/** Mesos' v1 scheduler API, and the state that frameworks read beside it. docs/reference/mesos.md describes them. */
export const mesosProtocol: Protocol = (http, services) => {
  for (const routes of [schedulerApi, masterRoutes, agentRoutes])
    http.register(async (scope) => routes(scope, services));
};

const schedulerApi: Protocol<Services> = (http, services) => {
  acceptBuffers(http);
  http.setErrorHandler((error, _, reply) => {
    const { message, status } = fail(error, reply);
    // Mesos' clients take a 404 to mean that the API is not there, and know only 503 as a reason to try again.
    reply
      .status(status === 404 ? 400 : status === 429 ? 503 : status)
      .type("text/plain; charset=utf-8")
      .send(message);
  });

  const onRequest = async ({ method }: FastifyRequest, reply: FastifyReply): Promise<void> => {
    const { outage } = services.frameworks;
    if (outage) throw outage;
    if (method === "POST") return;
    reply.header("allow", "POST");
    throw refusal(405, `calls are sent with POST, not ${method}`);
  };
  http.all("/api/v1/scheduler", { onRequest }, async (request, reply) => {
    const body = Buffer.isBuffer(request.body) ? request.body : Buffer.alloc(0);
    const call = readCall(request.headers["content-type"], body);
    if (!isFieldSet(call, CallSchema.field.type)) throw invalid("type is missing, or is not one of Mesos' calls");
    return (call.type === Call_Type.SUBSCRIBE ? subscribe : perform)(call, request, reply, services);
  });
};

async function subscribe(call: Call, request: FastifyRequest, reply: FastifyReply, services: Services): Promise<void> {
  const { frameworks, addresses, info } = services;
  const { caller, subscribeRequest, profile } = readSubscription(call, request.caller);
  const format = acceptedFormat(request.headers.accept);
  if (streamHeader in request.headers) throw invalid("a SUBSCRIBE must have no Mesos-Stream-Id header");

  const { session } = subscribeRequest.subscription;
  let appId = subscribeRequest.frameworkId;
  const stream = new EventStream(format, (why) => request.log.warn(`dropped the scheduler of ${appId}: ${why}`));
  const own = addresses.own(request.hostname);
  const ipv4 = [own.host, request.socket.localAddress?.replace(/^::ffff:/, "") ?? ""].find((each) => isIPv4(each));
  const server = { ...own, ipv4, clusterId: info.clusterId };
  try {
    appId = await frameworks.subscribe(caller, subscribeRequest, new Subscriber(profile, stream, server));
  } catch (error) {
    if (!(error instanceof Rejection && toldInStream.includes(error.code))) throw error;
    stream.end(error.code === "notFound" ? removed : error.message);
  }
  reply.hijack();
  reply.server.drain.doNotWaitFor(reply);
  stream.open(reply.raw, session);
  if (reply.raw.destroyed) frameworks.disconnect(session);
  else reply.raw.once("close", () => frameworks.disconnect(session));
}

async function perform(call: Call, request: FastifyRequest, reply: FastifyReply, { frameworks }: Services) {
  // pymesos keeps one connection for its calls, and fails if that was closed while it was idle.
  const { socket } = request;
  reply.raw.once("finish", () => socket.setTimeout(0));
  const frameworkId = idIn(call.frameworkId, "framework_id");
  const action = call.type === Call_Type.UNKNOWN ? undefined : readAction(call);
  const appId = frameworks.appIdOf(frameworkId);
  const ref = { caller: request.caller, appId, session: request.headers[streamHeader]?.toString() };
  const subscriber = frameworks.listenerOf(ref) as Subscriber;
  if (!action) return reply.status(501).type("text/plain").send("the call's type is UNKNOWN");
  await action(frameworks, ref, subscriber);
  return reply.status(202).send();
}
