import { describeRotation, gapsIn } from "../link/log-gaps.ts";
import { type CreelApi, containerPath, segment } from "./creel-api.ts";
import type { LogFile, LogGap, LogOptions } from "./creel-types.ts";
import { CreelError } from "./errors.ts";
import { RetryPolicy } from "./retry-policy.ts";

/** A log that stayed open this long was being served, even if it was silent. */
const steadyAfterMs = 5000;

const logsPath = (id: string): string => `${containerPath(id)}/logs`;

export function listLogs(api: CreelApi, containerId: string, signal: AbortSignal | undefined): Promise<LogFile[]> {
  return api.list({ method: "GET", path: logsPath(containerId), signal }, "files");
}

/** After a lost connection it resumes at the next byte, and it tells of every gap that the server reports. */
export async function* readLog(api: CreelApi, containerId: string, options: LogOptions): AsyncIterable<Uint8Array> {
  const { file = "stdout", follow, signal } = options;
  const path = `${logsPath(containerId)}/${segment("a log file's name", file)}`;
  const retryPolicy = new RetryPolicy(options);
  const warn = ({ message }: LogGap): void =>
    process.emitWarning(`${file} of ${containerId}: ${message}`, "CreelWarning");
  const { onGap = warn } = options;
  let { offset = 0 } = options;
  let missing: string | undefined;
  if (offset < 0) {
    // The end moves, so only a position from the start can be resumed.
    const files = await retryPolicy.call(() => listLogs(api, containerId, signal));
    offset = Math.max(0, (files.find(({ name }) => name === file)?.size ?? 0) + offset);
  }
  for (;;) {
    const response = await api
      .stream({ method: "GET", path, query: { offset, follow }, signal })
      .catch((cause) => retryPolicy.waitToRetry(cause));
    if (!response) continue;
    const openedAt = performance.now();
    retryPolicy.answered();
    response.socket?.setKeepAlive(true, 15_000); // Or a machine that vanished would look like a silent log.
    const told = gapsIn(response.headers);
    try {
      if (told.offset > offset) {
        offset = told.offset;
        onGap({ kind: "rotated", message: describeRotation(offset), offset });
      }
      if (told.missing && told.missing !== missing) onGap({ kind: "missing", message: told.missing, offset });
      missing = told.missing;
    } catch (error) {
      response.destroy();
      throw error;
    }
    try {
      for await (const chunk of response as AsyncIterable<Buffer>) {
        offset += chunk.length;
        retryPolicy.succeeded();
        yield chunk;
      }
      return;
    } catch (cause) {
      if (performance.now() - openedAt > steadyAfterMs) retryPolicy.succeeded();
      await retryPolicy.waitToRetry(new CreelError("unreachable", `${file} of ${containerId} broke off`, { cause }));
    }
  }
}
