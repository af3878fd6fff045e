import type { Agent, IncomingMessage, OutgoingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { CreelError } from "./errors.ts";

export interface Exchange {
  url: URL;
  method: string;
  headers: OutgoingHttpHeaders;
  body: string | Uint8Array | (() => Readable) | undefined;
  timeoutMs: number;
  signal: AbortSignal | undefined;
  /** Opens a connection of its own, which cannot have gone stale. */
  fresh: boolean;
  /** Nobody waits for it, so it does not keep the process running. */
  isBackground?: boolean;
}

/** `unsent`: no connection was made. `stale`: a kept connection had been closed. `lost`: it may have arrived. */
type Stage = "unsent" | "stale" | "lost";

export class NetworkFailure extends Error {
  readonly stage: Stage;

  constructor(stage: Stage, cause: NodeJS.ErrnoException) {
    // A host with several IP addresses fails with an AggregateError, whose message is empty.
    super(cause.message.trim() || cause.code, { cause });
    this.stage = stage;
  }
}

const idleSocketMs = 15_000; // Well below the minutes after which load balancers drop a connection without a word.
const largestReplyBytes = 256 * 1024 * 1024;

/** Single HTTP exchanges over kept-alive connections. Idle connections do not keep the process running. */
export class Connections {
  readonly #agents = new Map<string, Agent>();
  readonly #underWay = new Set<{ origin: string; since: number; stop: (error: Error) => void }>();
  readonly #ca: Buffer | undefined;

  constructor(ca: string | Uint8Array | undefined) {
    this.#ca = ca === undefined ? undefined : Buffer.from(ca);
    if (this.#ca?.includes("-----BEGIN ") === false) {
      throw new CreelError("invalid", "ca must be the text of PEM certificates, not the name of a file");
    }
  }

  /** Resolves when the reply's headers arrive. The timeout and the signal go on to cover its body. */
  async open({
    url,
    method,
    headers,
    body,
    timeoutMs,
    signal,
    fresh,
    isBackground,
  }: Exchange): Promise<IncomingMessage> {
    const secure = url.protocol === "https:";
    const http = await (secure ? import("node:https") : import("node:http")); // TLS is slow to load.
    signal?.throwIfAborted();
    const agent = this.#agents.get(url.protocol) ?? new http.Agent({ keepAlive: true, timeout: idleSocketMs });
    this.#agents.set(url.protocol, agent);
    const content = typeof body === "function" ? body() : body;

    return new Promise((resolve, reject) => {
      const request = http.request(url, { method, headers, agent: !fresh && agent, ca: this.#ca, timeout: timeoutMs });
      let response: IncomingMessage | undefined;
      let connected = false;
      const stop = (error: Error): void => void (response ?? request).destroy(error);
      const abort = (): void => stop(signal?.reason);

      signal?.addEventListener("abort", abort, { once: true });
      request.once("close", () => signal?.removeEventListener("abort", abort));
      const entry = { origin: url.origin, since: performance.now(), stop };
      if (!isBackground) this.#underWay.add(entry);
      request.once("close", () => this.#underWay.delete(entry));
      request.once("socket", (socket) => {
        if (isBackground) socket.unref();
        socket.setTimeout(timeoutMs); // A kept connection may still carry its idle timeout.
        if (request.reusedSocket) connected = true;
        else socket.once(secure ? "secureConnect" : "connect", () => (connected = true));
      });
      request.on("timeout", () => stop(new Error(`silent for ${timeoutMs} ms`)));
      request.on("error", (error: NodeJS.ErrnoException) => {
        if (signal?.aborted) return reject(signal.reason);
        const stale = request.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        reject(new NetworkFailure(stale ? "stale" : connected ? "lost" : "unsent", error));
      });
      request.once("response", (message) => {
        response = message;
        // A server that answered before the upload's end wants no more of it.
        message.once("close", () => request.writableEnded || request.destroy());
        resolve(message);
      });

      if (content === undefined || typeof content === "string" || content instanceof Uint8Array) {
        request.end(content);
        return;
      }
      content.once("error", (error) => {
        reject(error); // The caller's own failure: another address would not help.
        request.destroy();
      });
      request.once("close", () => content.destroy());
      content.pipe(request);
    });
  }

  /** Those with an exchange that has been under way for at least this long. */
  busyOrigins(forMs: number): Set<string> {
    const busy = [...this.#underWay].filter(({ since }) => performance.now() - since >= forMs);
    return new Set(busy.map(({ origin }) => origin));
  }

  /** Fails its exchanges as a broken connection would. */
  abandon(origin: string, reason: Error): void {
    for (const each of this.#underWay) if (each.origin === origin) each.stop(reason);
  }
}

export async function readText(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of response as AsyncIterable<Buffer>) {
      bytes += chunk.length;
      if (bytes > largestReplyBytes) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw new NetworkFailure("lost", new Error("the reply broke off", { cause: error }));
  }
  if (bytes > largestReplyBytes) {
    throw new CreelError("badResponse", "the reply is larger than 256 MiB", { status: response.statusCode });
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}
