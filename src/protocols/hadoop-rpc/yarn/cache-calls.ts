import { storeUrl } from "../../../hadoop/files/site-files.ts";
import { appIdOf } from "../../../hadoop/wire/ids.ts";
import * as calls from "../../../hadoop/wire/proto/calls_pb.ts";
import { isChecksum } from "../../../model/cache.ts";
import type { Caller } from "../../../model/caller.ts";
import { invalid } from "../../../model/errors.ts";
import { limits } from "../../../model/limits.ts";
import { quote } from "../../../util/wording.ts";
import type { Services } from "../services.ts";
import { type Methods, method, type Peer } from "../transport/dispatcher.ts";
import { clientOf, type PresentedToken } from "./callers.ts";

/** Who last asked for each application id or submitted it, and from where. It is not stored. */
export class AppClients {
  readonly #byApp = new Map<string, Caller>();

  note(appId: string, caller: Caller): void {
    this.#byApp.set(appId, caller);
    const [oldest = ""] = this.#byApp.size > limits.issuedIds ? this.#byApp.keys() : [];
    this.#byApp.delete(oldest);
  }

  owner(appId: string, address: string): Caller | undefined {
    const client = this.#byApp.get(appId);
    return client?.address === address ? client : undefined;
  }
}

/**
 * The shared cache's protocol, whose client cannot send a token. With tokens on, a caller is taken for the owner of an
 * application only at the address from which the owner called, and can take away nothing: references end with the application.
 */
export function cacheCalls(services: Services, appClients: AppClients): Methods<Peer<PresentedToken>> {
  const { info, addresses, cache, tokens } = services;
  return {
    use: method(calls.AboutAppSchema, calls.CachePathSchema, async ({ id, text }, peer) => {
      const [appId, key] = [appIdOf(id), checkedKey(text)];
      // MapReduce would look for a bare path in its default file system, which may be an HDFS.
      const answer = (path: string | undefined) => ({ path: path && storeUrl(addresses.servers(peer.dialled)) + path });
      if (info.auth === "none") return answer(await cache.use(clientOf(peer, services).caller, appId, key));
      const owner = appClients.owner(appId, peer.address);
      if (!owner || tokens.refusalOf(owner)) return {};
      const miss = (error: { code?: string }) => (error.code === "conflict" ? undefined : Promise.reject(error));
      return answer(await cache.use(owner, appId, key).catch(miss));
    }),

    release: method(calls.AboutAppSchema, calls.NothingSchema, async ({ id, text }, peer) => {
      const [appId, key] = [appIdOf(id), checkedKey(text)];
      if (info.auth === "none") await cache.release(clientOf(peer, services).caller, appId, key);
      return {};
    }),
  };
}

function checkedKey(text: string): string {
  if (isChecksum(text.toLowerCase())) return text.toLowerCase();
  throw invalid(`${quote(text)} is not a key of the cache; one is a SHA-256 in hex`);
}
