import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import { leaderHeader, leaderNamedIn } from "../link/leader.ts";
import type { HttpClient } from "../system/http/client.ts";
import { NetworkFailure } from "../system/http/failures.ts";
import { authorizationOf, type ConnectionOptions, checkedDuration, parseAddresses } from "./connection.ts";
import { CreelError, type CreelErrorCode, codeOfStatus } from "./errors.ts";
import { createHttpClient, readText } from "./http.ts";
import { LeaderWatch } from "./leader-watch.ts";
import { BackOff, pause } from "./retry-policy.ts";

export interface ApiRequest {
  method: "GET" | "HEAD" | "POST" | "PUT" | "DELETE";
  /** Relative to the address, with no leading slash, and already escaped. */
  path: string;
  /** Lists are joined with commas. Members that are undefined or empty lists are left out. */
  query?: Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;
  headers?: Readonly<Record<string, string>>;
  json?: unknown;
  /** A stream is given as a function, because each try reads it from the start. */
  body?: Uint8Array | (() => Readable);
  /** Whether it is harmless for this to arrive twice. By default, every method but POST is. */
  repeatable?: boolean;
  /** Replaces the connection's timeout, for a call that the server holds open on purpose. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface ApiResponse {
  status: number;
  headers: IncomingHttpHeaders;
  text: string;
}

/** What the transport must know about the API behind it. */
export interface ApiAdapter {
  /** Reads the API's error body. Whatever it leaves out is derived from the status. */
  explain(body: unknown): { code?: CreelErrorCode; message?: string } | undefined;
  /** Recognises a standby that answers with neither a redirect nor a 503. */
  isStandby?(reply: ApiResponse): boolean;
  /** Every address is Creel's, and so says at /readyz whether it leads. */
  hasReadyz?: boolean;
}

/** What another library needs in order to make a request itself. */
export interface ActiveRoute {
  http: HttpClient;
  url: URL;
  headers: Record<string, string>;
  timeoutMs: number;
}

/** Why one address did not serve a call. */
interface FailedAttempt {
  url: URL;
  reason: string;
  status?: number;
  cause?: unknown;
  redirect?: URL;
  /** The address of the leader that a standby of Creel's has named. */
  leader?: URL;
  /** It is a standby of Creel's or is taking over, so some server should serve soon. */
  awaitsLeader?: boolean;
  /** It leads, but is overloaded. It has done nothing, and asks for this long a pause. */
  busyForMs?: number;
}

const mostRedirects = 5;
const takeoverMs = 15_000;
const roundPauseMs = 250;

/** Sends each call to whichever of a list of addresses is active, starting with the one that answered last. */
export class Transport {
  readonly #addresses: readonly URL[];
  readonly #authorization: string | undefined;
  readonly #timeoutMs: number;
  readonly #http: HttpClient;
  readonly #adapter: ApiAdapter;
  readonly #watch: LeaderWatch | undefined;
  #active: URL | undefined;
  #learned: URL | undefined;

  constructor(options: ConnectionOptions, adapter: ApiAdapter) {
    this.#addresses = parseAddresses(options.url);
    this.#authorization = authorizationOf(options);
    this.#timeoutMs = checkedDuration("timeoutMs", options.timeoutMs ?? 30_000);
    this.#http = createHttpClient(options.ca);
    this.#adapter = adapter;
    const moveTo = (leader: URL): void => {
      this.#active = leader;
    };
    if (adapter.hasReadyz) this.#watch = new LeaderWatch(this.#http, () => this.#known, moveTo);
  }

