import { isIP } from "node:net";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { parseRanges } from "../../model/attributes.ts";
import type { Offer } from "../../model/mesos.ts";
import type { Range } from "../../model/resources.ts";
import { type AddressSchema, type AttributeSchema, type OfferSchema, ValueType } from "./scheduler_pb.ts";
import type { FrameworkProfile } from "./subscription.ts";

const scalar = (value: number) => ({ type: ValueType.SCALAR, scalar: { value } });
const ranges = (all: readonly Range[]) => ({
  type: ValueType.RANGES,
  ranges: { range: all.map(([begin, end]) => ({ begin: BigInt(begin), end: BigInt(end) })) },
});

export function showAddress(host: string, port: number): MessageInitShape<typeof AddressSchema> {
  return { hostname: host, ip: isIP(host) ? host : undefined, port };
}

export function showOffer(
  offer: Offer,
  frameworkId: string,
  profile: FrameworkProfile,
): MessageInitShape<typeof OfferSchema> {
  const { node, resources, portRanges, diskMiB } = offer;
  const amounts = { cpus: resources.milliCpu / 1000, mem: resources.memoryMiB, disk: diskMiB, ...resources.counts };
  const allocationInfo = { role: profile.role };
  return {
    id: { value: offer.id },
    frameworkId: { value: frameworkId },
    agentId: { value: node.id },
    hostname: node.host,
    url: { scheme: "http", address: showAddress(node.host, node.port), path: "/" },
    resources: [
      ...Object.entries(amounts).flatMap(([name, amount]) => (amount > 0 ? [{ name, ...scalar(amount) }] : [])),
      ...(portRanges.length > 0 ? [{ name: "ports", ...ranges(portRanges) }] : []),
    ].map((resource) => ({ ...resource, role: profile.refinesReservations ? undefined : "*", allocationInfo })),
    attributes: Object.entries(offer.attributes).map(showAttribute),
    allocationInfo,
  };
}

export function isScalar(text: string): boolean {
  return /^(\+?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|0x[\da-f]+)$/i.test(text) && Number.isFinite(Number(text));
}

/** Typed as a Mesos agent would type the same text. */
function showAttribute([name, text]: [string, string]): MessageInitShape<typeof AttributeSchema> {
  const parsed = parseRanges(text);
  if (parsed) return { name, ...ranges(parsed) };
  return isScalar(text) ? { name, ...scalar(Number(text)) } : { name, type: ValueType.TEXT, text: { value: text } };
}
