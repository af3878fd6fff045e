import type { KeyObject } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { codeOf, messageOf } from "../../util/errors.ts";
import { hostAndPort } from "../hosts.ts";
import { ProxyFailure } from "./failures.ts";
import { basicAuthorization, hostOf, type ProxyServer, portOf } from "./proxies.ts";

/**
 * Each of these resolves with a connection that is ready for a request, TLS included. When the signal fires before that,
 * it closes what it has opened and rejects with the signal's reason.
 */

export interface DialOptions {
  signal: AbortSignal;
  /** For the server, and never for a proxy. */
  tls?: ConnectionOptions;
  /** A server that has this key needs no authority, and may have any name. */
  trustedKey?: KeyObject;
  /** Where to connect, if the URL's host has been looked up already. */
  address?: string;
  localAddress?: string;
  /** Nobody waits for it, so it does not keep the process running. */
  isBackground?: boolean;
}

export async function dialDirect(url: URL, dialling: DialOptions): Promise<Socket> {
  return secureFor(url, await dialTcp(dialling.address ?? hostOf(url), portOf(url), dialling), dialling);
}

export async function dialProxy(proxy: ProxyServer, { signal, isBackground }: DialOptions): Promise<Socket> {
  try {
    const socket = await dialTcp(proxy.host, proxy.port, { signal, isBackground });
    return proxy.kind === "https" ? await startTls(socket, proxy.host, { signal }) : socket;
  } catch (error) {
    throw new ProxyFailure(`${proxy.name} cannot be reached (${messageOf(error)})`, { code: codeOf(error) });
  }
}

export async function dialTunnel(url: URL, proxy: ProxyServer, dialling: DialOptions): Promise<Socket> {
  const socket = await dialProxy(proxy, dialling);
  try {
    await (proxy.kind === "socks5" ? askSocksProxy : askHttpProxy)(socket, url, proxy, dialling.signal);
  } catch (error) {
    socket.destroy();
    if (error instanceof ProxyFailure) throw error;
    const cause = dialling.signal.reason ?? error;
    throw new ProxyFailure(`${proxy.name} did not connect to ${url.host} (${messageOf(cause)})`, {
      code: codeOf(cause),
    });
  }
  return secureFor(url, socket, dialling);
}

export function proxyHeaders({ credentials }: ProxyServer): Record<string, string> {
  return credentials ? { "proxy-authorization": basicAuthorization(credentials) } : {};
}

export function proxyRefusal(proxy: ProxyServer, url: URL, status: number): ProxyFailure {
  const hint = status === 407 ? "check its user and password" : "if that needs no proxy, add it to no_proxy";
  return new ProxyFailure(`${proxy.name} answered ${status} for ${url.host}; ${hint}`, { status });
}

async function askHttpProxy(socket: Socket, url: URL, proxy: ProxyServer, signal: AbortSignal): Promise<void> {
  const path = hostAndPort(hostOf(url), portOf(url));
  const headers = { host: path, "user-agent": "creel", connection: "keep-alive", ...proxyHeaders(proxy) };
  const request = httpRequest({ method: "CONNECT", path, headers, createConnection: () => socket });
  const [{ statusCode = 0 }] = (await once(request.on("error", () => {}).end(), "connect", { signal })) as [
    IncomingMessage,
  ];
  if (statusCode < 200 || statusCode > 299) throw proxyRefusal(proxy, url, statusCode);
}

async function askSocksProxy(socket: Socket, url: URL, proxy: ProxyServer, signal: AbortSignal): Promise<void> {
  const { SocksClient } = await import("socks");
  signal.throwIfAborted();
  const { host, port, credentials } = proxy;
  const giveUp = (): void => void socket.destroy();
  signal.addEventListener("abort", giveUp);
  await SocksClient.createConnection({
    command: "connect",
    existing_socket: socket,
    proxy: { type: 5, host, port, userId: credentials?.username, password: credentials?.password },
    destination: { host: hostOf(url), port: portOf(url) },
  })
    .catch(({ message }: Error) => {
      // The library's error carries the password, and has no code to tell a refusal from an outage by.
      throw Object.assign(new Error(message), { code: /auth|NotAllowed/i.test(message) ? "ERR_PROXY" : "ECONNRESET" });
    })
    .finally(() => signal.removeEventListener("abort", giveUp));
}

function dialTcp(host: string, port: number, { signal, localAddress, isBackground }: DialOptions): Promise<Socket> {
  const socket = connect({ host, port, localAddress, noDelay: true });
  return established(isBackground ? socket.unref() : socket, "connect", signal);
}

function secureFor(url: URL, socket: Socket, dialling: DialOptions): Promise<Socket> | Socket {
  return url.protocol === "https:" ? startTls(socket, hostOf(url), dialling) : socket;
}

async function startTls(socket: Socket, host: string, { tls, trustedKey, signal }: DialOptions): Promise<Socket> {
  try {
    // TLS is slow to load, and a short command seldom needs it.
    const { connect } = await import("node:tls");
    const servername = tls?.servername ?? (isIP(host) ? undefined : host);
    const secure = connect({ ...tls, ...(trustedKey && { rejectUnauthorized: false }), socket, host, servername });
    await established(secure, "secureConnect", signal);
    if (!trustedKey || secure.authorized || secure.getPeerX509Certificate()?.publicKey.equals(trustedKey))
      return secure;
    secure.destroy();
    throw new Error(`its certificate is not trusted (${secure.authorizationError})`);
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

async function established(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  // It can fail between two owners, and the next one then finds it closed.
  socket.on("error", () => {});
  try {
    await once(socket, event, { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    signal.throwIfAborted();
    // A name with several addresses fails with one error for each, and no message of its own.
    throw error instanceof AggregateError ? error.errors[0] : error;
  }
}
