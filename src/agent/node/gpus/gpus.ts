import { invalid } from "../../../model/errors.ts";
import { plural, quote } from "../../../util/wording.ts";
import { DeviceFiles } from "./device-files.ts";
import { type CardDetails, describeCards, type Gpu, type GpuLoad, listGpus, readLoads } from "./nvidia-smi.ts";

export interface GpuGrant {
  /** For CUDA_VISIBLE_DEVICES. */
  names: string[];
  /** The device files of every other GPU on the machine. Empty without a sandbox, which alone can close them. */
  closedDevices: string[];
  /** For each GPU, the names by which a CDI file may know it. A UUID is first, if it has one. */
  cdiNames?: string[][];
}

/** For CUDA_VISIBLE_DEVICES. An image has only its own GPUs, which CUDA numbers from 0. */
export function namesInImage({ cdiNames = [] }: GpuGrant): string[] {
  return cdiNames.map(([name = ""], index) => (/^\d+$/.test(name) ? String(index) : name));
}

type Problem = { problem: string };

/** Device files appear when the driver is first used, which may be after the agent's start. */
const filesTrustedMs = 1000;

/** The GPUs that this node offers. The server knows each only by its position among them. */
export class Gpus {
  count = 0;
  readonly #isSandboxed: boolean;
  readonly #files: DeviceFiles;
  /** The entries of the agent's own CUDA_VISIBLE_DEVICES, if it has that. */
  readonly #given: string[] | undefined;
  /** As of the latest look. */
  #listed: Gpu[] = [];
  #none: { grant: GpuGrant; at: number } | undefined;
  #details: { listing: string; cards: Map<string, CardDetails> } | undefined;

  private constructor(isSandboxed: boolean, root: string) {
    this.#isSandboxed = isSandboxed;
    this.#files = new DeviceFiles(root);
    this.#given = entriesOf(process.env.CUDA_VISIBLE_DEVICES);
  }

