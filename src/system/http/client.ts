import {
  Agent,
  type ClientRequestArgs,
  request as httpRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
} from "node:http";
import type { Socket } from "node:net";
import { Readable } from "node:stream";
import { ClusterDialler } from "./cluster-dialler.ts";
import { type DialOptions, dialDirect, dialProxy, dialTunnel, proxyHeaders, proxyRefusal } from "./dial.ts";
import { isTransientFailure, NetworkFailure, silentFor } from "./failures.ts";
import { isPrivateHost, type ProxyServer, parseProxy, proxySettingFor } from "./proxies.ts";

/**
 * - `direct`: never through a proxy.
 * - `cluster`: directly if that connects, and otherwise through the environment's proxy.
 * - `outside`: through the environment's proxy, as curl does.
 * - A proxy: always through a tunnel of that one.
 */
export type ProxyMode = "direct" | "cluster" | "outside" | ProxyServer;

export interface ClientSettings {
  route: ProxyMode;
  tls?: DialOptions["tls"];
  /** How long a connection is kept for the next request. By default each request has its own. */
  keepAliveMs?: number;
}

export interface HttpRequest extends Omit<DialOptions, "signal"> {
  method?: string;
  /** In lower case. */
  headers?: OutgoingHttpHeaders;
  /** Sent as it is, in place of the URL's path and query, in which ".." would have been resolved. */
  path?: string;
  /** A stream's own error rejects the request, and the stream is destroyed when the request is over. */
  body?: string | Uint8Array | Readable;
  /** The request, or later its reply's body, fails after this long without a byte either way. */
  silenceMs: number;
  /** Default: `silenceMs`. */
  connectMs?: number;
  /** Rejects the request, or ends its reply's body, with the signal's reason. */
  signal?: AbortSignal;
  /** Opens a connection of its own, which cannot have gone stale. */
  fresh?: boolean;
}

/** One way to a server. Connections are kept apart by its name. */
interface Way {
  name: string;
  dial(url: URL, dialling: DialOptions): Promise<Socket>;
  /** Set when the connection ends at this proxy, which then reads the request. */
  forwarder?: ProxyServer;
}

type Dial = NonNullable<ClientRequestArgs["createConnection"]>;
type PoolOptions = ClientRequestArgs & { way: string };

const direct: Way = { name: "direct", dial: dialDirect };
const originsKept = 1000;

/** Keeps the connections that each request dials in its own way. Idle ones do not keep the process running. */
class Pool extends Agent {
  override createConnection: Dial = (options, done) => options.createConnection?.(options, done);

  override getName(options: PoolOptions): string {
    return options.way;
  }
}

/** Every outgoing request is made here. A URL's user and password are not sent, and redirects are not followed. */
export class HttpClient {
  readonly #settings: ClientSettings;
  readonly #pool: Pool | undefined;
  readonly #cluster = new ClusterDialler();
  readonly #beyondProxy = new Set<string>();
  readonly #underWay = new Set<{ origin: string; since: number; stop: (error: Error) => void }>();

  constructor(settings: ClientSettings) {
    this.#settings = settings;
    if (settings.keepAliveMs) this.#pool = new Pool({ keepAlive: true, timeout: settings.keepAliveMs });
  }

  /**
   * Resolves when the reply's headers arrive, whatever its status. After a 101 the reply's socket is the caller's.
   * Rejects with a NetworkFailure, the signal's reason or the body's own error.
   */
  async send(url: URL, request: HttpRequest): Promise<IncomingMessage> {
    const { route } = this.#settings;
    const setting = route === "outside" ? proxySettingFor(url) : undefined;
    if (!setting) return this.#exchange(url, request, this.#wayOf(route));
    let proxy: ProxyServer;
    try {
      proxy = parseProxy(setting);
    } catch (error) {
      throw new NetworkFailure("unsent", error as Error);
    }
    return this.#sendOutside(url, request, proxy);
  }

  /** A connection for a library that writes its own request. It takes no proxy on the route `outside`. */
  dial(url: URL, signal: AbortSignal): Promise<Socket> {
    return this.#wayOf(this.#settings.route).dial(url, { signal, tls: this.#settings.tls });
  }

