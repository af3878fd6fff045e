import { z } from "zod";

const cpus = z.number().describe("Cores in use, as an average over the last one to three seconds.");
const mem = z.number().describe("In MiB, without page cache.");
const limits = z
  .object({ cpus: z.number(), mem: z.number() })
  .describe("What the container was given. It may use more CPU than that while some is idle.");

export const containerStats = z
  .object({
    id: z.string(),
    number: z.int(),
    index: z.int(),
    cpus: cpus.nullable(),
    mem: mem.nullable(),
    limits,
  })
  .describe("`cpus` and `mem` are null before it has started, and while its node does not answer.");

export const statsHistory = z.object({
  limits,
  samples: z.array(z.object({ at: z.iso.datetime(), cpus, mem })).describe("The oldest first."),
});

export const newExec = z.object({ ticket: z.string().describe("Opens one WebSocket, within 15 seconds.") });
