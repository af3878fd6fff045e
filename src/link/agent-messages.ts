import { z } from "zod";
import { agentCauses } from "../model/container.ts";
import { digestPattern } from "../model/image-name.ts";
import { limits } from "../model/limits.ts";
import { separations } from "../model/node.ts";
import { smallLogBytes } from "./small-logs.ts";

/** What an agent sends. The server checks it; the agent imports only the types, which keeps it small. */

const whole = z.int().nonnegative();
const name = z.string().min(1).max(255);

const health = z.object({
  problem: z.string().max(1024).nullable(),
  isLeaving: z.boolean(),
  takenPorts: z.array(whole).max(65_536),
  machineMemoryMiB: whole,
  machineMilliCpu: whole,
  usedMemoryMiB: whole,
  usedMilliCpu: whole,
  containersMemoryMiB: whole,
  containersMilliCpu: whole,
});

const node = z.object({
  id: z.uuid(),
  name,
  host: name,
  port: whole,
  capacity: z.object({ milliCpu: whole, memoryMiB: whole, counts: z.record(name, whole) }),
  diskMiB: whole,
  portRanges: z.array(z.tuple([whole, whole]).readonly()),
  attributes: z.record(name, z.string()),
  bootId: name,
  runAs: name.nullish(),
  mesosPort: whole.nullish(),
  version: name,
  isolation: z.enum(["cgroup-v2", "cgroup-v1", "polling"]),
  separation: z.enum(separations),
  images: z
    .object({
      problem: z.string().max(1024).nullable(),
      mounts: z.array(z.object({ path: z.string(), readOnly: z.boolean() })),
      registries: z.array(name),
      hasGpus: z.boolean(),
    })
    .optional(),
});

const metered = z.object({ used: z.number().nonnegative(), missedMs: whole, peak: whole.optional() }).optional();
const meterReading = z.object({ ageMs: whole, adoption: name.optional(), cpus: metered, mem: metered, gpus: metered });

const report = z.object({
  id: name,
  startedAt: whole.nullable(),
  filesMs: whole.optional(),
  check: z.object({ isReady: z.boolean(), problem: z.string().max(1024).optional() }).optional(),
  end: z
    .object({
      cause: z.enum(agentCauses),
      code: z.int().nullable(),
      message: z.string().max(4096),
      peakMemoryMiB: whole.nullable(),
      missingOutput: z.string().max(4096).optional(),
      missingFiles: z.string().max(4096).optional(),
      outputs: z.object({ manifest: z.hash("sha256").nullable(), files: whole, bytes: whole }).optional(),
      meter: meterReading.optional(),
      at: whole,
    })
    .nullable(),
});

const logFile = z.object({
  name,
  /** The offset of the file's end. */
  size: whole,
  /** The offset of the first byte that rotation has left. The first release's stored logs have none. */
  start: whole.optional(),
  /** Why the file lacks other bytes, or may. */
  missing: z.string().max(4096).optional(),
});
/** The bytes from `start` are in the blob, or in `base64` if the container's logs are small. An empty file has neither. */
const shippedLog = logFile.extend({ sha256: z.hash("sha256").nullable(), base64: z.base64().optional() });
const shippedLogs = z
  .array(shippedLog)
  .max(limits.logFiles)
  .refine(
    (logs) => logs.reduce((sum, { base64 = "" }) => sum + Buffer.byteLength(base64, "base64"), 0) <= smallLogBytes,
  );

export const agentMessage = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("hello"),
    linkVersion: whole,
    /** Null until the agent has first been welcomed. */
    clusterId: z.string().nullable(),
    /** The highest epoch that the agent has seen. */
    epoch: whole,
    /** New for each agent process, so that a reconnect is told from a copied data folder. */
    incarnation: name,
    node,
    health,
    containers: z.array(report),
    /** The applications that have a folder on the node. */
    apps: z.array(name),
  }),
  z.object({ kind: z.literal("heartbeat"), health }),
  /** Of the live containers whose readings are due. It follows a heartbeat. */
  z.object({ kind: z.literal("meters"), at: whole, readings: z.array(z.object({ id: name, reading: meterReading })) }),
  /** All the images that it has, by `formatImageName`. It follows a hello and every change. */
  z.object({ kind: z.literal("images"), present: z.array(z.string()).readonly() }),
  /** What it has found for the tag of a container's image. The answer is an `imageDigest`. */
  z.object({ kind: z.literal("imageResolved"), containerId: name, digest: z.string().regex(digestPattern) }),
  z.object({
    kind: z.literal("imagePull"),
    containerId: name,
    doneBytes: whole,
    totalBytes: whole,
    problem: z.string().max(1024).optional(),
  }),
  /** An end comes with small `logs` at once. Otherwise it is reported again, with `logs`, once those are uploaded. */
  z.object({ kind: z.literal("container"), report, logs: shippedLogs.optional() }),
  z.object({
    kind: z.literal("log"),
    request: whole,
    /** Null when the agent does not have the container. */
    found: z.object({ files: z.array(logFile), base64: z.string(), ended: z.boolean() }).nullable(),
  }),
  z.object({
    kind: z.literal("stats"),
    request: whole,
    found: z.array(
      z.object({
        id: name,
        /** The oldest first. */
        samples: z.array(z.object({ ageMs: whole.max(86_400_000), milliCpu: whole, memoryMiB: whole })),
      }),
    ),
  }),
]);

export type AgentMessage = z.infer<typeof agentMessage>;
export type Hello = Extract<AgentMessage, { kind: "hello" }>;
export type LogAnswer = Extract<AgentMessage, { kind: "log" }>["found"];
export type StatsAnswer = Extract<AgentMessage, { kind: "stats" }>["found"];
export type LogFile = z.infer<typeof logFile>;
export type ShippedLog = z.infer<typeof shippedLog>;
