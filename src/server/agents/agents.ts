import type { Logger } from "pino";
import type { WebSocket } from "ws";
import { z } from "zod";
import type { Effect } from "../../core/journal.ts";
import { type AgentMessage, agentMessage, type Hello } from "../../link/agent-messages.ts";
import { type LaunchSecrets, linkVersion, missedPingsAllowed } from "../../link/protocol.ts";
import type { Caller } from "../../model/caller.ts";
import type { LaunchOrder } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { Leadership } from "../../storage/state/store.ts";
import { messageOf } from "../../util/errors.ts";
import type { HadoopTokens } from "../auth/hadoop-tokens.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { Addresses } from "../net/addresses.ts";
import { AgentLink } from "./agent-link.ts";

const longestPingMs = 3000;

/** Carries agents' reports to the core, and its orders to them. */
export class Agents {
  readonly #commitLoop: CommitLoop;
  readonly #leadership: Leadership;
  readonly #addresses: Addresses;
  readonly #hadoopTokens: HadoopTokens;
  readonly #secretsFor: (order: LaunchOrder) => LaunchSecrets;
  readonly #privatePaths: readonly string[];
  readonly #log: Logger;
  readonly #links = new Set<AgentLink>();
  readonly #byNode = new Map<string, AgentLink>();
  /** Fixed for the life of the server, because each agent is told it once. */
  readonly #pingMs: number;
  readonly #pinger: NodeJS.Timeout;
  #sessions = 0;

  constructor(
    commitLoop: CommitLoop,
    leadership: Leadership,
    addresses: Addresses,
    hadoopTokens: HadoopTokens,
    secretsFor: (order: LaunchOrder) => LaunchSecrets,
    privatePaths: readonly string[],
    log: Logger,
  ) {
    this.#commitLoop = commitLoop;
    this.#leadership = leadership;
    this.#addresses = addresses;
    this.#hadoopTokens = hadoopTokens;
    this.#secretsFor = secretsFor;
    this.#privatePaths = privatePaths;
    this.#log = log;
    this.#pingMs = Math.min(longestPingMs, Math.ceil(commitLoop.settings.nodeTimeoutMs / (missedPingsAllowed + 2)));
    this.#pinger = setInterval(() => this.#ping(), this.#pingMs);
    commitLoop.on("committed", ({ effects }) => {
      for (const effect of effects) this.#perform(effect);
    });
    commitLoop.on("reset", () => this.#dropAll());
  }

  linkTo(nodeId: string): AgentLink | undefined {
    const link = this.#byNode.get(nodeId);
    return link?.welcomed ? link : undefined;
  }

  accept(socket: WebSocket, caller: Caller, dialled: string): void {
    const link = new AgentLink(socket, caller, ++this.#sessions, dialled);
    this.#links.add(link);
    // An error is always followed by a close.
    socket.on("error", () => {});
    socket.on("close", () => this.#drop(link));
    socket.on("message", (frame: Buffer, isBinary) => {
      try {
        for (const text of link.receive(frame, isBinary)) this.#receive(link, parse(text));
      } catch (error) {
        // Once it has joined, one bad message must not cost the cluster a node.
        const isPassing = !(error instanceof Rejection) || ["unavailable", "standby", "diskFull"].includes(error.code);
        const retry = isPassing || link.identity !== undefined;
        this.#log.warn(`refused an agent: ${messageOf(error)}`);
        this.#drop(link, { message: messageOf(error), retry });
      }
    });
  }

  tokenEnded(tokenId: string, how: string): void {
    for (const link of this.#links) {
      if (link.caller.tokenId === tokenId)
        this.#drop(link, { message: `this agent's token has ${how}; start it with a new one`, retry: false });
    }
  }

  stop(): void {
    clearInterval(this.#pinger);
    this.#dropAll();
  }

  #receive(link: AgentLink, message: AgentMessage): void {
    const nodeId = link.identity?.nodeId;
    if (message.kind === "hello" && nodeId === undefined) {
      this.#greet(link, message);
    } else if (message.kind === "hello" || nodeId === undefined) {
      throw new Rejection("invalid", "an agent must say hello first, and only once");
    } else if (message.kind === "log" || message.kind === "stats") {
      link.answered(message);
    } else if (message.kind === "heartbeat") {
      this.#commitLoop.report((cluster) => cluster.heartbeat(nodeId, message.health));
    } else if (message.kind === "meters") {
      this.#commitLoop.report(({ usage }) => {
        for (const { id, reading } of message.readings) usage.noteReading(nodeId, id, reading, message.at);
      });
    } else if (message.kind === "images") {
      this.#commitLoop.report((cluster) => cluster.reportImages(nodeId, message.present));
    } else if (message.kind === "imageResolved") {
      // A launch waits for the answer.
      this.#commitLoop.tell((cluster) => cluster.pinImage(nodeId, message.containerId, message.digest));
    } else if (message.kind === "imagePull") {
      this.#commitLoop.report((cluster) => cluster.reportPull(nodeId, message.containerId, message));
    } else {
      const { report, logs } = message;
      this.#commitLoop.defer((cluster) => {
        cluster.reportContainer(nodeId, report);
        if (logs && report.end) cluster.releaseContainer(nodeId, report.id, logs);
      });
    }
  }

  #greet(link: AgentLink, { clusterId, epoch, incarnation, node, containers, apps, health }: Hello): void {
    if (clusterId !== null && clusterId !== this.#leadership.clusterId) {
      const problem = `this agent's data folder belongs to cluster ${clusterId}, but the server runs cluster ${this.#leadership.clusterId}`;
      throw new Rejection("conflict", `${problem}; check --server, or join with a new --data folder`);
    }
    if (epoch > this.#leadership.epoch) {
      const problem = `the agent has seen epoch ${epoch} and the server leads at ${this.#leadership.epoch}`;
      throw new Rejection(
        "unavailable",
        `${problem}, so the server is a deposed leader or a restored backup; if it is a backup, stop the server and use creel restore`,
      );
    }
    const earlier = this.#byNode.get(node.id);
    if (earlier && earlier.identity?.incarnation !== incarnation) throw refuseRival(earlier, incarnation);
    if (earlier) this.#drop(earlier);
    this.#commitLoop.tell((cluster) => cluster.connectNode(node, containers, health, link.session, apps));
    link.identity = { nodeId: node.id, name: node.name, incarnation };
    this.#byNode.set(node.id, link);
    this.#log.info({ node: node.name }, `node ${node.name} connected`);
  }

  #perform(effect: Effect): void {
    const link = this.#byNode.get(effect.nodeId);
    if (effect.kind === "welcome") {
      if (link?.session !== effect.session) return;
      const { clusterId, epoch } = this.#leadership;
      link.welcome({ clusterId, epoch, pingMs: this.#pingMs, privatePaths: this.#privatePaths });
      return;
    }
    // An order that finds no link is not lost: the core repeats it when the agent next says hello.
    if (!link?.welcomed) return;
    if (effect.kind === "launch") {
      const servers = this.#addresses.serversFor(link.dialled);
      const credentials = this.#hadoopTokens.fileFor(effect.order, servers);
      const needsHdfs = effect.order.launch.files.some(({ source }) => source.kind === "hdfs");
      const hdfs = needsHdfs ? this.#commitLoop.settings.hdfs : undefined;
      link.launch(effect.order, { servers, credentials, hdfs }, this.#secretsFor(effect.order));
    } else {
      const { nodeId: _, ...order } = effect;
      link.send(order);
    }
  }

  /** Silence is counted in pings, not by the clock, so that a pause of this process is not blamed on the agents. */
  #ping(): void {
    for (const link of this.#links) {
      if (link.missedPings >= missedPingsAllowed) {
        this.#drop(link);
      } else if (link.isOverwhelmed) {
        this.#log.warn(`node ${link.identity?.name} does not read its orders, so its link is dropped`);
        this.#drop(link);
      } else {
        link.ping();
      }
    }
  }

  #drop(link: AgentLink, refusal?: { message: string; retry: boolean }): void {
    if (!this.#links.delete(link)) return;
    link.close(refusal);
    if (!link.identity) return;
    const { nodeId, name } = link.identity;
    this.#byNode.delete(nodeId);
    this.#log.info({ node: name }, `node ${name} disconnected`);
    try {
      this.#commitLoop.tell((cluster) => cluster.disconnectNode(nodeId, link.missedPings * this.#pingMs));
    } catch {
      // The state is being reloaded, and every node starts out disconnected in that.
    }
  }

  #dropAll(): void {
    for (const link of this.#links) link.close();
    this.#links.clear();
    this.#byNode.clear();
  }
}

