import { z } from "zod";
import { exitCauses } from "../../model/container.ts";

const count = z.int().nonnegative();

export const outputPage = z.object({
  totals: z.object({ instances: count, files: count, bytes: count }).describe("Of all its instances that have any."),
  instances: z.array(
    z.object({
      index: count,
      succeeded: z.boolean().describe("Whether the attempt that made them did."),
      files: count,
      bytes: count,
    }),
  ),
});

export const outputListing = z.object({
  entries: z.array(
    z.object({
      path: z.string().describe("In the instance's working folder."),
      kind: z.enum(["file", "folder", "link"]).describe("A folder is listed only when it is empty."),
      size: count,
      modifiedAt: z.iso.datetime(),
      executable: z.boolean(),
      sha256: z.string().nullable().describe("Of a file."),
      target: z.string().nullable().describe("Of a link."),
    }),
  ),
  notKept: z
    .array(z.object({ path: z.string(), cause: z.string() }))
    .describe("Up to 100 files that were made and not kept."),
});

export const failures = z
  .array(
    z.object({
      cause: z.enum(exitCauses),
      code: z.int().nullable(),
      message: z.string().describe("The first instance's."),
      count,
      instances: z
        .array(
          z.object({
            index: count,
            node: z.string(),
            row: z.record(z.string(), z.string()).nullable().describe("Of `each`. Only its owner and admins get it."),
          }),
        )
        .describe("The first 20."),
    }),
  )
  .describe("The largest group first.");
