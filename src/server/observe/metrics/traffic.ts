import { Counter, Gauge, Registry } from "prom-client";
import type { ExposedPorts } from "../../traffic/exposed-ports.ts";

/** By port, so that `exposePorts` bounds the number of series. */
export function trafficMetrics({ readings }: ExposedPorts): Registry {
  const registry = new Registry();
  const about = (name: string, help: string, ...labels: string[]) => ({
    name: `creel_expose_${name}`,
    help,
    labelNames: ["port", ...labels],
    registers: [registry],
  });
  const listening = new Gauge(about("listening", "1 while the port is open."));
  const ready = new Gauge(about("ready_instances", "Instances in the rotation."));
  const open = new Gauge(about("open_connections", "Connections that are forwarded, or wait for an instance."));
  const accepted = new Counter(about("connections_total", "Connections that were forwarded or refused.", "outcome"));
  const failures = new Counter(about("connect_failures_total", "Connects to an instance that failed or hung."));
  const bytes = new Counter(about("bytes_total", "Bytes from clients (in) and to them (out).", "direction"));
  for (const { port, isListening, instances, connections, forwarder } of readings) {
    listening.set({ port }, Number(isListening));
    ready.set({ port }, instances);
    open.set({ port }, connections);
    failures.inc({ port }, forwarder.connectFailures);
    for (const [outcome, count] of Object.entries(forwarder.outcomes)) accepted.inc({ port, outcome }, count);
    for (const [direction, count] of Object.entries(forwarder.bytes)) bytes.inc({ port, direction }, count);
  }
  return registry;
}
