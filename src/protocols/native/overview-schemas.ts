import { z } from "zod";
import { logGaps, node, resources } from "./schemas.ts";

/** The answers that sum up, or pick from, what would be too much to send whole. */

const count = z.int().nonnegative();
const quota = resources.pick({ cpus: true, mem: true });
const holding = quota.extend({ containers: count });

export const caller = z.object({
  user: z.string(),
  role: z.enum(["user", "admin", "anyone"]).describe("`anyone` on a server without tokens, where all may do all."),
  groups: z.array(z.string()),
  adminOf: z.array(z.string()).describe("The queues whose `admins` list you. That covers the queues below them."),
  realUser: z.string().nullable().describe("Who has sent the request, if it acts for another user."),
});

const sample = z.object({
  at: z.iso.datetime(),
  capacity: quota.describe("Of the nodes that are not lost."),
  used: quota,
  containers: count,
  runningApps: count,
  waitingApps: count,
  waitingInstances: count,
  nodes: count.describe("Lost ones included."),
  activeNodes: count,
});

export const usage = z.object({
  now: sample,
  stepSeconds: count,
  steps: z
    .array(sample)
    .describe("The oldest first, and none from before this server started. Each has the highest of each figure."),
});

export const map = z.object({
  matching: count.describe("How many nodes pass the filters."),
  racks: z
    .array(
      z.object({
        name: z.string(),
        nodes: count,
        activeNodes: count,
        capacity: quota,
        queues: z.array(holding.extend({ name: z.string() })),
      }),
    )
    .describe("Sums over the matching nodes, for the first 200 racks."),
  nodes: z
    .array(
      node.extend({
        apps: z
          .array(holding.extend({ id: z.string(), name: z.string(), queue: z.string() }))
          .describe("The 100 that hold the most there."),
      }),
    )
    .describe("One page, by rack and then by name."),
  attributes: z
    .array(z.object({ name: z.string(), values: z.array(z.string()) }))
    .describe("Of all nodes: at most 50 names, with 100 values each."),
});

export const logMatches = z.object({
  matches: z
    .array(z.object({ offset: count, line: z.string().describe("Of a long line, the part around the match.") }))
    .describe("The first match of each line, and the byte at which it starts."),
  next: count.nullable().describe("Pass as `offset` to go on. Null at the end of the log."),
  ...logGaps,
});