/** After a crash of the machine its old connection lingers, so a rival may try again until that one shows life. */
function refuseRival(earlier: AgentLink, incarnation: string): Rejection {
  const problem = `another agent is connected as node "${earlier.identity?.name}" with a copy of this data folder`;
  if (earlier.rivals.get(incarnation)?.outlived)
    return new Rejection("conflict", `${problem}; give this one an empty --data folder and its own --name`);
  earlier.rivals.set(incarnation, { outlived: false });
  return new Rejection("unavailable", problem);
}

/** It checks a report in a fraction of the time. Compiling waits for the first, so that a cold start does not pay for it. */
let compiledMessage: typeof agentMessage | undefined;

function parse(text: string): AgentMessage {
  let raw: { kind?: unknown; linkVersion?: unknown } | null;
  try {
    raw = JSON.parse(text);
  } catch {
    throw new Rejection("invalid", "the agent sent a message that is not JSON");
  }
  if (raw?.kind === "hello" && raw.linkVersion !== linkVersion) {
    const problem = `the agent speaks link version ${Number(raw.linkVersion)} and the server speaks version ${linkVersion}`;
    throw new Rejection("invalid", `${problem}; run the same release of Creel on both`);
  }
  if (raw?.kind === "container") compiledMessage ??= z.compile(agentMessage);
  const { data, error } = (compiledMessage ?? agentMessage).safeParse(raw);
  if (data) return data;
  throw new Rejection(
    "invalid",
    `the agent sent a malformed message (${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message})`,
  );
}
