import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import type { AgentMessage } from "../../link/agent-messages.ts";
import { Channel } from "../../link/channel.ts";
import { leaderNamedIn } from "../../link/leader.ts";
import { largestMessageBytes, linkPath, missedPingsAllowed, type ServerMessage } from "../../link/protocol.ts";
import { Rejection } from "../../model/errors.ts";
import { withTrustHint } from "../../system/http/failures.ts";
import { openWebSocket } from "../../system/http/web-socket.ts";
import type { NodeIdentity } from "../node/identity.ts";
import { type Order, ReceivedSpecs } from "./received-specs.ts";
import { ReportBatcher } from "./report-batcher.ts";
import { accessTo, authorizationOf, leaveOtherServers, type ServerAccess, ServerRefusal } from "./server-access.ts";

const leadersKept = 4;
const firstRetryMs = 50;
const longestRetryMs = 2000;
/** A connection that ends sooner than this does not reset the back-off. */
const steadyAfterMs = 5000;
const handshakeMs = 10_000;
/** With another address to try, a server that does not even accept the connection gets no longer than this. */
const hurriedMs = 3000;
/** A standby takes over after this long, so a leader that is silent for longer is not worth waiting for. */
const longestSilenceMs = 10_000;

export interface LinkHandler {
  /** The hello, and whatever has to be said again after it. */
  helloMessages(): AgentMessage[];
  receive(order: Order): void;
}