  /** Reads a whole reply. Any status outside 2xx is thrown as a CreelError. */
  send(call: ApiRequest): Promise<ApiResponse> {
    return this.#failOver(call, async (response) => {
      const reply = await readReply(response);
      return this.#adapter.isStandby?.(reply) ? undefined : reply;
    });
  }

  /** Parses a JSON reply. `read` gives undefined for a body that is not `expected`, such as "an application". */
  async json<T>(call: ApiRequest, expected: string, read: (body: unknown) => T | undefined): Promise<T> {
    const reply = await this.send(call);
    const body = parseJson(reply.text);
    const value = body === undefined ? undefined : read(body);
    if (value === undefined) throw unexpectedReply(call, reply, expected);
    return value;
  }

  /**
   * Hands over a 2xx reply as soon as its headers arrive; the caller reads it to the end or destroys it.
   * The body may stay silent for any time, as a followed log does. The signal still ends it.
   */
  stream(call: ApiRequest): Promise<IncomingMessage> {
    return this.#failOver(call, async (response) => {
      response.socket?.setTimeout(0);
      return response;
    });
  }

  /** For a request that only the server which answered last can serve. */
  activeRoute(path: string): ActiveRoute {
    const url = new URL(path, this.#active ?? this.#known[0]);
    const headers: ActiveRoute["headers"] = this.#authorization ? { authorization: this.#authorization } : {};
    return { http: this.#http, url, headers, timeoutMs: this.#timeoutMs };
  }

  get #known(): readonly URL[] {
    return this.#learned ? [...this.#addresses, this.#learned] : this.#addresses;
  }

  /** `accept` takes a 2xx reply, and gives undefined if it came from a standby. */
  async #failOver<T>(call: ApiRequest, accept: (response: IncomingMessage) => Promise<T | undefined>): Promise<T> {
    const backOff = new BackOff(this.#timeoutMs);
    for (let giveUpAt: number | undefined; ; ) {
      const outcome = await this.#goRound(call, accept);
      if ("value" in outcome) return outcome.value;
      const busy = outcome.find((miss) => miss.busyForMs !== undefined);
      if (busy && !(await backOff.wait(busy.busyForMs, call.signal))) throw noServer([busy]);
      if (busy) continue;
      giveUpAt ??= performance.now() + Math.min(takeoverMs, this.#timeoutMs);
      if (!outcome.some((miss) => miss.awaitsLeader) || performance.now() >= giveUpAt) throw noServer(outcome);
      await pause(roundPauseMs, call.signal);
    }
  }

  async #goRound<T>(
    call: ApiRequest,
    accept: (response: IncomingMessage) => Promise<T | undefined>,
  ): Promise<{ value: T } | FailedAttempt[]> {
    const at = (address: URL): URL => withQuery(new URL(call.path, address), call);
    const pending = (this.#active ? [this.#active, ...this.#known] : this.#known).map(at);
    const misses: FailedAttempt[] = [];
    let redirects = 0;
    for (let url = pending.shift(); url; url = pending.shift()) {
      if (misses.some((miss) => miss.url.href === url.href)) continue;
      const outcome = await this.#try(url, call, accept);
      if ("value" in outcome) {
        this.#active = this.#known.find((address) => url.href.startsWith(address.href));
        return outcome;
      }
      misses.push(outcome);
      if (outcome.busyForMs !== undefined) break;
      if (outcome.redirect && redirects++ < mostRedirects) pending.unshift(withQuery(outcome.redirect, call));
      if (outcome.leader && redirects++ < mostRedirects) {
        // Last, because the addresses that were given may be the only way to it, as through a proxy.
        pending.push(at(outcome.leader));
        this.#learned = outcome.leader;
      }
    }
    return misses;
  }

  async #try<T>(
    url: URL,
    call: ApiRequest,
    accept: (response: IncomingMessage) => Promise<T | undefined>,
  ): Promise<{ value: T } | FailedAttempt> {
    try {
      const response = await this.#open(url, call, !isRepeatable(call));
      const status = response.statusCode ?? 0;
      if (status >= 300) {
        const miss = this.#missOrThrow(url, call, await readReply(response));
        return { ...miss, awaitsLeader: leaderHeader in response.headers };
      }
      const value = await accept(response);
      return value === undefined ? { url, status, reason: "is a standby" } : { value };
    } catch (error) {
      call.signal?.throwIfAborted();
      if (!(error instanceof NetworkFailure)) throw error;
      const miss = { url, reason: `failed (${error.message})`, cause: error.cause };
      if (error.stage === "unsent" || isRepeatable(call)) return miss;
      throw new CreelError("unreachable", `${describe(miss)}; the request may have arrived`, { cause: error.cause });
    }
  }

  async #open(url: URL, call: ApiRequest, fresh: boolean): Promise<IncomingMessage> {
    const json = call.json === undefined ? undefined : JSON.stringify(call.json);
    const headers = {
      accept: "application/json",
      ...(call.body && { "content-type": "application/octet-stream" }),
      ...(json && { "content-type": "application/json" }),
      ...(this.#authorization && { authorization: this.#authorization }),
      ...call.headers,
    };
    const { method, signal, timeoutMs = this.#timeoutMs } = call;
    void this.#watch?.start();
    try {
      const body = json ?? (typeof call.body === "function" ? call.body() : call.body);
      return await this.#http.send(url, { method, headers, body, silenceMs: timeoutMs, signal, fresh });
    } catch (error) {
      if (error instanceof NetworkFailure && error.stage === "stale") return this.#open(url, call, true);
      throw error;
    }
  }

  /** A refusal is final, unless it shows that another address could do better. */
  #missOrThrow(url: URL, call: ApiRequest, reply: ApiResponse): FailedAttempt {
    const { status } = reply;
    if (status < 400) return this.#redirection(url, reply);
    const { code = codeOfStatus(status), message } = this.#adapter.explain(parseJson(reply.text)) ?? {};
    const reason = `answered ${status}${message ? ` (${printable(message)})` : excerpt(reply)}`;
    if (status === 429) return { url, status, reason, busyForMs: Number(reply.headers["retry-after"]) * 1000 || 0 };
    const gatewayLostIt = status === 502 || status === 504;
    if (status === 503 || (gatewayLostIt && isRepeatable(call))) return { url, status, reason };
    throw new CreelError(code, message ? printable(message) : `${url.origin}${url.pathname} ${reason}`, { status });
  }

  #redirection(url: URL, { status, headers }: ApiResponse): FailedAttempt {
    const { location } = headers;
    if (!location || !URL.canParse(location, url.href)) return { url, status, reason: "is a standby" };
    const target = new URL(location, url);
    // Even with the credentials taken off, a request's body may hold secrets.
    if (!this.#addresses.some((address) => address.protocol === target.protocol && address.host === target.host)) {
      const leader = leaderNamedIn({ statusCode: status, headers }, url.href);
      if (leader) return { url, status, reason: `is a standby for ${leader}`, leader: new URL(leader) };
      return { url, status, reason: `redirects to ${target.origin}, which is not among the addresses given` };
    }
    const reason = `redirects to ${target.origin}${target.pathname}`;
    // Other redirects ask for a different request, usually that of a login page.
    return { url, status, reason, redirect: status === 307 || status === 308 ? target : undefined };
  }
}

