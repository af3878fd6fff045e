import { HttpClient } from "../../system/http/client.ts";
import { NetworkFailure, ProxyFailure, withTrustHint } from "../../system/http/failures.ts";
import { basicAuthorization, credentialsIn } from "../../system/http/proxies.ts";
import { retryAfterMsIn } from "../../system/http/retries.ts";
import { version } from "../../system/version.ts";
import { codeOf } from "../../util/errors.ts";

const timeoutMs = 10_000;
/** These are about the body. Any other status would be the same for the next notification. */
const refusals = [400, 413, 422];
const client = new HttpClient({ route: "outside" });

export interface DeliveryFailure {
  /** It goes into the log, so it has no part of the URL. Even the host can be the secret. */
  problem: string;
  retryAfterMs?: number;
  isRefusal?: boolean;
}

/** Returns nothing if the webhook has taken it. A redirect is not followed, since it often leads to a page for logging in. */
export async function post(address: string, body: object, stopping: AbortSignal): Promise<DeliveryFailure | undefined> {
  const url = new URL(address);
  const credentials = credentialsIn(url);
  const headers = {
    "content-type": "application/json; charset=UTF-8",
    "user-agent": `creel/${version}`,
    ...(credentials && { authorization: basicAuthorization(credentials) }),
  };
  const attempt = new AbortController();
  const abort = (): void => attempt.abort();
  // A limit on silence alone would let an answer that drips go on for ever.
  const timer = setTimeout(abort, timeoutMs);
  stopping.addEventListener("abort", abort);
  try {
    const request = { method: "POST", headers, body: JSON.stringify(body), signal: attempt.signal };
    const response = await client.send(url, { ...request, silenceMs: 2 * timeoutMs });
    const { statusCode = 0 } = response.destroy();
    if (statusCode >= 200 && statusCode < 300) return undefined;
    return {
      problem: `it answered ${statusCode}`,
      retryAfterMs: retryAfterMsIn(response.headers),
      isRefusal: refusals.includes(statusCode),
    };
  } catch (error) {
    return { problem: attempt.signal.aborted ? `it did not answer within ${timeoutMs / 1000} s` : describe(error) };
  } finally {
    clearTimeout(timer);
    stopping.removeEventListener("abort", abort);
  }
}

function describe(error: unknown): string {
  const code = codeOf(error) ?? "no answer";
  const proxy = error instanceof NetworkFailure && error.cause instanceof ProxyFailure ? error.cause : undefined;
  if (proxy) return `the proxy did not get through to it (${proxy.status ?? code})`;
  return withTrustHint(Object.assign(new Error(`it could not be reached (${code})`), { code }));
}
