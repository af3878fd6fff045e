import type { Server } from "node:http";
import type { FastifyInstance } from "fastify";
import { Rejection } from "../../model/errors.ts";
import { acceptFloods } from "../../system/accepting/accept-queue.ts";
import { httpSocket, refusalOfServer } from "../../system/accepting/http-refusal.ts";
import { lingerBeforeClosing } from "../http-toolkit/lingering-close.ts";
import { onReplyEnd } from "../http-toolkit/reply-end.ts";
import type { AdmissionControl } from "./admission-control.ts";
import { probing } from "./http-server.ts";
import type { RepeatedRefusals } from "./repeated-refusals.ts";

const gone = new Rejection("unavailable", "the client left before its request's turn came");

/** Under TLS a refusal would need the handshake, which is most of what a connection costs. */
export function admitConnections(
  server: Server,
  admissionControl: AdmissionControl,
  repeated: RepeatedRefusals,
  hasTls: boolean,
): void {
  server.on("connection", () => admissionControl.noteConnection());
  lingerBeforeClosing(server);
  acceptFloods(server, {
    socket: { ...httpSocket, ...probing, allowHalfOpen: !hasTls },
    refusalFor: hasTls ? undefined : refusalOfServer,
    knownRefusals: hasTls ? undefined : repeated,
    onRefused: () => admissionControl.noteShed(),
  });
}

/** Agents and health checks never wait: losing either would turn an overload into an outage. */
export function addAdmissionControl(
  http: FastifyInstance,
  admissionControl: AdmissionControl,
  repeated: RepeatedRefusals,
): void {
  http.addHook("onRequest", (request, reply, done) => {
    const { config, url } = request.routeOptions;
    if (config.requiredRole === "agent" || (config.requiredRole === "open" && config.onStandby === "serve"))
      return done();
    const flow = `${request.method} ${url} ${request.caller.user}`;
    onReplyEnd(reply, () => admissionControl.leave(flow));
    const turn = admissionControl.enter(flow, request.method === "GET", request.caller.user);
    if (!turn) return done();
    const refuse = (error: Error): void => {
      if (!reply.raw.shouldKeepAlive) repeated.note(request.raw, flow);
      done(error);
    };
    // A handler would never hear of a close that came before it.
    turn.then(() => done(request.socket.destroyed ? gone : undefined), refuse);
  });
}
