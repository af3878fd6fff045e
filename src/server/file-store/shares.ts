import type { FastifyRequest } from "fastify";
import { z } from "zod";
import { isChecksum } from "../../model/cache.ts";
import { checkedUserName, ordinaryUser } from "../../model/caller.ts";
import { Rejection } from "../../model/errors.ts";
import { parsePath } from "../../model/file-paths.ts";
import type { NodeRights } from "../agents/node-work.ts";
import { bytesOf } from "../http-toolkit/bodies.ts";
import { type JobFileServices, jobCaller } from "./lookup.ts";

const offerSchema = z.object({
  sha256: z.string().refine(isChecksum),
  container: z.string(),
  user: z.string(),
  name: z.string(),
  public: z.stringbool(),
  size: z.coerce.number().int().min(0).optional(),
  path: z.string().optional(),
});

/** No user has this name, so it gets the rights that all have. */
const everybody = ordinaryUser("");

/** A node puts a job's file in the shared cache. A POST offers it, and `shared: false` asks for a PUT with its bytes. */
export async function shareJobFile(
  request: FastifyRequest,
  node: NodeRights,
  services: JobFileServices,
): Promise<{ shared: boolean }> {
  const { cache, files, info } = services;
  const { data: offer } = offerSchema.safeParse({ ...(request.query as object), ...(request.params as object) });
  if (!offer)
    throw new Rejection("invalid", "an offer needs a SHA-256, container, user, name, public, and a size or a path");
  await node.requireSharing(offer.container, offer.user);
  const caller = { ...ordinaryUser(checkedUserName(offer.user)), via: "agent", address: request.ip };
  const entry = { key: offer.sha256, name: offer.name, public: offer.public, size: offer.size ?? 0 };
  if (request.method === "PUT") return cache.upload(caller, bytesOf(request), entry).then(() => ({ shared: true }));
  if (offer.path === undefined) {
    // A checksum alone must not open somebody else's file to this user.
    const mayRead = info.auth === "none" || (await cache.find(caller, entry.key)) !== undefined;
    return { shared: mayRead && (await cache.adopt(caller, entry)) };
  }
  const path = parsePath(offer.path);
  const { sha256, size } = await files.readable(jobCaller(caller.user, path, services), path);
  if (sha256 !== entry.key) throw new Rejection("conflict", "it has changed since the node read it");
  const isOpen = await files.readable(everybody, path).then(Boolean, () => false);
  return { shared: await cache.adopt(caller, { ...entry, size, public: entry.public && isOpen }) };
}