  /** `stated` is the count in --resources. */
  static async find(stated: number | undefined, isSandboxed: boolean, root = "/"): Promise<Gpus> {
    const gpus = new Gpus(isSandboxed, root);
    const given = gpus.#given;
    if (stated === 0 || (given?.length === 0 && stated === undefined)) return gpus;
    const listed = await listGpus();
    if (Array.isArray(listed)) gpus.#listed = listed;
    // A driver that fails now may be mended, and every launch asks it again.
    const offered = Array.isArray(listed) ? gpus.#offered(listed) : (given ?? gpus.#files.cards);
    if ("problem" in offered) throw invalid(offered.problem);
    if (given && stated !== undefined && stated > offered.length)
      throw invalid(`--resources has gpus:${stated}, but CUDA_VISIBLE_DEVICES names ${plural(offered.length, "GPU")}`);
    // The variable may be left over on a machine that has no card.
    gpus.count = stated ?? (Array.isArray(listed) || gpus.#files.cards.length > 0 ? offered.length : 0);
    return gpus;
  }

  /** For a container that has no GPU. */
  get none(): GpuGrant {
    if (!this.#none || performance.now() - this.#none.at > filesTrustedMs)
      this.#none = { grant: this.#closingAllBut([], []), at: performance.now() };
    return this.#none.grant;
  }

  /** Checks that the node really has the GPUs at these positions. */
  async grant(positions: readonly number[]): Promise<GpuGrant | Problem> {
    if (positions.length === 0) return this.none;
    const listed = await listGpus();
    if (!listed) {
      const cdiNames = positions.map((position) => [this.#given?.[position] ?? String(position)]);
      const grant = this.#grantOnTrust(positions);
      return "problem" in grant ? grant : { ...grant, cdiNames };
    }
    if ("problem" in listed) return listed;
    this.#listed = listed;
    const offered = this.#offered(listed);
    if ("problem" in offered) return offered;
    const missing = positions.find((position) => !offered[position]);
    if (missing !== undefined)
      return { problem: `it offers GPU ${missing}, but nvidia-smi lists only ${offered.length}` };
    const own = positions.map((position) => offered[position] as Gpu);
    // A sandbox renumbers the cards that are left, slices have no numbers, and a UUID that was given may be of any card.
    const usesUuids =
      this.#isSandboxed || listed.some(({ slice }) => slice) || this.#given?.some((entry) => !/^\d+$/.test(entry));
    const names = own.map(({ card, cardUuid, slice }) => slice?.uuid ?? ((usesUuids && cardUuid) || String(card)));
    const cdiNames = own.map(({ card, cardUuid, slice }) =>
      slice ? [slice.uuid, `${card}:${slice.index}`] : [...(cardUuid ? [cardUuid] : []), String(card)],
    );
    if (!this.#isSandboxed || this.#files.cards.length === 0) return { names, closedDevices: [], cdiNames };
    const files = await this.#filesOf(own, JSON.stringify(listed));
    return files
      ? { ...this.#closingAllBut(names, files), cdiNames }
      : { problem: "nvidia-smi does not say which device files its GPUs have" };
  }

  /** How busy each is, by position. NVIDIA's driver does not say that of a MIG slice. */
  async loads(): Promise<(GpuLoad | undefined)[]> {
    const offered = this.#offered(this.#listed);
    if ("problem" in offered || offered.every(({ slice }) => slice)) return [];
    const loads = await readLoads();
    return offered.map(({ card, slice }) => (slice ? undefined : loads.get(card)));
  }

  #offered(listed: Gpu[]): Gpu[] | Problem {
    if (!this.#given) return listed;
    const offered = new Set<Gpu>();
    for (const entry of this.#given) {
      // As in CUDA, the start of a UUID will do.
      const found = listed.filter(({ card, cardUuid, slice }) =>
        /^\d+$/.test(entry) ? card === Number(entry) : cardUuid?.startsWith(entry) || slice?.uuid.startsWith(entry),
      );
      if (new Set(found.map(({ card }) => card)).size !== 1)
        return {
          problem: `CUDA_VISIBLE_DEVICES has ${quote(entry)}, which is not one GPU of those in \`nvidia-smi -L\``,
        };
      for (const gpu of found) offered.add(gpu);
    }
    return [...offered];
  }

  /** Without nvidia-smi the cards may be another maker's, and the operator's count is taken on trust. */
  #grantOnTrust(positions: readonly number[]): GpuGrant | Problem {
    const cards = this.#isSandboxed ? this.#files.cards : [];
    if (cards.length === 0)
      return { names: positions.map((position) => this.#given?.[position] ?? String(position)), closedDevices: [] };
    if (this.#given || positions.some((position) => !cards[position]))
      return { problem: "a sandbox needs nvidia-smi to find the device files of these GPUs" };
    // CUDA numbers the cards that it can open from 0.
    return this.#closingAllBut(
      positions.map((_, index) => String(index)),
      positions.map((position) => cards[position] as string),
    );
  }

  async #filesOf(gpus: readonly Gpu[], listing: string): Promise<string[] | undefined> {
    const cards = this.#details?.listing === listing ? this.#details.cards : await describeCards();
    const files = gpus.map(({ cardUuid = "", slice }) => {
      const card = cards.get(cardUuid);
      return card && this.#files.of(card, slice?.index);
    });
    this.#details = files.includes(undefined) ? undefined : { listing, cards };
    return this.#details && (files as string[][]).flat();
  }

  #closingAllBut(names: string[], own: readonly string[]): GpuGrant {
    return { names, closedDevices: this.#isSandboxed ? this.#files.all.filter((path) => !own.includes(path)) : [] };
  }
}

/** CUDA ignores all from the first entry that can name no GPU, so that `-1` and `NoDevFiles` both mean none. */
function entriesOf(variable: string | undefined): string[] | undefined {
  const entries = variable?.split(",").map((entry) => entry.trim());
  const end = entries?.findIndex((entry) => !/^(\d+$|GPU-|MIG-)/.test(entry));
  return entries && [...new Set(end === -1 ? entries : entries.slice(0, end))];
}
