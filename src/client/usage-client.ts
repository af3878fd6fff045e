import { buffer } from "node:stream/consumers";
import type { z } from "zod";
import type { oversizedJobs, usageReport } from "../protocols/native/usage-schemas.ts";
import type { CallOptions } from "./connection.ts";
import type { CreelApi } from "./creel-api.ts";
import { CreelError, refuseUnknownKeys } from "./errors.ts";
import type { ApiRequest } from "./transport.ts";

export type UsageReport = z.infer<typeof usageReport>;
export type OversizedJob = z.infer<typeof oversizedJobs>["jobs"][number];

export interface UsagePeriod {
  /** A text is an ISO date and time with its zone. The default is the start of the month in which the period ends. */
  since?: Date | string;
  /** The first moment that is left out. The default is now. */
  until?: Date | string;
  /** The time zone whose days and months are meant. The default is this machine's. */
  zone?: string;
  user?: string;
}

export interface UsageQuery extends UsagePeriod {
  by?: UsageReport["by"];
  /** With the queues below it. */
  queue?: string;
  tag?: string;
}

const periodKeys = ["since", "until", "zone", "user"];
const queryKeys = [...periodKeys, "by", "queue", "tag"];

/** Who had, and who used, how much CPU, memory and GPU. */
export class UsageClient {
  readonly #api: CreelApi;

  constructor(api: CreelApi) {
    this.#api = api;
  }

  /** With `steps`, it also has the course over time. */
  async report(query: UsageQuery & { steps?: boolean } = {}, { signal }: CallOptions = {}): Promise<UsageReport> {
    refuseUnknownKeys("a usage query", query, [...queryKeys, "steps"]);
    return this.#api.json<UsageReport>(requestFor("report", query, signal), "groups");
  }

  /** The same report as the text of a CSV file. */
  async csv(query: UsageQuery = {}, { signal }: CallOptions = {}): Promise<string> {
    refuseUnknownKeys("a usage query", query, queryKeys);
    return (await buffer(await this.#api.stream(requestFor("report.csv", query, signal)))).toString();
  }

  /** Your jobs, or for an admin everyone's, that ask for far more than they use. The worst is first. */
  async oversized(query: UsagePeriod = {}, { signal }: CallOptions = {}): Promise<OversizedJob[]> {
    refuseUnknownKeys("a usage query", query, periodKeys);
    return this.#api.list<OversizedJob>(requestFor("oversized", query, signal), "jobs");
  }
}

function requestFor(route: string, query: UsageQuery & { steps?: boolean }, signal?: AbortSignal): ApiRequest {
  const { since, until, zone = localZone(), steps, ...rest } = query;
  const period = { since: inIso("since", since), until: inIso("until", until), zone };
  return { method: "GET", path: `usage/${route}`, query: { ...rest, ...period, steps: steps?.toString() }, signal };
}

function inIso(name: string, moment: Date | string | undefined): string | undefined {
  if (!(moment instanceof Date)) return moment;
  if (Number.isNaN(moment.getTime())) throw new CreelError("invalid", `${name}: is an invalid date`);
  return moment.toISOString();
}

/** A TZ such as `EST5EDT` names no place, and the server takes only those. */
function localZone(): string | undefined {
  const zone: string | undefined = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return zone?.includes("/") && zone !== "Etc/Unknown" ? zone : undefined;
}
