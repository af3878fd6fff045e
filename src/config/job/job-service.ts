import { z } from "zod";
import { type HealthCheck, healthDefaults } from "../../model/health.ts";
import { problemWithValue } from "../../model/launch-validation.ts";
import { limits } from "../../model/limits.ts";
import type { UpdatePolicy } from "../../model/rollout.ts";
import type { Problem } from "../reader/check.ts";
import { duration, rule, section, text, wholeNumber } from "../reader/fields.ts";
import { parseDurationMs } from "../reader/units.ts";

const word = text().check(rule(problemWithValue));
/** It goes with every launch order, and into every start record. */
const longestCommand = 16_384;
const probes = ["http", "tcp", "command"] as const;

const health = section(
  {
    http: text()
      .max(limits.nameLength, `is too long; the limit is ${limits.nameLength} characters`)
      .check(rule((path) => !/^\/[!-~]*$/.test(path) && "must be a path with no spaces, such as /healthz"))
      .optional(),
    tcp: z.literal(true, { error: "must be true" }).optional(),
    command: z
      .union([word, z.array(word).max(1000)], { error: "must be a line for the shell, or a list of words" })
      .check(rule((command) => ([command].flat()[0] ?? "").trim() === "" && "is empty; name a program to run"))
      .check(
        rule(
          (command) =>
            String(command).length > longestCommand &&
            `is longer than ${longestCommand} characters; put it in a script among the files`,
        ),
      )
      .optional(),
    every: duration(100, "100ms").optional(),
    timeout: duration(10, "10ms").optional(),
    failures: wholeNumber(1, 1000).optional(),
    startWithin: duration(100, "100ms").optional(),
  },
  "{ http: /healthz }",
);

const update = section(
  {
    parallel: wholeNumber(1, 1000).optional(),
    canary: wholeNumber(0, limits.instances).optional(),
    drain: duration(0, "0s").optional(),
  },
  "{ parallel: 2 }",
);

/** The keys that only a service may have. */
export const serviceFields = {
  health: health.optional(),
  update: update.optional(),
  expose: wholeNumber(1, 65_535).optional(),
};

export type ServiceKeys = { [Key in keyof typeof serviceFields]?: z.input<(typeof serviceFields)[Key]> };

export function* problemsWithService({
  health,
  expose,
  resources,
}: ServiceKeys & { resources?: { ports?: number } }): Generator<Problem> {
  const needsPort = "needs a port; set resources.ports to 1, and have the command listen on $PORT0";
  const given = probes.filter((probe) => health?.[probe] !== undefined);
  if (health && given.length !== 1)
    yield { path: ["health"], message: "must have exactly one of http, tcp and command" };
  const [probe] = given;
  if (probe && probe !== "command" && !resources?.ports) yield { path: ["health", probe], message: needsPort };
  if (expose !== undefined && !resources?.ports) yield { path: ["expose"], message: needsPort };
}

const inMs = (written: string | undefined, usual: number): number =>
  written === undefined ? usual : parseDurationMs(written);

export function toHealthCheck({
  http,
  command,
  every,
  timeout,
  failures,
  startWithin,
}: NonNullable<ServiceKeys["health"]>): HealthCheck {
  return {
    probe:
      http !== undefined
        ? { kind: "http", path: http }
        : command !== undefined
          ? { kind: "command", command }
          : { kind: "tcp" },
    everyMs: inMs(every, healthDefaults.everyMs),
    timeoutMs: inMs(timeout, healthDefaults.timeoutMs),
    failures: failures ?? healthDefaults.failures,
    startWithinMs: inMs(startWithin, healthDefaults.startWithinMs),
  };
}

export function toUpdatePolicy({
  parallel = 1,
  canary = 0,
  drain,
}: NonNullable<ServiceKeys["update"]>): UpdatePolicy | undefined {
  const policy = {
    ...(parallel > 1 && { parallel }),
    ...(canary > 0 && { canary }),
    ...(drain !== undefined && { drainMs: parseDurationMs(drain) }),
  };
  return Object.keys(policy).length > 0 ? policy : undefined;
}
