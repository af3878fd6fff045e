import { randomUUID } from "node:crypto";
import type { WebSocket } from "ws";
import { authorize } from "../../model/authorize.ts";
import type { Caller } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import type { ExecCommand } from "../../model/exec.ts";
import { limits } from "../../model/limits.ts";
import { keptForOthers, mayTake, withReserve } from "../../model/shared-limits.ts";
import type { AgentLink } from "../agents/agent-link.ts";
import type { Agents } from "../agents/agents.ts";
import type { Audit } from "../observe/audit.ts";
import type { AppQueryService, ExecService, TokenService } from "../services.ts";
import { ExecRelay } from "./exec-relay.ts";

/** For the caller to connect, and then again for the node. */
const connectMs = 15_000;
const checkEveryMs = 1000;

interface Exec extends ExecCommand {
  id: string;
  caller: Caller;
  containerId: string;
  nodeId: string;
  link: AgentLink;
  /** Unset once both have connected. */
  connectBy: number | undefined;
  /** Set once the caller has connected. */
  relay?: ExecRelay;
}

type Accept = (socket: WebSocket) => void;

/**
 * Lets owners and admins run commands inside live containers. An ordinary request gets a ticket, which opens one WebSocket,
 * since a browser can send no token with that. Only then is the node told, and it dials back.
 */
export class Execs implements ExecService {
  readonly #apps: AppQueryService;
  readonly #agents: Agents;
  readonly #tokens: TokenService;
  readonly #audit: Audit;
  readonly #byTicket = new Map<string, Exec>();
  readonly #checks = setInterval(() => this.#check(), checkEveryMs);

  constructor(apps: AppQueryService, agents: Agents, tokens: TokenService, audit: Audit) {
    this.#apps = apps;
    this.#agents = agents;
    this.#tokens = tokens;
    this.#audit = audit;
  }

  async create(caller: Caller, containerId: string, command: ExecCommand): Promise<string> {
    const details = { container: containerId, terminal: command.terminal !== undefined };
    const creating = this.#create(caller, containerId, command);
    return (await this.#audit.record(caller, "app.exec", details, creating, ({ owner }) => ({ owner }))).ticket;
  }

  /** Nothing, unless the ticket is good and unused. The caller of this must accept the socket at once. */
  forCaller(ticket: string): Accept | undefined {
    const exec = this.#byTicket.get(ticket);
    if (!exec || exec.relay || this.#problemOf(exec)) return undefined;
    return (socket) => {
      const { id, containerId, command, terminal } = exec;
      exec.relay = new ExecRelay(socket, () => this.#byTicket.delete(ticket));
      exec.connectBy = performance.now() + connectMs;
      exec.link.send({ kind: "exec", id, containerId, command, terminal });
    };
  }

  /** The same for the node, which is known by its link's key: many may share one token. */
  forNode(id: string, nodeKey: string): Accept | undefined {
    const exec = [...this.#byTicket.values()].find((each) => each.id === id);
    if (!exec?.relay || exec.connectBy === undefined || exec.link.key !== nodeKey) return undefined;
    return (socket) => {
      exec.connectBy = undefined;
      exec.relay?.join(socket);
    };
  }

  stop(): void {
    clearInterval(this.#checks);
    for (const { relay } of this.#byTicket.values()) relay?.abandon();
  }

  async #create(caller: Caller, containerId: string, command: ExecCommand): Promise<{ ticket: string; owner: string }> {
    const container = await this.#apps.container(containerId);
    if (!container) throw new Rejection("notFound", `there is no container ${containerId}`);
    const app = await this.#apps.get(container.appId);
    if (!authorize(caller, "app.exec", app)) {
      const problem = `user ${caller.user} may not run commands in ${app.id}`;
      throw new Rejection("forbidden", `${problem}; only its owner, ${app.user}, and admins may`);
    }
    const { state, node } = container;
    if (state !== "running") throw new Rejection("conflict", `${containerId} is not running; its state is ${state}`);
    const link = this.#agents.linkTo(node.id);
    if (!link) throw new Rejection("conflict", `node ${node.name} is disconnected; try again when it is back`);
    this.#requireRoom(caller.user, node);
    const ticket = randomUUID();
    const connectBy = performance.now() + connectMs;
    this.#byTicket.set(ticket, { ...command, id: randomUUID(), caller, containerId, nodeId: node.id, link, connectBy });
    return { ticket, owner: app.user };
  }

  #requireRoom(user: string, node: { id: string; name: string }): void {
    const all = [...this.#byTicket.values()];
    const countOwn = (open: Exec[]): number => open.filter(({ caller }) => caller.user === user).length;
    if (countOwn(all) >= limits.execsOfUser)
      throw new Rejection(
        "conflict",
        `user ${user} has ${limits.execsOfUser} execs open, which is the limit; end one first`,
      );
    for (const [holder, open, most] of [
      [`node ${node.name}`, all.filter(({ nodeId }) => nodeId === node.id), limits.execsOfNode],
      ["the cluster", all, limits.execs],
    ] as const) {
      if (mayTake(withReserve(most), open.length, countOwn(open))) continue;
      const problem = `${holder} has its limit of ${most} execs open, and user ${user} has ${countOwn(open)} of them`;
      throw new Rejection("conflict", `${problem}; ${keptForOthers}. End one first`);
    }
  }

  #check(): void {
    for (const [ticket, exec] of this.#byTicket) {
      const problem = this.#problemOf(exec);
      if (!problem) continue;
      this.#byTicket.delete(ticket);
      exec.relay?.fail(problem);
    }
  }

  /** A server that stops leading drops its links, and so its execs. */
  #problemOf({ caller, nodeId, link, connectBy = Number.POSITIVE_INFINITY }: Exec): Rejection | undefined {
    const node = `node ${link.identity?.name}`;
    const refusal = this.#tokens.refusalOf(caller);
    if (refusal) return refusal;
    if (this.#agents.linkTo(nodeId) !== link) return new Rejection("unavailable", `${node} has disconnected`);
    if (performance.now() < connectBy) return undefined;
    return new Rejection("unavailable", `${node} did not connect for the command; its log may say why`);
  }
}
