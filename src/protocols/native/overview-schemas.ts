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

export const callerQueues = z.object({
  queues: z.array(z.string()).describe("The leaves that take your work."),
  automatic: z
    .string()
    .nullable()
    .describe("The one that takes your work if it names none. Null when that is refused."),
});

const sample = z.object({
  at: z.iso.datetime(),
  capacity: quota.describe("Of the nodes that are connected, as is `used`."),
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
  steps: z.array(sample).describe("The oldest first. Each has the highest of each figure."),
});

const moving = count.describe("Those of its containers there that wait for a replacement.");

export const map = z.object({
  matching: count.describe("How many nodes pass the filters."),
  states: z.partialRecord(node.shape.state, count).describe("How many of them are in each state."),
  lossPaused: count.describe("How many of them are silent past nodeTimeout, and not given up since most nodes are."),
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
    .describe("Sums over the matching nodes, for the first 200 racks. Only connected nodes count in the amounts."),
  nodes: z
    .array(
      node.extend({
        apps: z
          .array(holding.extend({ id: z.string(), name: z.string(), queue: z.string(), moving }))
          .describe("The 100 that hold the most there."),
      }),
    )
    .describe("One page, by rack and then by name."),
  attributes: z
    .array(z.object({ name: z.string(), values: z.array(z.string()) }))
    .describe("Of all nodes, with `rack` first: at most 50 names, with 100 values each."),
});

export const logMatches = z.object({
  matches: z
    .array(z.object({ offset: count, line: z.string().describe("Of a long line, the part around the match.") }))
    .describe("The first match of each line, and the byte at which it starts."),
  next: count.nullable().describe("Pass as `offset` to go on. Null at the end of the log."),
  resumeAt: count.describe("The `offset` for a log that has grown. Matches at it or after it are then found again."),
  ...logGaps,
});
