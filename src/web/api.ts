import { CreelError, codeOfStatus, isOutage } from "../client/errors.ts";
import { noteServerTime, noteServing } from "./clock.ts";
import { askForToken, claimedUser, session } from "./session.ts";
import { Store } from "./store.ts";

const timeoutMs = 10_000;

export type Query = Record<string, string | number | readonly string[] | null | undefined>;

export interface RequestOptions {
  /** Without one, it is a read that is the same for every user of a server without tokens. */
  method?: "GET" | "POST" | "PUT" | "DELETE";
  query?: Query;
  body?: object;
  signal?: AbortSignal;
  /** One to try, in place of the session's. */
  token?: string;
  /** For a transfer that may take any time. */
  noTimeout?: boolean;
  /** For a POST that only asks, so that nothing is in doubt when its answer is lost. */
  changesNothing?: boolean;
}

/** A change whose answer never came. */
export class UnknownResult extends CreelError {
  constructor() {
    super("unreachable", "the server did not answer, so the result is unknown: the change may have been made");
  }
}

/** Its requests are sent on to the leader, which only a new page may ask: it is another origin. */
export const isStandby = new Store(false);

/** Empty members are left out. */
export function withQuery(path: string, query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().flatMap((value) => (value === "" ? [] : [[name, String(value)]])),
  );
  return pairs.length === 0 ? path : `${path}?${new URLSearchParams(pairs)}`;
}

/** A template tag that escapes each value as one part of a path. */
export function path(fixed: TemplateStringsArray, ...values: string[]): string {
  return String.raw(fixed, ...values.map(encodeURIComponent));
}

/** The server makes a change once, however often it is sent with one id. `randomUUID` would need https. */
export const newRequestId = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function call<T>(route: string, options: RequestOptions = {}): Promise<T> {
  return exchange(route, options, (response) => response.json());
}

/** An id to submit under. A spare one costs nothing. */
export async function newAppId(): Promise<string> {
  return (await call<{ id: string }>("app-ids", { method: "POST", changesNothing: true })).id;
}

export function callForBytes(route: string, options: RequestOptions): Promise<Blob> {
  return exchange(route, options, (response) => response.blob());
}

async function exchange<T>(
  route: string,
  options: RequestOptions,
  read: (response: Response) => Promise<T>,
): Promise<T> {
  const { method, query, body, signal, token = session.value.token } = options;
  const headers = new Headers();
  if (token !== undefined) headers.set("authorization", `Bearer ${token}`);
  else if (method !== undefined && claimedUser.value) headers.set("creel-user", encodeURIComponent(claimedUser.value));
  try {
    const response = await fetch(withQuery(`/creel/v1/${route}`, query), {
      method,
      headers,
      body: body instanceof Blob ? body : body && JSON.stringify(body),
      // So that a 401 does not bring up the browser's own login box, and no cookie that a job has set is sent.
      credentials: "omit",
      cache: "no-store",
      redirect: "manual",
      signal: AbortSignal.any([signal ?? [], options.noTimeout ? [] : AbortSignal.timeout(timeoutMs)].flat()),
    });
    isStandby.set(response.type === "opaqueredirect");
    if (isStandby.value) throw new CreelError("unreachable", "another server leads now; reload the page to go there");
    noteServerTime(response.headers.get("date"));
    if (!response.ok) throw await refusalIn(response);
    const result = await read(response);
    noteServing(true);
    return result;
  } catch (cause) {
    signal?.throwIfAborted();
    const error = cause instanceof CreelError ? cause : new CreelError("unreachable", "the server does not answer");
    // A log is also unavailable while only its node is away.
    const isAway = isOutage(error) && (error.code === "unreachable" || !route.startsWith("containers/"));
    noteServing(!isAway);
    if (error.code === "unauthenticated" && token === session.value.token) askForToken(error.message);
    // The server has no 502 or 504 of its own to give for a change. Those are a proxy's, which has lost the answer.
    const isUnanswered = !(cause instanceof CreelError) || error.status === 502 || error.status === 504;
    throw isUnanswered && (method ?? "GET") !== "GET" && !options.changesNothing ? new UnknownResult() : error;
  }
}

async function refusalIn(response: Response): Promise<CreelError> {
  const { status } = response;
  const body: { error?: { message?: string } } | null = await response.json().catch(() => null);
  return new CreelError(codeOfStatus(status), body?.error?.message ?? `the server answered ${status}`, { status });
}
