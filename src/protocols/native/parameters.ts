import { z } from "zod";
import { Rejection } from "../../model/errors.ts";
import { parseContainerId } from "../../model/ids.ts";

/** For a path whose only parameter is `:id`. */
export const idInPath = z.object({ id: z.string() });

export const appInPath = z.object({
  id: z
    .string()
    .describe(
      "An application's id, its last number, or a name: the caller's newest of that name, or else a named job's.",
    ),
});

const requestIdError = "must be given once, as 8 to 64 letters, digits, - or _";

export const requestIdInQuery = z.strictObject({
  requestId: z
    .string({ error: requestIdError })
    .regex(/^[\w-]{8,64}$/, requestIdError)
    .optional()
    .describe("Such as a UUID. However often a request is sent with it, the change is made once."),
});

/** A whole number in a query string. */
export function numberParameter(least: number, most: number) {
  const error = `must be a whole number from ${least} to ${most}`;
  return z.coerce.number<number>({ error }).int(error).min(least, error).max(most, error).optional();
}

export function textParameter() {
  return z.string({ error: "must be given only once" }).optional();
}

export function searchParameter() {
  const error = "must be given once, as 1 to 256 characters with no line end or NUL";
  return z.string({ error }).regex(/^[^\0\n]{1,256}$/, error);
}

export function flagParameter() {
  return z.enum(["true", "false"], { error: "must be true or false" }).optional();
}

export function containerIdIn(text: string): string {
  const id = parseContainerId(text)?.id;
  if (!id) throw new Rejection("invalid", `${JSON.stringify(text)} is not a container id`);
  return id;
}
