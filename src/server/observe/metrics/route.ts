import type { FastifyInstance } from "fastify";
import { Counter, Registry } from "prom-client";
import { Rejection } from "../../../model/errors.ts";
import type { CommitLoop } from "../../engine/commit-loop.ts";
import type { AdmissionControl } from "../../net/admission-control.ts";
import type { ExposedPorts } from "../../traffic/exposed-ports.ts";
import { EventMetrics } from "./events.ts";
import { readCluster, registryOf } from "./readings.ts";
import { trafficMetrics } from "./traffic.ts";

/** Prometheus' `/metrics`. It needs the same role as the queues and nodes that it shows, and answers on a standby too. */
export function addMetrics(
  http: FastifyInstance,
  commitLoop: CommitLoop,
  admissionControl: AdmissionControl,
  exposedPorts: ExposedPorts,
  notifications: Registry,
): void {
  const counted = new Registry();
  const events = new EventMetrics(commitLoop, counted);
  const help = "Requests that were refused because the server was overloaded.";
  const refused = new Counter({ name: "creel_requests_refused_total", help, registers: [counted] });
  http.get("/metrics", { config: { requiredRole: "user", onStandby: "serve" } }, async (_, reply) => {
    const reading = await commitLoop.run(readCluster).catch((error) => {
      if (error instanceof Rejection) return undefined;
      throw error;
    });
    events.refreshQueues();
    refused.reset();
    refused.inc(admissionControl.refused);
    reply.type(counted.contentType);
    return Registry.merge([registryOf(reading), counted, trafficMetrics(exposedPorts), notifications]).metrics();
  });
}
