import type { LaunchOrder } from "../../model/container.ts";
import type { HealthCheck } from "../../model/health.ts";
import type { ExecTarget } from "../exec/entered-command.ts";
import { commandProber } from "./command-prober.ts";
import type { Prober } from "./finding.ts";
import { HealthMonitor, type MonitoredContainer } from "./health-monitor.ts";
import { OwnAddresses } from "./own-addresses.ts";
import { httpProber, tcpProber } from "./port-probers.ts";

/** The part of a start record with which any agent can go on checking. */
export interface HealthPlan {
  check: HealthCheck;
  /** Not used by a command. */
  port: number;
  /** On the machine's monotonic clock. */
  startedAtMs: number;
}

const machineMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);

/** Throws for a check that would dial any port but the container's own. */
export function healthPlanOf({ health: check, ports }: LaunchOrder): HealthPlan | undefined {
  if (!check) return undefined;
  const port = check.probe.kind === "command" ? 0 : (check.probe.port ?? ports[0]);
  if (port === undefined || (check.probe.kind !== "command" && !ports.includes(port)))
    throw new Error("its health check needs a port that is one of the container's own");
  return { check, port, startedAtMs: machineMs() };
}

/** Runs the health checks of one agent's containers. */
export class HealthChecks {
  readonly #addresses: OwnAddresses;
  readonly #execs: { idPrefix: string; bash: string };
  readonly #running = new Set<AbortController>();
  readonly #begun: Promise<void>;
  #begin = (): void => {};
  #isHalted = false;

  constructor(advertised: string, execs: { idPrefix: string; bash: string }) {
    this.#addresses = new OwnAddresses(advertised);
    this.#execs = execs;
    this.#begun = new Promise<void>((resolve) => {
      this.#begin = resolve;
    }).then(() => this.#addresses.lookUp());
  }

  /** An agent kills all execs as it starts and as it stops. A probe among them would pass for a failure. */
  begin(): void {
    this.#begin();
  }

  halt(): void {
    this.#isHalted = true;
    for (const each of this.#running) each.abort();
  }

  /** It goes on until any of `endings` fires. */
  monitor(
    plan: HealthPlan,
    container: MonitoredContainer & ExecTarget,
    wasReady: boolean,
    endings: AbortSignal[],
  ): HealthMonitor {
    const monitor = new HealthMonitor(plan.check, this.#proberFor(plan, container), container, wasReady);
    const over = new AbortController();
    for (const ending of endings) ending.addEventListener("abort", () => over.abort());
    void this.#begun.then(async () => {
      if (this.#isHalted || !container.isLive()) return;
      this.#running.add(over);
      await monitor.run(machineMs() - plan.startedAtMs, over.signal);
      this.#running.delete(over);
    });
    return monitor;
  }

  #proberFor({ check: { probe, timeoutMs }, port }: HealthPlan, target: ExecTarget): Prober {
    if (probe.kind === "command") return commandProber(probe.command, target, this.#execs);
    if (probe.kind === "tcp") return tcpProber(port, this.#addresses);
    return httpProber(port, probe.path, timeoutMs, this.#addresses);
  }
}
