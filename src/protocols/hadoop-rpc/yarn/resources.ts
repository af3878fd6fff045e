import type { MessageInitShape } from "@bufbuild/protobuf";
import { gpuResource, resourceTypes } from "../../../hadoop/files/site-files.ts";
import type { Ask, Resource, ResourceSchema } from "../../../hadoop/wire/proto/records_pb.ts";
import { cores } from "../../../hadoop/yarn/figures.ts";
import { defaultSize, maximumCapability } from "../../../hadoop/yarn/submissions.ts";
import { amountOf, type Resources } from "../../../model/resources.ts";
import { quote } from "../../../util/wording.ts";
import { YarnRefusal } from "./errors.ts";

type WireResource = MessageInitShape<typeof ResourceSchema>;

const guaranteed = 1;
const countable = 0;

export const badAsk = (message: string): YarnRefusal => new YarnRefusal("InvalidResourceRequestException", message);

/** A size of zero means the default. Resources other than GPUs keep their names. */
export function readSize(size: Resource | undefined): Resources {
  const counted = (size?.amounts ?? []).filter(
    ({ name, value }) => value !== 0n && name !== "memory-mb" && name !== "vcores",
  );
  const [memoryMiB, vCores] = [Number(size?.memory ?? 0), size?.cores ?? 0];
  if (memoryMiB < 0 || vCores < 0 || counted.some(({ value }) => value < 0n))
    throw badAsk("a resource cannot be negative");
  const counts = counted.map(({ name, value, units }) => {
    if (name === gpuResource) return ["gpus", Number(value)];
    if (units === "" && /^[A-Za-z][\w./-]{0,99}$/.test(name) && !/^(cpus|mem)$/.test(name))
      return [name, Number(value)];
    throw badAsk(
      `the resource ${quote(name)} is not supported: give a plain count, without units, of one that nodes have`,
    );
  });
  return {
    memoryMiB: memoryMiB || defaultSize.memory,
    milliCpu: (vCores || defaultSize.vCores) * 1000,
    counts: Object.fromEntries(counts),
  };
}

/** `largest` has the most of each resource on any node. */
export function requireWithin(largest: Resources | undefined, { memoryMiB, milliCpu, counts }: Resources): void {
  const maximum = maximumCapability(largest);
  const amounts = [
    ["MB of memory", memoryMiB, maximum.memory],
    ["vcores", milliCpu / 1000, maximum.vCores],
    ...Object.entries(counts).map(
      ([name, count]) => [name, count, largest ? amountOf(largest, name) : 2 ** 31] as const,
    ),
  ] as const;
  const over = amounts.find(([, asked, most]) => asked > most);
  if (over)
    throw badAsk(
      `${over[1]} ${over[0]} is above the maximum: the largest node has ${over[2]}; ask for less, or add a larger node`,
    );
}

export function requireGuaranteed({ execution }: Ask): void {
  // Without `enforced`, YARN too is free to give a guaranteed container.
  if (execution && execution.type !== guaranteed && execution.enforced)
    throw badAsk("opportunistic containers are not supported");
}

/** A client warns of each name that it does not know, so other counts are sent only where it has asked for them. */
export function wireSize(resources: Resources, { echo } = { echo: false }): WireResource {
  const counts = Object.entries(resources.counts).filter(([name]) => name === "gpus" || echo);
  const amounts = [
    { name: "memory-mb", value: BigInt(resources.memoryMiB), units: "Mi" },
    { name: "vcores", value: BigInt(cores(resources)), units: "" },
    ...counts.map(([name, count]) => ({ name: name === "gpus" ? gpuResource : name, value: BigInt(count), units: "" })),
  ];
  return { memory: BigInt(resources.memoryMiB), cores: cores(resources), amounts };
}

export function wireMaximum(largest: Resources | undefined): WireResource {
  const { memory, vCores } = maximumCapability(largest);
  return wireSize({ memoryMiB: memory, milliCpu: vCores * 1000, counts: largest?.counts ?? {} });
}

export function wireResourceTypes(customResources: readonly string[]) {
  const names = ["memory-mb", "vcores", ...resourceTypes(customResources)];
  return names.map((name) => ({ name, units: name === "memory-mb" ? "Mi" : "", type: countable }));
}
