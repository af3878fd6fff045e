import type { BareToken } from "../../hadoop/security/delegation.ts";
import { isProxyUser } from "../../model/caller-rights.ts";
import { hostNameIn } from "../../system/hosts.ts";
import type { Api } from "./api.ts";
import * as schemas from "./schemas.ts";
import type { Services } from "./services.ts";

function showToken({ identifier, password }: BareToken) {
  return { identifier: Buffer.from(identifier).toString("base64"), password: Buffer.from(password).toString("base64") };
}

export function addHadoopRoutes(api: Api, { addresses, cluster, hadoopTokens, userCertificates }: Services): void {
  api.get(
    "/hadoop-access",
    {
      schema: {
        operationId: "hadoopAccess",
        summary: "What a Hadoop client needs in order to use this cluster. `creel env` makes its files from this.",
        response: { 200: schemas.hadoopAccess },
      },
    },
    async (request, reply) => {
      const { caller } = request;
      await addresses.refresh();
      const tokens = hadoopTokens.forCaller(caller);
      reply.header("cache-control", "no-store");
      return {
        user: caller.user,
        isProxyUser: isProxyUser(caller, cluster.settings),
        servers: addresses.servers(hostNameIn(request.host)),
        tokens: tokens ? { rpc: showToken(tokens.rpc), store: showToken(tokens.store) } : null,
        // A user's key outlasts any token, and any entry of `proxyUsers`.
        keyStore: userCertificates?.of(caller.realUser ?? caller.user).keyStore ?? null,
        customResources: cluster.customResources(),
      };
    },
  );
}
