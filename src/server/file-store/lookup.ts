import { lookup } from "node:dns/promises";
import type { FastifyRequest } from "fastify";
import { storeNameService } from "../../hadoop/files/site-files.ts";
import type { StoreLookup } from "../../link/protocol.ts";
import { type Caller, checkedUserName } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { cacheFolder, type Path, parsePath } from "../../model/file-paths.ts";
import { groupsOf } from "../../model/groups.ts";
import { isLoopback } from "../../system/hosts.ts";
import { ownAddresses } from "../../system/own-addresses.ts";
import type { NodeRights } from "../agents/node-work.ts";
import type { SharedCache } from "../blobs/shared-cache.ts";
import type { Servers } from "../leadership/servers.ts";
import type { ClusterService, ServerInfo } from "../services.ts";
import { noBlob } from "./app-logs.ts";
import type { FileStore } from "./file-store.ts";

/** What it takes to find a job's files for an agent, and to share them. */
export interface JobFileServices {
  info: ServerInfo;
  cluster: Pick<ClusterService, "settings">;
  files: FileStore;
  cache: SharedCache;
  servers: Servers;
}

/** Finds a job's file for an agent. A job has the rights of its user's name, and never an admin's. */
export async function lookUpJobFile(
  request: FastifyRequest,
  node: NodeRights,
  services: JobFileServices,
  advertised: string | undefined,
): Promise<StoreLookup> {
  const { files, servers } = services;
  const { user, path: text, authority } = request.query as Record<string, unknown>;
  if (typeof user !== "string" || typeof text !== "string")
    throw new Rejection("invalid", "a lookup needs one user and one path");
  node.requireLookup(user, typeof authority === "string" ? authority : null, text);
  const isOwn = async (name: string) => (await isThisServer(name, request, advertised)) || isListed(name, servers);
  if (typeof authority === "string" && !(await isOwn(authority))) return { foreign: true };
  const path = parsePath(text);
  const caller = jobCaller(checkedUserName(user), path, services);
  const { sha256, modified_at: modifiedAt } = await files.readable(caller, path).catch(async (refusal) => {
    const found = await files.status(caller, path);
    if (found.sha256 === null) return found;
    throw refusal;
  });
  const members = sha256 === null ? await files.members(caller, path) : [];
  if (sha256 === noBlob || members.some((member) => member.sha256 === noBlob))
    throw new Rejection(
      "invalid",
      "an application's logs cannot be a job's file, and its outputs only as output:ID; copy them to another folder first",
    );
  if (sha256 !== null) return { sha256, modifiedAt, ticket: node.ticketFor(sha256) };
  const tickets = members.flatMap((member) => (member.sha256 ? [[member.sha256, node.ticketFor(member.sha256)]] : []));
  return { members, modifiedAt, tickets: Object.fromEntries(tickets) };
}

export function jobCaller(user: string, path: Path, { info, cluster }: JobFileServices): Caller {
  const role = info.auth === "none" && path[0] !== cacheFolder ? "anyone" : "user";
  return { user, role, groups: groupsOf(cluster.settings.groups, user) };
}

async function isThisServer(authority: string, request: FastifyRequest, advertised?: string): Promise<boolean> {
  if (authority === storeNameService) return true;
  const secure = request.protocol === "https";
  const { host, port } = split(authority, secure ? 9871 : 9870);
  const dialled = split(request.host, secure ? 443 : 80);
  if (port !== request.socket.localPort && port !== dialled.port) return false;
  if (host === dialled.host || host === advertised?.toLowerCase()) return true;
  const own = ownAddresses();
  const found = await lookup(host, { all: true }).catch(() => []);
  return found.some(({ address }) => isLoopback(address) || own.includes(address));
}

/** A job may name the server that led when it was submitted. */
async function isListed(authority: string, servers: Servers): Promise<boolean> {
  return (await servers.list()).some(({ addresses }) =>
    addresses.http.toLowerCase().endsWith(`//${authority.toLowerCase()}`),
  );
}

function split(authority: string, usualPort: number): { host: string; port: number } {
  const [, host = "", port] = /^\[?(.*?)\]?(?::(\d+))?$/s.exec(authority.toLowerCase()) ?? [];
  return { host, port: port === undefined ? usualPort : Number(port) };
}
