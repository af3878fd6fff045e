import type { AgentMessage } from "../../link/agent-messages.ts";
import type { Gpus } from "../node/gpus/gpus.ts";
import type { ContainerMeter } from "./container-meter.ts";

const gpuSampleMs = 2000;
/** The server wants a young container's reading soon, so that a report has it. An old one's can wait. */
const reportGapMs = (ageMs: number): number => Math.min(60_000, ageMs / 20);

export interface MeteredContainer {
  readonly id: string;
  readonly meter: ContainerMeter;
  /** Whether its command is still to start, or runs. */
  readonly isLive: boolean;
  /** The positions of its GPUs, while its command runs. */
  readonly gpus: readonly number[];
}

/** Samples the node's GPUs for its containers' meters, and gathers their readings for the server. */
export class Metering {
  readonly #containers: () => MeteredContainer[];
  readonly #gpus: Gpus;
  readonly #reportedAtAge = new WeakMap<ContainerMeter, number>();

  constructor(containers: () => MeteredContainer[], gpus: Gpus) {
    this.#containers = containers;
    this.#gpus = gpus;
    if (gpus.count > 0) void this.#sampleGpus();
  }

  /** To be called just after the containers' stats were taken. Nothing, when no reading is due. */
  message(): AgentMessage | undefined {
    const readings = this.#containers().flatMap((container) => {
      const { id, meter } = container;
      const { ageMs } = meter;
      if (ageMs - (this.#reportedAtAge.get(meter) ?? 0) < reportGapMs(ageMs) || !container.isLive) return [];
      this.#reportedAtAge.set(meter, ageMs);
      return { id, reading: meter.read() };
    });
    return readings.length > 0 ? { kind: "meters", at: Date.now(), readings } : undefined;
  }

  async #sampleGpus(): Promise<void> {
    const users = this.#containers().filter(({ gpus }) => gpus.length > 0);
    const loads = users.length > 0 ? await this.#gpus.loads() : [];
    for (const { meter, gpus } of users) {
      const own = gpus.flatMap((position) => loads[position] ?? []);
      if (own.length > 0 && own.length === gpus.length) meter.sampleGpus(own);
    }
    setTimeout(() => void this.#sampleGpus(), gpuSampleMs).unref();
  }
}
