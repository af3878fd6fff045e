import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Cluster } from "../../core/cluster.ts";
import { nodeKeyHeader } from "../../link/protocol.ts";
import { authorize } from "../../model/authorize.ts";
import { ordinaryUser } from "../../model/caller.ts";
import type { ContainerRecord } from "../../model/container.ts";
import { Rejection } from "../../model/errors.ts";
import type { FileSource, LaunchSpec, OutputSource } from "../../model/launch.ts";
import { findApp, findContainer } from "../../storage/state/history.ts";
import type { Database } from "../../storage/state/tables.ts";
import type { CommitLoop } from "../engine/commit-loop.ts";
import type { Agents } from "./agents.ts";

/** A node shares its jobs' files in the background, one at a time, and a short job has ended by then. */
const sharingMs = 3_600_000;

/** What one node may ask for. The `require` methods throw a Rejection. */
export interface NodeRights {
  requireBlob(sha256: string, ticket: string | undefined): void;
  requireLookup(user: string, authority: string | null, path: string): void;
  /** Lets the node fetch a blob that a lookup has found, from any server that may lead later. */
  ticketFor(sha256: string): string | undefined;
  requireSharing(containerId: string, user: string): Promise<void>;
  awaitsLogs(containerId: string): Promise<boolean>;
  requireOutputs(source: OutputSource): void;
  requireLive(containerId: string): void;
}

/** Without tokens, whoever is let in may read every file anyway. */
const everything: NodeRights = {
  requireBlob() {},
  requireLookup() {},
  ticketFor: () => undefined,
  async requireSharing() {},
  awaitsLogs: async () => true,
  requireOutputs() {},
  requireLive() {},
};

const notPlaced = (what: string): Rejection =>
  new Rejection("forbidden", `no work that is placed on this node ${what}`);

/** Holds each agent to the work that is placed on its own node. A check looks at that node's containers alone. */
export class NodeWork {
  readonly #commitLoop: CommitLoop;
  readonly #db: Database;
  readonly #agents: Agents;
  readonly #signingKey: string;

  constructor(commitLoop: CommitLoop, db: Database, agents: Agents, signingKey: string) {
    this.#commitLoop = commitLoop;
    this.#db = db;
    this.#agents = agents;
    this.#signingKey = signingKey;
  }

  /** Many nodes may share one token, so a node is known by the key that its link was given. */
  rightsOf({ caller, headers }: Pick<IncomingMessage, "headers"> & { caller: { role: string } }): NodeRights {
    if (caller.role === "anyone") return everything;
    const key = headers[nodeKeyHeader];
    if (typeof key !== "string") throw new Rejection("forbidden", "only a connected node may ask this, with its key");
    const [nodeId = ""] = key.split(" ");
    if (!isSame(key, this.#agents.linkTo(nodeId)?.key))
      throw new Rejection("unavailable", "this node is not connected to the server, or not with that key");
    const ticketFor = (sha256: string): string =>
      createHmac("sha256", this.#signingKey).update(`blob ticket\0${nodeId} ${sha256}`).digest("base64url");
    const containerOf = async (id: string) => {
      const stored = await findContainer(this.#db, id);
      return stored?.container.node.id === nodeId ? stored : undefined;
    };
    return {
      ticketFor,
      requireBlob: (sha256, ticket) => {
        // Containers share a download, so a ticket must outlast the one whose lookup it came from.
        const hasTicket = ticket !== undefined && isSame(ticket, ticketFor(sha256));
        const isNamed = this.#someWork(nodeId, (user, sources, { cache }) => {
          if (hasTicket || sources) return hasTicket || sources?.has(sha256) === true;
          const entry = cache.entries.get(sha256);
          return entry !== undefined && authorize(ordinaryUser(user), "cache.use", entry);
        });
        if (!isNamed) throw notPlaced("names that file");
      },
      requireLookup: (asker, authority, path) => {
        const name = storedName(authority, path);
        if (!this.#someWork(nodeId, (user, sources) => user === asker && (sources?.has(name) ?? true)))
          throw notPlaced("names that file for that user");
      },
      requireSharing: async (containerId, user) => {
        const container = (await containerOf(containerId))?.container;
        const isRecent = (container?.finishedAt ?? Infinity) >= this.#commitLoop.clock.dateBefore(sharingMs);
        const app = container && isRecent ? await findApp(this.#db, container.appId) : undefined;
        if (app?.user !== user) throw notPlaced("is that user's");
      },
      requireOutputs: ({ appId, checkpoint }) => {
        const isOwn = (container: ContainerRecord) =>
          container.appId === appId && container.index === checkpoint?.index;
        if (
          checkpoint
            ? this.#isPlaced(nodeId, isOwn)
            : this.#someWork(nodeId, (_, sources) => sources?.has(appId) === true)
        )
          return;
        throw notPlaced("needs those outputs");
      },
      requireLive: (containerId) => {
        if (!this.#isPlaced(nodeId, ({ id }) => id === containerId)) throw notPlaced("has that id");
      },
      awaitsLogs: async (containerId) => {
        const stored = await containerOf(containerId);
        return stored !== undefined && !stored.logs;
      },
    };
  }

  #isPlaced(nodeId: string, test: (container: ContainerRecord) => boolean): boolean {
    return this.#commitLoop.report(({ ledger }) => [...(ledger.nodes.get(nodeId)?.containers ?? [])].some(test));
  }

  /** `sources` is missing for a worker that has yet to start, and whose files only an earlier server knew. */
  #someWork(
    nodeId: string,
    test: (user: string, sources: ReadonlySet<string> | undefined, cluster: Cluster) => boolean,
  ): boolean {
    return this.#commitLoop.report((cluster) => {
      for (const container of cluster.ledger.nodes.get(nodeId)?.containers ?? []) {
        const app = cluster.ledger.appOf(container);
        const launch = app.launchOf(container);
        if (!launch && container.state !== "starting") continue;
        if (test(app.record.user, launch && sourcesOf(launch), cluster)) return true;
      }
      return false;
    });
  }
}

const knownSources = new WeakMap<LaunchSpec, ReadonlySet<string>>();

function sourcesOf(launch: LaunchSpec): ReadonlySet<string> {
  const sources = knownSources.get(launch) ?? new Set(launch.files.flatMap(({ source }) => nameOf(source) ?? []));
  knownSources.set(launch, sources);
  return sources;
}

/** Nothing for a source that the node reads without the server. */
function nameOf(source: FileSource): string | undefined {
  if (source.kind === "cache") return source.key;
  if (source.kind === "output") return source.appId;
  return source.kind === "webhdfs" ? storedName(source.authority, source.path) : undefined;
}

const storedName = (authority: string | null, path: string): string => JSON.stringify([authority, path]);

function isSame(given: string, secret: string | undefined): boolean {
  const [a, b] = [Buffer.from(given), Buffer.from(secret ?? "")];
  return secret !== undefined && a.length === b.length && timingSafeEqual(a, b);
}
