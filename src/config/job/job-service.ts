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
      .optional()
      .describe("A path on the first port. A GET has to answer with a status from 200 to 399."),
    tcp: z.literal(true, { error: "must be true" }).optional().describe("The first port has to accept a connection."),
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
      .optional()
      .describe("It runs inside the instance, and has to exit with 0."),
    every: duration(100, "100ms").optional().describe("The time between two checks. Default: 5s."),
    timeout: duration(10, "10ms").optional().describe("A check that takes longer has failed. Default: 2s."),
    failures: wholeNumber(1, 1000).optional().describe("After so many in a row, the instance is replaced. Default: 3."),
    startWithin: duration(100, "100ms")
      .optional()
      .describe("How long a new instance has to pass its first check. Default: 2m."),
  },
  "{ http: /healthz }",
);

const update = section(
  {
    parallel: wholeNumber(1, 1000).optional().describe("How many instances are replaced at once. Default: 1."),
    canary: wholeNumber(0, limits.instances)
      .optional()
      .describe("How many get a new version before the deploy waits for promote. Default: 0."),
    drain: duration(0, "0s")
      .optional()
      .describe(
        "How long an instance runs on after it has left the rotation. Default: 15s with a port, and otherwise 0s.",
      ),
  },
  "{ parallel: 2 }",
);

/** The keys that only a service may have. */
export const serviceFields = {
  health: health.optional().describe("How an instance shows that it is ready, and that it still works."),
  update: update.optional().describe("How a deploy or a restart replaces the instances."),
  expose: wholeNumber(1, 65_535)
    .optional()
    .describe("A port of the server that leads to the first port of the ready instances."),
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
