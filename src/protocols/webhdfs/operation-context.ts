import type { FastifyReply, FastifyRequest } from "fastify";
import type { Caller } from "../../model/caller.ts";
import type { Path } from "../../model/file-paths.ts";
import type { FileService, HistorySpoolService } from "../../server/services.ts";
import type { Parameters } from "./parameters.ts";

export const prefix = "/webhdfs/v1";

export interface OperationContext {
  files: FileService;
  historySpools: HistorySpoolService;
  caller: Caller;
  path: Path;
  parameters: Parameters;
  request: FastifyRequest;
  reply: FastifyReply;
}

/** It gives the reply's body, or nothing for an empty one. */
export type Operation = (call: OperationContext) => Promise<unknown>;
