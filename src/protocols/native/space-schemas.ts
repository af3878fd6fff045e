import { z } from "zod";

const bytes = z.int().nonnegative();

export const space = z.object({
  disk: z
    .object({ size: bytes, free: bytes.describe("For uploads, by all users together.") })
    .nullable()
    .describe("The server's. Null when the blobs are in S3."),
  maxFileBytesPerUser: bytes.nullable().describe("`fileStore.maxPerUser`."),
  users: z
    .array(
      z.object({
        user: z.string(),
        files: bytes.describe("In the file store."),
        outputs: bytes,
        logs: bytes,
        cache: bytes,
        available: bytes.nullable().describe("How much more of the disk the user may have."),
      }),
    )
    .describe("In bytes, and the largest first. Only an admin sees other users."),
  largestOutputs: z
    .array(z.object({ app: z.string(), user: z.string(), bytes }))
    .describe("Ten of those users' applications."),
});
