import { probeCommand } from "../faults/probe-command.ts";

/** A card, or a MIG slice of one. A card that is sliced can be used only through its slices. */
export interface Gpu {
  /** In nvidia-smi's order, which is not that of the device files. */
  card: number;
  cardUuid: string | undefined;
  slice?: { index: number; uuid: string };
}

/** Where the driver keeps a card. */
export interface CardDetails {
  minor: number;
  /** As /sys spells it. */
  bus: string;
  /** By the slice's index. */
  slices: Map<number, { gpuInstance: string; computeInstance: string }>;
}

/** Nothing, without nvidia-smi. */
export async function listGpus(): Promise<Gpu[] | { problem: string } | undefined> {
  const { stdout, problem, isInstalled } = await probeCommand(["nvidia-smi", "-L"]);
  if (!isInstalled) return undefined;
  if (problem) return { problem: `nvidia-smi fails: ${problem}` };
  return stdout.split(/^(?=GPU \d+:)/m).flatMap((text): Gpu[] => {
    const [, index, cardUuid] = /^GPU (\d+):(?:.*\(UUID: (\S+)\))?/.exec(text) ?? [];
    if (index === undefined) return [];
    const card = { card: Number(index), cardUuid };
    const slices = [...text.matchAll(/^\s+MIG .*Device\s+(\d+): \(UUID: (\S+)\)/gm)];
    return slices.length === 0
      ? [card]
      : slices.map(([, n, uuid = ""]) => ({ ...card, slice: { index: Number(n), uuid } }));
  });
}

export interface GpuLoad {
  /** The share of the last moment in which it ran a kernel, from 0 to 1. */
  busy: number;
  /** A program has data on it, as a service does that waits for requests with its model loaded. */
  holdsData: boolean;
}

/** An unused card shows a few MiB, and a CUDA context alone takes some hundreds. */
const unusedCardMiB = 100;

/** By the card's number. A card that does not say how busy it is is left out. */
export async function readLoads(): Promise<Map<number, GpuLoad>> {
  const query = ["--query-gpu=index,utilization.gpu,memory.used", "--format=csv,noheader,nounits"];
  const { stdout } = await probeCommand(["nvidia-smi", ...query]);
  return new Map(
    [...stdout.matchAll(/^(\d+), (\d+), (.*)$/gm)].map(([, card, percent, mebibytes]) => [
      Number(card),
      { busy: Number(percent) / 100, holdsData: Number(mebibytes) > unusedCardMiB },
    ]),
  );
}

/** By the card's UUID. No shorter report has the minor number. */
export async function describeCards(): Promise<Map<string, CardDetails>> {
  const { stdout } = await probeCommand(["nvidia-smi", "-q", "-x"]);
  const first = (text: string, tag: string): string => new RegExp(`<${tag}>([^<]*)<`).exec(text)?.[1]?.trim() ?? "";
  const cards = new Map<string, CardDetails>();
  for (const [text, bus = ""] of stdout.matchAll(/<gpu id="([^"]*)">.*?<\/gpu>/gs)) {
    const slices = [...text.matchAll(/<mig_device>.*?<\/mig_device>/gs)].map(
      ([slice]) =>
        [
          Number(first(slice, "index")),
          { gpuInstance: first(slice, "gpu_instance_id"), computeInstance: first(slice, "compute_instance_id") },
        ] as const,
    );
    const minor = Number.parseInt(first(text, "minor_number"), 10);
    if (minor >= 0)
      cards.set(first(text, "uuid"), { minor, bus: bus.slice(-12).toLowerCase(), slices: new Map(slices) });
  }
  return cards;
}