/** Keeps one connection to the server, and dials again for as long as that may help. */
export class Connection {
  /** The address in use. Its `url` changes as the agent goes round several. */
  readonly server: ServerAccess;
  readonly reports = new ReportBatcher((reports) => this.#channel?.sendUrgent(...reports));
  /** Those that were given, and then the last few leaders that standbys have named. */
  #urls: string[] = [];
  #given = 0;
  readonly #identity: NodeIdentity;
  readonly #log: Logger;
  #channel: Channel<AgentMessage> | undefined;
  #welcomed = false;
  #hasDialled = false;
  #hangUp: ((problem: string) => void) | undefined;

  constructor(
    urls: readonly string[],
    access: { token: string | undefined; trustAnyCertificate: boolean },
    identity: NodeIdentity,
    log: Logger,
  ) {
    this.server = accessTo("", undefined, access.trustAnyCertificate);
    this.aimAt(urls, access.token);
    this.#identity = identity;
    this.#log = log;
  }

  /** Before `run`. */
  aimAt(urls: readonly string[], token: string | undefined): void {
    Object.assign(this.server, { url: urls[0] ?? "", token });
    this.#urls = [...new Set(urls)];
    this.#given = this.#urls.length;
  }

  /** Every server that it knows of, with the one in use first. */
  get urls(): string[] {
    return [...new Set([this.server.url, ...this.#urls])];
  }

  get isWelcomed(): boolean {
    return this.#welcomed;
  }

  /** Only a greeting describes the node, and each connection has one. */
  greetAgain(reason: string): void {
    this.#hangUp?.(reason);
  }

  /** A message that finds no connection is dropped: the next greeting has all that matters. */
  send(message: AgentMessage): void {
    this.reports.flush();
    this.#channel?.sendUrgent(message);
  }

  /**
   * Returns a sender for logs, which are queued so that they delay no heartbeat or report. It uses only the present
   * connection: on a later one, an answer would meet another request with its number.
   */
  replier(): (message: AgentMessage) => void {
    const channel = this.#channel;
    return (message) => channel?.enqueue(message);
  }

  /** Resolves when the signal fires, and rejects when the server refuses the agent for good. */
  async run(peer: LinkHandler, signal: AbortSignal): Promise<void> {
    const lastProblems = new Map<string, string>();
    for (let retryMs = firstRetryMs; !signal.aborted; ) {
      const tried = new Set<string>();
      for (let url = this.#after(tried); url !== undefined; ) {
        this.server.url = url;
        tried.add(url);
        const startedAt = performance.now();
        const { problem, wasWelcomed, leader } = await this.#converse(peer, signal);
        if (signal.aborted) return;
        if (wasWelcomed) lastProblems.clear();
        if (problem !== lastProblems.get(url)) this.#log.warn(`no connection to ${url}: ${problem}; trying again`);
        lastProblems.set(url, problem);
        if (leader) this.#learn(leader);
        if (wasWelcomed && performance.now() - startedAt > steadyAfterMs) retryMs = firstRetryMs;
        if (wasWelcomed) break;
        url = leader && !tried.has(leader) ? leader : this.#after(tried);
      }
      // Spread out, so that a restarted server is not met by every agent at once.
      await sleep(retryMs * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
      retryMs = Math.min(retryMs * 1.5, longestRetryMs);
    }
  }

  /** The next address in the ring that this round has not tried. */
  #after(tried: ReadonlySet<string>): string | undefined {
    const next = this.#hasDialled ? this.#urls.indexOf(this.server.url) + 1 : 0;
    this.#hasDialled = true;
    return [...this.#urls.slice(next), ...this.#urls].find((url) => !tried.has(url));
  }

  #learn(leader: string): void {
    if (this.#urls.includes(leader)) return;
    if (this.#urls.push(leader) > this.#given + leadersKept) this.#urls.splice(this.#given, 1);
  }

  async #converse(
    peer: LinkHandler,
    signal: AbortSignal,
  ): Promise<{ problem: string; wasWelcomed: boolean; leader?: string }> {
    let leader: string | undefined;
    const ended = new AbortController();
    const options = { headers: authorizationOf(this.server), maxPayload: largestMessageBytes };
    const socket = openWebSocket(this.server.http, new URL(this.server.url + linkPath), options, ended.signal);
    const end = (problem: unknown): void => ended.abort(problem);
    const refuse = (message: string): Rejection =>
      new Rejection("forbidden", `${this.server.url} refused this agent: ${message}`);
    let silence = setTimeout(end, this.#urls.length > 1 ? hurriedMs : handshakeMs, "it does not answer");
    const channel = new Channel<AgentMessage>(socket);
    const specs = new ReceivedSpecs();
    this.#channel = channel;
    this.#hangUp = end;
    signal.addEventListener("abort", end, { signal: ended.signal });
    socket.on("error", end).on("close", () => end("the connection was closed"));
    socket.on("open", () => {
      clearTimeout(silence);
      silence = setTimeout(end, handshakeMs, "it does not answer");
      this.reports.clear();
      for (const message of peer.helloMessages()) this.send(message);
    });
    socket.on("unexpected-response", async (_request, response) => {
      leader = leaderNamedIn(response, this.server.url);
      const refusal = await ServerRefusal.from(response);
      if (leader) return end(`it is a standby for ${leader}`);
      // A proxy that inspects its tunnels answers for a server that it cannot reach, and that must not end the agent.
      end(refusal.isCreels && [401, 403].includes(refusal.status) ? refuse(refusal.message) : refusal);
    });
    const receive = (message: ServerMessage): void => {
      if (message.kind === "refused") throw message.retry ? new Error(message.message) : refuse(message.message);
      if (message.kind === "welcome") {
        this.#acceptLeader(message);
        Object.assign(this.server, { nodeKey: message.nodeKey, isShared: message.hasTokens });
        leaveOtherServers(this.server);
        clearTimeout(silence);
        const silenceMs = Math.min(longestSilenceMs, message.pingMs * (missedPingsAllowed + 2));
        silence = setTimeout(end, silenceMs, "it has gone silent");
      }
      const order = specs.resolve(message);
      if (order) peer.receive(order);
    };
    socket.on("message", (frame: Buffer, isBinary) => {
      if (ended.signal.aborted) return;
      try {
        silence.refresh();
        for (const text of channel.receive(frame, isBinary)) receive(JSON.parse(text));
      } catch (error) {
        end(error);
      }
    });

    await once(ended.signal, "abort");
    const wasWelcomed = this.#welcomed;
    this.#welcomed = false;
    this.server.isShared = false;
    clearTimeout(silence);
    socket.terminate();
    if (ended.signal.reason instanceof Rejection) throw ended.signal.reason;
    return { problem: describeProblem(ended.signal.reason), wasWelcomed, leader };
  }

  #acceptLeader({ clusterId, epoch }: { clusterId: string; epoch: number }): void {
    const known = this.#identity.stored;
    if (known.clusterId !== null && known.clusterId !== clusterId) {
      throw new Rejection(
        "conflict",
        `${this.server.url} runs another cluster than the one that this data folder belongs to`,
      );
    }
    if (epoch < known.epoch) {
      throw new Error(
        `it leads at epoch ${epoch}, but epoch ${known.epoch} has been seen, so it is a deposed leader or a restored backup`,
      );
    }
    // One synced write does for both at a node's first welcome, which its first container waits for.
    if (known.clusterId === null) this.#identity.update({ clusterId, epoch });
    this.#identity.raiseEpoch(epoch);
    this.#welcomed = true;
  }
}

function describeProblem(error: unknown): string {
  return (error instanceof Error ? withTrustHint(error) : String(error)) || "it cannot be reached";
}
