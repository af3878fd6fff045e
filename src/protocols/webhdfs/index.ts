import type { FastifyReply, FastifyRequest } from "fastify";
import { type Caller, claiming } from "../../model/caller.ts";
import { parsePath } from "../../model/file-paths.ts";
import { acceptStreams } from "../../server/http-toolkit/bodies.ts";
import type { AllServices, Protocol } from "../../server/services.ts";
import { sendRemoteException } from "./errors.ts";
import { prefix } from "./operation-context.ts";
import { findOperation } from "./operations.ts";
import { Parameters } from "./parameters.ts";
import { acceptRawPaths } from "./raw-paths.ts";

/** The file store, as Hadoop's WebHDFS. docs/reference/file-store.md describes it. */
export const webHdfsProtocol: Protocol<Pick<AllServices, "files" | "historySpools">> = (
  http,
  { files, historySpools },
) => {
  acceptStreams(http);
  acceptRawPaths(http.server);
  http.setErrorHandler(sendRemoteException);

  const handler = async (request: FastifyRequest<{ Params: { "*"?: string } }>, reply: FastifyReply) => {
    const parameters = new Parameters(request.url);
    const caller = identify(request.caller, parameters);
    const operation = findOperation(request.method, parameters.text("op"));
    const path = parsePath(`/${request.params["*"] ?? ""}`);
    return reply.send(await operation({ files, historySpools, caller, path, parameters, request, reply }));
  };
  for (const url of [prefix, `${prefix}/*`])
    http.route({
      method: ["GET", "PUT", "POST", "DELETE"],
      url,
      exposeHeadRoute: false,
      config: { delegable: true, onStandby: "refuseJava" },
      handler,
    });
};

function identify(caller: Caller, parameters: Parameters): Caller {
  const claim = parameters.text("user.name");
  return claim !== undefined && caller.role === "anyone" ? claiming(caller, claim) : caller;
}