  /** Those with a request that has been under way for at least this long. */
  busyOrigins(forMs = 0): Set<string> {
    const busy = [...this.#underWay].filter(({ since }) => performance.now() - since >= forMs);
    return new Set(busy.map(({ origin }) => origin));
  }

  /** Fails its requests as a broken connection would. */
  abandon(origin: string, reason: Error): void {
    for (const each of this.#underWay) if (each.origin === origin) each.stop(reason);
  }

  close(): void {
    for (const each of this.#underWay) each.stop(new Error("the client was closed"));
    this.#pool?.destroy();
  }

  #wayOf(route: ProxyMode): Way {
    if (typeof route === "object") return { name: route.name, dial: (url, how) => dialTunnel(url, route, how) };
    return route === "cluster" ? { name: route, dial: (url, how) => this.#cluster.dial(url, how) } : direct;
  }

  /**
   * A proxy for the internet often cannot reach the site's own hosts, and no_proxy seldom lists them all. So a host with
   * a private address is asked directly when the proxy fails to get through. A proxy's refusal is never worked round.
   */
  async #sendOutside(url: URL, request: HttpRequest, proxy: ProxyServer): Promise<IncomingMessage> {
    const isForwarded = url.protocol === "http:" && proxy.kind !== "socks5";
    const way: Way = isForwarded
      ? { name: proxy.name, dial: (_, how) => dialProxy(proxy, how), forwarder: proxy }
      : this.#wayOf(proxy);
    if (request.body instanceof Readable) return this.#exchange(url, request, way);
    if (this.#beyondProxy.has(url.origin)) {
      return this.#exchange(url, request, direct).catch((error) => {
        if (error instanceof NetworkFailure) this.#beyondProxy.delete(url.origin);
        throw error;
      });
    }
    const proxied = this.#exchange(url, request, way);
    const isGatewayError = ({ statusCode = 0 }: IncomingMessage): boolean => statusCode >= 502 && statusCode <= 504;
    const isTurnedBack = await proxied.then(
      (response) => isForwarded && isGatewayError(response),
      // A proxy that forwards says nothing until it has given up on the host, which can take minutes.
      (error) =>
        error instanceof NetworkFailure &&
        (error.stage === "unsent" ? isTransientFailure(error) : isForwarded && error.code === "ETIMEDOUT"),
    );
    if (!isTurnedBack || !(await isPrivateHost(url))) return proxied;
    const response = await this.#exchange(url, request, direct).catch(() => request.signal?.throwIfAborted());
    if (!response) return proxied;
    proxied.then((unwanted) => unwanted.destroy()).catch(() => {});
    if (this.#beyondProxy.size >= originsKept) this.#beyondProxy.clear();
    if (!isGatewayError(response)) this.#beyondProxy.add(url.origin);
    return response;
  }

  #exchange(url: URL, wanted: HttpRequest, { name, dial, forwarder }: Way): Promise<IncomingMessage> {
    const { method, body, silenceMs, connectMs = silenceMs, signal, path = url.pathname + url.search } = wanted;
    const agent = wanted.fresh ? undefined : this.#pool;
    return new Promise((resolve, reject) => {
      if (signal?.aborted && body instanceof Readable) body.destroy();
      signal?.throwIfAborted();
      let dialling: AbortController | undefined;
      let response: IncomingMessage | undefined;
      const createConnection: Dial = (_, done) => {
        const own = new AbortController();
        const timer = setTimeout(() => own.abort(silentFor(connectMs)), connectMs).unref();
        dialling = own;
        dial(url, { tls: this.#settings.tls, ...wanted, signal: own.signal })
          .finally(() => clearTimeout(timer))
          // Probes find a peer that has vanished while a reply may be silent for any time, as a followed log is.
          .then((socket) => done(null, agent ? socket.setKeepAlive(true, 1000) : socket), done as (e: Error) => void);
        return undefined;
      };
      const request = httpRequest({
        method,
        path: forwarder ? url.origin + path : path,
        headers: {
          host: url.host,
          "user-agent": "creel",
          ...wanted.headers,
          ...(forwarder && proxyHeaders(forwarder)),
        },
        agent,
        createConnection,
        timeout: silenceMs,
        way: `${url.origin} ${name}`,
      } as PoolOptions);

      const fail = (error: NodeJS.ErrnoException): void => {
        const isStale = request.reusedSocket && (error.code === "ECONNRESET" || error.code === "EPIPE");
        const stage = isStale ? "stale" : request.socket ? "lost" : "unsent";
        reject(signal?.aborted ? signal.reason : new NetworkFailure(stage, error));
        release();
      };
      const stop = (error: Error): void => {
        fail(error);
        dialling?.abort(error);
        (response ?? request).destroy(error);
      };
      const abort = (): void => stop(signal?.reason ?? new Error("aborted"));
      const entry = { origin: url.origin, since: performance.now(), stop };
      const release = (): void => {
        signal?.removeEventListener("abort", abort);
        this.#underWay.delete(entry);
        if (body instanceof Readable) body.destroy();
      };
      signal?.addEventListener("abort", abort);
      if (!wanted.isBackground) this.#underWay.add(entry);
      request.on("error", fail).once("close", release);
      // Node closes the connection, with no error, on a 101 that was not asked for.
      request.once("close", () => response || fail(new Error("the connection was closed without an answer")));
      // A kept connection still carries its idle timeout.
      request.once("socket", (socket) => socket.setTimeout(silenceMs));
      // A reply that has arrived whole may be read at any pace.
      request.on("timeout", () => (response?.complete ? request.socket?.destroy() : stop(silentFor(silenceMs))));
      request.once("response", (message) => {
        response = message;
        if (forwarder && message.statusCode === 407) return stop(proxyRefusal(forwarder, url, 407));
        // A server that answered before the upload's end wants no more of it.
        message.once("close", () => request.writableEnded || request.destroy());
        resolve(message);
      });
      if (wanted.headers?.upgrade) {
        request.once("upgrade", (message, socket, head) => {
          socket.setTimeout(0).unshift(head);
          resolve(message);
        });
      }

      if (!(body instanceof Readable)) return void request.end(body);
      body.once("error", (error) => {
        reject(error);
        stop(error);
      });
      body.pipe(request);
    });
  }
}