export function unexpectedReply(call: ApiRequest, reply: ApiResponse, expected: string): CreelError {
  const message = `expected ${expected} from ${call.method} /${call.path}, but got ${reply.status}${excerpt(reply)}`;
  return new CreelError("badResponse", `${message}; check the address`, { status: reply.status });
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isRepeatable(call: ApiRequest): boolean {
  return call.repeatable ?? call.method !== "POST";
}

function withQuery(url: URL, { query = {} }: ApiRequest): URL {
  for (const [name, value] of Object.entries(query)) {
    if (value === undefined || (Array.isArray(value) && value.length === 0)) continue;
    url.searchParams.set(name, String(value));
  }
  return url;
}

async function readReply(response: IncomingMessage): Promise<ApiResponse> {
  return { status: response.statusCode ?? 0, headers: response.headers, text: await readText(response) };
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function describe({ url, reason }: FailedAttempt): string {
  return `${url.origin} ${reason}`;
}

function noServer(misses: readonly FailedAttempt[]): CreelError {
  const reasons = misses.map(describe).join("; ");
  const status = misses.findLast((miss) => miss.status !== undefined)?.status;
  return status === undefined
    ? new CreelError("unreachable", `cannot reach a server: ${reasons}`, { cause: misses.at(-1)?.cause })
    : new CreelError("unavailable", misses.length > 1 ? `no server is active: ${reasons}` : reasons, { status });
}

/** Messages end up in terminals, which must not obey a server's escape sequences. */
function printable(text: string): string {
  return text.replace(/(?![\n\t])\p{Cc}/gu, " ");
}

/** The first words of a body, such as a gateway's error page. */
function excerpt({ text }: ApiResponse): string {
  const words = printable(text.slice(0, 8000).replace(/<(script|style)\b.*?(<\/\1>|$)|<[^>]*>/gis, " "));
  const start = words.replace(/\s+/g, " ").trim().slice(0, 200);
  return start && ` (${start})`;
}
