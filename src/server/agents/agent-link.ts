import { randomUUID } from "node:crypto";
import type { WebSocket } from "ws";
import type { AgentMessage, Hello, LogAnswer, StatsAnswer } from "../../link/agent-messages.ts";
import { Channel } from "../../link/channel.ts";
import type { HadoopAccess, LaunchSecrets, LogQuery, ServerMessage, StatsQuery } from "../../link/protocol.ts";
import type { Caller } from "../../model/caller.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import { NodeSpecs } from "./node-specs.ts";

/** Beyond these, a node does not keep up with its link. Dropping the link loses nothing, since the core repeats its orders. */
const backlogLimits = { messages: 500_000, stalledPings: 10, socketBytes: 1024 * 1024 };

type Order = Extract<ServerMessage, { kind: "imageDigest" | "stop" | "forget" | "forgetApp" | "exec" }>;
type Answer = Extract<AgentMessage, { request: number }>;

/** The server's end of one agent's connection. */
export class AgentLink {
  readonly session: number;
  readonly caller: Caller;
  /** The host by which the agent reached this server. */
  readonly dialled: string;
  /** Set once the core has accepted the node. */
  identity: { nodeId: string; name: string; incarnation: Hello["incarnation"] } | undefined;
  /** Orders that were decided before the agent's report was seen must not reach it, so none is sent until then. */
  welcomed = false;
  /** The node's id and a secret, by which its requests outside the link are known. Set by the welcome. */
  key: string | undefined;
  missedPings = 0;
  /** Other agent processes that have claimed this node, and whether this link has been heard from since. */
  readonly rivals = new Map<Hello["incarnation"], { outlived: boolean }>();
  readonly #socket: WebSocket;
  readonly #channel: Channel<ServerMessage>;
  readonly #specs = new NodeSpecs();
  #stall = { framesSent: 0, pings: 0 };
  readonly #requests = new Map<number, { resolve: (answer: Answer) => void; reject: (error: Rejection) => void }>();
  #lastRequest = 0;

  constructor(socket: WebSocket, caller: Caller, session: number, dialled: string) {
    this.#socket = socket;
    this.#channel = new Channel(socket);
    this.caller = caller;
    this.session = session;
    this.dialled = dialled;
  }

  /** Whether the agent has stopped reading. Missed pings would not show that, since the agent may still be sending. */
  get isOverwhelmed(): boolean {
    return (
      this.#channel.backlog > backlogLimits.messages ||
      this.#stall.pings >= backlogLimits.stalledPings ||
      this.#socket.bufferedAmount > backlogLimits.socketBytes
    );
  }

  welcome(terms: Omit<Extract<ServerMessage, { kind: "welcome" }>, "kind" | "nodeKey" | "hasTokens">): void {
    this.welcomed = true;
    this.key = `${this.identity?.nodeId} ${randomUUID()}`;
    this.#channel.sendUrgent({
      kind: "welcome",
      ...terms,
      nodeKey: this.key,
      hasTokens: this.caller.role !== "anyone",
    });
  }

  launch({ launch, ...order }: LaunchOrder, hadoop: HadoopAccess, secrets: LaunchSecrets): void {
    const { digest, line } = this.#specs.acquire(order.id, launch);
    if (line) this.#channel.enqueue(line);
    this.#channel.enqueue({ kind: "launch", order, digest, hadoop, secrets });
  }

  send(order: Order): void {
    this.#channel.enqueue(order);
    if (order.kind === "forget") this.#specs.release(order.containerId);
    if (this.#specs.isOverLimit) this.#evictSpecs();
  }

  ping(): void {
    this.missedPings++;
    if (!this.welcomed) return;
    this.#channel.sendUrgent({ kind: "ping" });
    const { backlog, framesSent } = this.#channel;
    const isStalled = backlog > 0 && framesSent === this.#stall.framesSent;
    this.#stall = { framesSent, pings: isStalled ? this.#stall.pings + 1 : 0 };
    this.#evictSpecs();
  }

  /** Any frame is a sign of life. Returns the JSON of the messages that it completes. */
  receive(frame: Buffer, isBinary: boolean): string[] {
    this.missedPings = 0;
    for (const rival of this.rivals.values()) rival.outlived = true;
    return this.#channel.receive(frame, isBinary);
  }

  async requestLog(query: LogQuery): Promise<LogAnswer> {
    const answer = await this.#ask({ kind: "readLog", request: ++this.#lastRequest, ...query });
    return answer.kind === "log" ? answer.found : null;
  }

  async requestStats(query: StatsQuery): Promise<StatsAnswer> {
    const answer = await this.#ask({ kind: "readStats", request: ++this.#lastRequest, ...query });
    return answer.kind === "stats" ? answer.found : [];
  }

  answered(answer: Answer): void {
    this.#requests.get(answer.request)?.resolve(answer);
    this.#requests.delete(answer.request);
  }

  close(refusal?: { message: string; retry: boolean }): void {
    this.#socket.removeAllListeners("message").removeAllListeners("close");
    if (refusal) {
      this.#channel.sendUrgent({ kind: "refused", ...refusal });
      this.#socket.close();
    } else {
      this.#socket.terminate();
    }
    for (const { reject } of this.#requests.values())
      reject(new Rejection("unavailable", `node ${this.identity?.name} has just disconnected; try again`));
    this.#requests.clear();
  }

  #ask(question: Extract<ServerMessage, { request: number }>): Promise<Answer> {
    this.#channel.enqueue(question);
    return new Promise((resolve, reject) => this.#requests.set(question.request, { resolve, reject }));
  }

  #evictSpecs(): void {
    const digests = this.#specs.evict();
    if (digests.length > 0) this.#channel.enqueue({ kind: "forgetSpecs", digests });
  }
}
